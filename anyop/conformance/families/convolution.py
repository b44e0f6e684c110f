"""Convolution and its transpose."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...framework import DType, Kind
from ...ops.convolution import Conv, ConvTranspose
from ...ops.elementwise import Multiply
from ...ops.reduction import ReduceSum
from ...ops.shape import Transpose
from . import Call, Data, Draw, Near, Same, Sized, cases, edges, large, oracle, sized, summed
from ._window import (
    MOST_SPREAD,
    Track,
    draw_batch,
    draw_window,
    entry,
    laid_out,
    leading_pad,
    meetings,
    relaid,
    sized_window,
    track,
)


def _transposed_track(op: Any, axis: int, windows: int, kernel: int) -> Track:
    stride, dilation = entry(op.strides, axis, 1), entry(op.dilations, axis, 1)
    before, after = entry(op.pads_begin, axis, 0), entry(op.pads_end, axis, 0)
    full = stride * (windows - 1) + dilation * (kernel - 1) + 1 + entry(op.output_padding, axis, 0)
    size = full - before - after
    if op.sizes or "same" in op.auto_pad:
        size = entry(op.sizes, axis, windows * stride)
        before = max(leading_pad(op, full - size), 0)
    return Track(size, windows, kernel, stride, dilation, before, after)


def convolution_tracks(
    op: Any, sizes: Sequence[int], kernel: Sequence[int], *, transposed: bool
) -> list[Track]:
    lengths = enumerate(zip(sizes, kernel, strict=True))
    return [(_transposed_track if transposed else track)(op, i, n, k) for i, (n, k) in lengths]


def convolve(op: Any, x: np.ndarray, weight: np.ndarray, *, transposed: bool = False) -> np.ndarray:
    """The sums of products, channels first, in the dtype of the operands."""
    x = relaid(x, op.data_format, "NCX")
    weight = relaid(weight, op.weights_format, "IOX" if transposed else "OIX")
    tracks = convolution_tracks(op, x.shape[2:], weight.shape[2:], transposed=transposed)
    sizes = [each.size if transposed else each.windows for each in tracks]
    groups, batch = op.groups, len(x)
    filters = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
    filters = filters.swapaxes(1, 2) if transposed else filters
    outputs, inputs = filters.shape[1:3]
    x = x.reshape(batch, groups, inputs, *x.shape[2:])
    y = np.zeros((batch, groups, outputs, *sizes), x.dtype)
    for tap, windows, places in meetings(tracks):
        read, written = (windows, places) if transposed else (places, windows)
        met = x[read]
        columns = met.reshape(*met.shape[:3], math.prod(met.shape[3:]))
        matrices = np.ascontiguousarray(filters[..., *tap])
        y[written] += (matrices @ columns).reshape(y[written].shape)
    return y.reshape(batch, groups * outputs, *sizes)


@oracle(Conv, ConvTranspose)
def weighted_sums(
    op: Conv | ConvTranspose, x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None
) -> Near:
    def total(x: np.ndarray, weight: np.ndarray, bias: Any) -> np.ndarray:
        y = convolve(op, x, weight, transposed=isinstance(op, ConvTranspose))
        return relaid(relaid(y, "NCX", "NXC") + bias, "NXC", op.data_format)

    offset = np.zeros(()) if bias is None else bias
    value = total(x, weight, offset)
    depth = weight.size / max(relaid(value, op.data_format, "NCX").shape[1], 1)
    return summed(value, total(abs(x), abs(weight), abs(offset)), depth, exact_if_whole=True)


def operand_shapes(
    op: Any, batch: int, inputs: int, outputs: int, sizes: Sequence[int], kernel: Sequence[int]
) -> tuple[tuple[int, ...], ...]:
    """The shapes of x, weight and bias, for `inputs` and `outputs` channels in each group."""
    o, i = outputs * op.groups, inputs
    if isinstance(op, ConvTranspose):
        o, i = outputs, inputs * op.groups
    return (
        laid_out((batch, inputs * op.groups, *sizes), "NCX", op.data_format),
        laid_out((o, i, *kernel), "OIX", op.weights_format),
        (outputs * op.groups,),
    )


def _call(data: Data, op: Any, *shape: Any, has_bias: bool = True) -> Call:
    """A call of `op`. Weights are finite, since an infinite one next to padding is unspecified."""
    x, weight, bias = operand_shapes(op, *shape)
    return Call(op, data.terms(x), data.weights(weight), data.weights(bias) if has_bias else None)


def draw_convolution(
    draw: Draw, kind: type[Conv | ConvTranspose], *, plain: bool = False, **given: Any
) -> Call:
    """A small convolution with any attributes but those `given`."""
    sizes, kernel, attributes = draw_window(draw, plain=plain)
    groups = draw.choice((1, 1, 1, 2, 3, 19))
    widths = (1, 1, 2) if groups > 3 else (1, 2, 3, 4, 8, 17)
    if kind is ConvTranspose:
        strides = [entry(attributes["strides"], axis, 1) for axis in range(len(sizes))]
        attributes["output_padding"] = [draw.integer(0, stride - 1) for stride in strides]
        attributes["sizes"] = ()
        if draw.one_in(6):
            lengths = [n * s + draw.integer(-1, 1) for n, s in zip(sizes, strides, strict=True)]
            attributes |= {"sizes": lengths, "pads_begin": (), "pads_end": ()}
    op = draw.op(kind, **attributes | {"groups": groups} | given)
    shape = draw_batch(draw), draw.choice(widths), draw.choice(widths), sizes, kernel
    return _call(draw, op, *shape, has_bias=draw.one_in(2))


@cases(Conv, Kind.INEXACT, share=3)
def small(draw: Draw) -> Call:
    return draw_convolution(draw, Conv)


@cases(ConvTranspose, Kind.INEXACT, share=2, name="small")
def small_transposed(draw: Draw) -> Call:
    return draw_convolution(draw, ConvTranspose)


# Kernel, stride, groups, then input and output channels for each group.
_LAYERS = (
    (3, 1, 1, 32, 48), (3, 1, 1, 67, 70), (1, 1, 1, 96, 130), (1, 2, 1, 64, 24), (3, 2, 1, 24, 64),
    (7, 2, 1, 3, 32), (3, 1, 72, 1, 1), (5, 2, 35, 1, 1), (3, 1, 4, 8, 20), (2, 2, 1, 48, 33),
)  # fmt: skip


def draw_layer(draw: Draw, kind: type[Conv | ConvTranspose]) -> Call:
    """A layer like a real network's, large enough for several whole tiles and a partial one."""
    kernel, stride, groups, inputs, outputs = draw.choice(_LAYERS)
    pads = ((kernel - 1) // 2,)
    op = kind(strides=(stride,), pads_begin=pads, pads_end=pads, groups=groups)
    op = replace(op, data_format=draw.choice(("NCX", "NXC")))
    sizes = draw.choice((7, 14, 17)), draw.choice((7, 14, 29))
    return _call(draw, op, draw.integer(1, 2), inputs, outputs, sizes, (kernel, kernel))


@cases(Conv, [DType.float32])
def tiled(draw: Draw) -> Call:
    return draw_layer(draw, Conv)


@cases(ConvTranspose, [DType.float32], share=0.25, name="tiled")
def tiled_transposed(draw: Draw) -> Call:
    return draw_layer(draw, ConvTranspose)


def _long_output(draw: Sized) -> Call | None:
    """A transposed convolution, if an attribute that lengthens its output is the long dimension."""
    if extra := draw.long("output_padding", MOST_SPREAD):
        op, length = ConvTranspose(strides=(extra + 1,), output_padding=(extra,)), 3
    elif size := draw.long("output"):
        op, length = ConvTranspose(strides=(2,), sizes=(size,)), size // 2
    else:
        return None
    return _call(draw, op, 1, draw.few(2, 9), draw.few(1, 9), (length,), (3,))


def sized_convolution(draw: Sized, kind: type[Conv | ConvTranspose], *, widest: int) -> Call:
    """A convolution with one long dimension. If that is the groups, it is depthwise."""
    if kind is ConvTranspose and (call := _long_output(draw)):
        return call
    groups = draw.long("groups")
    sizes, kernel, attributes = sized_window(
        draw, widest=widest, is_transposed=kind is ConvTranspose
    )
    if groups:
        inputs, outputs = 1, draw.few(1, 1, 1, 2)
    else:
        inputs, outputs = draw.sizes("inputs", "outputs")
        groups = 1 if draw.stretch.is_longest else draw.few(1, 1, 1, 2)
    batch = draw.long("batch") or draw.few(1, 1, 2)
    if kind is ConvTranspose:
        attributes["output_padding"] = [stride - 1 for stride in attributes["strides"]]
        attributes["sizes"] = ()
        # A transposed convolution has one input element for each window. The input must be long
        # enough that the pads do not crop the whole output, and that the op accepts the dilation.
        is_image_long = draw.stretch.dimension in ("height", "width")
        window = (attributes[name] for name in ("strides", "dilations", "pads_begin", "pads_end"))
        sizes = tuple(
            n
            if is_image_long and n == draw.stretch.length
            else max(min(n // s, 9), (b + e) // s + 2, d // 32)
            for n, s, d, b, e in zip(sizes, *window, strict=True)
        )
    op = draw.op(kind, **attributes, groups=groups, auto_pad="none")
    return _call(draw, op, batch, inputs, outputs, sizes, kernel, has_bias=bool(draw.maybe(True)))


@sized(Conv, Kind.INEXACT, between=4, elements=600_000)
def any_size(draw: Sized) -> Call:
    return sized_convolution(draw, Conv, widest=1024)


@sized(ConvTranspose, Kind.INEXACT, between=2, elements=200_000)
def any_size_transposed(draw: Sized) -> Call:
    return sized_convolution(draw, ConvTranspose, widest=1024)


class Layer(NamedTuple):
    """A convolution of a real network. `inputs` and `outputs` count the channels of one group."""

    inputs: int
    outputs: int
    sizes: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: int = 1
    groups: int = 1
    dilation: int = 1
    is_padded: bool = True


NETWORK_LAYERS = {
    "resnet_stem": Layer(3, 64, (112, 112), (7, 7), stride=2),
    "resnet_early": Layer(64, 64, (56, 56), (3, 3)),
    "resnet_middle": Layer(256, 256, (14, 14), (3, 3)),
    "resnet_late": Layer(512, 272, (7, 7), (3, 3)),
    "resnet_strided": Layer(128, 128, (28, 28), (3, 3), stride=2),
    "resnet_shortcut": Layer(256, 512, (14, 14), (1, 1), stride=2),
    "resnet_bottleneck": Layer(2048, 512, (7, 7), (1, 1)),
    "resnext_grouped": Layer(8, 8, (14, 14), (3, 3), groups=32),
    "mobilenet_expansion": Layer(24, 144, (28, 28), (1, 1)),
    "mobilenet_depthwise_early": Layer(1, 1, (56, 56), (3, 3), groups=32),
    "mobilenet_depthwise_strided": Layer(1, 1, (28, 28), (3, 3), stride=2, groups=144),
    "mobilenet_depthwise_late": Layer(1, 1, (7, 7), (3, 3), groups=960),
    "efficientnet_depthwise": Layer(1, 1, (14, 14), (5, 5), stride=2, groups=672),
    "convnext_depthwise": Layer(1, 1, (14, 14), (7, 7), groups=384),
    "alexnet_stem": Layer(3, 64, (99, 99), (11, 11), stride=4),
    "inception_row": Layer(128, 128, (17, 17), (1, 7)),
    "deeplab_atrous": Layer(64, 64, (33, 33), (3, 3), dilation=12),
    "vit_patches": Layer(3, 192, (112, 112), (16, 16), stride=16, is_padded=False),
    "whisper_stem": Layer(80, 384, (300,), (3,)),
    "conformer_depthwise": Layer(1, 1, (250,), (31,), groups=256),
    "video_block": Layer(32, 32, (8, 14, 14), (3, 3, 3)),
}
UPSAMPLING_LAYERS = {
    "unet": Layer(256, 128, (14, 14), (2, 2), stride=2, is_padded=False),
    "dcgan": Layer(128, 64, (16, 16), (4, 4), stride=2),
    "depthwise": Layer(1, 1, (19, 19), (4, 4), stride=2, groups=96),
    "vocoder": Layer(128, 64, (100,), (16,), stride=8),
}


def network_layer(draw: Sized, kind: type[Conv | ConvTranspose], layer: Layer) -> Call:
    pads = [layer.dilation * (k - 1) // 2 * layer.is_padded for k in layer.kernel]
    op = kind.of(
        strides=layer.stride,
        dilations=layer.dilation,
        pads_begin=pads,
        pads_end=pads,
        groups=layer.groups,
        data_format=draw.choice(("NCX", "NXC")),
    )
    return _call(draw, op, 1, layer.inputs, layer.outputs, layer.sizes, layer.kernel)


@large(Conv, NETWORK_LAYERS)
def layer(draw: Sized, row: Layer) -> Call:
    return network_layer(draw, Conv, row)


@large(ConvTranspose, UPSAMPLING_LAYERS)
def upsampling(draw: Sized, row: Layer) -> Call:
    return network_layer(draw, ConvTranspose, row)


@edges(Conv)
def probes(data: Data) -> dict[str, Call]:
    x, weight = (
        np.full(shape, 1 + 2**-12, np.float32) for shape in [(1, 32, 8, 8), (32, 32, 3, 3)]
    )
    same_dilated = Conv(auto_pad="same_upper", dilations=(2, 3))
    return {
        "tf32_probe": Call(Conv(), x, weight),
        "same_and_dilated": _call(data, same_dilated, 1, 2, 3, (7, 8), (3, 2)),
        "window_all_in_padding": _call(data, Conv(pads_begin=(3,)), 1, 2, 2, (4, 4), (2, 2)),
        "no_batch": _call(data, Conv(), 0, 2, 2, (4, 4), (3, 3)),
        "no_input_channels": _call(data, Conv(), 1, 0, 2, (4,), (3,)),
        "no_output_channels": _call(data, Conv(), 1, 2, 0, (4,), (3,)),
    }


def _nan_in_one_group(data: Data, kind: type[Conv | ConvTranspose]) -> dict[str, Call]:
    x = data.weights((1, 2, 3, 3))
    x[0, 1, 1, 1] = np.nan
    return {"nan_stays_in_its_group": Call(kind(groups=2), x, data.weights((2, 1, 2, 2)))}


for _kind in (Conv, ConvTranspose):
    edges(_kind)(partial(_nan_in_one_group, kind=_kind))


@cases(ConvTranspose, [DType.float32], share=0.25)
def is_adjoint(draw: Draw) -> Same:
    """<conv(x, w), y> = <x, conv_transpose(y, w)>, on numbers small enough to make both exact."""
    sizes, kernel, attributes = draw_window(draw)
    attributes |= {"auto_pad": "none", "groups": draw.integer(1, 2)}
    forward = Conv(**attributes)
    tracks = [track(forward, i, n, k) for i, (n, k) in enumerate(zip(sizes, kernel, strict=True))]
    unread = [
        (t.size + t.before + t.after - t.dilation * (t.kernel - 1) - 1) % t.stride for t in tracks
    ]
    backward = ConvTranspose(**attributes, output_padding=tuple(unread))
    shapes = operand_shapes(forward, 1, 2, 3, sizes, kernel)
    x, weight, y = (
        draw.uniform(shape, -3, 3).round()
        for shape in (*shapes[:2], (1, *shapes[2], *(each.windows for each in tracks)))
    )
    pairs = (Call(forward, x, weight), y), (Call(backward, y, weight), x)
    return Same(*(Call(ReduceSum(), Call(Multiply(), *pair)) for pair in pairs))


@cases(Conv, [DType.float32], share=0.25)
def layouts_agree(draw: Draw) -> Same:
    draw.style = "whole"
    first = draw_convolution(draw, Conv, data_format="NCX", weights_format="OIX")
    x, weight, bias = first.operands
    assert isinstance(first.op, Conv) and isinstance(x, np.ndarray)
    assert isinstance(weight, np.ndarray)
    op = replace(first.op, data_format="NXC", weights_format=draw.choice(("XIO", "OXI", "IOX")))
    second = Call(op, relaid(x, "NCX", "NXC"), relaid(weight, "OIX", op.weights_format), bias)
    return Same(first, Call(Transpose(order=(0, -1, *range(1, x.ndim - 1))), second))
