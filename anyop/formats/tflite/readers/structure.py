"""Ops that call other subgraphs."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import DType, Graph, TensorType, Value
from ....framework.errors import FormatError
from ....framework.types import either
from ....ops.structure import If, Loop
from ..scope import Operand, Scope, ShapeBuilder, tensor_type
from ..source import SourceNode, reads
from ..subgraphs import call, callee


@reads("STABLEHLO_COMPOSITE")
def composite(node: SourceNode) -> Sequence[Operand]:
    # These options only help an accelerator recognise the op. The subgraph defines its result.
    node.ignore("name", "version", "composite_attributes", "composite_attributes_format")
    return call(node.scope, node.option("decomposition_subgraph_index"), node.operands())


@reads("IF")
def branch(node: SourceNode) -> Sequence[Value]:
    operands, graphs = node.operands()[1:], []
    for index in node.option("then_subgraph_index"), node.option("else_subgraph_index"):
        inner, inputs = _start_body(node, index, operands)
        graphs.append(_finish_body(node, inner, _tensors(call(inner, index, inputs))))
    captured = [*_tensors(operands), *node.scope.state.values()]
    op = If(then_branch=graphs[0], else_branch=graphs[1])
    return _without_state(node, node.build.node(op, [node.input(0), *captured]).outputs)


@reads("WHILE")
def loop(node: SourceNode) -> Sequence[Operand]:
    """WHILE as a Loop. The condition is inlined twice: before the loop, and after each step."""
    test, step = node.option("cond_subgraph_index"), node.option("body_subgraph_index")
    operands = node.operands()
    enters = _tensors(call(node.scope, test, operands))
    inner, inputs = _start_body(node, step, operands)
    stepped = call(inner, step, inputs)
    goes_on = _tensors(call(inner, test, stepped))
    if len(enters) != 1:
        raise FormatError(f"its condition gives {len(enters)} results")
    if any(a != b for a, b in zip(operands, stepped, strict=True) if not isinstance(a, Value)):
        raise node.unsupported("whose body exchanges the handles of variables")
    inner.build.inputs[:0] = (Value(TensorType(dtype, ())) for dtype in (DType.int64, DType.bool))
    body = _finish_body(node, inner, [*goes_on, *_tensors(stepped)])
    carried = [*_tensors(operands), *node.scope.state.values()]
    results = node.build.node(Loop(body=body, carried=len(carried)), [None, *enters, *carried])
    final = iter(_without_state(node, results.outputs))
    return [next(final) if isinstance(each, Value) else each for each in operands]


def _tensors(operands: Sequence[Operand]) -> list[Value]:
    """The operands that are tensors. Handles of variables exist only while the model is read."""
    return [each for each in operands if isinstance(each, Value)]


def _start_body(
    node: SourceNode, index: int, operands: Sequence[Operand]
) -> tuple[Scope, list[Operand]]:
    """Start a body graph. Its inputs are the operands of subgraph `index`, then every variable."""
    build, outer = ShapeBuilder(), node.scope
    inputs: list[Operand] = []
    for port, given in zip(callee(outer, index, operands).inputs, operands, strict=True):
        if isinstance(given, Value):
            given = build.input(port.name, either(tensor_type(port, port.signature), given.type))
        inputs.append(given)
    state = {key: build.input("", value.type) for key, value in outer.state.items()}
    return Scope(outer.file, build, state, depth=outer.depth), inputs


def _finish_body(node: SourceNode, inner: Scope, results: Sequence[Value]) -> Graph:
    """The graph that gives `results` and then every variable."""
    if inner.state.keys() != node.scope.state.keys():
        raise node.unsupported("that gives a variable its first value")
    return inner.build.finish({str(i): y for i, y in enumerate([*results, *inner.state.values()])})


def _without_state(node: SourceNode, results: Sequence[Value]) -> Sequence[Value]:
    """Assign the last of `results` to the variables, and return the others."""
    state = node.scope.state
    count = len(results) - len(state)
    state.update(zip(list(state), results[count:], strict=True))
    return results[:count]
