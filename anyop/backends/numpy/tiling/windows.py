"""Pools and depthwise convolution."""

from __future__ import annotations

import math

import numpy as np

from ....codegen.emitter import DeclinedError
from ....codegen.memory import allocate
from ....codegen.moves import copy, dense, offsets
from ....codegen.padding import padded
from ....codegen.tasks import LONGEST_PLAIN_SUM, Windows, WindowTask, taps_in
from ....codegen.views import View
from ....framework import DType
from ....framework.lengths import ceil_div, fixed, round_up
from ....ops.integer import EXACT_DEPTH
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


def tile_windows(emitter: CpuEmitter, task: WindowTask) -> None:
    x, slides, lanes = task.source, task.windows.slides, emitter.target.lanes
    taps, last, rank = taps_in(slides), slides[-1], len(slides)
    _require_arithmetic(task, taps)
    whole = padded(emitter, x, task.windows.pads, task.windows.fill, x.dtype)
    channels = int(x.shape[-1])  # this and the steps along a line are part of the code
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
        arguments["weights"] = _packed(emitter, task.weights)
    kernel = Window(
        task.reduction if task.weights is None else "weighted",
        taps=int(last.kernel) if is_unrolled else 1,
        stride=int(strides[rank]),
        spacing=int(strides[-2]) if is_unrolled else 0,
        places=places,
        channels=channels,
        is_deep=task.reduction == "sum" and taps > LONGEST_PLAIN_SUM,
        source=emitter.row_starts("source", windows, rank, arguments),
        head=task.head,
        epilogue=emitter.epilogue_code(task.epilogue, task.head, arguments),
    )
    vectors = lines * last.places * ceil_div(channels, lanes)
    emitter.launch(kernel, arguments, units, vectors * (taps + len(kernel.epilogue.formula)))


def _require_arithmetic(task: WindowTask, taps: int) -> None:
    """Sums are taken in float32, which is exact for a small window of codes."""
    dtype = task.source.dtype
    if dtype.is_narrow or (
        task.reduction == "sum" and task.head not in (DType.float32, DType.int32)
    ):
        raise DeclinedError(f"windows of {dtype} have no kernel")
    if task.reduction == "sum" and task.head is DType.int32 and taps > EXACT_DEPTH:
        raise DeclinedError("so large a window of codes would not be summed exactly")


def _packed(emitter: CpuEmitter, weights: View) -> View:
    """float32, with whole vectors of channels."""
    *taps, channels = weights.shape
    shape, values = (*taps, round_up(channels, emitter.target.lanes)), weights.values
    if values is None:
        packed = View.new(shape, DType.float32)
        copy(emitter, weights, packed.narrow(-1, 0, channels))
        spare = packed.narrow(-1, channels, shape[-1] - channels)
        copy(emitter, View.number(0, DType.float32), spare)
        return packed

    def make() -> View:
        whole = allocate(shape, np.dtype(np.float32))
        whole[..., :channels], whole[..., channels:] = values, 0
        return View.of(whole)

    view: View = weights.derive(("depthwise", shape), make)
    return view
