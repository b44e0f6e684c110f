"""What a run found, as data: written to JSON, and read back."""

from __future__ import annotations

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from .documents import check_text, check_version, reading
from .host import this_machine
from .judge import Outcome, Verdict
from .known import Known
from .worker import About

VERSION = 1


@dataclass(frozen=True)
class Result:
    """One case on one backend."""

    backend: str
    case: str
    verdict: Verdict
    detail: str = ""
    worst: float | None = 0.0  # error over tolerance; None if it is infinite
    fingerprint: str = ""  # of the case
    digest: str = ""  # of the results, if the case is exact
    known: str = ""  # the reason, if this is a known failure
    graph: str = ""  # of the reproducer, to which `detail` refers
    replay: str = ""

    @classmethod
    def of(
        cls, backend: str, case: str, fingerprint: str, outcome: Outcome, known: Sequence[Known]
    ) -> Result:
        verdict, detail, worst, digest = outcome
        reasons = (each.reason for each in known if each.covers(backend, case))
        reason = next(reasons, "") if verdict.is_failure else ""
        bounded = worst if math.isfinite(worst) else None
        return cls(backend, case, verdict, detail, bounded, fingerprint, digest, reason)

    @property
    def op(self) -> str:
        return self.case.partition("/")[0]

    @property
    def is_failure(self) -> bool:
        return self.verdict.is_failure and not self.known

    def __str__(self) -> str:
        lines = (
            f"{self.backend} {self.case}: {self.verdict}",
            self.detail,
            self.graph,
            self.replay,
        )
        return "\n".join(filter(None, lines)).replace("\n", "\n  ")


class Cell(NamedTuple):
    """Some results, taken together."""

    results: list[Result]

    @property
    def counts(self) -> Counter[str]:
        return Counter("known" if each.known else str(each.verdict) for each in self.results)

    @property
    def worst(self) -> float:
        return max((math.inf if r.worst is None else r.worst for r in self.results), default=0.0)

    @property
    def state(self) -> str:
        """The gravest verdict; but "unsupported" only if nothing ran."""
        order = ("crash", "timeout", "wrong", "known", "pass", "unsupported")
        return min(self.counts, key=order.index)

    @property
    def text(self) -> str:
        """The worst error, or else how many cases failed; and how many were declined."""
        total, declined = len(self.results), self.counts["unsupported"]
        parts = []
        if self.state == "pass":
            parts.append(f"{self.worst:.2f}" if self.worst else "exact")
        elif failed := sum(each.verdict.is_failure for each in self.results):
            parts.append(f"{self.state} {failed}/{total}")
        if declined:
            parts.append(f"declined {declined}/{total}")
        return ", ".join(parts)


def declining(results: Sequence[Result]) -> list[str]:
    """A complaint about each backend that ran none of its cases, and so has shown nothing."""
    tried = Counter(each.backend for each in results)
    ran = {each.backend for each in results if each.verdict is not Verdict.UNSUPPORTED}
    return [f"{k} declined all of its {count} cases" for k, count in tried.items() if k not in ran]


def stale(known: Sequence[Known], results: Sequence[Result]) -> list[str]:
    """A complaint about each known failure whose op ran on its backend, and did not fail so."""
    ran = {(each.backend, each.op) for each in results}
    excused = [each for each in results if each.known]
    return [
        f"{each.backend} {each.case} is listed as a known failure, but does not fail"
        for each in known
        if (each.backend, each.op) in ran
        if not any(each.covers(result.backend, result.case) for result in excused)
    ]


@dataclass
class Report:
    seed: int
    examples: int
    backends: dict[str, About]
    machine: dict[str, str] = field(default_factory=this_machine)
    results: list[Result] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)  # known failures that did not happen
    share: float = 1.0  # of each op's cases

    @property
    def settings(self) -> str:
        share = f", {100 * self.share:g}% of each op's cases" if self.share < 1 else ""
        return f"Seed {self.seed}, {self.examples} examples{share}"

    @property
    def failures(self) -> list[Result]:
        return [each for each in self.results if each.is_failure]

    @property
    def complaints(self) -> list[str]:
        """What fails the run, other than its cases."""
        return [*self.stale, *declining(self.results)]

    @property
    def passed(self) -> bool:
        return not self.failures and not self.complaints

    def total(self, backend: str) -> Cell:
        return Cell([each for each in self.results if each.backend == backend])

    def matrix(self) -> dict[str, list[Cell]]:
        """For each op, a cell for each backend."""
        found: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        for each in self.results:
            found[each.op][each.backend].append(each)
        return {op: [Cell(row[name]) for name in self.backends] for op, row in found.items()}

    def to_json(self) -> str:
        backends = {name: about._asdict() for name, about in self.backends.items()}
        return json.dumps({"version": VERSION} | asdict(self) | {"backends": backends}, indent=1)


def read_report(path: Path) -> Report:
    with reading(path, "a report from `anyop conform --json`") as content:
        fields = json.loads(content)
        check_version(fields, VERSION)
        backends = {name: About(**about) for name, about in fields["backends"].items()}
        results = [Result(**r | {"verdict": Verdict(r["verdict"])}) for r in fields["results"]]
        check_text(**fields["machine"])
        for about in backends.values():
            check_text(description=about.description)
        for each in results:
            check_text(backend=each.backend, case=each.case, fingerprint=each.fingerprint)
            check_text(detail=each.detail, digest=each.digest)
            if not isinstance(each.worst, int | float | None):
                raise TypeError(f"its worst error is {each.worst!r}, not a number")
        return Report(
            fields["seed"],
            fields["examples"],
            backends,
            fields["machine"],
            results,
            fields["stale"],
            float(fields.get("share", 1)),
        )
