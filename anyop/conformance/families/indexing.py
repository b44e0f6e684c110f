"""Ops that select, join and pad."""

from __future__ import annotations

import numpy as np

from ...framework import DType
from ...ops.indexing import Concat, Gather, Pad, Slice, Split
from . import Call, Data, Draw, Sized, cases, edges, large, oracle, sized
from ._window import entry
from .shape import EVERY_DTYPE, MOVABLE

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


@sized(Slice, EVERY_DTYPE, between=1)
def long_slices(draw: Sized) -> Call:
    start, end, step = draw.long("start"), draw.long("end"), draw.long("step")
    far = start or end or step
    shape, axis = draw.shape_and_axis(along=far and far + 19)
    usual = draw.choice([(1, _FAR, 1), (0, -1, 2), (-1, -_FAR, -1)])
    start, end, step = (start or 1, end or _FAR, step or 1) if far else usual
    return Call(Slice.of(starts=start, ends=end, steps=step, axes=axis), draw.array(shape))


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


@sized(Split, EVERY_DTYPE, between=1)
def long_splits(draw: Sized) -> Call:
    parts, part = draw.long("parts", 256), draw.long("part")
    shape, axis = draw.shape_and_axis(along=(parts and 2 * parts) or (part and part + 5))
    if parts:
        return Call(Split(axis=axis, parts=parts), draw.array(shape))
    sizes = (2, part, 3) if part else draw.choice([(), (1, shape[axis] - 1)])
    return Call(Split(axis=axis, parts=len(sizes) or 2, sizes=sizes), draw.array(shape))


@oracle(Concat)
def join(op: Concat, *parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts, op.axis)


@cases(Concat, MOVABLE, name="small")
def joins(draw: Draw) -> Call:
    shape = list(draw.shape(1))
    op, parts = draw.op(Concat, len(shape)), []
    for length in draw.shape(1, 3):
        shape[op.axis] = length
        parts.append(draw.array(shape))
    return Call(op, *parts)


@sized(Concat, EVERY_DTYPE, between=2)
def long_joins(draw: Sized) -> Call:
    count = draw.long("operands", 1024)
    shape, axis = draw.shape_and_axis(along=count and 2)
    lengths = [shape[axis], *(draw.integer(1, 3) for _ in range((count or draw.integer(2, 3)) - 1))]
    if not draw.stretch.is_longest and draw.one_in(2):
        lengths.reverse()
    shapes = ([n if i == axis % len(shape) else m for i, m in enumerate(shape)] for n in lengths)
    return Call(Concat(axis=axis), *map(draw.array, shapes))


# The shapes of the operands, and the axis.
_NETWORK_JOINS = {
    "densenet": ([(1, 256, 14, 14), *[(1, 32, 14, 14)] * 12], 1),
    "inception_channels_last": ([(1, 17, 17, n) for n in (192, 320, 96, 64)], -1),
    "decoder_cache": ([(1, 3, 900, 64), (1, 3, 1, 64)], 2),
}


@large(Concat, _NETWORK_JOINS)
def layer(draw: Sized, row: tuple[list[tuple[int, ...]], int]) -> Call:
    shapes, axis = row
    return Call(Concat(axis=axis), *map(draw.array, shapes))


def _sources(mode: str, places: np.ndarray, size: int) -> np.ndarray:
    """The index that each of `places` copies. The padded axis is treated as periodic."""
    if mode in ("edge", "constant") or size == 1:
        return places.clip(0, size - 1)
    there = np.arange(size)
    back = {"wrap": there[:0], "symmetric": there[::-1], "reflect": there[-2:0:-1]}[mode]
    return np.take(np.concatenate([there, back]), places, mode="wrap")


@oracle(Pad)
def lengthen(op: Pad, x: np.ndarray, value: np.ndarray | None = None) -> np.ndarray:
    for i, axis in enumerate(range(x.ndim) if op.axes is None else op.axes):
        before, after = entry(op.pads_begin, i, 0), entry(op.pads_end, i, 0)
        rows = np.moveaxis(x, axis, 0)
        kept = rows[max(-before, 0) : len(rows) - max(-after, 0)]
        places = np.arange(len(rows) + before + after) - max(before, 0)
        y = np.full((len(places), *rows.shape[1:]), 0 if value is None else value, x.dtype)
        copies = (op.mode != "constant") | ((places >= 0) & (places < len(kept)))
        if copies.any():
            y[copies] = kept[_sources(op.mode, places[copies], len(kept))]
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


@sized(Pad, EVERY_DTYPE, between=2)
def long_pads(draw: Sized) -> Call:
    padding = draw.long("padding")
    shape, axis = draw.shape_and_axis(along=padding and padding // 2 + 1)
    begin, end = ([padding or draw.integer(1, 2)] for _ in range(2))
    op = draw.op(Pad, axes=(axis,), pads_begin=begin, pads_end=end)
    value = draw.maybe(draw.array(())) if op.mode == "constant" else None
    return Call(op, draw.array(shape), value)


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


@sized(Gather, EVERY_DTYPE, between=2)
def long_gathers(draw: Sized) -> Call:
    lookups, batches = draw.long("indices"), draw.long("batches")
    shape, axis = draw.shape_and_axis()
    listed = (1, lookups) if lookups else (batches, 1) if batches else draw.choice([(3,), (2, 2)])
    indices = draw.indices(listed, shape[axis], draw.choice((DType.int64, DType.int32)))
    return Call(Gather(axis=axis), draw.array(shape), indices)


@large(Gather, {"positions": (512, 384), "vocabulary": (50257, 8)})
def embedding(draw: Sized, shape: tuple[int, int]) -> Call:
    return Call(Gather(), draw.weights(shape), draw.uniform((2, 128), 0, shape[0] - 1, DType.int64))
