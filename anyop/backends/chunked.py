"""Runs ops on Dask arrays so that a result is chunked as its first operand is.

A body that slides a window reshapes its operand, which would merge the chunks. So each chunk of the
result is one call on the part of the operand that it reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask.array
import numpy as np

from ..framework import Array, Namespace, Op, Type
from ..framework.eager import call
from ..framework.evaluate import apply
from ..framework.lengths import ceil_div
from ..framework.namespace import library_of
from ..framework.registry import default_for
from ..ops.convolution import Conv
from ..ops.indexing import Pad
from ..ops.integer import IntegerConv
from ..ops.pooling import AvgPool, MaxPool, MinPool
from ..ops.resampling import Resample
from ..ops.support.vocabulary import channel_axis
from ..ops.support.window import Slide, Windowed


class _Stretch(NamedTuple):
    """Some consecutive places of a window, with the elements and the padding that they read."""

    places: int
    start: int
    stop: int
    before: int
    after: int


def run_in_chunks(
    op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
) -> tuple[Array, ...]:
    x: Array = inputs[0] if inputs else None
    if isinstance(op, Conv | IntegerConv | MaxPool | MinPool | AvgPool) and x.size:
        return (_slide(op, types[0], *inputs),)
    results = apply(op, xp, inputs, types)
    if isinstance(op, Pad | Resample | Windowed) and x.size and results[0].size:
        (y,) = results
        return (y.rechunk([_chunks_like(op, x, axis, n) for axis, n in enumerate(y.shape)]),)
    return results


def _chunks_like(op: Op, x: Array, axis: int, length: int) -> tuple[int, ...]:
    """Padding joins the outer chunks. Otherwise they all grow or shrink alike."""
    cuts = list(accumulate(x.chunks[axis]))[:-1]
    if isinstance(op, Pad):
        return _between([cut + op.amounts().get(axis, (0, 0))[0] for cut in cuts], length)
    return _between([cut * length // x.shape[axis] for cut in cuts], length)


def _between(cuts: Sequence[int], length: int) -> tuple[int, ...]:
    inside = sorted({cut for cut in cuts if 0 < cut < length})
    return tuple(b - a for a, b in pairwise([0, *inside, length]))


def _stretches(slide: Slide, chunks: Sequence[int]) -> list[_Stretch]:
    """A place belongs to the chunk that the middle of its window lies in."""
    middle = (slide.extent - 1) // 2 - slide.before
    cuts = [ceil_div(cut - middle, slide.stride) for cut in list(accumulate(chunks))[:-1]]
    # Each stretch has to meet the data, and the last has to start in it.
    cuts = [cut for cut in cuts if slide.position(cut - 1, slide.kernel - 1) >= 0]
    cuts = [cut for cut in cuts if slide.position(cut, 0) < slide.size]
    found, first = [], 0
    for places in _between(cuts, slide.places):
        start = slide.position(first, 0)
        stop = slide.position(first + places - 1, slide.kernel - 1) + 1
        after = min(max(stop - slide.size, 0), slide.after)  # overhang is not padding
        found.append(_Stretch(places, max(start, 0), min(stop, slide.size), max(-start, 0), after))
        first += places
    # It also ends as the axis does, so that it counts its places in the same way.
    return [*found[:-1], found[-1]._replace(stop=slide.size, after=slide.after)]


def _slide(op: Any, result: Any, x: Array, *parameters: Array) -> Array:
    kernel = op.kernel(parameters[0].shape) if parameters else op.kernel
    chunks, stretches = list(x.chunks), {}
    for axis, slide in enumerate(op.slides(x.shape, kernel), start=op.data_format.index("X")):
        stretches[axis] = _stretches(slide, x.chunks[axis])
        chunks[axis] = tuple(each.places for each in stretches[axis])
        parts = (x[(slice(None),) * axis + (slice(s.start, s.stop),)] for s in stretches[axis])
        x = dask.array.concatenate([part.rechunk({axis: -1}) for part in parts], axis)
    if parameters:  # a convolution mixes its channels
        axis = channel_axis(op.data_format, x.ndim)
        x, chunks[axis] = x.rechunk({axis: -1}), (result.shape[axis],)
    whole = [each if each is None else each.rechunk(-1) for each in parameters]
    meta = np.empty((0,) * x.ndim, result.dtype.numpy)
    return x.map_blocks(partial(_on_block, op, stretches), *whole, chunks=chunks, meta=meta)


def _on_block(
    op: Windowed, stretches: dict[int, list[_Stretch]], *blocks: Array, block_id: Any = None
) -> Array:
    own = [each[block_id[axis]] for axis, each in stretches.items()]
    before, after = tuple(each.before for each in own), tuple(each.after for each in own)
    op = replace(op, pads_begin=before, pads_end=after, auto_pad="none")
    return call(op, *blocks, backend=default_for(library_of(blocks[0])).name)
