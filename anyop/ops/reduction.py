"""Reductions over some axes or across operands, running totals, and the largest elements."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

from ..framework import (
    Array,
    AtLeast,
    Axes,
    Axis,
    DType,
    Kind,
    Namespace,
    Op,
    TensorType,
    Trait,
    op,
)
from ..framework.eager import call
from ..framework.errors import GraphError, ShapeError
from ..framework.op import normalize_axis
from ..framework.opaque import opaque
from ..framework.types import ArrayT, broadcast, common_dtype
from .support.composite import Composite
from .support.slicing import slice_axis
from .support.terms import Term
from .support.vocabulary import Ints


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
        if self.axes and x.rank is not None:  # an axis that is named twice counts once
            axes = tuple(dict.fromkeys(normalize_axis(axis, x.rank) for axis in self.axes))
            return self if axes == self.axes else replace(self, axes=axes)
        return self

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
class ReduceProd(Reduce):
    """The product, in the input's dtype."""

    def of_nothing(self, xp: Namespace, x: Array) -> float:
        return 1

    def reduce(self, xp: Namespace, x: Array, **where: Any) -> Array:
        return xp.prod(x, dtype=x.dtype, **where)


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
    """The largest element; the dtype's lowest value for no elements. Of booleans, "any"."""

    traits = Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL | Kind.BOOL

    def of_nothing(self, xp: Namespace, x: Array) -> float:
        return xp.lowest(x)

    def reduce(self, xp: Namespace, x: Array, **where: Any) -> Array:
        return (xp.any if DType.of(x.dtype) is DType.bool else xp.max)(x, **where)


@op
class ReduceMin(Reduce):
    """The smallest element; the dtype's highest value for no elements. Of booleans, "all"."""

    traits = Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL | Kind.BOOL

    def of_nothing(self, xp: Namespace, x: Array) -> float:
        dtype = DType.of(x.dtype)
        return math.inf if dtype.kind is Kind.FLOAT else dtype.limits[1]

    def reduce(self, xp: Namespace, x: Array, **where: Any) -> Array:
        return (xp.all if DType.of(x.dtype) is DType.bool else xp.min)(x, **where)


@op
class ArgMax(Op):
    """The index of the largest element along `axis`, or of the `smallest`.

    Among equal elements it is the first, or the `last`.
    """

    axis: Axis = -1
    keep_dims: bool = False
    last: bool = False
    smallest: bool = False

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.REAL)
        if x.shape is not None and x.shape[self.axis] == 0:
            raise ShapeError(f"axis {self.axis} is empty, so it has no element to choose")
        return TensorType(DType.int64, reduced(x, (self.axis,), self.keep_dims).shape)

    def compute(self, xp: Namespace, x: Array) -> Array:
        ordered = xp.flip(x, axis=self.axis) if self.last else x
        find = xp.argmin if self.smallest else xp.argmax
        index = find(ordered, axis=self.axis, keepdims=self.keep_dims)
        return x.shape[self.axis] - 1 - index if self.last else index


@op
class Cumulative(Op):
    """The running sum or product along `axis`. With `exclusive`, each omits its own element."""

    function: Literal["sum", "prod"] = "sum"
    axis: Axis = 0
    exclusive: bool = False
    reverse: bool = False

    traits = Trait.AXISWISE
    host = ("axis",)

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, axis: TensorType) -> TensorType:
        return x

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.REAL)
        return x

    def compute(self, xp: Namespace, x: Array) -> Array:
        accumulate = xp.cumulative_sum if self.function == "sum" else xp.cumulative_prod
        ordered = xp.flip(x, axis=self.axis) if self.reverse else x
        totals = accumulate(ordered, axis=self.axis, dtype=x.dtype, include_initial=self.exclusive)
        totals = slice_axis(totals, self.axis, 0, x.shape[self.axis])
        return xp.flip(totals, axis=self.axis) if self.reverse else totals


