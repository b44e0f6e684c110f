"""Convolutions, dense layers, pools and resizing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ....framework import DType, Kind, Op, Value
from ....framework.errors import FormatError
from ....framework.limits import Limit
from ....ops import elementwise as ew
from ....ops.convolution import Conv, ConvTranspose
from ....ops.integer import IntegerConv, IntegerConvTranspose, IntegerMatMul
from ....ops.integer_bilinear import IntegerBilinear
from ....ops.linear import MatMul
from ....ops.pooling import AvgPool, MaxPool
from ....ops.quantization import Dequantize, Quantize, measure_parameters
from ....ops.reduction import ReduceSum
from ....ops.resampling import Resample
from ....ops.shape import Reshape, Transpose
from ....ops.support.terms import GraphTerm
from .. import codes
from ..rounding import Kernels
from ..source import OpenLengthError, SourceNode, reads


def _window(node: SourceNode, axes: str = "hw") -> dict[str, Any]:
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
    groups = node.size(0, -1) // max(node.size(1, -1), 1)
    attributes = _window(node) | {"weights_format": "OXI", "groups": groups}
    return _convolve(node, Conv.of(**attributes), 0, 2)


@reads("DEPTHWISE_CONV_2D")
def depthwise_conv(node: SourceNode) -> Value:
    node.ignore("depth_multiplier")  # the shapes say it, and converters have got it wrong
    attributes = _window(node) | {"weights_format": "IXO", "groups": node.size(0, -1)}
    return _convolve(node, Conv.of(**attributes), 0, 2)


@reads("CONV_3D")
def conv_3d(node: SourceNode) -> Value:
    return _convolve(node, Conv.of(**_window(node, "dhw"), weights_format="XIO"), 0, 2)


@reads("TRANSPOSE_CONV")
def transpose_conv(node: SourceNode) -> Value:
    shape = node.input(0).constant
    sizes = node.result.signature[1:3] if shape is None else shape.ravel().tolist()[1:3]
    if -1 in sizes and node.scope.has_open_lengths:
        raise OpenLengthError
    if len(sizes) != 2 or -1 in sizes:
        raise node.unsupported("to a size that depends on data")
    forward = Conv.of(**_window(node), weights_format="OXI")
    for i, size in enumerate(sizes):
        if forward.slide(i, size, node.size(1, i + 1)).places != node.size(2, i + 1):
            raise node.unsupported("to a size that the forward convolution would not undo")
    return _convolve(node, ConvTranspose.of(**forward.attributes, sizes=sizes), 2, 3)


def _convolve(node: SourceNode, op: Conv | ConvTranspose, data: int, bias: int) -> Value:
    node.ignore("quantized_bias_type")  # the bias tensor says it too
    if not node.is_quantized:
        # Only the oldest kernel, which has one scale for the weights, gives x no zero point.
        centres = node.tensor(1).scales.size > 1 or isinstance(op, ConvTranspose)
        x = _as_kernel_sees(node, node.input(data), centres, (1, 2, 3))
        return codes.activated(node, node(op, x, codes.real(node, 1), node.optional(bias)))
    kind = IntegerConv if isinstance(op, Conv) else IntegerConvTranspose
    zps = codes.zero_point(node, data), _weight_zero_point(node)
    sums = node(kind(**op.attributes), node.input(data), node.input(1), node.optional(bias), *zps)
    return _requantized_products(node, sums, data)


@reads("FULLY_CONNECTED")
def fully_connected(node: SourceNode) -> Value:
    node.ignore("quantized_bias_type")  # the bias tensor says it too
    x = node.input(0)
    if not node.option("keep_num_dims"):
        x = node(Reshape(shape=(-1, node.size(1, -1))), x)
    return _multiply(node, x, swaps_weight=True)


@reads("BATCH_MATMUL")
def batch_matmul(node: SourceNode) -> Value:
    x = node(_swap(node, 0), node.input(0)) if node.option("adj_x") else node.input(0)
    return _multiply(node, x, swaps_weight=node.option("adj_y"))


def _swap(node: SourceNode, index: int) -> Op:
    return Transpose(order=(*range(node.rank(index) - 2), -1, -2))


def _multiply(node: SourceNode, x: Value, *, swaps_weight: bool) -> Value:
    is_asymmetric, bias = node.option("asymmetric_quantize_inputs"), node.optional(2)
    weight = node.input(1) if node.is_quantized else codes.real(node, 1)
    weight = node(_swap(node, 1), weight) if swaps_weight else weight
    if node.is_quantized:
        y = node(IntegerMatMul(), x, weight, codes.zero_point(node, 0), _weight_zero_point(node))
    else:
        y = node(MatMul(), _as_kernel_sees(node, x, is_asymmetric, (-1,)), weight)
    y = node(ew.Add(), y, bias) if bias else y
    return _requantized_products(node, y, 0) if node.is_quantized else codes.activated(node, y)


def _weight_zero_point(node: SourceNode) -> Value | None:
    weight = node.tensor(1)
    if len(set(weight.zps.tolist())) > 1:
        raise node.unsupported("with a zero point for each channel")
    return node.constant(weight.zps[0], weight.dtype) if weight.zps[0] else None


def _requantized_products(node: SourceNode, sums: Value, data: int) -> Value:
    """The weight has one scale, or one for each output channel, which is the last axis of sums."""
    scales = codes.scales_of(node.tensor(1)).squeeze()
    return codes.requantized(node, sums, codes.ratio(node, scales, data))


def _as_kernel_sees(node: SourceNode, x: Value, centres: bool, axes: tuple[int, ...]) -> Value:
    """Real `x`, rounded as it is where the weights are codes: each item to 8 bits of its range."""
    if node.input(1).dtype.kind is Kind.FLOAT:
        return x
    if x.dtype.kind is not Kind.FLOAT or node.input(1).dtype is not DType.int8:
        raise node.unsupported(f"of {x.dtype} and {node.input(1).dtype} to {node.result.dtype}")
    measured = measure_parameters(
        GraphTerm(x, node.build), DType.int8, axes=axes, symmetric=not centres
    )
    scale, zp = (each.unsqueeze(*axes).value if each else None for each in measured)
    return node(Dequantize(), node(Quantize(ties="away"), x, scale, zp), scale, zp)


def _pool(node: SourceNode) -> dict[str, Any]:
    return _window(node) | {"kernel": (node.option("filter_height"), node.option("filter_width"))}


@reads("MAX_POOL_2D")
def max_pool(node: SourceNode) -> Value:
    return codes.activated(node, node(MaxPool.of(**_pool(node)), node.input(0)))


@reads("L2_POOL_2D")
def l2_pool(node: SourceNode) -> Value:
    squares = node(ew.Multiply(), node.input(0), node.input(0))
    return codes.activated(node, node(ew.Sqrt(), node(AvgPool.of(**_pool(node)), squares)))


@reads("AVERAGE_POOL_2D")
def average_pool(node: SourceNode) -> Value:
    pool = AvgPool.of(**_pool(node))
    if not node.is_quantized:
        return codes.activated(node, node(pool, node.input(0)))
    # The raw codes are averaged, with ties away from zero.
    sums, counts = _window_sums(node, pool)
    half = node(ew.Multiply(), node(ew.Sign(), sums), node(ew.Divide(), counts, 2))
    means = node(ew.Divide(), node(ew.Add(), sums, half), counts)
    return codes.activated(node, node.cast(means, codes.coding(node).dtype))


def _window_sums(node: SourceNode, pool: AvgPool) -> tuple[Value, Value]:
    """The sum of the codes in each window, and how many there are."""
    x, channels, count = node.input(0), node.size(0, -1), np.asarray(np.prod(pool.kernel))
    if pool.auto_pad == "valid" and (x.shape or ())[1:3] == pool.kernel:
        sums = node(ReduceSum(axes=(1, 2), keep_dims=True), node.cast(x, DType.int32))
        return sums, node.constant(count, DType.int32)
    Limit.constant_bytes.spend(8 * math.prod(pool.kernel) * channels, "the windows of pools")
    if pool.auto_pad != "valid":
        height, width = node.size(0, 1), node.size(0, 2)
        Limit.constant_bytes.spend(8 * height * width, "the counts of pools")
        count = pool.counts((1, height, width, channels)).transpose(0, 2, 3, 1)
    ones = node.constant(np.ones((1, *pool.kernel, channels)), DType.int8)
    op = IntegerConv.of(**_window(node), weights_format="IXO", groups=channels)
    return node(op, x, ones), node.constant(count, DType.int32)


def _coordinates(node: SourceNode, centred: str) -> str:
    corners, centres = node.option("align_corners"), node.option("half_pixel_centers")
    if corners and centres:
        raise FormatError("align_corners and half_pixel_centers exclude each other")
    return "align_corners" if corners else centred if centres else "asymmetric"


@reads("RESIZE_BILINEAR")
def resize_bilinear(node: SourceNode) -> Value:
    x, sizes = node.input(0), node.input(1)
    placing = {"coordinate_transformation_mode": _coordinates(node, "half_pixel")}
    if x.dtype.kind is Kind.FLOAT:
        return node.hosted(Resample, x, sizes=sizes, axes=(1, 2), mode="linear", **placing)
    if x.dtype.bits != 8:
        raise node.unsupported(f"on {x.dtype}")
    weights = "fixed_point_10" if x.dtype is DType.int8 else "float32"
    if node.kernels is Kernels.XNNPACK and sizes.constant is not None:
        weights = "fixed_point_11"
    return node.hosted(IntegerBilinear, x, sizes=sizes, weights=weights, **placing)


@reads("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(node: SourceNode) -> Value:
    return node.hosted(
        Resample,
        node.input(0),
        sizes=node.input(1),
        axes=(1, 2),
        coordinate_transformation_mode=_coordinates(node, "tf_half_pixel_for_nn"),
        nearest_mode="round_prefer_ceil" if node.option("align_corners") else "floor",
        nearest_arithmetic="float32",
    )
