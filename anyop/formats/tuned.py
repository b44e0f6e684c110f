"""Puts fine-tuned arrays in the place of a graph's constants."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..framework import Array, Builder, Constant, Graph, TensorType, Value
from ..framework.errors import AnyopError, DTypeError, InputError, ShapeError
from ..framework.namespace import library_of, namespace_of


def with_constants(graph: Graph, arrays: Mapping[str, Array]) -> Graph:
    """`graph` with other elements in the constants that `arrays` names."""
    if not isinstance(arrays, Mapping):
        raise InputError(f"params must map names to arrays, but is a {type(arrays).__name__}")
    known = {value.name for value in graph.values() if value.name and value.constant is not None}
    for name in arrays:
        if name not in known:
            hint = "Give the graph as it was loaded: passes fold weights into others."
            raise InputError(f"the graph has no weight named {name!r}", hint=hint)
    build, renamed = Builder(), {value: value for value in graph.inputs}
    for node in graph.nodes:
        if isinstance(node.op, Constant) and (old := node.output).name in arrays:
            renamed[old] = build.node(_checked(old, arrays[old.name]), (), node.sources).output
            renamed[old].name = old.name
        else:
            build.extend([node], renamed)
    outputs = {name: renamed[value] for name, value in graph.outputs.items()}
    variables = {
        name: each._replace(initial=renamed[each.initial], final=renamed[each.final])
        for name, each in graph.variables.items()
    }
    nodes = tuple(build.nodes)
    return replace(graph, nodes=nodes, outputs=outputs, variables=variables, defaults=None)


def _checked(old: Value, array: Array) -> Constant:
    try:
        library_of(array)  # refuses what is not an array
        values = namespace_of(array).to_host(array)
        if (given := TensorType.of(values)) != old.type:
            kind = ShapeError if given.dtype is old.dtype else DTypeError
            raise kind(f"got {given}, but the graph has {old.type}")
    except AnyopError as error:
        raise error.at(f"weight {old.name!r}") from None
    return Constant(value=values)