@op
class TopK(Op):
    """The `k` largest or smallest elements along `axis`, in order, and their indices.

    Equal elements keep their order, and NaN is larger than any number.
    """

    k: Annotated[int, AtLeast(0)]
    axis: Axis = -1
    smallest: bool = False

    host = ("k",)

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, k: TensorType) -> Any:
        values = Op.outline({"axes": (known.get("axis", -1),)}, x)
        return values, TensorType(DType.int64, values.shape)

    def infer(self, x: TensorType) -> tuple[TensorType, TensorType]:
        common_dtype(x, kind=Kind.REAL)
        if x.shape is not None:
            if isinstance(size := x.shape[self.axis], int) and size < self.k:
                raise ShapeError(f"axis {self.axis} has {size} elements, not the {self.k} wanted")
            x = x.reshaped(self.k if i == self.axis else dim for i, dim in enumerate(x.shape))
        return x, TensorType(DType.int64, x.shape)

    def compute(self, xp: Namespace, x: Array) -> tuple[Array, Array]:
        if self.smallest:
            order = xp.argsort(x, axis=self.axis, stable=True)
        else:
            mirrored = xp.argsort(xp.flip(x, axis=self.axis), axis=self.axis, stable=True)
            order = x.shape[self.axis] - 1 - xp.flip(mirrored, axis=self.axis)
        indices = slice_axis(order, self.axis, 0, self.k)
        return xp.take_along_axis(x, indices, axis=self.axis), indices


@op
class Sum(Composite):
    """The sum of operands that broadcast, from first to last. Integers wrap."""

    def infer(self, *parts: TensorType) -> TensorType:
        if not parts:
            raise GraphError("it needs at least one operand")
        dtype = common_dtype(*parts, kind=Kind.NUMBER)
        return TensorType(dtype, broadcast(*(part.shape for part in parts)))

    def decompose(self, *parts: Term) -> Term:
        first, *others = parts
        return sum(others, start=first) if others else first * 1  # a copy, not the operand itself


@op
class Mean(Sum):
    """The sum of operands that broadcast, divided by their number as Divide does it."""

    def decompose(self, *parts: Term) -> Term:
        return sum(parts[1:], start=parts[0]) / len(parts)


def reduced(x: TensorType, axes: tuple[int, ...] | None, keep_dims: bool) -> TensorType:
    """The type of x after a reduction over `axes`."""
    if x.shape is None or axes is None:
        return x.reshaped(() if axes is None and not keep_dims else None)
    if keep_dims:
        return x.reshaped(1 if axis in axes else dim for axis, dim in enumerate(x.shape))
    return x.reshaped(dim for axis, dim in enumerate(x.shape) if axis not in axes)


@opaque
def reduce_sum(
    x: ArrayT, axes: Ints | None = None, *, keep_dims: bool = False, backend: str | None = None
) -> ArrayT:
    """The sum, in the dtype of `x`. Half types accumulate in float32, and integers wrap.

    Args:
        x: An array of numbers.
        axes: The axis or axes to sum over, by default all.
        keep_dims: If true, those axes stay in the result, with a length of 1.

    >>> ops.reduce_sum(np.float32([[1, 2], [3, 4]]), 0)
    array([4., 6.], dtype=float32)
    """
    return call(ReduceSum.of(axes=axes, keep_dims=keep_dims), x, backend=backend)


@opaque
def reduce_mean(
    x: ArrayT, axes: Ints | None = None, *, keep_dims: bool = False, backend: str | None = None
) -> ArrayT:
    """The mean, in the dtype of `x`. Half types accumulate in float32.

    Args:
        x, axes, keep_dims: As for `reduce_sum`.

    >>> ops.reduce_mean(np.float32([[1, 2], [3, 4]]), -1)
    array([1.5, 3.5], dtype=float32)
    """
    return call(ReduceMean.of(axes=axes, keep_dims=keep_dims), x, backend=backend)


@opaque
def reduce_max(
    x: ArrayT, axes: Ints | None = None, *, keep_dims: bool = False, backend: str | None = None
) -> ArrayT:
    """The largest element along `axes`. If any of the elements is NaN, so is the result.

    Args:
        x, axes, keep_dims: As for `reduce_sum`.

    >>> ops.reduce_max(np.int8([[1, 2], [3, 4]]), 1)
    array([2, 4], dtype=int8)
    """
    return call(ReduceMax.of(axes=axes, keep_dims=keep_dims), x, backend=backend)
