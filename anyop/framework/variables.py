"""The two forms of a graph that has variables.

As loaded, each variable starts from a constant, so the graph is a function of its inputs alone.
Exposed, each variable is a further input and a further output, which a stream connects.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .builder import Builder
from .graph import Graph, Value, Variable


class Port(NamedTuple):
    """What there is to know of an input that stands for a variable."""

    initial: np.ndarray
    output: str  # the name of the output that the input gets in the next call


def expose_variables(graph: Graph) -> tuple[Graph, dict[str, Port]]:
    """`graph` with its variables after its own inputs and outputs, and their ports by input."""
    build = Builder()
    renamed = {value: build.input(value.name, value.type) for value in graph.inputs}
    outputs, ports = dict(graph.outputs), {}
    for name, variable in graph.variables.items():
        assert variable.initial.constant is not None
        renamed[variable.initial] = build.input(name, variable.type)
        ports[name] = Port(variable.initial.constant, unused_name(f"{name}.next", outputs))
        outputs[ports[name].output] = variable.final
    build.extend([node for node in graph.nodes if node.output not in renamed], renamed)
    return _rebuilt(graph, build, renamed, outputs, {}), ports


def hide_variables(graph: Graph, ports: Mapping[str, Port]) -> Graph:
    """The reverse of `expose_variables`."""
    build, renamed = Builder(), {}
    for value in graph.inputs:
        if value.name in ports:
            renamed[value] = build.constant(ports[value.name].initial, name=value.name)
        else:
            renamed[value] = build.input(value.name, value.type)
    build.extend(graph.nodes, renamed)
    outputs, variables = dict(graph.outputs), {}
    for value in graph.inputs:
        if value.name in ports:
            final = outputs.pop(ports[value.name].output)
            variables[value.name] = Variable(value.tensor, renamed[value], renamed[final])
    return _rebuilt(graph, build, renamed, outputs, variables)


def unused_name(name: str, taken: Mapping[str, object] | set[str]) -> str:
    """`name`, with as many `#` after it as it takes to be new."""
    while name in taken:
        name += "#"
    return name


def _rebuilt(
    graph: Graph,
    build: Builder,
    renamed: Mapping[Value, Value],
    outputs: Mapping[str, Value],
    variables: Mapping[str, Variable],
) -> Graph:
    """Nothing is pruned, since a user may ask for any tensor by name."""
    return replace(
        graph,
        inputs=tuple(build.inputs),
        nodes=tuple(build.nodes),
        outputs={name: renamed[value] for name, value in outputs.items()},
        variables=variables,
    )
