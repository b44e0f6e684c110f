"""Convolution and its transpose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops.convolution import Conv, ConvTranspose
from ...ops.elementwise import Multiply
from ...ops.reduction import ReduceSum
from ...ops.shape import Transpose
from . import Call, Data, Draw, Near, Same, cases, edges, oracle, summed
from ._window import (
    Track,
    draw_batch,
    draw_window,
    entry,
    laid_out,
    leading_pad,
    meetings,
    relaid,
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


def convolve(op: Any, x: np.ndarray, weight: np.ndarray, *, transposed: bool = False) -> np.ndarray:
    """The sums of products, channels first, in the dtype of the operands."""
    x = relaid(x, op.data_format, "NCX")
    weight = relaid(weight, op.weights_format, "IOX" if transposed else "OIX")
    lengths = enumerate(zip(x.shape[2:], weight.shape[2:], strict=True))
    tracks = [(_transposed_track if transposed else track)(op, i, n, k) for i, (n, k) in lengths]
    sizes = [each.size if transposed else each.windows for each in tracks]
    parts = []
    for part, filters in zip(np.split(x, op.groups, 1), np.split(weight, op.groups), strict=True):
        filters = filters.swapaxes(0, 1) if transposed else filters
        y = np.zeros((len(x), len(filters), *sizes), x.dtype)
        for tap, windows, places in meetings(tracks):
            read, written = (windows, places) if transposed else (places, windows)
            matrix = relaid(filters, "OIX", "XOI")[tap]
            y[written] += np.einsum("oi,ni...->no...", matrix, part[read])
        parts.append(y)
    return np.concatenate(parts, axis=1)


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
    """Weights are finite: what an infinite one makes of padding is unspecified."""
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
    """A layer of a real network, with enough channels and pixels to fill tiles and leave some."""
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
