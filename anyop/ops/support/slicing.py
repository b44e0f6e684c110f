"""One-axis array helpers for op bodies."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from ...framework import Array, Namespace
from ...framework.lengths import ceil_div
from .vocabulary import layout_order

Size = TypeVar("Size")  # a length, or a dimension that may be unknown


class Selection(NamedTuple):
    """`length` indices, from `start` on and `step` apart.

    Unlike those of a `range`, these numbers may be free lengths of a symbolic plan.
    """

    start: int
    length: int
    step: int

    @staticmethod
    def of(span: slice, size: int) -> Selection:
        """What `span` takes of an axis of `size`, by Python's rules."""
        step = 1 if span.step is None else span.step
        low, high = (0, size) if step > 0 else (-1, size - 1)

        def clamped(index: int | None, default: int) -> int:
            if index is None:
                return default
            return max(index + size, low) if index < 0 else min(index, high)

        start = clamped(span.start, low if step > 0 else high)
        stop = clamped(span.stop, high if step > 0 else low)
        distance = stop - start if step > 0 else start - stop
        return Selection(start, max(ceil_div(distance, abs(step)), 0), step)

    @property
    def indices(self) -> range:
        return range(self.start, self.start + self.length * self.step, self.step)


def slice_axis(x: Array, axis: int, start: int, count: int, step: int = 1) -> Array:
    """`count` elements of `axis`, from `start` on and `step` apart.

    The stop is computed exactly, since the array API leaves a slice that overshoots undefined.
    """
    if count == 0:
        span = slice(0, 0)
    else:
        stop = start + (count - 1) * step + (1 if step > 0 else -1)
        span = slice(start, stop if stop >= 0 else None, step)
    return x[(*(slice(None),) * axis, span, ...)]


def pad_axis(xp: Namespace, x: Array, axis: int, before: int, after: int, fill: Array = 0) -> Array:
    """Lengthen `axis` with `fill`, a number or a 0-d array. A negative amount shortens it."""
    if before > 0 or after > 0:
        fill = xp.filled((), fill, x) if isinstance(fill, int | float) else fill
        first, last = (
            xp.broadcast_to(fill, with_size(x.shape, axis, max(amount, 0)))
            for amount in (before, after)
        )
        x = xp.concat([first, x, last], axis=axis)
    if before < 0 or after < 0:
        start = max(-before, 0)
        x = slice_axis(x, axis, start, x.shape[axis] - start + min(after, 0))
    return x


def with_size(shape: tuple[Size, ...], axis: int, size: Size) -> tuple[Size, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def along(axis: int, rank: int, size: int = -1) -> tuple[int, ...]:
    """The shape in which a vector broadcasts along `axis`."""
    return with_size((1,) * rank, axis, size)


def convert_layout(xp: Namespace, x: Array, source: str, target: str) -> Array:
    return x if source == target else xp.permute_dims(x, layout_order(source, target, x.ndim))
