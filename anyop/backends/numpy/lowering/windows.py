"""Pools and depthwise convolution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ....codegen.moves import copy, padded, zero
from ....codegen.schedule import Lowering, Pads
from ....codegen.tail import Tail
from ....codegen.views import View, allocate, offsets
from ....codegen.windows import channels_last
from ....framework import DType, Kind
from ....framework.namespace import HOST
from ....ops.elementwise import Divide
from ....ops.pooling import AvgPool, MaxPool, Pool
from ....ops.support.window import Slide
from ..kernels.epilogue import grid
from ..kernels.window import Window
from ..schedule import Arguments, CpuSchedule

_PLACES = 7  # in a tile: nearly enough sums to hide their latency, and it divides the usual widths
_MOST_UNROLLED = 7  # taps along a line
_BLOCK = 8192  # elements in a unit of work


def pads_for(slides: Sequence[Slide]) -> Pads:
    """What an NXC array needs round it for every window to lie inside."""
    return [(0, 0), *((slide.before, max(slide.reach, 0)) for slide in slides), (0, 0)]


def windows_of(whole: View, slides: Sequence[Slide]) -> View:
    """A padded NXC array as [batch, *place, *tap, channel]."""
    (batch, *_, channels), (item, *steps, channel) = whole.shape, whole.strides
    shape = (batch, *(s.places for s in slides), *(s.kernel for s in slides), channels)
    between_places = (step * s.stride for step, s in zip(steps, slides, strict=True))
    between_taps = (step * s.dilation for step, s in zip(steps, slides, strict=True))
    return whole.strided(shape, (item, *between_places, *between_taps, channel))


def slide_over(
    schedule: CpuSchedule,
    reduction: Literal["weighted", "sum", "max"],
    whole: View,
    slides: Sequence[Slide],
    tail: Tail,
    weights: View | None = None,
) -> None:
    """Reduce each window of each channel of a padded array. `weights` is [*tap, channel]."""
    windows, rank, channels = windows_of(whole, slides), len(slides), whole.shape[-1]
    shape, strides = windows.shape, windows.strides
    last = slides[-1]
    is_unrolled = last.kernel <= _MOST_UNROLLED
    line_axes = slice(rank + 1, -2 if is_unrolled else -1)
    places = _PLACES if last.places >= _PLACES else 1
    lines = math.prod(shape[:rank])

    units, sizes = grid(lines, -(-last.places // places), max(_BLOCK // (channels * places), 1))
    arguments: Arguments = {**sizes, "places": last.places, "lines": math.prod(shape[line_axes])}
    arguments["line.offsets"] = View.of(offsets(shape[line_axes], strides[line_axes]))
    if weights is not None:
        arguments["weights"] = _packed(schedule, weights)
    starts = whole.strided((*shape[:rank], 1), (*strides[:rank], 0))
    is_sum_of_codes = reduction != "max" and whole.dtype.kind in Kind.INTEGER
    head = DType.int32 if is_sum_of_codes else whole.dtype
    kernel = Window(
        reduction,
        taps=last.kernel if is_unrolled else 1,
        stride=strides[rank],
        spacing=strides[-2] if is_unrolled else 0,
        places=places,
        channels=channels,
        source=schedule.access("source", starts, arguments, may_repeat=False),
        head=head,
        epilogue=schedule.epilogue(tail, head, arguments),
    )
    vectors = lines * last.places * -(-channels // schedule.target.lanes)
    work = vectors * (math.prod(s.kernel for s in slides) + len(kernel.epilogue.formula))
    schedule.launch(kernel, arguments, units, work)


def _packed(schedule: CpuSchedule, weights: View) -> View:
    """float32, with whole vectors of channels."""
    *taps, channels = weights.shape
    shape = (*taps, channels + -channels % schedule.target.lanes)
    if weights.values is None:
        packed = View.new(shape, DType.float32)
        copy(schedule, weights, packed[..., :channels])
        copy(schedule, zero(DType.float32), packed[..., channels:])
        return packed

    def make() -> View:
        values = allocate(shape, DType.float32.numpy)
        values[..., :channels], values[..., channels:] = weights.array, 0
        return View.of(values)

    view: View = weights.derive(("depthwise", shape), make)
    return view


def _emit_pool(schedule: CpuSchedule, op: Pool, inputs: Sequence[View], tail: Tail) -> None:
    shape, dtype = inputs[0].shape, inputs[0].dtype
    slides = op.slides(shape, op.kernel)
    x, tail = channels_last(op, inputs[0], tail)
    fill = zero(dtype)
    if isinstance(op, AvgPool):
        counts = np.moveaxis(op.counts(shape), 1, -1).astype(dtype.numpy)
        tail = tail.after(Divide(), dtype, View.of(counts))
    else:
        fill = View.of(np.array(HOST.lowest(x.array), dtype.numpy))
    whole = padded(schedule, x, pads_for(slides), fill)
    slide_over(schedule, "sum" if isinstance(op, AvgPool) else "max", whole, slides, tail)


def _pool_margins(schedule: CpuSchedule, op: Pool, inputs: Sequence[View]) -> Pads:
    return pads_for(op.slides(inputs[0].shape, op.kernel))


LOWERINGS: dict[type, Lowering] = {
    MaxPool: Lowering(_emit_pool, lambda op, inputs: not inputs[0].dtype.is_narrow, _pool_margins),
    AvgPool: Lowering(
        _emit_pool, lambda op, inputs: inputs[0].dtype is DType.float32, _pool_margins
    ),
}
