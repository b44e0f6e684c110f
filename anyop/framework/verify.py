"""Checks that a graph is well formed."""

from __future__ import annotations

from .errors import GraphError
from .graph import Graph, Value, subgraphs
from .op import check


def verify(graph: Graph, *, types: bool = True) -> None:
    """Raise GraphError unless each value is defined once, before its uses, with the inferred type.

    Without `types` only the structure is checked, which is several times faster.
    """
    defined: set[Value | None] = {None, *graph.inputs}
    if len(defined) <= len(graph.inputs) or any(value.producer for value in graph.inputs):
        raise GraphError("a graph input is listed twice, or is also computed")
    for node in graph.nodes:
        for value in node.inputs:
            if value not in defined:
                raise GraphError(f"it reads {value}, which nothing before it defines").at(
                    node.label
                )
        for value in node.outputs:
            if value in defined or value.producer is not node:
                raise GraphError(f"its result {value} is also defined elsewhere").at(node.label)
            defined.add(value)
        if types:
            _, inferred = check(node.op, [value.type if value else None for value in node.inputs])
            if inferred != tuple(value.type for value in node.outputs):
                listed = ", ".join(map(str, inferred))
                raise GraphError(f"it gives {listed}, not {node.outputs}").at(node.label)
        for inner in subgraphs(node.op).values():
            verify(inner, types=types)
    for name, value in graph.outputs.items():
        if value not in defined:
            raise GraphError(f"nothing defines the output {name!r}")
