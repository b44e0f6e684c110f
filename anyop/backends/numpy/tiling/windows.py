"""Pools and depthwise convolution, with channels along the lanes."""

from __future__ import annotations

import math

from ....codegen.moves import copy, dense, offsets
from ....codegen.padding import padded
from ....codegen.tasks import LONGEST_PLAIN_SUM, Windows, WindowTask, taps_in
from ....codegen.views import View
from ....framework import DType
from ....framework.lengths import ceil_div, example, fixed, round_up, surely_at_most
from ....framework.memory import allocate
from ..emitter import Arguments, CpuEmitter
from ..kernels.epilogue import grid
from ..kernels.window import Window
from ..native.target import Target, cache_share

_PLACES = 7  # in a tile: nearly enough sums to hide their latency, and it divides the usual widths
_FEW_PLACES = 4  # in each of two rows, where there are 16 registers
_MOST_UNROLLED = 64  # taps along a line
_MOST_IN_TWO_ROWS = 7  # taps along a line, whose weights compete for registers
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
    """In which taps are combined. Products of codes are exact in float32, and quicker there."""
    return DType.float32 if task.weights and task.head is DType.int32 else task.head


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
    height, gap = 1, 1
    if rank > 1:
        height, gap = slides[-2].places, slides[-2].dilation if slides[-2].stride == 1 else 1
    rows, places = _choose_tile(emitter.target, task, is_unrolled)
    planes, bands = math.prod(shape[: max(rank - 1, 1)]), ceil_div(height, gap * rows)

    block = max(_BLOCK // (channels * places), 1)
    units, sizes = grid(planes * gap * bands, ceil_div(last.places, places), block)
    arguments: Arguments = {**sizes, "places": last.places, "lines": math.prod(shape[line_axes])}
    arguments |= {"plane.height": height, "gap": gap, "bands": bands}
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
        rows=rows,
        places=places,
        may_be_narrow=not surely_at_most(places, last.places),
        channels=channels,
        is_deep=is_deep(task),
        prefetches=example(whole.size) * x.dtype.numpy.itemsize > 4 * cache_share(),
        source=emitter.row_starts("source", windows, rank, arguments),
        head=task.head,
        epilogue=emitter.epilogue_code(task.epilogue, task.head, arguments),
    )
    vectors = planes * height * last.places * ceil_div(channels, lanes)
    emitter.launch(kernel, arguments, units, vectors * (taps + len(kernel.epilogue.formula)))


def _choose_tile(target: Target, task: WindowTask, is_unrolled: bool) -> tuple[int, int]:
    """How many rows and places a tile has. The choice changes no bit of the result."""
    *others, across = task.windows.slides
    if surely_at_most(across.places, _PLACES - 1):
        return 1, 1
    if is_deep(task) or not is_unrolled:
        return 1, _PLACES
    has_room = target.registers >= 32
    # A narrower tile repeats more loads, which pays only where lines leave the cache.
    is_wide = not surely_at_most(across.places, 2 * _PLACES)
    if len(others) == 1 and across.kernel <= _MOST_IN_TWO_ROWS and (has_room or is_wide):
        down = others[0]
        shares_lines = down.stride == 1 and down.kernel > 1
        if shares_lines and _suits(down.places, 2 * down.dilation):
            return 2, _PLACES if has_room else _FEW_PLACES
    is_long = has_room and across.kernel >= _PLACES and _suits(across.places, 2 * _PLACES)
    return 1, 2 * _PLACES if is_long else _PLACES


def _suits(length: int, tile: int) -> bool:
    """Whether tiles fit along `length`, and repeat few results. A free one is taken as long."""
    known = fixed(length)
    return length >= tile and (known is None or -known % tile <= known // 8)


def _packed(emitter: CpuEmitter, weights: View, dtype: DType, lanes: int) -> View:
    """The weights as `dtype`, padded to whole vectors of channels."""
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
