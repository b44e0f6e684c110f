"""The geometry of windowed ops, as kernels like to see it."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..ops.support.vocabulary import layout_order
from ..ops.support.window import Slide, Windowed
from .tail import Tail
from .views import View


def channels_last(op: Windowed, x: View, tail: Tail) -> tuple[View, Tail]:
    order = layout_order(op.data_format, "NXC", len(x.shape))
    return x.transpose(order), tail.map(lambda view: view.transpose(order))


class Phase(NamedTuple):
    """Along one axis of a transposed convolution, the outputs that the same taps reach.

    They are a plain convolution: `slide` over the input, with the kernel's `taps` in that order.
    """

    outputs: slice
    taps: slice
    slide: Slide


def phases_of(slide: Slide) -> list[Phase]:
    stride, dilation = slide.stride, slide.dilation
    shared = math.gcd(stride, dilation)
    phases = []
    for first in range(min(stride, slide.size)):
        taps = [k for k in range(slide.kernel) if slide.position(0, k) % stride == first]
        # The last tap reads the earliest input.
        before = (slide.position(0, taps[-1]) - first) // stride if taps else 0
        order = slice(taps[-1], None, -stride // shared) if taps else slice(0, 0)
        places = len(range(first, slide.size, stride))
        plain = Slide(slide.places, len(taps), 1, dilation // shared, before, 0, places)
        phases.append(Phase(slice(first, None, stride), order, plain))
    return phases
