"""Convolution, pooling, sampling and matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....framework import DType, Op, Value
from ....framework.errors import FormatError
from ....framework.types import differ
from ....ops.addressing import ScatterElements
from ....ops.convolution import Conv, ConvTranspose
from ....ops.einsum import Einsum
from ....ops.elementwise import Add, Multiply
from ....ops.indexing import Split
from ....ops.linear import Determinant, Gemm, MatMul
from ....ops.patches import ArgMaxPool, Col2Im, LpPool
from ....ops.pooling import AvgPool, MaxPool
from ....ops.reduction import ReduceMax, ReduceMean
from ....ops.shape import Expand, Reshape, ShapeOf, Squeeze
from ....ops.support.vocabulary import per_axis
from ....ops.warping import DeformConv, GridSample, RoiAlign, RoiMaxPool
from ..source import SourceNode, reads
from .elementwise import cast_to

GRID_MODES = ("linear", "nearest", "cubic", "bilinear", "bicubic")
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


@reads("DeformConv", since=19)
def deform_conv(node: SourceNode) -> Value:
    attributes = convolution(node, node.input(1))
    del attributes["auto_pad"]  # it has none
    op = DeformConv.of(offset_groups=node.attribute("offset_group", 1), **attributes)
    return node.build(op, *node.optionals())


def pool_window(node: SourceNode) -> dict[str, Any]:
    attributes = window(node) | {"kernel": node.attribute("kernel_shape")}
    if attributes["auto_pad"] != "none":  # exporters write both, and runtimes go by auto_pad
        attributes |= {"pads_begin": (), "pads_end": ()}
    # With auto_pad, the specification's formulas for the output size do not depend on ceil_mode.
    is_ceil = node.choice("ceil_mode", 0, [0, 1]) and attributes["auto_pad"] == "none"
    return attributes | {"rounding_type": "ceil" if is_ceil else "floor"}


@reads("MaxPool")
def max_pool(node: SourceNode) -> list[Value]:
    ops: list[Op] = [MaxPool.of(**pool_window(node))]
    column_major = node.choice("storage_order", 0, [0, 1])
    if node.wants(1):
        ops.append(ArgMaxPool.of(column_major=column_major, **pool_window(node)))
    return [node.build(op, node.input(0)) for op in ops]


@reads("AveragePool")
def average_pool(node: SourceNode) -> Value:
    exclude_pad = not node.attribute("count_include_pad", 0)
    return node.build(AvgPool.of(exclude_pad=exclude_pad, **pool_window(node)), node.input(0))


@reads("LpPool", since=2)
def lp_pool(node: SourceNode) -> Value:
    return node.build(LpPool.of(p=node.attribute("p", 2), **pool_window(node)), node.input(0))


@reads("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: SourceNode) -> Value:
    kind = ReduceMean if node.op_type == "GlobalAveragePool" else ReduceMax
    return node.build(kind.of(axes=range(2, node.rank()), keep_dims=True), node.input(0))


@reads("MaxUnpool", since=9)
def max_unpool(node: SourceNode) -> Value:
    x, kernel = node.input(0), np.array(node.attribute("kernel_shape"))
    strides = per_axis("strides", node.attribute("strides", ()), len(kernel), 1)
    pads = np.reshape(per_axis("pads", node.attribute("pads", ()), 2 * len(kernel), 0), (2, -1))
    shape = node.optional(2)
    if shape is None:
        shape = node.apply(Multiply(), node.build(ShapeOf(), x), (1, 1, *strides))
        shape = node.apply(Add(), shape, (0, 0, *(kernel - strides - pads.sum(axis=0))))
    zeros = node.hosted(Expand, node.constant(0, x.dtype), shape=shape)
    flat = (node.build(Reshape(shape=(-1,)), each) for each in (zeros, node.input(1), x))
    return node.hosted(Reshape, node.build(ScatterElements(), *flat), shape=shape)


@reads("Col2Im", since=18)
def col_to_im(node: SourceNode) -> Value:
    attributes = window(node) | {"sizes": node.input(1), "kernel": node.input(2)}
    del attributes["auto_pad"]  # it has none
    return node.hosted(Col2Im, node.input(0), **attributes)


@reads("GridSample", since=16)
def grid_sample(node: SourceNode) -> Value:
    modes = {name: name.removeprefix("bi") for name in GRID_MODES}  # opset 20 dropped the prefix
    op = GridSample(
        mode=node.choice("mode", "linear", modes),
        padding_mode=node.choice("padding_mode", "zeros", ["zeros", "border", "reflection"]),
        align_corners=node.attribute("align_corners", 0),
    )
    return node.build(op, *node.inputs())


@reads("RoiAlign", since=10)
def roi_align(node: SourceNode) -> Value:
    usual = "half_pixel" if node.opset >= 16 else "output_half_pixel"
    is_shifted = {"half_pixel": True, "output_half_pixel": False}
    op = RoiAlign(
        height=node.attribute("output_height", 1),
        width=node.attribute("output_width", 1),
        spatial_scale=node.attribute("spatial_scale", 1.0),
        mode=node.choice("mode", "avg", ["avg", "max"]),
        sampling_ratio=node.attribute("sampling_ratio", 0),
        half_pixel=node.choice("coordinate_transformation_mode", usual, is_shifted),
    )
    return node.build(op, *node.inputs())


@reads("MaxRoiPool")
def max_roi_pool(node: SourceNode) -> Value:
    height, width = per_axis("pooled_shape", node.attribute("pooled_shape"), 2, 1)
    op = RoiMaxPool(height=height, width=width, spatial_scale=node.attribute("spatial_scale", 1.0))
    items, regions = node.build.node(Split(parts=2, sizes=(1, 4), axis=1), [node.input(1)]).outputs
    items = cast_to(node, node.build(Squeeze(axes=(1,)), items), DType.int64)
    return node.build(op, node.input(0), regions, items)


@reads("Einsum", since=12)
def einsum(node: SourceNode) -> Value:
    return node.build(Einsum(equation=node.attribute("equation")), *node.inputs())


@reads("Det", since=11)
def det(node: SourceNode) -> Value:
    return node.build(Determinant(), *node.inputs())


@reads("MatMul")
def matmul(node: SourceNode) -> Value:
    return node.build(MatMul(), *node.inputs())


def gemm_op(node: SourceNode) -> Gemm:
    return Gemm(
        alpha=node.attribute("alpha", 1.0),
        beta=node.attribute("beta", 1.0),
        transpose_a=bool(node.attribute("transA", 0)),
        transpose_b=bool(node.attribute("transB", 0)),
    )


@reads("Gemm", since=7)
def gemm(node: SourceNode) -> Value:
    return node.build(gemm_op(node), node.input(0), node.input(1), node.optional(2))
