"""Where the rows of a product lie in memory, and how the depth of each falls into runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....codegen.moves import copy, offsets
from ....codegen.padding import padded
from ....codegen.tasks import ProductTask, Windows, taps_in
from ....codegen.views import View, table
from ....framework import DType, Kind
from ....framework.lengths import surely_at_most, surely_equal
from ....ops.support.window import Slide
from ..emitter import Arguments, CpuEmitter
from .windows import windows_of

_FEW_CHANNELS = 4  # an image's: it is read where it lies, since a product takes any layout
_LEAST_SKIPPING_DILATION = 6
_MOST_SKIPPING_TAPS = 63  # each has a bit of a word
#: A tap is inside an image of this many dilations for 3 / 4 of the places along each axis.
_MOST_DILATIONS_ACROSS = 4


class Patches(NamedTuple):
    source: View  # [*row, *depth], with one group's channels
    group_stride: int
    starts: View  # of the runs
    run: int  # the length of each
    weights: View  # with their depth in the order of the runs


def patches_of(emitter: CpuEmitter, task: ProductTask, dtype: DType) -> Patches:
    """Where each row of a product finds its input, which is converted to `dtype` and padded."""
    x, depth, windows = task.source, task.weights.shape[-2], task.windows
    if not windows:
        stored = x.distinct if surely_equal(x.distinct.shape[-1], depth) else x
        stored = padded(emitter, stored, [(0, 0)] * x.ndim, stored, dtype)
        return _in_runs(emitter, task, _readable_in_words(emitter, stored).broadcast_to(x.shape), 0)
    any_order = surely_at_most(depth, _FEW_CHANNELS)
    whole = padded(emitter, x, windows.pads, windows.fill, dtype, any_order=any_order)
    whole = _readable_in_words(emitter, whole)
    source = windows_of(whole, windows).narrow(-1, 0, depth)
    return _in_runs(emitter, task, source, depth * whole.strides[-1])


def _readable_in_words(emitter: CpuEmitter, x: View) -> View:
    """A run of codes may end inside a word, so `x` needs slack, which only the arena can give."""
    if x.dtype.kind is Kind.FLOAT:
        return x
    if not x.buffer.is_in_arena:
        x = emitter.once(("in arena", x.key), lambda: copy(emitter, x, View.new(x.shape, x.dtype)))
    x.buffer.slack = 4
    return x


def _in_runs(emitter: CpuEmitter, task: ProductTask, source: View, group_stride: int) -> Patches:
    row_axes, weights = task.source.ndim - 1, task.weights
    order = source.memory_order(range(row_axes, source.ndim))
    outer, length = [axis for axis in order if not surely_equal(source.shape[axis], 1)], 1
    while outer and surely_equal(source.strides[outer[-1]], length):
        length *= source.shape[outer.pop()]
    shape, strides = ([each[axis] for axis in outer] for each in (source.shape, source.strides))
    ordered = weights.transpose((0, *(axis - row_axes + 1 for axis in order), weights.ndim - 1))
    return Patches(source, group_stride, offsets(emitter, shape, strides), length, ordered)


def is_mostly_padding(task: ProductTask) -> bool:
    """Whether dilation puts so many taps outside the image that they should be skipped."""
    if not task.windows or task.head.kind is not Kind.FLOAT:
        return False
    slides = task.windows.slides
    is_dilated = all(s.dilation >= _LEAST_SKIPPING_DILATION and s.before > 0 for s in slides)
    if not (is_dilated and len(slides) > 1 and taps_in(slides) <= _MOST_SKIPPING_TAPS):
        return False
    return all(slide.size <= _MOST_DILATIONS_ACROSS * slide.dilation for slide in slides)


def unpadded_patches(
    emitter: CpuEmitter, task: ProductTask, dtype: DType
) -> tuple[Patches, Arguments]:
    """Patches that leave the source unpadded, and the further arguments of SkippingGemm."""
    assert task.windows
    slides, depth, rank = task.windows.slides, task.weights.shape[-2], task.source.ndim
    no_pads = [(0, 0)] * rank
    x = padded(emitter, task.source, no_pads, task.windows.fill, dtype)
    source = windows_of(x, Windows(slides, task.windows.fill, no_pads)).narrow(-1, 0, depth)
    starts = offsets(emitter, source.shape[rank - 1 : -1], source.strides[rank - 1 : -1])
    rows = source.shape[: rank - 1]
    seen = table(_taps_seen, rows[0], tuple(map(tuple, slides)), shape=rows, dtype=DType.int64)
    zeros = copy(emitter, View.number(0, dtype), View.new((depth,), dtype))
    return Patches(source, depth, starts, depth, task.weights), {"seen": seen, "zeros": zeros}


def _taps_seen(items: int, slides: Sequence[Sequence[int]]) -> np.ndarray:
    """For each place, a word with a bit for each tap that lies inside the image."""
    is_seen = np.ones((items, 1), bool)  # [row, tap]
    for slide in (Slide(*each) for each in slides):
        positions = slide.positions()
        is_seen = np.kron(is_seen, (positions >= 0) & (positions < slide.size))
    return np.asarray(is_seen @ (1 << np.arange(is_seen.shape[1])))
