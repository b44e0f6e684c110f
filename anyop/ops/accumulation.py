"""A matrix product whose running sums have a type of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from ..framework import Array, DType, Kind, Namespace, Op, TensorType, op
from ..framework.types import common_dtype
from .elementwise import to_integer
from .linear import MatMul, product_shape


@op
class SerialMatMul(Op):
    """a @ b, with the products added one after another in the type `accumulator`.

    A float16 sum is rounded after each step. For int32 each product is rounded to a whole number,
    ties to even, and the sum wraps.
    """

    accumulator: Literal["float16", "int32"]

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        common_dtype(a, b, kind=Kind.FLOAT)
        return TensorType(DType.of(self.accumulator), product_shape(a.shape, b.shape))

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        result = self.infer(TensorType.of(a), TensorType.of(b))
        columns = xp.expand_dims(xp.moveaxis(a if a.ndim > 1 else a[None, :], -1, 0), axis=-1)
        rows = xp.expand_dims(xp.moveaxis(b if b.ndim > 1 else b[:, None], -2, 0), axis=-2)

        def step(
            state: Sequence[Array], factors: Sequence[Array]
        ) -> tuple[list[Array], list[Array]]:
            product = xp.rounded(factors[0] * factors[1])
            if result.dtype is DType.int32:
                return [state[0] + to_integer(xp, xp.round(product), result.dtype)], []
            return [xp.astype(xp.narrow(state[0] + product, result.dtype), a.dtype)], []

        shape = TensorType(result.dtype, product_shape(columns.shape[1:], rows.shape[1:])).sizes
        held = xp.int32 if result.dtype is DType.int32 else a.dtype
        total = xp.zeros(shape, dtype=held, device=xp.device)
        if a.shape[-1]:
            (total,), _ = xp.scan(step, [total], [columns, rows])
        return xp.reshape(total, result.sizes)

    def flops(self, a: TensorType, b: TensorType) -> int:
        return MatMul().flops(a, b)
