"""Says how each node of a call runs, down into the bodies of If, Loop and Scan."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from ..codegen.session import PlanningSession
from ..framework import Array, Executable, Graph, NodeReport, Trait
from ..framework.deferred import kind_of
from ..ops.creation import Random
from ..ops.structure import If
from .bodies import has_compiled_bodies

#: Looking into a segment takes a new plan for each size, so a long loop's later turns are only
#: timed as a whole, and that time is shared out as it was in the last turn that was looked into.
_TURNS_LOOKED_INTO = 8

#: What a body's program runs its segments through, while there is one.
reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


class Reporter:
    """Call it in the place of each segment's executable."""

    def __init__(self, *, timed: bool) -> None:
        self._timed = timed
        self._reports: dict[Hashable, NodeReport] = {}
        self._latest: dict[Graph, list[NodeReport]] = {}  # by segment
        self._turns = Counter[Graph]()
        self._within: tuple[str, ...] = ()
        self._seconds = 0.0  # of all the reports

    @property
    def reports(self) -> list[NodeReport]:
        return list(self._reports.values())

    def __call__(self, executable: Executable, inputs: Sequence[Array]) -> Sequence[Array]:
        node = next((n for n in executable.graph.nodes[-1:] if has_compiled_bodies(n.op)), None)
        # A backend with control flow of its own traces the bodies, and does not run them.
        if node is None or If in executable.session.backend.overrides:
            return self._run(executable, inputs)
        own, before = NodeReport(node, "control"), self._seconds
        self._add(executable.graph, [own])  # ahead of the nodes in it
        with self._watching((*self._within, node.label), self):
            outputs = executable(inputs)
        if self._timed:
            with self._watching(self._within, None):
                _, whole = _timed_call(executable, inputs)
            excess = max(whole - (self._seconds - before), 0)
            self._add(executable.graph, [own._replace(seconds=excess, calls=0)])
        return outputs

    @contextmanager
    def _watching(self, within: tuple[str, ...], watcher: Reporter | None) -> Iterator[None]:
        outer, self._within, token = self._within, within, reporter.set(watcher)
        try:
            yield
        finally:
            self._within = outer
            reporter.reset(token)

    def _run(self, executable: Executable, inputs: Sequence[Array]) -> Sequence[Array]:
        segment = executable.graph
        self._turns[segment] += 1
        if not self._within or self._turns[segment] <= _TURNS_LOOKED_INTO:
            reports = executable.profile(inputs) if self._timed else executable.reports()
            if isinstance(executable.session, PlanningSession):
                reports = list(map(_with_reason, reports))
            self._latest[segment], outputs = reports, executable(inputs)
        else:
            outputs, seconds = _timed_call(executable, inputs)
            reports = _scaled(self._latest[segment], seconds)
        self._add(executable.graph, reports)
        return outputs

    def _add(self, graph: Graph, reports: Sequence[NodeReport]) -> None:
        """Each turn of a loop adds to the reports of the first."""
        for position, report in enumerate(reports):
            self._seconds += report.seconds
            key = graph, position, report.node.label
            if earlier := self._reports.get(key):
                report = earlier._replace(
                    seconds=earlier.seconds + report.seconds, calls=earlier.calls + report.calls
                )
            self._reports[key] = report._replace(within=self._within)


def _timed_call(executable: Executable, inputs: Sequence[Array]) -> tuple[Sequence[Array], float]:
    began, outputs = time.perf_counter(), executable(inputs)
    executable.session.backend.wait(outputs)
    return outputs, time.perf_counter() - began


def _scaled(reports: Sequence[NodeReport], seconds: float) -> list[NodeReport]:
    total = sum(report.seconds for report in reports)
    return [each._replace(seconds=total and each.seconds * seconds / total) for each in reports]


def _with_reason(report: NodeReport) -> NodeReport:
    """A planner gives its own reasons. These are for the nodes that never reach one."""
    kind = kind_of(report.node.op)
    if report.kernel != "portable" or report.reason:
        return report
    if kind is Random:
        return report._replace(reason="only float32 draws without a seed have a kernel")
    if Trait.CONTAINERS in kind.traits:
        return report._replace(reason="sequences and optionals have no kernels")
    if Trait.DYNAMIC in kind.traits:
        return report._replace(reason=f"{kind.__name__} has no kernel")
    return report._replace(reason="its segment has a dtype that the device lacks")
