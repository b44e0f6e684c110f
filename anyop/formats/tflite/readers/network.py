"""Convolutions and dense layers."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ....framework import DType, Op, Value
from ....ops import elementwise as ew
from ....ops.convolution import Conv, ConvTranspose
from ....ops.indexing import Gather, Pad, Split
from ....ops.integer import IntegerConv, IntegerConvTranspose, IntegerMatMul
from ....ops.integer_wide import Codes
from ....ops.linear import MatMul
from ....ops.shape import Reshape, Transpose
from .. import codes
from ..products import Product, hybrid_input, integer_sums, weight_zero_point
from ..rounding import Kernels
from ..source import SourceNode, reads


def window(node: SourceNode, axes: str = "hw") -> dict[str, Any]:
    """The attributes that convolutions and pools share."""
    return {
        "strides": [node.option(f"stride_{axis}") for axis in axes],
        "dilations": [node.option(f"dilation_{axis}_factor", 1) for axis in axes],
        "pads_begin": [0] * len(axes),
        "pads_end": [0] * len(axes),
        "auto_pad": node.choice("padding", ("same_upper", "valid")),
        "data_format": "NXC",
    }


@reads("CONV_2D")
def conv(node: SourceNode) -> Value:
    groups = max(node.size(0, -1) // max(node.size(1, -1), 1), 1)
    attributes = window(node) | {"weights_format": "OXI", "groups": groups}
    return _convolve(node, Conv.of(**attributes), node.input(0))


@reads("DEPTHWISE_CONV_2D")
def depthwise_conv(node: SourceNode) -> Value:
    node.ignore("depth_multiplier")  # the shapes say it, and converters have got it wrong
    attributes = window(node) | {"weights_format": "IXO", "groups": node.size(0, -1)}
    return _convolve(node, Conv.of(**attributes), node.input(0))


@reads("CONV_3D")
def conv_3d(node: SourceNode) -> Value:
    return _convolve(node, Conv.of(**window(node, "dhw"), weights_format="XIO"), node.input(0))


@reads("TRANSPOSE_CONV")
def transpose_conv(node: SourceNode) -> Value:
    forward = Conv.of(**window(node), weights_format="OXI")
    if (shape := node.input(0).constant) is not None:
        sizes = shape.ravel().tolist()[1:3]
    else:
        sizes = [node.promised_size(node.result, axis) for axis in (1, 2)]
    inputs = [node.known_size(2, axis) for axis in (1, 2)]
    if len(sizes) != 2 or None in sizes or None in inputs:
        return _transpose_conv_of_open_size(node, forward)
    for i, size in enumerate(sizes):
        if forward.slide(i, size, node.size(1, i + 1)).places != inputs[i]:
            raise node.unsupported("to a size that does not match its input's size and strides")
    return _convolve(node, ConvTranspose.of(**forward.attributes, sizes=sizes), node.input(2))


def _transpose_conv_of_open_size(node: SourceNode, forward: Conv) -> Value:
    """TRANSPOSE_CONV whose output size, input 0, is only known at run time.

    This computes the transposed convolution without padding, and then crops it to that size. The
    start loses the padding that a forward convolution of that size would have. The end loses the
    rest, or gains zeros.
    """
    wanted = node.term(node(Gather(), node.vector(node.input(0)), node.vector(1, 2)))
    strides = node.term(node.vector(*forward.strides))
    kernel = node.term(node.vector(node.size(1, 1), node.size(1, 2)))
    # A forward convolution of the wanted size would move its window this many times.
    steps = (wanted - (kernel if forward.auto_pad == "valid" else 1)) // strides
    missing = wanted - (steps * strides + kernel)  # negative where there is too much
    at_start = missing.apply(ew.Minimum(), 0) / 2
    before, after = at_start.value, (missing - at_start).value

    x, places = node.input(2), (steps + 1).value
    for axis in 1, 2:  # a Split into one part only checks that the axis has that length
        x = node.hosted(Split, x, sizes=node(Gather(), places, axis - 1), parts=1, axis=axis)
    crop = partial(node.hosted, Pad, pads_begin=before, pads_end=after, axes=(1, 2))
    return _convolve(node, ConvTranspose.of(**forward.attributes | {"auto_pad": "none"}), x, crop)


def _convolve(
    node: SourceNode,
    op: Conv | ConvTranspose,
    x: Value,
    crop: Callable[[Value], Value] | None = None,
) -> Value:
    node.ignore("quantized_bias_type")  # only int16 kernels read it
    data, bias = (0, node.optional(2)) if isinstance(op, Conv) else (2, node.optional(3))
    # The bias is added separately if the sums are cropped, or combined from products of bytes.
    is_apart = crop is not None or x.dtype is DType.int16
    inner_bias, outer_bias = (None, bias) if is_apart else (bias, None)
    finish = crop or (lambda y: y)
    if not node.is_quantized:
        # A hybrid convolution quantises x symmetrically only if its weights have a single scale.
        asymmetric = node.tensor(1).scales.size > 1 or isinstance(op, ConvTranspose)
        x = hybrid_input(node, x, 1, asymmetric=asymmetric, axes=(1, 2, 3))
        y = finish(node(op, x, codes.real(node, 1), inner_bias))
        return codes.activated(node, node(ew.Add(), y, outer_bias) if outer_bias else y)
    on_codes = (IntegerConv if isinstance(op, Conv) else IntegerConvTranspose)(**op.attributes)

    def product(a: Value, b: Value, a_zp: Value | None, b_zp: Value | None) -> Value:
        return finish(node(on_codes, a, b, inner_bias, a_zp, b_zp))

    return _quantized_layer(node, product, data, x, node.input(1), outer_bias)


@reads("FULLY_CONNECTED")
def fully_connected(node: SourceNode) -> Value:
    node.ignore("quantized_bias_type")  # only int16 kernels read it
    x = node.input(0)
    if not node.option("keep_num_dims"):
        x = node.hosted(Reshape, x, shape=node.vector(-1, node.length(1, -1)))
    return _multiply(node, x, swaps_weight=True)


@reads("BATCH_MATMUL")
def batch_matmul(node: SourceNode) -> Value:
    x = node(_swap(node, 0), node.input(0)) if node.option("adj_x") else node.input(0)
    return _multiply(node, x, swaps_weight=node.option("adj_y"))


def _swap(node: SourceNode, index: int) -> Op:
    return Transpose(order=(*range(node.rank(index) - 2), -1, -2))


def _multiply(node: SourceNode, x: Value, *, swaps_weight: bool) -> Value:
    # The kernel for blockwise weights always gives x a zero point.
    asymmetric = node.option("asymmetric_quantize_inputs") or bool(node.tensor(1).blocks)
    bias = node.optional(2)
    weight = node.input(1) if node.is_quantized else codes.real(node, 1)
    weight = node(_swap(node, 1), weight) if swaps_weight else weight
    if node.is_quantized:
        return _quantized_layer(node, partial(node, IntegerMatMul()), 0, x, weight, bias)
    y = node(MatMul(), hybrid_input(node, x, 1, asymmetric=asymmetric), weight)
    return codes.activated(node, node(ew.Add(), y, bias) if bias else y)


def _quantized_layer(
    node: SourceNode, product: Product, data: int, x: Value, weight: Value, bias: Value | None
) -> Value:
    """A quantised product with weights, requantised. `data` is the index of x among the inputs.

    The weight has one scale, or one for each output channel, which is the last axis of the sums.
    """
    if node.tensor(1).blocks:
        raise node.unsupported("of quantised activations and blockwise weights")
    image = Codes(node.term(x), codes.coding(node, data).zp)
    filters = Codes(node.term(weight), weight_zero_point(node))
    sums = integer_sums(node, product, image, filters, bias)
    scale = codes.ratio(node, codes.scales_of(node.tensor(1)).squeeze(), data)
    if scale.ndim and node.op_type == "BATCH_MATMUL" and x.dtype is DType.int16:
        scale = _scale_as_litert_reads_it(node, scale)
    # Only with 8-bit weights does FULLY_CONNECTED have a rounding of its own.
    return codes.requantized(node, sums, scale, "double" if weight.dtype is DType.int16 else None)


def _scale_as_litert_reads_it(node: SourceNode, scales: np.ndarray) -> np.ndarray:
    """The scales that an int16 BATCH_MATMUL uses when its weight has one for each channel.

    LiteRT's kernel reads only the per-tensor scale, which is then 0. The reference rounding
    promises that kernel's bits, so it gives zeros and warns. The other roundings use the real
    scales.
    """
    if node.scope.file.kernels is not Kernels.REFERENCE:
        return scales
    warnings.warn(
        f"BATCH_MATMUL {node.result.name!r} gives only zeros, as it does in LiteRT, whose int16 "
        "kernel takes no scale for each channel. With rounding='xnnpack' the scales are used.",
        stacklevel=1,
    )
    return np.zeros_like(scales)
