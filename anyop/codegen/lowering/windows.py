"""The geometry that convolutions and pools share, as tasks want it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...framework import Op
from ...framework.lengths import ceil_div
from ...ops.convolution import Convolution, ConvTranspose
from ...ops.integer import IntegerConvTranspose
from ...ops.pooling import Pool
from ...ops.support.slicing import Selection
from ...ops.support.vocabulary import layout_order
from ...ops.support.window import Slide, Windowed
from ..epilogue import Epilogue
from ..padding import pads_for
from ..tasks import Pads
from ..views import View


class Phase(NamedTuple):
    """Along one axis, some outputs that are a plain convolution: `slide` with `taps` in order.

    A convolution has one phase. A transposed one has one for each remainder by its stride, since
    outputs that are a stride apart are reached by the same taps.
    """

    outputs: Selection
    taps: Selection
    slide: Slide


def channels_last(op: Windowed, x: View, epilogue: Epilogue) -> tuple[View, Epilogue]:
    order = layout_order(op.data_format, "NXC", x.ndim)
    return x.transpose(order), epilogue.viewed(lambda view: view.transpose(order))


def is_transposed(op: Op) -> bool:
    return isinstance(op, ConvTranspose | IntegerConvTranspose)


def phases_of(op: Convolution | Pool, shapes: Sequence[tuple[int, ...]]) -> list[list[Phase]]:
    """The phases along each spatial axis, given the shapes of the op's operands."""
    kernel = op.kernel if isinstance(op, Pool) else op.kernel(shapes[1])
    slides = op.slides(shapes[0], kernel)
    if is_transposed(op):
        return list(map(_transposed_phases, slides))
    return [[Phase(Selection(0, s.places, 1), Selection(0, s.kernel, 1), s)] for s in slides]


def pads_of(phases: Sequence[Sequence[Phase]]) -> Pads:
    return pads_for([[phase.slide for phase in along_axis] for along_axis in phases])


def _transposed_phases(slide: Slide) -> list[Phase]:
    """`slide` is that of the convolution which is undone: its places are the input here."""
    stride, dilation = slide.stride, slide.dilation
    shared = math.gcd(stride, dilation)
    reaching: dict[int, list[int]] = {}
    for tap in range(slide.kernel):
        reaching.setdefault(int(slide.position(0, tap) % stride), []).append(tap)
    phases = []
    for first in range(min(stride, slide.size)):
        taps = reaching.get(first, [])
        # The last tap reads the earliest input, so the plain convolution has them in reverse.
        before = (slide.position(0, taps[-1]) - first) // stride if taps else 0
        order = Selection(taps[-1] if taps else 0, len(taps), -stride // shared)
        places = ceil_div(slide.size - first, stride)
        plain = Slide(slide.places, len(taps), 1, dilation // shared, before, 0, places)
        phases.append(Phase(Selection(first, places, stride), order, plain))
    return phases
