"""Resource variables, which a model reads and assigns through handles."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import Constant, Value
from ....framework.errors import DTypeError, FormatError
from ....framework.evaluate import can_fold, evaluate
from ....framework.limits import Limit
from ....framework.namespace import HOST
from ..scope import Resource, Scope, ShapeBuilder
from ..source import SourceNode, reads
from ..subgraphs import call


@reads("VAR_HANDLE")
def handle(node: SourceNode) -> Sequence[Resource]:
    names = (node.option(name, None) or b"" for name in ("container", "shared_name"))
    return [Resource(*(name.decode(errors="backslashreplace") for name in names))]


def _variable(node: SourceNode) -> Resource:
    if not isinstance(operand := node.scope.operand(node.tensor(0)), Resource):
        raise FormatError("its input 0 is not the handle of a variable")
    return operand


@reads("READ_VARIABLE")
def read(node: SourceNode) -> Value:
    variable = _variable(node)
    if variable not in node.scope.state:
        raise node.unsupported("of a variable that neither CALL_ONCE nor this signature assigns")
    return node.scope.state[variable]


@reads("ASSIGN_VARIABLE")
def assign(node: SourceNode) -> Sequence[Value]:
    variable, value = _variable(node), node.input(1)
    held = node.scope.state.get(variable, value)
    if held.dtype is not value.dtype:
        raise DTypeError(f"the variable {variable.name!r} holds {held.dtype}, not {value.dtype}")
    node.scope.state[variable] = value
    return []


@reads("CALL_ONCE")
def call_once(node: SourceNode) -> Sequence[Value]:
    """The subgraph gives the variables the values that they have before the first call."""
    index, file = node.option("init_subgraph_index"), node.scope.file
    if index in file.initialisers:
        return []
    file.initialisers.add(index)
    inner = Scope(file, ShapeBuilder(), {}, depth=node.scope.depth)
    call(inner, index, [])
    if inner.build.inputs:  # placeholders for unsupported ops, which will be reported
        node.scope.state.update(inner.state)
        return []
    graph = inner.build.finish({str(i): value for i, value in enumerate(inner.state.values())})
    for step in graph.nodes:
        if not isinstance(step.op, Constant):
            if not can_fold(step):
                raise node.unsupported(f"of a subgraph that runs {step.op.name}")
            Limit.constant_bytes.spend(sum(y.tensor.nbytes for y in step.outputs), "the variables")
    for variable, initial in zip(inner.state, evaluate(graph, HOST, []), strict=True):
        if variable in node.scope.state:
            raise node.unsupported("after a variable that it assigns has been used")
        node.scope.declare(variable, initial)
    return []
