"""Ops that select, join and pad."""

from __future__ import annotations

import numpy as np

from ...framework import DType
from ...ops.indexing import Concat, Gather, Pad, Slice, Split
from . import Call, Data, Draw, cases, edges, oracle
from ._window import entry
from .shape import MOVABLE

_FAR = 2**63 - 1  # how exporters write "to the end"


@oracle(Slice)
def walk(op: Slice, x: np.ndarray) -> np.ndarray:
    for i, (start, end) in enumerate(zip(op.starts, op.ends, strict=True)):
        axis, step = op.axes[i] if op.axes else i, entry(op.steps, i, 1)
        size, backward = x.shape[axis], step < 0
        start = min(max(start + size * (start < 0), 0), size - backward)
        end = min(max(end + size * (end < 0), -backward), size - backward)
        x = x.take(np.arange(start, end, step), axis)
    return x


@cases(Slice, MOVABLE, name="small")
def slices(draw: Draw) -> Call:
    shape = draw.shape(1)
    axes = draw.axes(len(shape))
    steps = [draw.choice((1, 1, 2, 3, -1, -2)) for _ in axes]
    bounds = [
        (draw.choice((0, 1, -2, -40, 2)), draw.choice((_FAR, -1, 3, 40, 0)))[:: np.sign(step)]
        for step in steps
    ]
    starts, ends = zip(*bounds, strict=True)
    op = Slice.of(starts=starts, ends=ends, steps=steps, axes=None if draw.one_in(4) else axes)
    return Call(op, draw.array(shape))


@oracle(Split)
def cut(op: Split, x: np.ndarray) -> tuple[np.ndarray, ...]:
    sizes = op.sizes or [np.ceil(x.shape[op.axis] / op.parts)] * op.parts
    return tuple(np.split(x, np.cumsum(sizes, dtype=int)[:-1], op.axis))


@cases(Split, MOVABLE, share=0.5, name="small")
def splits(draw: Draw) -> Call:
    shape, sizes = list(draw.shape(1)), draw.shape(1, 3)
    op = draw.op(Split, len(shape), parts=len(sizes), sizes=draw.choice((sizes, ())))
    shape[op.axis] = sum(sizes)
    return Call(op, draw.array(shape))


@oracle(Concat)
def join(op: Concat, *parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts, op.axis)


@cases(Concat, MOVABLE, name="small")
def joins(draw: Draw) -> Call:
    shape = list(draw.shape(1))
    op, parts = draw.op(Concat, len(shape)), []
    for shape[op.axis] in draw.shape(1, 3):
        parts.append(draw.array(shape))
    return Call(op, *parts)


def _source(mode: str, place: int, size: int) -> int:
    """Which element a place outside the array copies, by walking back into it."""
    while not 0 <= place < size:
        if mode == "edge" or size == 1:
            return min(max(place, 0), size - 1)
        if mode == "wrap":
            return place % size
        repeats = mode == "symmetric"
        place = -place - repeats if place < 0 else 2 * (size - 1) - place + repeats
    return place


@oracle(Pad)
def lengthen(op: Pad, x: np.ndarray, value: np.ndarray | None = None) -> np.ndarray:
    for i, axis in enumerate(range(x.ndim) if op.axes is None else op.axes):
        before, after = entry(op.pads_begin, i, 0), entry(op.pads_end, i, 0)
        rows = np.moveaxis(x, axis, 0)
        kept = rows[max(-before, 0) : len(rows) - max(-after, 0)]
        y = np.full((len(rows) + before + after, *rows.shape[1:]), 0, x.dtype)
        for row, place in enumerate(np.arange(len(y)) - max(before, 0)):
            if op.mode != "constant" or 0 <= place < len(kept):
                y[row] = kept[_source(op.mode, place, len(kept))]
            elif value is not None:
                y[row] = value.item()
        x = np.moveaxis(y, 0, axis)
    return x


@cases(Pad, MOVABLE, share=1.5, name="small")
def pads(draw: Draw) -> Call:
    shape = draw.shape(1)
    axes = draw.maybe(draw.axes(len(shape)))
    begin, end = ([draw.choice((0, 1, 2, 0, 1, 5, -1)) for _ in axes or shape] for _ in range(2))
    op = draw.op(Pad, axes=axes, pads_begin=begin, pads_end=end)
    return Call(
        op, draw.array(shape), draw.maybe(draw.array(())) if op.mode == "constant" else None
    )


@edges(Pad)
def modes(data: Data) -> dict[str, Call]:
    return {
        mode: Call(Pad.of(pads_begin=(1, 2), pads_end=(2, 1), mode=mode), data.weights((3, 4)))
        for mode in ("constant", "reflect", "symmetric", "edge", "wrap")
    }


@oracle(Gather)
def pick(op: Gather, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return x.take(indices, op.axis)


@cases(Gather, MOVABLE, name="small")
def gathers(draw: Draw) -> Call:
    shape = draw.shape(1, 3, empty=False)
    op = draw.op(Gather, len(shape))
    size, dtype = shape[op.axis], draw.choice((DType.int64, DType.int32))
    return Call(op, draw.array(shape), draw.uniform(draw.shape(0, 2), -size, size - 1, dtype))
