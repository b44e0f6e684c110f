"""Runs the cases of an op on some backends, and shrinks and saves those that fail."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from .case import Case
from .graphs import GRAPH
from .judge import Outcome, Verdict
from .known import Known
from .reproducer import write_reproducer
from .results import Result
from .selection import Selection
from .suite import Entry
from .worker import Worker


class _Effort(NamedTuple):
    """How many failures of one op, backend and verdict are shrunk, and for how long each."""

    failures: int
    seconds: float


_FOR_AN_OP = _Effort(1, 5.0)
_FOR_GRAPHS = _Effort(3, 20.0)  # whose failures are less alike, and take more steps


@dataclass(frozen=True)
class Runner:
    workers: Sequence[Worker]
    folder: Path  # for reproducers
    selection: Selection = field(default_factory=Selection)
    known: Sequence[Known] = ()

    def run(self, op: str) -> Iterator[Result]:
        """Each case of an op, or each whole graph, on each backend."""
        effort = _FOR_GRAPHS if op == GRAPH else _FOR_AN_OP
        shrunk: Counter[tuple[str, Verdict]] = Counter()
        for entry, case, outcomes in self._judged(op):
            fingerprint = case.fingerprint
            for worker, outcome in zip(self.workers, outcomes, strict=True):
                verdict, detail = outcome.verdict, outcome.detail
                result = Result.of(worker.name, entry.name, fingerprint, outcome, self.known)
                if result.known:
                    result = replace(result, graph=str(case.graph))
                elif verdict.is_failure:
                    small, alike = case, (worker.name, verdict)
                    if verdict is not Verdict.TIMEOUT and shrunk[alike] < effort.failures:
                        found = _shrink(entry, worker, verdict, effort.seconds)
                        small, detail = found or (case, detail)
                    shrunk[alike] += small is not case
                    command = write_reproducer(small, self.folder, worker.name, entry.name)
                    replay = " ".join([command, *map(shlex.quote, worker.options)])
                    result = replace(result, detail=detail, graph=str(small.graph), replay=replay)
                yield result

    def _judged(self, op: str) -> Iterator[tuple[Entry, Case, list[Outcome]]]:
        """The workers run a case side by side, while this process makes the next."""
        made = ((entry, entry.make()) for entry in self.selection.entries(op))
        upcoming = next(made, None)
        while upcoming:
            entry, case = upcoming
            for worker in self.workers:
                worker.submit(case)
            upcoming = next(made, None)
            yield entry, case, [worker.outcome() for worker in self.workers]


def _shrink(
    entry: Entry, worker: Worker, verdict: Verdict, seconds: float
) -> tuple[Case, str] | None:
    """A simpler case with the same verdict, and what goes wrong in it."""
    failures: list[tuple[Case, Outcome]] = []

    def fails(case: Case) -> bool:
        if (outcome := worker.judge(case)).verdict is verdict:
            failures.append((case, outcome))
        return outcome.verdict is verdict

    if entry.shrink:
        entry.shrink(fails, seconds)
    if not failures:
        return None
    # Of cases of one size, the last that was offered is the simplest.
    case, outcome = min(reversed(failures), key=lambda each: _size(each[0]))
    return case, outcome.detail


def _size(case: Case) -> tuple[int, int]:
    """The nodes that compute, and the elements that they are given."""
    return sum(bool(node.operands) for node in case.graph.nodes), sum(x.size for x in case.arrays)
