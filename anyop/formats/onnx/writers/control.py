"""The ops that hold graphs, recurrent layers, sequences and optionals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ....framework import DType, Graph, Kind, Value
from ....ops import containers
from ....ops.elementwise import Add
from ....ops.linear import MatMul
from ....ops.recurrent import Recurrent
from ....ops.structure import Fused, If, Loop, Require, Scan
from ..readers.containers import SAME
from ..readers.recurrent import ALPHAS, BETAS
from ..target import TargetNode, writes
from ..tensors import write_dtype, write_type


@writes(Fused)
def fused(node: TargetNode) -> Sequence[str]:
    body = node.op.body
    if operands := _gemm_operands(body):
        return [node("Gemm", *(node.inputs[body.inputs.index(value)] for value in operands))]
    return node.out.inline(body, node.inputs)


def _gemm_operands(body: Graph) -> list[Value] | None:
    """The matrices and the bias, if `body` is their product and sum and nothing else."""
    if [type(each.op) for each in body.nodes] != [MatMul, Add]:
        return None
    product, total = body.nodes
    operands = [*product.operands, *(v for v in total.operands if v is not product.output)]
    is_plain = [value.rank for value in product.operands] == [2, 2] and len(operands) == 3
    is_float = total.output.dtype.kind is Kind.FLOAT
    return operands if is_plain and is_float and total.output.type == product.output.type else None


@writes(If)
def if_(node: TargetNode) -> Sequence[str]:
    condition, *captured = node.inputs
    branches = {name: node.out.branch(body, captured) for name, body in node.op.attributes.items()}
    return node.several("If", condition, **branches)


@writes(Require)
def require(node: TargetNode) -> str:
    """ONNX has no assertion. Where the condition fails, this takes item 1 of a stack of one."""
    x, condition = node.inputs
    failed = node("Reshape", node.cast(node("Not", condition), DType.int64), node.constant([]))
    return node("Gather", node("Unsqueeze", x, node.constant([0])), failed)


@writes(Loop)
def loop(node: TargetNode) -> Sequence[str]:
    trip_count, end = node.inputs[0] and node.input_as(0, DType.int64), 2 + node.op.carried
    graph = node.op.body
    if not node.optional(1):  # runtimes would heed the body's condition even so
        graph = replace(
            graph, outputs={**graph.outputs, next(iter(graph.outputs)): graph.inputs[1]}
        )
    body = node.out.branch(graph.pruned(), node.inputs[end:])
    outputs = len(node.node.outputs)
    proto = node.out.node("Loop", [], outputs, body=body)
    proto.input[:] = [trip_count, node.optional(1), *node.inputs[2:end]]  # even if omitted
    return list(proto.output)


@writes(Scan)
def scan(node: TargetNode) -> Sequence[str]:
    end = node.op.carried + node.op.scanned
    body = node.out.branch(node.op.body, node.inputs[end:])
    return node.several("Scan", *node.inputs[:end], body=body, num_scan_inputs=node.op.scanned)


@writes(Recurrent)
def recurrent(node: TargetNode) -> Sequence[str]:
    op, inputs, hidden = node.op, list(node.inputs), node.node.input(2).tensor.dims(3)[-1]
    if node.optional(4):
        inputs[4] = node.cast(inputs[4], DType.int32)
    functions = op.functions()
    attributes: dict[str, Any] = {
        "direction": op.direction,
        "activations": [name for name, _, _ in functions],
        "activation_alpha": [alpha for name, alpha, _ in functions if name in ALPHAS],
        "activation_beta": [beta for name, _, beta in functions if name in BETAS],
        "linear_before_reset": int(op.linear_before_reset),
        "input_forget": int(op.input_forget),
        "hidden_size": isinstance(hidden, int) and hidden,
    }
    given = {name: value for name, value in attributes.items() if value}
    return node.several(op.cell, *inputs, clip=op.clip, **given)


@writes(*SAME.values())
def same(node: TargetNode) -> str:
    return node(node.op.name, *node.inputs)


@writes(containers.SequenceOf)
def sequence_of(node: TargetNode) -> str:
    if node.inputs:
        return node("SequenceConstruct", *node.inputs)
    return node("SequenceEmpty", dtype=write_dtype(node.op.dtype))


@writes(containers.SplitToSequence)
def split_to_sequence(node: TargetNode) -> str:
    return node("SplitToSequence", *node.inputs, axis=node.op.axis, keepdims=int(node.op.keep_dims))


@writes(containers.ConcatFromSequence)
def concat_from_sequence(node: TargetNode) -> str:
    return node("ConcatFromSequence", *node.inputs, **node.op.attributes)


@writes(containers.OptionalOf)
def optional_of(node: TargetNode) -> str:
    if node.op.is_empty:
        return node("Optional", type=write_type(node.node.input(0).type))
    return node("Optional", *node.inputs)


@writes(containers.HasElement, containers.GetElement)
def element(node: TargetNode) -> str:
    return node(f"Optional{node.op.name}", *node.inputs)
