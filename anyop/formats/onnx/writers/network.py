"""Convolution, pooling, matrix products and normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....framework import DType, Kind
from ....framework.errors import UnsupportedError
from ....ops.activation import Clip
from ....ops.convolution import Conv, Convolution, ConvTranspose
from ....ops.einsum import Einsum
from ....ops.elementwise import Equal
from ....ops.fourier import Fourier
from ....ops.linear import Determinant, MatMul
from ....ops.normalization import BatchNorm, LayerNorm, LogSoftmax, Softmax
from ....ops.patches import ArgMaxPool, Col2Im, LpPool
from ....ops.pooling import AvgPool, MaxPool, MinPool
from ....ops.support.terms import Term
from ....ops.support.vocabulary import per_axis, rearranged
from ....ops.support.window import Slide, Windowed
from ....ops.warping import DeformConv, GridSample, RoiAlign, RoiMaxPool
from ..readers.network import AUTO_PADS
from ..target import TargetNode, writes
from .composite import spelt_as

_AUTO_PADS = {ours: theirs for theirs, ours in AUTO_PADS.items()}


def window(node: TargetNode) -> dict[str, Any]:
    """The attributes that every windowed op has."""
    node.rank()  # without it the op's tuples have not been filled in
    op: Windowed = node.op
    attributes: dict[str, Any] = {"strides": op.strides}
    if set(op.dilations) != {1}:  # ONNX Runtime's int8 AveragePool refuses even the default
        attributes["dilations"] = op.dilations
    if not op.auto_pad.startswith("same"):
        return attributes | {"pads": op.pads_begin + op.pads_end}
    if slides := _fixed_slides(node):  # runtimes disagree on auto_pad, but not on pads
        return attributes | {"pads": [s.before for s in slides] + [s.after for s in slides]}
    return attributes | {"auto_pad": _AUTO_PADS[op.auto_pad]}


def _fixed_slides(node: TargetNode) -> list[Slide] | None:
    """The geometry, unless its padding depends on sizes that are not known."""
    op, shape = node.op, node.node.input(0).tensor.dims(node.rank())
    kernel = op.kernel
    if isinstance(op, Convolution):
        kernel = op.kernel(node.node.input(1).tensor.dims(node.rank()))  # type: ignore[arg-type]
    if isinstance(op, ConvTranspose) and not op.sizes:
        shape = (1,) * len(shape)  # every size has the same padding
    sizes = rearranged(shape, op.data_format, "NCX")[2:]
    return op.slides(shape, kernel) if all(isinstance(n, int) for n in (*sizes, *kernel)) else None


def _transposed_geometry(node: TargetNode) -> dict[str, Any]:
    op, attributes = node.op, window(node) | {"output_padding": node.op.output_padding}
    if not (op.sizes or op.auto_pad.startswith("same")):
        return attributes
    attributes.pop("pads", None)
    if slides := _fixed_slides(node):
        crops = [s.after - extra for s, extra in zip(slides, op.output_padding, strict=True)]
        attributes["pads"] = [s.before for s in slides] + [max(crop, 0) for crop in crops]
        attributes["output_padding"] = [max(-crop, 0) for crop in crops]
    elif op.sizes:
        attributes["output_shape"] = per_axis("sizes", op.sizes, node.rank() - 2, 0)
    return attributes


@writes(Conv, ConvTranspose)
def convolution(node: TargetNode) -> str:
    op = node.op
    attributes = _transposed_geometry(node) if isinstance(op, ConvTranspose) else window(node)
    x = node.convert_layout(node.inputs[0], op.data_format, "NCX")
    layout = "IOX" if isinstance(op, ConvTranspose) else "OIX"
    weight = node.convert_layout(node.inputs[1], op.weights_format, layout)
    y = node(op.name, x, weight, *node.inputs[2:], group=op.groups, **attributes)
    return node.convert_layout(y, "NCX", op.data_format)


def _largest_of_mirrored(op: MinPool, x: Term) -> Term:
    def mirrored(x: Term) -> Term:
        if x.dtype is DType.bool:
            return x.apply(Equal(), False)
        return -x if x.dtype.kind is Kind.FLOAT else sum(x.dtype.limits) - x

    return mirrored(mirrored(x).apply(MaxPool(**op.attributes)))


def _largest_of_bytes(op: MaxPool, x: Term) -> Term:
    return x.cast(DType.uint8).apply(op).cast(DType.bool)


def _rounded_mean(op: AvgPool, x: Term) -> Term:
    """With a few bits to spare, no quotient is rounded into a tie."""
    real = DType.float32 if op.largest_sum(x.dtype) < 2**22 else DType.float64
    means = x.cast(real).apply(op)
    return means.where(means.apply(Equal(), means), 0).round_to(x.dtype)


@writes(MinPool)
def min_pool(node: TargetNode) -> Sequence[str]:
    return spelt_as(node, _largest_of_mirrored)


@writes(MaxPool, ArgMaxPool, AvgPool, LpPool)
def pool(node: TargetNode) -> str | Sequence[str]:
    dtype = node.node.input(0).dtype
    if dtype is DType.bool:
        return spelt_as(node, _largest_of_bytes)
    if isinstance(node.op, AvgPool) and dtype.kind in Kind.INTEGER:
        return spelt_as(node, _rounded_mean)
    op, attributes = node.op, window(node)
    is_ceil = op.rounding_type == "ceil" and not op.auto_pad.startswith("same")
    attributes |= {"kernel_shape": op.kernel, "ceil_mode": int(is_ceil)}
    if is_ceil:
        node.out.require_opset(22)  # the first to drop a window that starts in the padding
    x = node.convert_layout(node.inputs[0], op.data_format, "NCX")
    match op:
        case AvgPool():
            y = node("AveragePool", x, count_include_pad=int(not op.exclude_pad), **attributes)
        case LpPool():
            y = node("LpPool", x, p=op.p, **attributes)
        case ArgMaxPool():
            order = int(op.column_major)
            y = node.out.node("MaxPool", [x], 2, storage_order=order, **attributes).output[1]
        case _:
            y = node("MaxPool", x, **attributes)
    return node.convert_layout(y, "NCX", op.data_format)


def _geometry(node: TargetNode, count: int) -> dict[str, Any]:
    """Strides, dilations and pads in full, for an op that is not `Windowed`."""
    defaults = {"strides": 1, "dilations": 1, "pads_begin": 0, "pads_end": 0}
    full = {name: per_axis(name, node.attribute(name), count, n) for name, n in defaults.items()}
    return {"pads": full.pop("pads_begin") + full.pop("pads_end"), **full}


@writes(DeformConv)
def deform_conv(node: TargetNode) -> str:
    groups = {"group": node.op.groups, "offset_group": node.op.offset_groups}
    return node("DeformConv", *node.inputs, **groups, **_geometry(node, node.rank() - 2))


@writes(Col2Im)
def col_to_im(node: TargetNode) -> str:
    if node.node.output.rank is None:
        raise UnsupportedError("it cannot be written without the rank of its result")
    geometry = _geometry(node, node.node.output.rank - 2)
    return node("Col2Im", *node.inputs, node.operand("sizes"), node.operand("kernel"), **geometry)


@writes(GridSample)
def grid_sample(node: TargetNode) -> str | Sequence[str]:
    """Runtimes truncate an interpolated integer, so the rounding is spelt out."""
    if node.node.input(0).dtype.kind is Kind.FLOAT or node.op.mode == "nearest":
        return same(node)
    return spelt_as(node, _rounded_samples)


def _rounded_samples(op: GridSample, x: Term, grid: Term) -> Term:
    real = DType.float32 if x.dtype.bits <= 16 else DType.float64
    return x.cast(real).apply(op, grid).apply(Clip(), *x.dtype.limits).round_to(x.dtype)


@writes(Einsum, MatMul, Softmax, LogSoftmax)
def same(node: TargetNode) -> str:
    return node(node.op.name, *node.inputs, **node.op.attributes)


@writes(RoiAlign)
def roi_align(node: TargetNode) -> str:
    op = node.op
    return node(
        "RoiAlign",
        *node.inputs[:2],
        node.input_as(2, DType.int64),
        output_height=op.height,
        output_width=op.width,
        spatial_scale=op.spatial_scale,
        mode=op.mode,
        sampling_ratio=op.sampling_ratio,
        coordinate_transformation_mode="half_pixel" if op.half_pixel else "output_half_pixel",
    )


@writes(RoiMaxPool)
def roi_max_pool(node: TargetNode) -> str:
    op, (x, regions, items) = node.op, node.inputs
    column = node("Unsqueeze", node.cast(items, node.node.output.dtype), node.constant([1]))
    rows, shape = node("Concat", column, regions, axis=1), (op.height, op.width)
    return node("MaxRoiPool", x, rows, pooled_shape=shape, spatial_scale=op.spatial_scale)


@writes(Determinant)
def determinant(node: TargetNode) -> str:
    return node("Det", *node.inputs)


@writes(Fourier)
def fourier(node: TargetNode) -> str:
    flags = {name: int(node.attribute(name)) for name in ("inverse", "onesided")}
    return node("DFT", *node.inputs, node.operand("length"), node.operand("axis"), **flags)


@writes(LayerNorm)
def layer_norm(node: TargetNode) -> str:
    op, dtype = node.op, node.node.output.dtype
    is_mixed = any(value.dtype is not dtype for value in node.node.operands)
    wide = dtype.carrier if is_mixed else dtype
    x, shape = (
        node.input_as(0, wide),
        node.node.input(0).tensor.dims(node.rank())[op.begin_norm_axis :],
    )
    parameters = []
    for i, usual in ((1, 1), (2, 0)):  # ONNX needs a scale, and runtimes want it in full
        given = node.node.optional(i)
        name = node.input_as(i, wide) if given else node.constant(usual, wide)
        if not (given and given.shape == shape):
            name = node("Expand", name, node("Shape", x, start=op.begin_norm_axis))
        parameters.append(name)
    y = node("LayerNormalization", x, *parameters, axis=op.begin_norm_axis, epsilon=op.epsilon)
    return y if wide is dtype else node.cast(y, dtype)


@writes(BatchNorm)
def batch_norm(node: TargetNode) -> str:
    x = node.convert_layout(node.inputs[0], node.op.data_format, "NCX")
    y = node("BatchNormalization", x, *node.inputs[1:], epsilon=node.op.epsilon)
    return node.convert_layout(y, "NCX", node.op.data_format)
