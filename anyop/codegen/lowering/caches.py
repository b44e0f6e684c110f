"""The two ops that let a stream's caches grow in place. They exist only in a stream's own graph.

A cache is the start of a longer buffer. `Filled` reads it, and `Refill` writes its next value
there. The planner has that value made in the buffer itself, so that only the new rows are written.

The length of the caches travels as the shape of an empty array, the *extent*: [length, 0].
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ...framework import Array, DType, Namespace, Op, TensorType, Trait
from ...framework.errors import ShapeError
from ...ops.support.slicing import slice_axis, with_size
from ..moves import copy
from .site import Lowerings, Site

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Filled(Op):
    """The part of `buffer` that is in use."""

    axis: int

    traits = Trait.MOVES_DATA

    def infer(self, buffer: TensorType, extent: TensorType) -> TensorType:
        return buffer.reshaped(with_size(buffer.dims(0), self.axis, extent.dims(2)[0]))

    def compute(self, xp: Namespace, buffer: Array, extent: Array) -> Array:
        return xp.copy(slice_axis(buffer, self.axis, 0, extent.shape[0]))


@dataclass(frozen=True, kw_only=True)
class Refill(Op):
    """Writes each cache into the start of its buffer, and gives the new extent.

    The caches must all have grown to one length, for which the buffers have room.
    """

    axes: tuple[int, ...]

    traits = Trait.MOVES_DATA | Trait.IMPURE

    def triples(self, arrays: Sequence[T]) -> Iterator[tuple[int, T, T]]:
        """The axis, the buffer and the cache of each."""
        return zip(self.axes, arrays[::2], arrays[1::2], strict=True)

    def infer(self, extent: TensorType, *arrays: TensorType) -> TensorType:
        if not all(each.is_static for each in (extent, *arrays)):
            return TensorType(DType.bool, (None, 0))
        length = arrays[1].sizes[self.axes[0]]
        for axis, buffer, cache in self.triples(arrays):
            has_room = extent.sizes[0] < length <= buffer.sizes[axis]
            if not (has_room and cache.sizes == with_size(buffer.sizes, axis, length)):
                raise ShapeError(f"{cache} does not extend what is in a buffer of {buffer}")
        return TensorType(DType.bool, (length, 0))

    def compute(self, xp: Namespace, extent: Array, *arrays: Array) -> Array:
        for axis, buffer, cache in self.triples(arrays):
            slice_axis(buffer, axis, 0, cache.shape[axis])[...] = cache
        return xp.filled((arrays[1].shape[self.axes[0]], 0), False, extent)


def copy_from_buffer(op: Filled, site: Site) -> None:
    buffer, extent = site.operands
    copy(site.emitter, buffer.narrow(op.axis, 0, extent.shape[0]), site.plain_result())


def copy_into_buffers(op: Refill, site: Site) -> None:
    for axis, buffer, cache in op.triples(site.operands[1:]):
        copy(site.emitter, cache, buffer.narrow(axis, 0, cache.shape[axis]))


LOWERINGS: Lowerings = {Filled: [copy_from_buffer], Refill: [copy_into_buffers]}
