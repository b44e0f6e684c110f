"""Convolutions, real and integer, as matrix products or as depthwise windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product as combinations
from typing import Any, NamedTuple

from ....codegen.codes import are_constant, centred, less_zero_point, plus
from ....codegen.moves import elementwise, padded, zero
from ....codegen.schedule import Lowering, Pads
from ....codegen.tail import Tail
from ....codegen.views import View
from ....codegen.windows import channels_last, phases_of
from ....framework import DType
from ....framework.namespace import HOST
from ....ops.convolution import Conv, Convolution, ConvTranspose
from ....ops.integer import EXACT_DEPTH, IntegerConv, IntegerConvolution, IntegerConvTranspose
from ....ops.support.vocabulary import layout_order
from ....ops.support.window import Slide
from ..schedule import CpuSchedule
from . import winograd
from .products import Patches, choose_product, multiply, readable_in_words
from .windows import pads_for, slide_over, windows_of

_FEW_CHANNELS = 4  # an image's: it is read where it lies, since a product takes any layout


class _Operands(NamedTuple):
    """Channels last, with the weights' zero point taken off and the bias in the tail."""

    x: View
    weight: View
    zp: View | None
    slides: list[Slide]
    tail: Tail

    @staticmethod
    def of(op: Convolution, inputs: Sequence[Any], tail: Tail) -> _Operands:
        x, weight, bias, *zps = inputs
        zp, weight_zp = zps or (None, None)
        slides = op.slides(x.shape, op.kernel(weight.shape))
        x, tail = channels_last(op, x, tail)
        if isinstance(op, IntegerConvolution):
            aligned = weight_zp and weight_zp.array
            if weight_zp and weight_zp.shape:
                aligned = op.align_with_weight(HOST, aligned, weight.shape)
            weight = centred(weight, aligned, weight_zp)
        return _Operands(x, weight, zp, slides, plus(tail, bias) if bias else tail)

    def padded(self, schedule: CpuSchedule, pads: Pads, dtype: DType, *, any_order: bool) -> View:
        fill = self.zp or zero(self.x.dtype)
        return padded(schedule, self.x, pads, fill, dtype=dtype, keeps_order=any_order)


def _emit_conv(schedule: CpuSchedule, op: Convolution, inputs: Sequence[Any], tail: Tail) -> None:
    given = _Operands.of(op, inputs, tail)
    x, weight, zp, slides, tail = given
    weight = weight.transpose(layout_order(op.weights_format, "XIO", len(weight.shape)))
    *kernel, depth, outputs = weight.shape
    is_exact = x.dtype is DType.float32 or math.prod(kernel) <= EXACT_DEPTH
    if depth == 1 and outputs == op.groups > 1 and is_exact:
        whole = given.padded(schedule, pads_for(slides), x.dtype, any_order=False)
        if x.dtype is not DType.float32:
            tail = less_zero_point(schedule, tail, weight[None], (outputs,), zp)
        slide_over(schedule, "weighted", whole, slides, tail, weight[..., 0, :])
        return
    filter = winograd.choose_filter(schedule, op, x.shape, inputs[1], slides)
    if filter:
        whole = given.padded(schedule, winograd.pads_for(filter, slides), x.dtype, any_order=False)
        winograd.convolve(schedule, filter, whole, weight, tail)
        return
    product, dtype = choose_product(schedule, x.dtype, weight.dtype)
    whole = given.padded(schedule, pads_for(slides), dtype, any_order=depth <= _FEW_CHANNELS)
    whole = readable_in_words(schedule, whole)
    windows = windows_of(whole, slides)[..., :depth]
    patches = Patches(windows, len(slides) + 1, product, zp, depth * whole.strides[-1])
    grouped = weight.reshape((*kernel, depth, op.groups, outputs // op.groups))
    rank = len(kernel)
    multiply(schedule, patches, grouped.transpose((rank + 1, *range(rank + 1), rank + 2)), tail)


def _transposed_pads(slides: Sequence[Slide]) -> Pads:
    each = ([phase.slide for phase in phases_of(slide)] for slide in slides)
    amounts = [
        (max(0, *(s.before for s in plain)), max(0, *(s.reach for s in plain))) for plain in each
    ]
    return [(0, 0), *amounts, (0, 0)]


def _emit_transposed(
    schedule: CpuSchedule, op: Convolution, inputs: Sequence[Any], tail: Tail
) -> None:
    given = _Operands.of(op, inputs, tail)
    x, weight, zp, slides, tail = given
    weight = weight.transpose(layout_order(op.weights_format, "IXO", len(weight.shape)))
    depth, rank = weight.shape[0] // op.groups, len(slides)
    weight = weight.reshape((op.groups, depth, *weight.shape[1:]))
    weight = weight.transpose((0, *range(2, rank + 2), 1, rank + 2))
    product, dtype = choose_product(schedule, x.dtype, weight.dtype)
    pads = _transposed_pads(slides)
    whole = readable_in_words(schedule, given.padded(schedule, pads, dtype, any_order=False))
    for phases in combinations(*map(phases_of, slides)):
        outputs = (slice(None), *(phase.outputs for phase in phases))
        part = tail.map(lambda view: view[outputs])  # noqa: B023
        if any(phase.slide.kernel == 0 for phase in phases):
            elementwise(schedule, zero(product.word), part)
            continue
        starts = (slice(pads[i][0] - p.slide.before, None) for i, p in enumerate(phases, start=1))
        shifted = whole[(slice(None), *starts)]
        windows = windows_of(shifted, [phase.slide for phase in phases])[..., :depth]
        taps = weight[(slice(None), *(phase.taps for phase in phases))]
        multiply(schedule, Patches(windows, rank + 1, product, zp, depth), taps, part)


def _conv_margins(schedule: CpuSchedule, op: Convolution, inputs: Sequence[Any]) -> Pads:
    x, weight = inputs[:2]
    slides = op.slides(x.shape, op.kernel(weight.shape))
    filter = winograd.choose_filter(schedule, op, x.shape, weight, slides)
    return winograd.pads_for(filter, slides) if filter else pads_for(slides)


def _transposed_margins(schedule: CpuSchedule, op: Convolution, inputs: Sequence[Any]) -> Pads:
    return _transposed_pads(op.slides(inputs[0].shape, op.kernel(inputs[1].shape)))


def _takes(op: Convolution, inputs: Sequence[Any]) -> bool:
    if isinstance(op, IntegerConvolution):
        return are_constant([inputs[1], inputs[4]])
    return inputs[0].dtype is DType.float32


LOWERINGS: dict[type, Lowering] = {
    **dict.fromkeys((Conv, IntegerConv), Lowering(_emit_conv, _takes, _conv_margins)),
    **dict.fromkeys(
        (ConvTranspose, IntegerConvTranspose),
        Lowering(_emit_transposed, _takes, _transposed_margins),
    ),
}
