"""Ops that change or report a shape and leave the elements alone."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np

from ..framework import Array, AtLeast, Axes, Dim, DType, Namespace, Op, TensorType, Trait, op
from ..framework.eager import call
from ..framework.errors import InvalidAttributeError, ShapeError
from ..framework.op import normalize_axis
from ..framework.opaque import opaque
from ..framework.types import ArrayT, broadcast, differ, format_shape, product, require_rank
from .support.vocabulary import Amounts, Ints


class Reshaping(Op):
    """An op that keeps the elements in row-major order, so its type rule defines it fully."""

    traits = Trait.MOVES_DATA | Trait.VIEW | Trait.PICKS

    def infer(self, x: TensorType) -> TensorType:
        raise NotImplementedError

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.reshape(x, self.infer(TensorType.of(x)).sizes)


@op
class Identity(Op):
    """x itself. `symbols` gives names to unknown dimensions: one for each axis, or "" for none."""

    symbols: tuple[str, ...] | None = None

    traits = Trait.MOVES_DATA | Trait.VIEW | Trait.CONTAINERS

    def infer(self, x: Any) -> Any:
        if self.symbols is None or not isinstance(x, TensorType):
            return x
        if x.rank not in (None, len(self.symbols)):
            return x
        named = zip(x.dims(len(self.symbols)), self.symbols, strict=True)
        return x.reshaped((symbol or None) if dim is None else dim for dim, symbol in named)

    def compute(self, xp: Namespace, x: Array) -> Array:
        return x


@op
class Reshape(Reshaping):
    """The same elements in `shape`. One size may be -1; with `special_zero`, 0 keeps x's size."""

    shape: Annotated[tuple[int, ...], AtLeast(-1)]
    special_zero: bool = False

    host = ("shape",)

    def validate(self) -> None:
        if self.shape.count(-1) > 1:
            raise InvalidAttributeError(f"shape={self.shape} has more than one -1")

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, shape: TensorType) -> TensorType:
        return _of_rank(x, axis_count(shape))

    def infer(self, x: TensorType) -> TensorType:
        kept = [i for i, size in enumerate(self.shape) if self.special_zero and size == 0]
        source = x.dims(len(self.shape))
        if kept and kept[-1] >= len(source):
            raise ShapeError(f"shape={self.shape} keeps axis {kept[-1]}, which x does not have")
        target: list[Dim] = [source[i] if i in kept else size for i, size in enumerate(self.shape)]
        # A kept dimension is a factor of both element counts. Leaving it out of both lets the
        # others be checked, and a -1 resolved, even if that dimension is unknown.
        kept_unknown = [i for i in kept if not isinstance(source[i], int)]
        have = product(dim for i, dim in enumerate(source) if i not in kept_unknown)
        have = None if x.shape is None else have
        want = math.prod(dim for dim in target if isinstance(dim, int) and dim != -1)
        if -1 in target and want and not isinstance(have, int):
            target[target.index(-1)] = have if want == 1 else None
        elif -1 in target and want and isinstance(have, int) and have % want == 0:
            target[target.index(-1)] = have // want
        elif -1 in target or differ(have, want):
            raise ShapeError(f"{format_shape(x.shape)} cannot be reshaped to {list(self.shape)}")
        return x.reshaped(target)


@op
class Flatten(Reshaping):
    """A matrix whose rows span the axes before `axis`, and whose columns span the rest."""

    axis: int = 1

    def infer(self, x: TensorType) -> TensorType:
        if x.shape is None:
            return x.reshaped((None, None))
        if not -len(x.shape) <= self.axis <= len(x.shape):
            raise ShapeError(f"an array of rank {x.rank} cannot be split at axis {self.axis}")
        return x.reshaped((product(x.shape[: self.axis]), product(x.shape[self.axis :])))


@op
class Squeeze(Reshaping):
    """x without `axes`, each of length 1. None is every axis of length 1."""

    axes: Axes | None = None

    host = ("axes",)

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, axes: TensorType) -> TensorType:
        count = axis_count(axes)
        return _of_rank(x, None if x.rank is None or count is None else x.rank - count)

    def infer(self, x: TensorType) -> TensorType:
        if x.shape is None or self.axes is None:
            return x.reshaped([size for size in x.sizes if size != 1] if x.is_static else None)
        for axis in self.axes:
            if differ(x.shape[axis], 1):
                raise ShapeError(f"axis {axis} has length {x.shape[axis]}, not 1")
        return x.reshaped(dim for axis, dim in enumerate(x.shape) if axis not in self.axes)


