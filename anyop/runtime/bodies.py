"""Gives the graphs inside If, Loop and Scan the backend's kernels, not only the definitions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from ..framework import Array, Graph, Namespace, Node, Op, Trait, Type
from ..framework.graph import subgraphs

Compiled: TypeAlias = Callable[[Namespace, Sequence[Array]], Sequence[Array]]


@dataclass(frozen=True, kw_only=True)
class CompiledBody(Op):
    """A whole graph as one node. It exists only while a model runs, so it is not registered."""

    run: object
    types: tuple[object, ...]

    traits = Trait.DYNAMIC | Trait.CONTAINERS | Trait.MOVES_DATA

    def infer(self, *operands: Type) -> Any:
        return self.types

    def compute(self, xp: Namespace, *operands: Array) -> tuple[Array, ...]:
        run: Any = self.run
        return tuple(run(xp, operands))


def with_compiled_bodies(graph: Graph, compile: Callable[[Graph], Compiled]) -> Graph:
    """`graph`, in which each op that holds graphs runs them as `compile` makes them."""
    nodes = []
    for node in graph.nodes:
        wrapped: Any = {k: _wrapped(body, compile(body)) for k, body in subgraphs(node.op).items()}
        nodes.append(replace(node, op=replace(node.op, **wrapped)) if wrapped else node)
    return replace(graph, nodes=tuple(nodes))


def _wrapped(body: Graph, run: Compiled) -> Graph:
    types = tuple(value.type for value in body.outputs.values())
    node = Node.create(CompiledBody(run=run, types=types), body.inputs, types, ())
    return Graph(body.inputs, (node,), dict(zip(body.outputs, node.outputs, strict=True)))
