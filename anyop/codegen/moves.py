"""Elementwise loops, and the copies and fills that are their simplest cases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..framework import DType
from ..framework.lengths import expression, fixed, surely_equal
from ..ops.elementwise import Add, Cast
from ..ops.shape import inverse
from .emitter import Emitter
from .epilogue import Epilogue
from .tasks import MapTask, RampTask
from .views import NeedsCopyError, Run, View, merge_axes, runs_of


def elementwise(emitter: Emitter, head: View, epilogue: Epilogue) -> None:
    """Send each element of `head`, broadcast, through `epilogue`."""
    head = head.broadcast_to(epilogue.shape)
    if any(surely_equal(size, 0) for size in head.shape):
        return
    if not epilogue.chains:
        epilogue = storing(epilogue.result, head.dtype)  # a half type's head may be float32
    if not epilogue.chains:
        if head.buffer is epilogue.result.buffer and head.key == epilogue.result.key:
            return
        head, epilogue = head.as_bits(), epilogue.viewed(View.as_bits)  # all that a copy needs
    result, head, *operands = merge_axes([epilogue.result, head, *epilogue.operands])
    emitter.add(MapTask(head, Epilogue(result, epilogue.chains, tuple(operands))))


def storing(target: View, head: DType) -> Epilogue:
    """The epilogue that stores elements of dtype `head` in `target`, with a cast if need be."""
    if head is target.dtype:
        return Epilogue(target)
    return Epilogue(target).preceded_by(Cast(dtype=target.dtype), target.dtype)


def copy(emitter: Emitter, source: View, target: View) -> View:
    """Broadcasts and casts. It does nothing if the elements are already there."""
    elementwise(emitter, source, storing(target, source.dtype))
    return target


def new_in_order(shape: Sequence[int], dtype: DType, order: Sequence[int]) -> View:
    """A new array whose axes lie in memory in `order`, outermost first."""
    return View.new([shape[axis] for axis in order], dtype).transpose(inverse(order))


def dense(emitter: Emitter, view: View) -> View:
    """The elements in row-major order. A constant is copied once, on the host."""
    if view.is_dense:
        return view
    if (values := view.values) is not None:
        copied: View = view.derive("dense", lambda: View.of(np.ascontiguousarray(values)))
        return copied
    return copy(emitter, view, View.new(view.shape, view.dtype))


def with_adjacent_columns(emitter: Emitter, view: View) -> View:
    return view if view.is_adjacent() else dense(emitter, view)


def reshaped(emitter: Emitter, view: View, shape: Sequence[int]) -> View:
    """The same elements in `shape`, copied if they have to be."""
    try:
        return view.reshape(shape)
    except NeedsCopyError:
        return dense(emitter, view).reshape(shape)


@contextmanager
def reshaped_epilogue(
    emitter: Emitter, epilogue: Epilogue, shape: Sequence[int], head: DType
) -> Iterator[Epilogue]:
    """`epilogue` for a kernel that sees its result in `shape`. If need be it runs afterwards."""
    try:
        merged = epilogue.viewed(lambda view: view.reshape(shape))
    except NeedsCopyError:
        merged = Epilogue.to_new(shape, head)
    yield merged
    if merged.result.buffer is not epilogue.result.buffer:
        elementwise(emitter, merged.result.reshape(epilogue.shape), epilogue)


def ramp(emitter: Emitter, start: int, step: int, length: int, dtype: DType) -> View:
    """The vector start, start + step, and so on. It is a constant unless a number is free."""
    if None not in map(fixed, (start, step, length)):
        return View.of((int(start) + int(step) * np.arange(length)).astype(dtype.numpy))

    def make() -> View:
        vector = View.new((length,), dtype)
        emitter.add(RampTask(start, step, storing(vector, DType.int64)))
        return vector

    return emitter.once(("ramp", dtype, expression((start, step, length))), make)


def scalar(emitter: Emitter, number: int, dtype: DType) -> View:
    """An array of one element, which is a length that may be free."""
    return ramp(emitter, number, 0, 1, dtype).at(0, 0)


def offsets(
    emitter: Emitter,
    shape: Sequence[int],
    strides: Sequence[int],
    dtype: DType = DType.int64,
    start: int = 0,
) -> View:
    """A vector of the offset of each element, in row-major order. Layers of one size share it."""
    runs = runs_of(shape, strides) or [Run(1, 0)]
    if len(runs) == 1:
        length, stride = runs[0]
        return ramp(emitter, start, stride, length, dtype)

    def make() -> View:
        (lengths, steps), half = zip(*runs, strict=True), len(runs) // 2
        outer = offsets(emitter, lengths[:half], steps[:half], dtype, start)
        inner = offsets(emitter, lengths[half:], steps[half:], dtype)
        if outer.values is not None and inner.values is not None:
            return View.of(np.add.outer(outer.values, inner.values).ravel())
        sums = Epilogue.to_new((outer.size, inner.size), dtype)
        elementwise(emitter, inner, sums.preceded_by(Add(), dtype, outer.unsqueeze(1)))
        return sums.result.reshape((sums.result.size,))

    return emitter.once(("offsets", dtype, expression((start, list(map(tuple, runs))))), make)
