"""Reads the operators of a subgraph, each with its reader."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ...framework import Value
from ...framework.errors import FormatError, UnsupportedError
from ...framework.limits import Limit
from ...ops.shape import Identity
from .schema import Operator, Subgraph
from .scope import Operand, Resource, Scope
from .source import READERS, TAKING_COMPLEX, SourceNode


def read_subgraph(scope: Scope, subgraph: Subgraph) -> list[Operand]:
    """Add the operators of `subgraph` and return its outputs. `scope` must define its inputs."""
    for operator in subgraph.operators:
        name = operator.outputs[0].name if operator.outputs else operator.op_type
        stand_in = partial(scope.stand_in, operator.outputs)
        with scope.file.unsupported.noting(name, stand_in, f"{operator.op_type} {name!r}"):
            scope.build.sources = (name,)
            _read_operator(scope, operator)
    return [scope.operand(tensor) for tensor in subgraph.outputs]


def call(scope: Scope, index: int, operands: Sequence[Operand]) -> list[Operand]:
    """Inline subgraph number `index`, applied to `operands`, and return its outputs."""
    subgraph = callee(scope, index, operands)
    values = dict(zip(subgraph.inputs, operands, strict=True))
    inner = Scope(scope.file, scope.build, scope.state, values, depth=scope.depth + 1)
    return read_subgraph(inner, subgraph)


def callee(scope: Scope, index: int, operands: Sequence[Operand]) -> Subgraph:
    """Subgraph number `index`, after checking that it takes `operands`."""
    if not 0 < index < len(scope.file.subgraphs):
        raise FormatError(f"it cannot call subgraph {index}")
    Limit.nesting_depth.require(scope.depth + 1, "the subgraphs inside each other")
    subgraph = scope.file.subgraphs[index]
    taken = [None if port.is_resource else port.dtype for port in subgraph.inputs]
    if taken != [None if isinstance(each, Resource) else each.dtype for each in operands]:
        listed = ", ".join("resource" if isinstance(x, Resource) else str(x.type) for x in operands)
        raise FormatError(f"subgraph {index} does not take the inputs ({listed})")
    return subgraph


def _read_operator(scope: Scope, operator: Operator) -> None:
    if operator.op_type not in READERS:
        raise UnsupportedError(f"the op {operator.op_type}")
    node, first = SourceNode(operator, scope), len(scope.build.nodes)
    is_complex = any(each and each.is_complex for each in operator.inputs + operator.outputs)
    if is_complex and operator.op_type not in TAKING_COMPLEX:
        raise node.unsupported("on complex numbers")
    result = READERS[operator.op_type](node)
    node.check_all_read()
    results = [result] if isinstance(result, Value) else result
    if len(results) != len(operator.outputs):
        raise FormatError(f"it gives {len(results)} results, not {len(operator.outputs)}")
    for tensor, value in zip(operator.outputs, results, strict=True):
        if isinstance(value, Value):
            if value.dtype is not tensor.dtype:
                raise node.unsupported(f"from {value.dtype} to {tensor.dtype}")
            if value.name or value.producer not in scope.build.nodes[first:]:
                value = scope.build(Identity(), value)  # each tensor needs its own value to name
            value.name = scope.names.get(tensor, "")
        scope.define(tensor, value)
