"""Elementwise loops, and the copies, fills and padding that are their simplest cases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..framework import DType
from ..ops.elementwise import Cast
from ..ops.shape import inverse
from .schedule import Pads, Schedule
from .tail import Tail
from .views import View, merge_axes


def elementwise(schedule: Schedule, head: View, tail: Tail) -> None:
    """Send each element of `head` through `tail`."""
    head = head.broadcast_to(tail.result.shape)
    if head.array.size == 0 or (not tail.stages and head.key == tail.result.key):
        return
    if not tail.stages:  # bits are all that a copy needs to know of
        head, tail = _as_bits(head), tail.map(_as_bits)
    result, head, *operands = merge_axes([tail.result, head, *tail.operands])
    schedule.map(head, Tail(result, tail.stages, tuple(operands)))


def _as_bits(view: View) -> View:
    return view.map(lambda array: array[..., None].view(f"u{min(array.itemsize, 8)}"))


def copy(schedule: Schedule, source: View, target: View) -> View:
    """Broadcasts and casts. It does nothing if the elements are already there."""
    tail = Tail(target)
    if source.dtype is not target.dtype:
        tail = tail.after(Cast(dtype=target.dtype), target.dtype)
    elementwise(schedule, source, tail)
    return target


def dense(schedule: Schedule, view: View) -> View:
    """The elements in row-major order."""
    if view.array.flags.c_contiguous:
        return view
    return copy(schedule, view, View.new(view.shape, view.dtype))


def reshaped(schedule: Schedule, view: View, shape: Sequence[int]) -> View:
    """The same elements in `shape`, copied if they have to be."""
    try:
        return view.reshape(shape)
    except ValueError:
        if view.values is None:
            return dense(schedule, view).reshape(shape)
        copied: View = view.derive(tuple(shape), lambda: View.of(view.array.reshape(shape)))
        return copied


@contextmanager
def reshaped_tail(
    schedule: Schedule, tail: Tail, shape: Sequence[int], head: DType
) -> Iterator[Tail]:
    """`tail` for a kernel that sees its result in `shape`. If need be it runs afterwards."""
    try:
        merged = tail.map(lambda view: view.reshape(shape))
    except ValueError:
        merged = Tail(View.new(shape, head))
    yield merged
    if merged.result.buffer is not tail.result.buffer:
        elementwise(schedule, merged.result.reshape(tail.result.shape), tail)


def with_adjacent_columns(schedule: Schedule, view: View) -> View:
    return view if view.shape[-1] == 1 or view.strides[-1] == 1 else dense(schedule, view)


def zero(dtype: DType) -> View:
    return View.of(np.zeros((), dtype.numpy))


def surround(shape: Sequence[int], pads: Pads, dtype: DType, order: Sequence[int] = ()) -> View:
    """A new array of `shape` with `pads` round it. `order` lists the axes, outermost first."""
    order = order or range(len(shape))
    whole = View.new([shape[axis] + sum(pads[axis]) for axis in order], dtype)
    return whole.transpose(inverse(order))


def inside(whole: View, pads: Pads) -> View:
    spans = (slice(before, n - after) for n, (before, after) in zip(whole.shape, pads, strict=True))
    return whole[(*spans, ...)]


def fill_border(schedule: Schedule, whole: View, pads: Pads, fill: View) -> None:
    for axis, (before, after) in enumerate(pads):
        lead, end = (slice(None),) * axis, whole.shape[axis] - after
        if before or after:
            copy(schedule, fill, whole[(*lead, slice(0, before))])
            copy(schedule, fill, whole[(*lead, slice(end, None))])
            whole = whole[(*lead, slice(before, end))]


def padded(
    schedule: Schedule,
    x: View,
    pads: Pads,
    fill: View,
    *,
    dtype: DType | None = None,
    keeps_order: bool = False,
) -> View:
    """`x` as `dtype` with `fill` round it, and with adjacent channels unless it `keeps_order`.

    If its producer left room, only the border is written.
    """
    dtype, has_border = dtype or x.dtype, any(map(any, pads))
    if dtype is x.dtype and not has_border:
        return x if keeps_order else with_adjacent_columns(schedule, x)
    whole = schedule.surroundings.pop((x.key, tuple(pads)), None) if dtype is x.dtype else None
    if whole is None:
        order = sorted(range(len(pads)), key=lambda axis: -abs(x.array.strides[axis]))
        whole = surround(x.shape, pads, dtype, order if keeps_order else ())
        copy(schedule, x, inside(whole, pads))
    fill_border(schedule, whole, pads, fill)
    return whole
