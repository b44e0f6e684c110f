"""Pools and depthwise convolution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ...codegen.moves import with_adjacent_columns, zero
from ...codegen.schedule import Lowering, Schedule
from ...codegen.tail import Tail
from ...codegen.views import View
from ...codegen.windows import channels_last
from ...framework import DType
from ...framework.namespace import HOST
from ...ops.elementwise import Divide
from ...ops.pooling import AvgPool, MaxPool, Pool
from ...ops.support.window import Slide
from .kernels.arguments import LANES, integer, lanes_for, tensor, windows
from .launch import launch_for_packs, with_flat_rows


def slide_over(
    schedule: Schedule,
    combine: Literal["WEIGHTED", "SUM", "MAX"],
    x: View,
    slides: Sequence[Slide],
    padding: View,
    head: DType,
    tail: Tail,
    weights: View | None = None,
) -> None:
    """Reduce each window of each channel of an NXC array. `weights` is [tap, channel]."""
    lanes = lanes_for(x.shape[-1])
    arguments = windows(coalesced(schedule, x)[None], slides, padding, lanes)
    arguments["taps"] = integer(math.prod(slide.kernel for slide in slides))
    if weights:
        arguments["weights"] = tensor(weights, lanes)
    tail, _ = with_flat_rows(tail)
    schedule.steps.append(launch_for_packs("window", {"COMBINE": combine}, arguments, head, tail))


def coalesced(schedule: Schedule, x: View) -> View:
    """With adjacent channels, unless they are as few as an image's, which is read where it lies."""
    return x if x.shape[-1] <= LANES else with_adjacent_columns(schedule, x)


def _emit_pool(schedule: Schedule, op: Pool, inputs: Sequence[View], tail: Tail) -> None:
    shape, dtype = inputs[0].shape, inputs[0].dtype
    slides = op.slides(shape, op.kernel)
    x, tail = channels_last(op, inputs[0], tail)
    if isinstance(op, AvgPool):
        counts = np.moveaxis(op.counts(shape), 1, -1).astype(dtype.carrier.numpy)
        tail = tail.after(Divide(), dtype, View.of(counts))
        slide_over(schedule, "SUM", x, slides, zero(dtype), dtype.carrier, tail)
    else:
        lowest = View.of(np.array(HOST.lowest(x.array), dtype.numpy))
        slide_over(schedule, "MAX", x, slides, lowest, dtype.carrier, tail)


LOWERINGS = dict.fromkeys((MaxPool, AvgPool), Lowering(_emit_pool, lambda op, inputs: True))
