"""Convolutions, plain and transposed, real and integer: as depthwise windows or as products."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product as combinations

from ...framework.lengths import surely_equal
from ...ops.convolution import Conv, Convolution, ConvTranspose
from ...ops.integer import IntegerConv, IntegerConvTranspose
from ...ops.support.vocabulary import layout_order, rearranged
from ...ops.support.window import Slide
from ..emitter import DeclinedError
from ..epilogue import Epilogue
from ..moves import elementwise, reshaped
from ..tasks import ProductTask, Windows, WindowTask, sum_dtype, taps_in
from ..views import View
from ..zero_points import corrected, plus
from .products import rounded, summable_factors
from .site import Lowerings, Site
from .windows import channels_last, is_transposed, pads_of, phases_of

_FEW_OUTPUTS = 4  # channels, which would leave most of a vector empty


def as_depthwise_windows(op: Convolution, site: Site) -> None:
    outputs, inputs = rearranged(site.operands[1].shape, op.weights_format, "OIX")[:2]
    if not (op.groups > 1 and outputs * inputs == op.groups):
        raise DeclinedError("its groups have more than one channel")
    for task in products_of(op, site):
        assert task.windows
        weights = task.weights.at(-1, 0).at(-1, 0).move_axis(0, -1)
        epilogue = corrected(site.emitter, task)
        site.emitter.add(WindowTask("sum", task.source, task.windows, epilogue, weights))


def as_one_product(op: Convolution, site: Site) -> None:
    """A transposed convolution whose windows lie side by side, as in the head of a segmenter.

    Each input place makes a whole window of outputs, so the taps can join its few columns.
    """
    x, weight = site.operands[:2]
    slides = op.slides(x.shape, op.kernel(weight.shape))
    outputs = rearranged(weight.shape, op.weights_format, "OIX")[0]  # of a group
    if not (op.groups == 1 and outputs <= _FEW_OUTPUTS and all(map(_tiles_its_axis, slides))):
        raise DeclinedError("its phases are products of their own")
    emitter, (x, zp, weights, epilogue) = site.emitter, _prepared(op, site)
    kernel, places = [s.kernel for s in slides], [s.places for s in slides]
    columns = math.prod(kernel) * outputs
    weights = reshaped(emitter, weights.move_axis(-2, 1), (1, x.shape[-1], columns))
    sums = Epilogue.to_new((*x.shape[:-1], columns), sum_dtype(x))
    emitter.add(ProductTask(x, weights, sums, zero_point=zp))

    windows = sums.result.reshape((x.shape[0], *places, *kernel, outputs))
    for axis in range(len(slides)):  # each tap goes next to its place
        windows = windows.move_axis(1 + len(slides) + axis, 2 + 2 * axis)
    elementwise(emitter, windows, epilogue.viewed(lambda view: view.reshape(windows.shape)))


def _tiles_its_axis(slide: Slide) -> bool:
    is_plain = slide.kernel == slide.stride and slide.dilation == 1 and slide.before == 0
    return is_plain and surely_equal(slide.size, slide.places * slide.stride)


def as_products(op: Convolution, site: Site) -> None:
    for task in products_of(op, site):
        site.emitter.add(task)


def products_of(op: Convolution, site: Site) -> Iterator[ProductTask]:
    """One for each combination of phases. Outputs that no tap reaches are filled in on the way."""
    phases = phases_of(op, [view.shape for view in site.operands[:2]])
    x, zp, weights, epilogue = _prepared(op, site)
    fill, pads = zp or View.number(0, x.dtype), pads_of(phases)
    for chosen in combinations(*phases):
        part, taps = epilogue, weights
        for axis, phase in enumerate(chosen, start=1):
            part, taps = _narrowed(part, axis, *phase.outputs), taps.narrow(axis, *phase.taps)
        slides = [phase.slide for phase in chosen]
        if taps_in(slides):
            yield ProductTask(x, taps, part, Windows(slides, fill, pads, is_transposed(op)), zp)
        else:
            elementwise(site.emitter, View.number(0, sum_dtype(x)), part)


def _prepared(op: Convolution, site: Site) -> tuple[View, View | None, View, Epilogue]:
    """The source, its zero point, the weights and the epilogue, as a task takes them."""
    x, weight, bias, *zero_points = site.operands
    zp, weight_zp = zero_points or (None, None)
    x, epilogue = channels_last(op, x, site.epilogue)
    epilogue = rounded(epilogue, x.dtype)
    epilogue = plus(epilogue, bias) if bias else epilogue
    weights = _by_group(op, weight)
    if weight_zp and weight_zp.shape:
        each = (op.groups, *[1] * (weights.ndim - 2), weights.shape[-1])
        weight_zp = reshaped(site.emitter, weight_zp, each)
    return *summable_factors(site.emitter, x, zp, weights, weight_zp), epilogue


def _narrowed(epilogue: Epilogue, axis: int, start: int, length: int, step: int) -> Epilogue:
    return epilogue.viewed(lambda view: view.narrow(axis, start, length, step))


def _by_group(op: Convolution, weight: View) -> View:
    """The weight as [group, *tap, input, output]."""
    weight = weight.transpose(layout_order(op.weights_format, "XIO", weight.ndim))
    axis = weight.ndim - (2 if is_transposed(op) else 1)  # the one that spans all the groups
    shape, stride = list(weight.shape), weight.strides[axis]
    shape[axis] //= op.groups
    return weight.strided((op.groups, *shape), (shape[axis] * stride, *weight.strides))


LOWERINGS: Lowerings = {
    **dict.fromkeys((Conv, IntegerConv), (as_depthwise_windows, as_products)),
    **dict.fromkeys(
        (ConvTranspose, IntegerConvTranspose), (as_depthwise_windows, as_one_product, as_products)
    ),
}
