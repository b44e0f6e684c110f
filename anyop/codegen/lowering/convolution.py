"""Convolutions, plain and transposed, real and integer: as depthwise windows or as products."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product as combinations

from ...ops.convolution import Conv, Convolution, ConvTranspose
from ...ops.integer import IntegerConv, IntegerConvTranspose
from ...ops.support.vocabulary import layout_order, rearranged
from ..emitter import DeclinedError
from ..epilogue import Epilogue
from ..moves import elementwise, reshaped
from ..tasks import ProductTask, Windows, WindowTask, sum_dtype, taps_in
from ..views import View
from ..zero_points import corrected, plus
from .products import rounded, summable_factors
from .site import Lowerings, Site
from .windows import channels_last, is_transposed, pads_of, phases_of


def as_depthwise_windows(op: Convolution, site: Site) -> None:
    outputs, inputs = rearranged(site.operands[1].shape, op.weights_format, "OIX")[:2]
    if not (op.groups > 1 and outputs * inputs == op.groups):
        raise DeclinedError("its groups have more than one channel")
    for task in products_of(op, site):
        assert task.windows
        weights = task.weights.at(-1, 0).at(-1, 0).move_axis(0, -1)
        epilogue = corrected(site.emitter, task)
        site.emitter.add(WindowTask("sum", task.source, task.windows, epilogue, weights))


def as_products(op: Convolution, site: Site) -> None:
    for task in products_of(op, site):
        site.emitter.add(task)


def products_of(op: Convolution, site: Site) -> Iterator[ProductTask]:
    """One for each combination of phases. Outputs that no tap reaches are filled in on the way."""
    x, weight, bias, *zero_points = site.operands
    zp, weight_zp = zero_points or (None, None)
    phases = phases_of(op, [x.shape, weight.shape])
    x, epilogue = channels_last(op, x, site.epilogue)
    epilogue = rounded(epilogue, x.dtype)
    epilogue = plus(epilogue, bias) if bias else epilogue
    weights = _by_group(op, weight)
    if weight_zp and weight_zp.shape:
        each = (op.groups, *[1] * (weights.ndim - 2), weights.shape[-1])
        weight_zp = reshaped(site.emitter, weight_zp, each)
    x, zp, weights = summable_factors(site.emitter, x, zp, weights, weight_zp)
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


def _narrowed(epilogue: Epilogue, axis: int, start: int, length: int, step: int) -> Epilogue:
    return epilogue.viewed(lambda view: view.narrow(axis, start, length, step))


def _by_group(op: Convolution, weight: View) -> View:
    """The weight as [group, *tap, input, output]."""
    weight = weight.transpose(layout_order(op.weights_format, "XIO", weight.ndim))
    axis = weight.ndim - (2 if is_transposed(op) else 1)  # the one that spans all the groups
    shape, stride = list(weight.shape), weight.strides[axis]
    shape[axis] //= op.groups
    return weight.strided((op.groups, *shape), (shape[axis] * stride, *weight.strides))


LOWERINGS: Lowerings = dict.fromkeys(
    (Conv, ConvTranspose, IntegerConv, IntegerConvTranspose), (as_depthwise_windows, as_products)
)
