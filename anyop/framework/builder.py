"""Builds graphs, checking each node's types as it is added."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .attributes import attributes_of
from .deferred import Deferred, as_attribute
from .dtypes import DType
from .errors import AnyopError
from .graph import Graph, Node, Value, label
from .op import Constant, Op, check, operand_names
from .types import TensorType, Type, require_possible


class Builder:
    """A graph under construction. Call it with an op and its operands to get the result."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        self.sources: tuple[str, ...] = ()  # given to the nodes that are added from now on

    def input(self, name: str, type: Type) -> Value:
        if isinstance(type, TensorType):
            require_possible(type.shape)
        self.inputs.append(Value(type, name))
        return self.inputs[-1]

    def constant(self, values: ArrayLike, dtype: DType | None = None, name: str = "") -> Value:
        value = self(Constant(value=np.asarray(values, dtype.numpy if dtype else None)))
        value.name = name
        return value

    def __call__(self, op: Op, *inputs: Value | None) -> Value:
        return self.node(op, inputs).output

    def node(
        self, op: Op, inputs: Sequence[Value | None], sources: tuple[str, ...] | None = None
    ) -> Node:
        sources = self.sources if sources is None else sources
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        try:
            op, types = check(op, [value.type if value else None for value in inputs])
        except AnyopError as error:
            raise error.at(label(op, sources), describe_operands(op, inputs)) from None
        return self.append(Node.create(op, inputs, types, sources))

    def hosted(self, kind: type[Op], *inputs: Value | None, **attributes: Any) -> Node:
        """Add an op of class `kind`, any of whose `host` attributes may be given as a Value."""
        known, waiting = {}, {}
        for name, given in attributes.items():
            if not isinstance(given, Value):
                known[name] = attributes_of(kind)[name].convert(given)
            elif given.constant is not None:
                known[name] = as_attribute(kind, name, given.constant)
            else:
                assert name in kind.host, f"{kind.__name__}.{name} is not a host operand"
                waiting[name] = given
        if not waiting:
            return self.node(kind(**known), inputs)
        deferred = Deferred(kind=kind, known=tuple(known.items()), hosted=tuple(waiting))
        return self.node(deferred, (*inputs, *waiting.values()))

    def append(self, node: Node) -> Node:
        self.nodes.append(node)
        return node

    def copy(self, node: Node, renamed: Mapping[Value, Value]) -> Node:
        """Add a node of another graph, reading `renamed` values instead of its own."""
        inputs = tuple(value and renamed.get(value, value) for value in node.inputs)
        if inputs == node.inputs:
            return self.append(node)
        if all(
            not a or not b or a.type == b.type for a, b in zip(inputs, node.inputs, strict=True)
        ):
            types = [value.type for value in node.outputs]
            copied = self.append(Node.create(node.op, inputs, types, node.sources))
        else:
            copied = self.node(node.op, inputs, node.sources)
        for new, old in zip(copied.outputs, node.outputs, strict=True):
            new.name = old.name
        return copied

    def extend(self, nodes: Iterable[Node], renamed: dict[Value, Value]) -> None:
        """Copy `nodes` in order, and record their new results in `renamed`."""
        for node in nodes:
            renamed.update(zip(node.outputs, self.copy(node, renamed).outputs, strict=True))

    def inline(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """Add all of `graph`, applied to `inputs`, and return its outputs."""
        renamed = dict(zip(graph.inputs, inputs, strict=True))
        self.extend(graph.nodes, renamed)
        return [renamed[value] for value in graph.outputs.values()]

    def finish(self, outputs: Mapping[str, Value], name: str = "graph") -> Graph:
        return Graph(tuple(self.inputs), tuple(self.nodes), dict(outputs), name).pruned()


def extract(nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
    """`nodes` as a graph of their own, in which `inputs` are given rather than computed."""
    build = Builder()
    renamed = {value: build.input(value.name, value.type) for value in inputs}
    build.extend(nodes, renamed)
    return build.finish({str(i): renamed[value] for i, value in enumerate(outputs)})


def retype(graph: Graph, types: Sequence[Type]) -> Graph:
    """`graph` with inputs of other types, and all that follows from them inferred again."""
    if [value.type for value in graph.inputs] == list(types):
        return graph
    build = Builder()
    inputs = [build.input(old.name, new) for old, new in zip(graph.inputs, types, strict=True)]
    outputs = build.inline(graph, inputs)
    return build.finish(dict(zip(graph.outputs, outputs, strict=True)), graph.name)


def describe_operands(op: Op, inputs: Sequence[Value | None]) -> str:
    described = []
    for name, value in zip(operand_names(op, len(inputs)), inputs, strict=True):
        if value:
            is_input = value.name and value.producer is None
            origin = f" (graph input {value.name!r})" if is_input else ""
            described.append(f"{name}: {value.type}{origin}")
    return "    ".join(described)
