"""Pools and depthwise convolution, with channels along the lanes."""

from __future__ import annotations

import math

from ....codegen.memory import allocate
from ....codegen.moves import copy, dense, offsets
from ....codegen.padding import padded
from ....codegen.tasks import LONGEST_PLAIN_SUM, Windows, WindowTask, taps_in
from ....codegen.views import View
from ....framework import DType
from ....framework.lengths import ceil_div, fixed, round_up
from ..emitter import Arguments, CpuEmitter
from ..kernels.epilogue import grid
from ..kernels.window import Window

_PLACES = 7  # in a tile: nearly enough sums to hide their latency, and it divides the usual widths
_MOST_UNROLLED = 7  # taps along a line
_BLOCK = 8192  # elements in a unit of work


def windows_of(whole: View, windows: Windows) -> View:
    """An array that has the windows' pads round it, as [item, *place, *tap, channel]."""
    (items, *_, channels), (item, *steps, channel) = whole.shape, whole.strides
    axes = list(zip(windows.slides, steps, windows.pads[1:-1], strict=True))
    shape = (items, *(s.places for s, *_ in axes), *(s.kernel for s, *_ in axes), channels)
    between_places = (step * slide.stride for slide, step, _ in axes)
    between_taps = (step * slide.dilation for slide, step, _ in axes)
    skip = sum(step * (before - slide.before) for slide, step, (before, _) in axes)
    return whole.strided(shape, (item, *between_places, *between_taps, channel), skip)


def total_dtype(task: WindowTask) -> DType:
    """In which taps are combined. Codes sum exactly in float32, with a fused multiply-add."""
    return DType.float32 if task.reduction == "sum" and task.head is DType.int32 else task.head


def is_deep(task: WindowTask) -> bool:
    """Whether a sum has to be taken in blocks."""
    may_drift = task.reduction == "sum" and task.head is DType.float32
    return may_drift and taps_in(task.windows.slides) > LONGEST_PLAIN_SUM


def lanes_for(emitter: CpuEmitter, task: WindowTask) -> int:
    """As many totals as fill a register, unless an epilogue may widen them."""
    lanes = emitter.target.lanes * 4 // total_dtype(task).numpy.itemsize
    return min(lanes, emitter.target.lanes) if task.epilogue.chains else lanes


def tile_channels(emitter: CpuEmitter, task: WindowTask) -> None:
    x, slides, total = task.source, task.windows.slides, total_dtype(task)
    taps, last, rank = taps_in(slides), slides[-1], len(slides)
    whole = padded(emitter, x, task.windows.pads, task.windows.fill, x.dtype)
    channels = int(x.shape[-1])  # this and the steps along a line are part of the code
    lanes = min(lanes_for(emitter, task), max(channels & -channels, emitter.target.lanes))
    if fixed(whole.strides[rank]) is None:
        whole = dense(emitter, whole)
    windows = windows_of(whole, task.windows)
    shape, strides = windows.shape, windows.strides
    is_unrolled = last.kernel <= _MOST_UNROLLED
    line_axes = slice(rank + 1, -2 if is_unrolled else -1)
    places, lines = _PLACES if last.places >= _PLACES else 1, math.prod(shape[:rank])

    units, sizes = grid(lines, ceil_div(last.places, places), max(_BLOCK // (channels * places), 1))
    arguments: Arguments = {**sizes, "places": last.places, "lines": math.prod(shape[line_axes])}
    arguments["line.offsets"] = offsets(emitter, shape[line_axes], strides[line_axes])
    if task.weights is not None:
        arguments["weights"] = _packed(emitter, task.weights, total, lanes)
    kernel = Window(
        task.reduction if task.weights is None else "weighted",
        total,
        lanes,
        taps=int(last.kernel) if is_unrolled else 1,
        stride=int(strides[rank]),
        spacing=int(strides[-2]) if is_unrolled else 0,
        places=places,
        channels=channels,
        is_deep=is_deep(task),
        source=emitter.row_starts("source", windows, rank, arguments),
        head=task.head,
        epilogue=emitter.epilogue_code(task.epilogue, task.head, arguments),
    )
    vectors = lines * last.places * ceil_div(channels, lanes)
    emitter.launch(kernel, arguments, units, vectors * (taps + len(kernel.epilogue.formula)))


def _packed(emitter: CpuEmitter, weights: View, dtype: DType, lanes: int) -> View:
    """As `dtype`, with whole vectors of channels."""
    *taps, channels = weights.shape
    shape, values = (*taps, round_up(channels, lanes)), weights.values
    if values is None:
        packed = View.new(shape, dtype)
        copy(emitter, weights, packed.narrow(-1, 0, channels))
        spare = packed.narrow(-1, channels, shape[-1] - channels)
        copy(emitter, View.number(0, dtype), spare)
        return packed

    def make() -> View:
        whole = allocate(shape, dtype.numpy)
        whole[..., :channels], whole[..., channels:] = values, 0
        return View.of(whole)

    view: View = weights.derive(("depthwise", shape), make)
    return view
