"""The printed form of a graph: one line for each node."""

from __future__ import annotations

import re
from textwrap import indent

import numpy as np

from .attributes import attributes_of
from .deferred import Deferred
from .graph import Graph, Node, Value, subgraphs
from .op import Constant, Op

_PLAIN_NAME = re.compile(r"[A-Za-z_/][\w./:-]*", re.ASCII)
_LONGEST_LITERAL = 4  # elements; larger constants are shown by their type


def format_graph(graph: Graph) -> str:
    names: dict[Value, str] = {}

    def define(value: Value) -> str:
        names[value] = f"%{_quote(value.name) if value.name else len(names)}"
        return f"{names[value]}: {value.type}"

    lines = [f"{_quote(graph.name)}({', '.join(map(define, graph.inputs))}) {{"]
    for node in graph.nodes:
        if isinstance(node.op, Constant):
            names[node.output] = _format_constant(node.op.value, node.output)
            continue
        call = _format_call(node, names)
        comment = f"  # {', '.join(map(_quote, node.sources))}" if node.sources else ""
        lines.append(f"  {', '.join(map(define, node.outputs))} = {call}{comment}")
        for name, inner in subgraphs(node.op).items():
            lines.append(indent(f"{name} = {format_graph(inner)}", "    "))
    returned = (f"{_quote(name)}={names[value]}" for name, value in graph.outputs.items())
    return "\n".join([*lines, f"  return {', '.join(returned)}", "}"])


def format_attributes(op: Op) -> list[str]:
    """`name=value` for each attribute that is neither at its default nor a graph."""
    declared = attributes_of(op.kind if isinstance(op, Deferred) else type(op))
    return [
        f"{name}={value!r}"
        for name, value in op.attributes.items()
        if not isinstance(value, Graph | np.ndarray) and value != declared[name].default
    ]


def _format_call(node: Node, names: dict[Value, str]) -> str:
    operands = [names[value] if value else "_" for value in node.inputs]
    if isinstance(node.op, Deferred):
        data, host = node.op.split(operands)
        operands = [*data, *(f"{k}={v}" for k, v in zip(node.op.hosted, host, strict=True))]
    return f"{node.op.name}({', '.join([*operands, *format_attributes(node.op)])})"


def _format_constant(array: np.ndarray, value: Value) -> str:
    if array.ndim <= 1 and array.size <= _LONGEST_LITERAL:
        return np.array2string(array, separator=", ")
    return f"<{value.type}>"


def _quote(name: str) -> str:
    """Names come from users' files: one that could pass for syntax or a control code is quoted."""
    return name if _PLAIN_NAME.fullmatch(name) else repr(name)
