"""Convolutions with so few channels that a product would leave its vectors empty."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...framework.lengths import surely_equal
from ...ops.convolution import Convolution
from ...ops.support.vocabulary import rearranged
from ...ops.support.window import Slide
from ..emitter import DeclinedError
from ..epilogue import Epilogue
from ..tasks import ProductTask, Windows, WindowTask
from ..views import View
from ..zero_points import corrected
from . import convolution
from .site import Lowerings, Site

_FEW_CHANNELS = 4
_FEWEST_PLACES = 16  # along the width
#: Up to this many terms, a sum costs less than bringing its result into the order NCX.
_SHALLOW = 100


def is_filter(op: Convolution, weight_shape: Sequence[int]) -> bool:
    """Whether, in the format NCX, windows run this convolution faster than a product does."""
    outputs, inputs, *kernel = rearranged(weight_shape, op.weights_format, "OIX")
    all_outputs, all_inputs = op.channels(outputs, inputs)
    assert isinstance(all_outputs, int)
    assert isinstance(all_inputs, int)
    if all_outputs == all_inputs == op.groups or all_outputs <= _FEW_CHANNELS:
        return True
    return all_inputs <= _FEW_CHANNELS and all_inputs * math.prod(kernel) <= _SHALLOW * op.groups


def as_filters(op: Convolution, site: Site) -> None:
    if not (site.emitter.slides_along_width and is_filter(op, site.operands[1].shape)):
        raise DeclinedError("it has enough channels for a product")
    for task in convolution.products_of(op, site):
        assert task.windows
        groups, *_, inputs, outputs = task.weights.shape
        if groups > 1 and inputs == outputs == 1:
            raise DeclinedError("it is depthwise")
        if not (_has_planes(task.source) and _has_planes(task.epilogue.result)):
            raise DeclinedError("its many channels are adjacent")
        if task.windows.slides[-1].places < _FEWEST_PLACES:
            raise DeclinedError("it is too narrow to fill a vector")
        epilogue = corrected(site.emitter, task)
        for group in range(groups):
            site.emitter.add(_one_group(task, epilogue, group))


def _has_planes(x: View) -> bool:
    """Whether each channel lies by itself, or can cheaply be taken apart from the others."""
    return surely_equal(x.strides[-2], 1) or x.shape[-1] <= _FEW_CHANNELS


def _one_group(task: ProductTask, epilogue: Epilogue, group: int) -> WindowTask:
    """The input channels become a first spatial axis, which the window spans. Every output channel
    then slides a window of its own over the same source."""
    assert task.windows
    (slides, fill, (items, *pads), is_phase), (*_, inputs, outputs) = (
        task.windows,
        task.weights.shape,
    )
    x = task.source.narrow(-1, group * inputs, inputs).move_axis(-1, 1)
    x = x.unsqueeze(-1).broadcast_to((*x.shape, outputs))
    all_inputs = Slide(inputs, inputs, stride=1, dilation=1, before=0, after=0, places=1)
    return WindowTask(
        "sum",
        x,
        Windows([all_inputs, *slides], fill, [items, (0, 0), *pads], is_phase),
        epilogue.viewed(lambda view: view.narrow(-1, group * outputs, outputs).unsqueeze(1)),
        task.weights.at(0, group).move_axis(-2, 0),
    )


LOWERINGS: Lowerings = dict.fromkeys(convolution.LOWERINGS, (as_filters,))
