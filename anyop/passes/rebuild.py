"""The way to copy a graph node by node, changing some, for a pass that is not made of rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..framework import Builder, Graph, Node, Value


class Rebuilder(Builder):
    """Builds the successor of `graph`, on the same inputs."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.inputs = list(graph.inputs)
        #: What stands for each value of `graph` that has been reached.
        self.renamed = {value: value for value in graph.inputs}

    def inputs_of(self, old: Node) -> list[Value | None]:
        return [value and self.renamed[value] for value in old.inputs]

    def keep(self, old: Node) -> None:
        self.extend([old], self.renamed)

    def substitute(self, old: Node, results: Sequence[Value]) -> None:
        """Let new `results` stand for those of `old`, under the same names."""
        for before, after in zip(old.outputs, results, strict=True):
            self.renamed[before], after.name = after, before.name

    def output(self, old: Value) -> Value:
        return self.renamed[old]

    def rebuilt(self) -> Graph:
        outputs = {name: self.output(value) for name, value in self.graph.outputs.items()}
        return replace(self.finish(outputs, self.graph.name), description=self.graph.description)
