"""Runs the cases of an op on some backends, and shrinks and saves those that fail."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .case import Case
from .judge import Outcome, Verdict
from .known import Known
from .reproducer import write_reproducer
from .results import Result
from .suite import EXAMPLES, Entry, entries
from .worker import Worker

_SHRINK_SECONDS = 5.0


@dataclass(frozen=True)
class Runner:
    workers: Sequence[Worker]
    folder: Path  # for reproducers
    seed: int = 0
    examples: int = EXAMPLES
    known: Sequence[Known] = ()

    def run(self, op: str) -> Iterator[Result]:
        """Each case on each backend. Of failures that are alike, only the first is shrunk."""
        shrunk: set[tuple[str, Verdict]] = set()
        for entry, case, outcomes in self._judged(op):
            fingerprint = case.fingerprint
            for worker, outcome in zip(self.workers, outcomes, strict=True):
                verdict, detail, worst, digest = outcome
                bounded = worst if math.isfinite(worst) else None
                result = Result(
                    worker.name, entry.name, verdict, detail, bounded, fingerprint, digest
                )
                reasons = [
                    each.reason for each in self.known if each.covers(worker.name, entry.name)
                ]
                if verdict.is_failure and reasons:
                    result = replace(result, known=reasons[0], graph=str(case.graph))
                elif verdict.is_failure:
                    small = case
                    if verdict is not Verdict.TIMEOUT and (worker.name, verdict) not in shrunk:
                        small, detail = _shrink(entry, worker, verdict) or (case, detail)
                    if small is not case:
                        shrunk.add((worker.name, verdict))
                    replay = write_reproducer(small, self.folder, worker.name, entry.name)
                    result = replace(result, detail=detail, graph=str(small.graph), replay=replay)
                yield result

    def _judged(self, op: str) -> Iterator[tuple[Entry, Case, list[Outcome]]]:
        """The workers run a case side by side, while this process makes the next."""
        made = ((entry, entry.make()) for entry in entries(op, self.seed, self.examples))
        upcoming = next(made, None)
        while upcoming:
            entry, case = upcoming
            for worker in self.workers:
                worker.submit(case)
            upcoming = next(made, None)
            yield entry, case, [worker.outcome() for worker in self.workers]

    def stale(self, op: str, results: Sequence[Result]) -> list[str]:
        """The known failures of `op` that are not among its `results`."""
        names = [worker.name for worker in self.workers]
        return [
            f"{each.backend} {each.case} is listed as a known failure, but does not fail"
            for each in self.known
            if each.op == op and each.backend in names
            if not any(r.known and each.covers(r.backend, r.case) for r in results)
        ]


def _shrink(entry: Entry, worker: Worker, verdict: Verdict) -> tuple[Case, str] | None:
    """A simpler case with the same verdict, and what goes wrong in it."""
    failures: list[tuple[Case, Outcome]] = []

    def fails(case: Case) -> bool:
        if (outcome := worker.judge(case)).verdict is verdict:
            failures.append((case, outcome))
        return outcome.verdict is verdict

    if entry.shrink:
        entry.shrink(fails, _SHRINK_SECONDS)
    if not failures:
        return None
    # Hypothesis ends on its simplest case, unless time ran out.
    case, outcome = min(reversed(failures), key=lambda each: sum(x.size for x in each[0].arrays))
    return case, outcome.detail
