"""Convolution, pooling, matrix products and normalisation."""

from __future__ import annotations

from typing import Any

from ....ops.convolution import Conv, Convolution, ConvTranspose
from ....ops.linear import MatMul
from ....ops.normalization import BatchNorm, Softmax
from ....ops.pooling import AvgPool, MaxPool
from ....ops.vocabulary import per_axis, rearranged
from ....ops.window import Windowed
from ..readers.network import AUTO_PADS
from ..target import TargetNode, writes

_AUTO_PADS = {ours: theirs for theirs, ours in AUTO_PADS.items()}


def window(node: TargetNode) -> dict[str, Any]:
    """The attributes that every windowed op has."""
    node.rank()  # without it the op's tuples have not been filled in
    op: Windowed = node.op
    attributes: dict[str, Any] = {"strides": op.strides, "dilations": op.dilations}
    if not op.auto_pad.startswith("same"):
        return attributes | {"pads": op.pads_begin + op.pads_end}
    if (pads := _fixed_pads(node)) is not None:  # runtimes disagree on auto_pad, but not on pads
        return attributes | {"pads": pads}
    return attributes | {"auto_pad": _AUTO_PADS[op.auto_pad]}


def _fixed_pads(node: TargetNode) -> list[int] | None:
    op, x = node.op, node.node.input(0)
    kernel = op.kernel
    if isinstance(op, Convolution):
        kernel = rearranged(node.node.input(1).tensor.dims(node.rank()), op.weights_format, "OIX")[
            2:
        ]
    sizes = rearranged(x.shape or (), op.data_format, "NCX")[2:]
    if isinstance(op, ConvTranspose) or not all(isinstance(n, int) for n in (*sizes, *kernel)):
        return None
    slides = op.slides(x.shape, kernel)
    return [slide.before for slide in slides] + [slide.after for slide in slides]


@writes(Conv, ConvTranspose)
def convolution(node: TargetNode) -> str:
    op, attributes = node.op, window(node)
    if isinstance(op, ConvTranspose):
        attributes["output_padding"] = op.output_padding
        if op.sizes:
            attributes.pop("pads", None)
            attributes["output_shape"] = per_axis("sizes", op.sizes, node.rank() - 2, 0)
    x = node.convert_layout(node.inputs[0], op.data_format, "NCX")
    layout = "IOX" if isinstance(op, ConvTranspose) else "OIX"
    weight = node.convert_layout(node.inputs[1], op.weights_format, layout)
    y = node(op.name, x, weight, *node.inputs[2:], group=op.groups, **attributes)
    return node.convert_layout(y, "NCX", op.data_format)


@writes(MaxPool, AvgPool)
def pool(node: TargetNode) -> str:
    op, attributes = node.op, window(node)
    is_ceil = op.rounding_type == "ceil" and not op.auto_pad.startswith("same")
    attributes |= {"kernel_shape": op.kernel, "ceil_mode": int(is_ceil)}
    if isinstance(op, AvgPool):
        attributes["count_include_pad"] = int(not op.exclude_pad)
    x = node.convert_layout(node.inputs[0], op.data_format, "NCX")
    y = node("AveragePool" if isinstance(op, AvgPool) else "MaxPool", x, **attributes)
    return node.convert_layout(y, "NCX", op.data_format)


@writes(MatMul)
def matmul(node: TargetNode) -> str:
    return node("MatMul", *node.inputs)


@writes(BatchNorm)
def batch_norm(node: TargetNode) -> str:
    x = node.convert_layout(node.inputs[0], node.op.data_format, "NCX")
    y = node("BatchNormalization", x, *node.inputs[1:], epsilon=node.op.epsilon)
    return node.convert_layout(y, "NCX", node.op.data_format)


@writes(Softmax)
def softmax(node: TargetNode) -> str:
    return node("Softmax", *node.inputs, axis=node.op.axis)
