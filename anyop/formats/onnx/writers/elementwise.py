"""Arithmetic, activations and casts."""

from __future__ import annotations

from ....framework import Kind
from ....ops import activation as act
from ....ops import elementwise as ew
from ..readers.elementwise import SAME
from ..target import TargetNode, writes
from ..tensors import write_dtype

_OP_TYPES = {kind: op_type for op_type, (kind, _) in SAME.items()} | {
    ew.Maximum: "Max",
    ew.Minimum: "Min",
    ew.Pow: "Pow",
    act.Elu: "Elu",
    act.HardSigmoid: "HardSigmoid",
}


@writes(*_OP_TYPES)
def same(node: TargetNode) -> str:
    return node(_OP_TYPES[node.kind], *node.inputs, **node.op.attributes)


@writes(act.PRelu)
def prelu(node: TargetNode) -> str:
    x, slope = node.inputs
    if node.node.input(0).type == node.node.output.type:
        return node("PRelu", x, slope)
    # ONNX lets only the slope broadcast.
    is_negative = node("Less", x, node.constant(0, node.node.output.dtype))
    return node("Where", is_negative, node("Mul", x, slope), x)


@writes(act.Clip)
def clip(node: TargetNode) -> str:
    if all(bound.rank == 0 for bound in node.node.operands[1:]):
        return node("Clip", *node.inputs)
    x, low, high = node.inputs[0], node.optional(1), node.optional(2)
    x = node("Max", x, low) if low else x
    return node("Min", x, high) if high else x


@writes(act.Gelu)
def gelu(node: TargetNode) -> str:
    return node("Gelu", *node.inputs, approximate="tanh" if node.op.mode == "gelu_tanh" else "none")


@writes(ew.Cast)
def cast(node: TargetNode) -> str:
    (x,), source, dtype = node.inputs, node.node.input(0).dtype, node.op.dtype
    if dtype.bits == 2 or source.bits == 2:
        node.out.require_opset(25)
    if dtype.kind is Kind.FLOAT and dtype.bits == 8:
        return node("Cast", x, to=write_dtype(dtype), saturate=int(node.op.saturate))
    x = node.cast(x, dtype)
    if node.op.saturate and dtype.kind is Kind.FLOAT:
        return node("Clip", x, *(node.constant(limit, dtype) for limit in dtype.limits))
    return x