@op
class Unsqueeze(Reshaping):
    """x with new axes of length 1, which are `axes` of the result."""

    axes: tuple[int, ...]

    host = ("axes",)

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, axes: TensorType) -> TensorType:
        count = axis_count(axes)
        return _of_rank(x, None if x.rank is None or count is None else x.rank + count)

    def infer(self, x: TensorType) -> TensorType:
        if x.shape is None:
            return x
        rank = len(x.shape) + len(self.axes)
        new = Counter(normalize_axis(axis, rank) for axis in self.axes)
        if len(new) < len(self.axes):
            raise ShapeError(f"axes={self.axes} names an axis twice")
        old = iter(x.shape)
        return x.reshaped([1 if axis in new else next(old) for axis in range(rank)])


@op
class Transpose(Op):
    """Axis i of the result is axis `order[i]` of x. None reverses the axes."""

    order: Axes | None = None

    traits = Trait.MOVES_DATA | Trait.VIEW

    def canonical(self, x: TensorType) -> Self:
        if self.order is None and x.rank is not None:
            return replace(self, order=tuple(reversed(range(x.rank))))
        return super().canonical(x)

    def infer(self, x: TensorType) -> TensorType:
        if self.order is None:
            return x
        shape = x.dims(len(self.order))
        if len(self.order) != len(shape):
            raise ShapeError(f"order={self.order} does not list the {x.rank} axes of x")
        return x.reshaped(shape[normalize_axis(axis, len(shape))] for axis in self.order)

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.permute_dims(x, self.order)


@op
class Expand(Op):
    """x broadcast with `shape`."""

    shape: Amounts

    traits = Trait.MOVES_DATA | Trait.VIEW
    host = ("shape",)

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, shape: TensorType) -> TensorType:
        count = axis_count(shape)
        return x.reshaped(broadcast(x.shape, None if count is None else (None,) * count))

    def infer(self, x: TensorType) -> TensorType:
        return x.reshaped(broadcast(x.shape, self.shape))

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.broadcast_to(x, self.infer(TensorType.of(x)).sizes)


@op
class Tile(Op):
    """x repeated `repeats[i]` times along axis i."""

    repeats: Amounts

    traits = Trait.MOVES_DATA
    host = ("repeats",)

    def infer(self, x: TensorType) -> TensorType:
        shape = x.dims(len(self.repeats))
        if len(shape) != len(self.repeats):
            raise ShapeError(f"repeats={self.repeats} does not list the {x.rank} axes of x")
        return x.reshaped(map(product, zip(shape, self.repeats, strict=True)))

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.tile(x, self.repeats)


@op
class ShapeOf(Op):
    """The lengths of `axes` of x, as an int64 vector. None is every axis."""

    axes: Axes | None = None

    traits = Trait.READS_SHAPE | Trait.MOVES_DATA

    def canonical(self, x: TensorType) -> Self:
        if self.axes is None and x.rank is not None:
            return replace(self, axes=tuple(range(x.rank)))
        return super().canonical(x)

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(DType.int64, (None if self.axes is None else len(self.axes),))

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.constant(np.take(x.shape, self.axes or np.zeros(0, int)), DType.int64)


def vector_length(vector: TensorType) -> int | None:
    """How many numbers a host operand holds, if that is known."""
    length = None if vector.shape is None else product(vector.shape)
    return length if isinstance(length, int) else None


def axis_count(vector: TensorType) -> int | None:
    """`vector_length`, of a host operand that has one number for each of some axes."""
    count = vector_length(vector)
    require_rank(count or 0)
    return count


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    """The transpose that undoes `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def _of_rank(x: TensorType, rank: int | None) -> TensorType:
    return x.reshaped(None if rank is None else (None,) * rank)


@opaque
def reshape(x: ArrayT, shape: Ints, *, backend: str | None = None) -> ArrayT:
    """A copy of `x` in another shape.

    Args:
        x: The array, whose elements are read in row-major order.
        shape: The new shape. One length may be -1, and is then computed from the others.

    >>> ops.reshape(np.int8([[1, 2], [3, 4]]), -1)
    array([1, 2, 3, 4], dtype=int8)
    """
    return call(Reshape.of(shape=shape), x, backend=backend)


@opaque
def transpose(x: ArrayT, order: Ints | None = None, *, backend: str | None = None) -> ArrayT:
    """A copy of `x` with its axes in another order.

    Args:
        x: The array to transpose.
        order: Axis i of the result is axis `order[i]` of `x`. By default the axes are reversed.

    >>> ops.transpose(np.zeros((1, 2, 3)), (0, 2, 1)).shape
    (1, 3, 2)
    """
    return call(Transpose.of(order=order), x, backend=backend)
