"""QuantizeLinear and DequantizeLinear."""

from __future__ import annotations

from ....framework import DType, Value
from ....ops.quantization import Dequantize, Quantize
from ....ops.shape import Reshape
from ....ops.slicing import along
from ..source import SourceNode, reads


def _parameters(node: SourceNode) -> list[Value | None]:
    axis = node.attribute("axis", 1)
    return [
        node.build(Reshape(shape=along(axis % node.rank(), node.rank())), v) if v and v.rank else v
        for v in (node.input(1), node.optional(2))
    ]


@reads("QuantizeLinear", since=10)
def quantize(node: SourceNode) -> Value:
    zps = node.optional(2)
    op = Quantize(dtype=zps.dtype if zps else DType.uint8)
    return node.build(op, node.input(0), *_parameters(node))


@reads("DequantizeLinear", since=10)
def dequantize(node: SourceNode) -> Value:
    return node.build(Dequantize(), node.input(0), *_parameters(node))
