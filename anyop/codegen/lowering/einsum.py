"""Einsum, as products and sums between views."""

from __future__ import annotations

from collections.abc import Sequence

from ...framework import DType, TensorType
from ...ops.einsum import Einsum
from ...ops.linear import MatMul
from ...ops.reduction import ReduceSum
from ..epilogue import Epilogue
from ..moves import copy
from ..views import View
from .geometry import Geometry
from .products import as_product
from .rows import as_reduction
from .site import Lowerings, Site
from .widening import in_standard_dtypes


class _Algebra(Geometry):
    """The namespace of views, in which sums and products add tasks."""

    def __init__(self, site: Site) -> None:
        super().__init__(site.emitter)
        self._label = site.label

    def moveaxis(self, x: View, source: Sequence[int], destination: Sequence[int]) -> View:
        order = [axis for axis in range(x.ndim) if axis not in source]
        for to, axis in sorted(zip(destination, source, strict=True)):
            order.insert(to, axis)
        return x.transpose(order)

    def sum(self, x: View, *, axis: tuple[int, ...], dtype: DType) -> View:
        op = ReduceSum(axes=axis)
        site = self._site(op.infer(x.type), x)
        as_reduction(op, site)
        return site.plain_result()

    def matmul(self, a: View, b: View) -> View:
        site = self._site(MatMul().infer(a.type, b.type), a, b)
        as_product(MatMul(), site)
        return site.plain_result()

    def _site(self, result: TensorType, *operands: View) -> Site:
        epilogue = Epilogue.to_new(result.sizes, result.dtype)
        return Site(self._emitter, operands, [epilogue], self._label)


@in_standard_dtypes
def as_products_and_sums(op: Einsum, site: Site) -> None:
    """The op's own body chooses them."""
    copy(site.emitter, op.compute(_Algebra(site), *site.operands), site.plain_result())


LOWERINGS: Lowerings = {Einsum: [as_products_and_sums]}
