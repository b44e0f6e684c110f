"""What a pipeline did to a graph, and which rewrite changed a result."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..framework import Constant, Graph
from ..framework.errors import AnyopError, UnsupportedError
from ..framework.graph import is_pure
from .journal import Rewrite, recording
from .trial import Feeds, relative_error, results


class Stage(NamedTuple):
    """What one pass did. Constants do not count as nodes."""

    name: str
    rewrites: Counter[str]  # by rule
    nodes_before: int
    nodes_after: int
    seconds: float
    error: float | None  # the most that it moved an output, if that was checked


class Change(NamedTuple):
    """The first rewrite to move an output. A pass that has no rules leaves those names empty."""

    stage: str
    rule: str
    node: str
    output: str
    error: float

    def __str__(self) -> str:
        where = f", in its rule {self.rule} at {self.node}," if self.rule else ""
        return f"{self.stage}{where} changed the output {self.output!r} by {self.error:.3g}"


@dataclass(frozen=True)
class Report:
    """The resulting graph, what each pass did, and in a checked run the first change."""

    graph: Graph
    stages: Sequence[Stage]
    change: Change | None = None


def count_nodes(graph: Graph) -> int:
    return sum(not isinstance(node.op, Constant) for node in graph.nodes)


class Checker:
    """Compares the results after each pass with those before it."""

    def __init__(self, graph: Graph, inputs: Feeds, tolerance: float) -> None:
        if node := next((node for node in graph.nodes if not is_pure(node.op)), None):
            raise UnsupportedError("results that are random cannot be checked").at(node.label)
        self.inputs, self.tolerance = inputs, tolerance
        self.change: Change | None = None
        self._expected = results(graph, inputs)

    def follow(
        self,
        name: str,
        step: Callable[[Graph], Graph],
        before: Graph,
        after: Graph,
        rewrites: Sequence[Rewrite],
    ) -> float:
        """How far a pass moved the results. The first to move them too far is on record."""
        if (after.nodes, after.outputs) == (before.nodes, before.outputs):
            return 0.0
        got = self._results(after)
        error, output = self._distance(got)
        if error > self.tolerance and not self.change:
            self.change = Change(name, *self._culprit(step, before, rewrites), output, error)
        self._expected = got
        return error

    def _culprit(
        self, step: Callable[[Graph], Graph], graph: Graph, rewrites: Sequence[Rewrite]
    ) -> Rewrite:
        """Bisect on the number of rewrites that the pass is allowed to make."""

        def is_changed(limit: int) -> bool:
            with recording(limit):
                partial = step(graph)
            return self._distance(self._results(partial))[0] > self.tolerance

        count = bisect_left(range(len(rewrites)), True, key=is_changed)
        return rewrites[count - 1] if count else Rewrite("", "")

    def _results(self, graph: Graph) -> dict[str, object]:
        try:
            return results(graph, self.inputs)
        except AnyopError:  # a graph that no longer runs has lost all of its outputs
            return {}

    def _distance(self, got: dict[str, object]) -> tuple[float, str]:
        errors = ((relative_error(got.get(name), y), name) for name, y in self._expected.items())
        return max(errors, default=(0.0, ""))
