"""Fits cases to runtimes that take only some forms of model."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ..framework import Builder, Deferred, Graph, TensorType, Value
from .case import Case
from .suite import Entry


@dataclass(frozen=True)
class Restrictions:
    """Neither changes what a case has to give, and neither computes any of it beforehand."""

    fixed_shapes: bool = False  # no free length, and no input that holds sizes, axes or pads
    constant_weights: bool = False  # no input but the first

    def entry(self, entry: Entry) -> Entry:
        if not (self.fixed_shapes or self.constant_weights):
            return entry
        shrink = entry.shrink
        return Entry(
            entry.name,
            lambda: self.case(entry.make()),
            shrink and (lambda fails, seconds: shrink(lambda c: fails(self.case(c)), seconds)),
        )

    def case(self, case: Case) -> Case:
        """Later runs stay if the new graph takes their inputs."""
        frozen = self._frozen(case.graph)
        graph = self._graph(case, frozen)

        def is_taken(run: Case) -> bool:
            pairs = ((name, x, run.inputs[name]) for name, x in case.inputs.items())
            return all(
                x.tobytes() == y.tobytes() and x.shape == y.shape
                if name in frozen
                else x.shape == y.shape or not self.fixed_shapes
                for name, x, y in pairs
                if isinstance(x, np.ndarray)
            )

        def fitted(run: Case) -> Case:
            inputs = {value.name: run.inputs[value.name] for value in graph.inputs}
            return replace(run, graph=graph, inputs=inputs)

        return replace(fitted(case), later=[fitted(run) for run in case.later if is_taken(run)])

    def _frozen(self, graph: Graph) -> set[str]:
        """The inputs that become constants."""
        frozen: set[Value | None] = set(graph.inputs[1:] if self.constant_weights else ())
        for node in graph.nodes:
            if self.fixed_shapes and isinstance(node.op, Deferred):
                frozen.update(node.op.split(node.inputs)[1])
        return {v.name for v in graph.inputs if v in frozen and isinstance(v.type, TensorType)}

    def _graph(self, case: Case, frozen: Collection[str]) -> Graph:
        build = Builder()
        renamed: dict[Value, Value] = {}
        for value in case.graph.inputs:
            x = case.inputs[value.name]
            if value.name in frozen:
                renamed[value] = build.constant(x)
            elif self.fixed_shapes and isinstance(value.type, TensorType):
                renamed[value] = build.input(value.name, TensorType.of(x))
            else:
                renamed[value] = build.input(value.name, value.type)
        for node in case.graph.nodes:
            op, operands = node.op, [value and renamed[value] for value in node.inputs]
            if isinstance(op, Deferred):
                data, host = op.split(operands)
                known = [value.constant for value in host if value and value.constant is not None]
                if len(known) == len(host):
                    op, operands = op.resolve(known), list(data)
            results = build.node(op, operands, node.sources).outputs
            renamed.update(zip(node.outputs, results, strict=True))
        outputs = {name: renamed[value] for name, value in case.graph.outputs.items()}
        return build.finish(outputs, case.graph.name)
