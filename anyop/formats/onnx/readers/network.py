"""Convolution, pooling, matrix products and normalisation."""

from __future__ import annotations

from typing import Any

from ....framework import DType, Op, Value
from ....framework.errors import FormatError, UnsupportedError
from ....framework.types import differ
from ....ops.convolution import Conv, ConvTranspose
from ....ops.elementwise import Add, Divide, Multiply, Sqrt, Subtract
from ....ops.linear import MatMul
from ....ops.normalization import BatchNorm, Softmax
from ....ops.pooling import AvgPool, MaxPool
from ....ops.reduction import ReduceMax, ReduceMean
from ....ops.shape import Expand, Flatten, Reshape, ShapeOf, Transpose
from ....ops.slicing import along
from ..source import SourceNode, reads
from .elementwise import cast_to

AUTO_PADS = {
    "NOTSET": "none",
    "SAME_UPPER": "same_upper",
    "SAME_LOWER": "same_lower",
    "VALID": "valid",
}


def window(node: SourceNode) -> dict[str, Any]:
    """The attributes that every windowed op has."""
    pads = node.attribute("pads", ())
    return {
        "strides": node.attribute("strides", ()),
        "dilations": node.attribute("dilations", ()),
        "pads_begin": pads[: len(pads) // 2],
        "pads_end": pads[len(pads) // 2 :],
        "auto_pad": node.choice("auto_pad", "NOTSET", AUTO_PADS | {"": "none"}),
    }


def convolution(node: SourceNode, weight: Value) -> dict[str, Any]:
    """The attributes that every convolution has."""
    stated = node.attribute("kernel_shape", None)
    if stated and weight.shape:
        kernel = weight.shape[2:]
        if len(stated) != len(kernel) or any(map(differ, stated, kernel)):
            raise FormatError(f"kernel_shape is {list(stated)}, but the weight is {weight.type}")
    return window(node) | {"groups": node.attribute("group", 1)}


@reads("Conv")
def conv(node: SourceNode) -> Value:
    op = Conv.of(**convolution(node, node.input(1)))
    return node.build(op, node.input(0), node.input(1), node.optional(2))


@reads("ConvTranspose")
def conv_transpose(node: SourceNode) -> Value:
    attributes = convolution(node, node.input(1))
    attributes["output_padding"] = node.attribute("output_padding", ())
    if sizes := node.attribute("output_shape", ()):
        # The specification says that pads are then ignored. Some exporters include N and C.
        attributes |= {"sizes": sizes[2 - node.rank() :], "pads_begin": (), "pads_end": ()}
    op = ConvTranspose.of(**attributes)
    return node.build(op, node.input(0), node.input(1), node.optional(2))


@reads("MaxPool", "AveragePool")
def pool(node: SourceNode) -> Value:
    attributes = window(node) | {"kernel": node.attribute("kernel_shape")}
    attributes["rounding_type"] = node.choice("ceil_mode", 0, {0: "floor", 1: "ceil"})
    if attributes["auto_pad"] != "none":
        attributes["rounding_type"] = "floor"  # auto_pad's own formulas ignore ceil_mode
    if node.op_type == "MaxPool":
        node.ignore("storage_order")  # it concerns only the indices, which are refused
        return node.build(MaxPool.of(**attributes), node.input(0))
    exclude_pad = not node.attribute("count_include_pad", 0)
    return node.build(AvgPool.of(exclude_pad=exclude_pad, **attributes), node.input(0))


@reads("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: SourceNode) -> Value:
    kind = ReduceMean if node.op_type == "GlobalAveragePool" else ReduceMax
    return node.build(kind.of(axes=range(2, node.rank()), keep_dims=True), node.input(0))


@reads("MatMul")
def matmul(node: SourceNode) -> Value:
    return node.build(MatMul(), *node.inputs())


@reads("Gemm", since=7)
def gemm(node: SourceNode) -> Value:
    def operand(index: int, flag: str) -> Value:
        x = node.input(index)
        return node.build(Transpose(order=(1, 0)), x) if node.attribute(flag, 0) else x

    def scaled(x: Value, factor: float) -> Value:
        return x if factor == 1 else node.build(Multiply(), x, node.constant(factor, x.dtype))

    y = node.build(MatMul(), operand(0, "transA"), operand(1, "transB"))
    y = scaled(y, node.attribute("alpha", 1.0))
    bias, beta = node.optional(2), node.attribute("beta", 1.0)
    return node.build(Add(), y, scaled(bias, beta)) if bias and beta else y


@reads("BatchNormalization", since=7)
def batch_norm(node: SourceNode) -> Value:
    node.choice("training_mode", 0, [0])
    node.choice("spatial", 1, [1])
    node.ignore("momentum")  # it matters only in training
    return node.build(BatchNorm(epsilon=node.attribute("epsilon", 1e-5)), *node.inputs())


def _standardized(node: SourceNode, x: Value, axes: range) -> Value:
    """x with zero mean and unit variance along `axes`, worked out in at least float32."""

    def mean(value: Value) -> Value:
        return node.build(ReduceMean.of(axes=axes, keep_dims=True), value)

    wide = cast_to(node, x, x.dtype.carrier)
    centred = node.build(Subtract(), wide, mean(wide))
    epsilon = node.constant(node.attribute("epsilon", 1e-5), wide.dtype)
    variance = node.build(Add(), mean(node.build(Multiply(), centred, centred)), epsilon)
    return cast_to(node, node.build(Divide(), centred, node.build(Sqrt(), variance)), x.dtype)


@reads("InstanceNormalization", since=6)
def instance_norm(node: SourceNode) -> Value:
    y = _standardized(node, node.input(0), range(2, node.rank()))
    per_channel = Reshape(shape=along(1, node.rank()))
    steps: list[Op] = [Multiply(), Add()]
    for index, op in enumerate(steps, start=1):
        y = node.build(op, y, node.build(per_channel, node.input(index)))
    return y


@reads("LayerNormalization", since=17)
def layer_norm(node: SourceNode) -> Value:
    node.choice("stash_type", 1, {1: DType.float32})
    axis = node.attribute("axis", -1)
    y = _standardized(node, node.input(0), range(axis, node.rank() if axis >= 0 else 0))
    y, bias = node.build(Multiply(), y, node.input(1)), node.optional(2)
    return node.build(Add(), y, bias) if bias else y


@reads("Softmax")
def softmax_of_trailing_axes(node: SourceNode) -> Value:
    x, axis = node.input(0), node.attribute("axis", 1)
    if axis == -1 or axis + 1 == x.rank:
        return node.build(Softmax(), x)
    rows = node.build(Softmax(), node.build(Flatten(axis=axis), x))
    return node.hosted(Reshape, rows, shape=node.build(ShapeOf(), x))


@reads("Softmax", since=13)
def softmax(node: SourceNode) -> Value:
    return node.build(Softmax(axis=node.attribute("axis", -1)), node.input(0))


@reads("Dropout", since=7)
def dropout(node: SourceNode) -> list[Value]:
    """Outside training it is x, whatever the ratio and seed, and its mask is all true."""
    x, training = node.input(0), node.optional(2)
    node.ignore("ratio", "seed")
    node.optional(1)
    if training and (training.constant is None or training.constant.any()):
        raise UnsupportedError("Dropout in training mode")
    kept = node.constant(1, DType.bool if node.opset >= 10 else x.dtype)
    return [x, node.hosted(Expand, kept, shape=node.build(ShapeOf(), x))]
