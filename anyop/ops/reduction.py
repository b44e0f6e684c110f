"""Reductions over some axes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from ..framework import Array, Axes, Axis, DType, Kind, Namespace, Op, TensorType, op
from ..framework.eager import call
from ..framework.errors import ShapeError
from ..framework.types import common_dtype
from .vocabulary import Ints


@dataclass(frozen=True, kw_only=True)
class Reduce(Op):
    """Combines the elements along `axes`. None is every axis, and () is no axis."""

    axes: Axes | None = None
    keep_dims: bool = False

    host = ("axes",)
    accepts: ClassVar[Kind] = Kind.REAL

    def canonical(self, x: TensorType) -> Self:
        if self.axes is None and x.rank is not None:
            return replace(self, axes=tuple(range(x.rank)))
        return super().canonical(x)

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, axes: TensorType) -> TensorType:
        return x.reshaped((None,) * x.rank if known.get("keep_dims") and x.rank else None)

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=self.accepts)
        return reduced(x, self.axes, self.keep_dims)

    def count(self, shape: tuple[int, ...]) -> int:
        """How many elements go into each result."""
        return math.prod(shape[axis] for axis in self.axes or ())

    def compute(self, xp: Namespace, x: Array) -> Array:
        if not self.axes:
            return x
        if self.count(x.shape) == 0:
            shape = reduced(TensorType.of(x), self.axes, self.keep_dims).sizes
            return xp.filled(shape, self.of_nothing(xp, x), x)
        return self.reduce(xp, x, axis=self.axes, keepdims=self.keep_dims)

    def of_nothing(self, xp: Namespace, x: Array) -> float:
        """The result for no elements."""
        return 0

    def reduce(self, xp: Namespace, x: Array, **where: Any) -> Array:
        raise NotImplementedError


@op
class ReduceSum(Reduce):
    """The sum, in the input's dtype."""

    accepts = Kind.NUMBER

    def reduce(self, xp: Namespace, x: Array, **where: Any) -> Array:
        return xp.sum(x, dtype=x.dtype, **where)


@op
class ReduceMean(Reduce):
    """The mean; NaN for no elements."""

    accepts = Kind.FLOAT

    def of_nothing(self, xp: Namespace, x: Array) -> float:
        return math.nan

    def reduce(self, xp: Namespace, x: Array, **where: Any) -> Array:
        return xp.mean(x, **where)


@op
class ReduceMax(Reduce):
    """The largest element; the dtype's lowest value for no elements."""

    def of_nothing(self, xp: Namespace, x: Array) -> float:
        return xp.lowest(x)

    def reduce(self, xp: Namespace, x: Array, **where: Any) -> Array:
        return xp.max(x, **where)


@op
class ReduceMin(Reduce):
    """The smallest element; the dtype's highest value for no elements."""

    def of_nothing(self, xp: Namespace, x: Array) -> float:
        dtype = DType.of(x.dtype)
        return math.inf if dtype.kind is Kind.FLOAT else dtype.limits[1]

    def reduce(self, xp: Namespace, x: Array, **where: Any) -> Array:
        return xp.min(x, **where)


@op
class ArgMax(Op):
    """The index of the largest element along `axis`: the first of equals, or the last."""

    axis: Axis = -1
    keep_dims: bool = False
    last: bool = False

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.REAL)
        if x.shape is not None and x.shape[self.axis] == 0:
            raise ShapeError(f"axis {self.axis} is empty, so it has no largest element")
        return TensorType(DType.int64, reduced(x, (self.axis,), self.keep_dims).shape)

    def compute(self, xp: Namespace, x: Array) -> Array:
        ordered = xp.flip(x, axis=self.axis) if self.last else x
        index = xp.argmax(ordered, axis=self.axis, keepdims=self.keep_dims)
        return x.shape[self.axis] - 1 - index if self.last else index


def reduced(x: TensorType, axes: tuple[int, ...] | None, keep_dims: bool) -> TensorType:
    if x.shape is None or axes is None:
        return x.reshaped(() if axes is None and not keep_dims else None)
    if keep_dims:
        return x.reshaped(1 if axis in axes else dim for axis, dim in enumerate(x.shape))
    return x.reshaped(dim for axis, dim in enumerate(x.shape) if axis not in axes)


def reduce_sum(
    x: Array, axes: Ints | None = None, *, keep_dims: bool = False, backend: str | None = None
) -> Array:
    """The sum over `axes`, in the dtype of `x`. Half types accumulate in float32."""
    return call(ReduceSum.of(axes=axes, keep_dims=keep_dims), x, backend=backend)


def reduce_mean(
    x: Array, axes: Ints | None = None, *, keep_dims: bool = False, backend: str | None = None
) -> Array:
    """The mean over `axes`. Half types accumulate in float32."""
    return call(ReduceMean.of(axes=axes, keep_dims=keep_dims), x, backend=backend)


def reduce_max(
    x: Array, axes: Ints | None = None, *, keep_dims: bool = False, backend: str | None = None
) -> Array:
    """The largest element over `axes`."""
    return call(ReduceMax.of(axes=axes, keep_dims=keep_dims), x, backend=backend)
