"""Puts the reports of several machines side by side, and finds where their bits differ."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from .judge import Verdict
from .results import Cell, Report, Result
from .selection import MODEL


class Difference(NamedTuple):
    """A case in which `machine` departs from `reference`, the first one that ran it."""

    case: str
    reference: str
    machine: str
    difference: str


class MachineCell(NamedTuple):
    """One op on one machine."""

    cell: Cell
    differing: int

    @property
    def state(self) -> str:
        if self.differing:
            return "wrong"
        return self.cell.state if self.cell.results else "unsupported"

    @property
    def text(self) -> str:
        if not self.cell.results:
            return "not run"
        return self.cell.text + (f", differs in {self.differing}" if self.differing else "")


class _Column(NamedTuple):
    title: str
    report: Report
    backend: str

    @property
    def total(self) -> Cell:
        return self.report.total(self.backend)


class Machines:
    """A column for each backend of each report, which is given by its title.

    Backends are compared by name. If each report has only one, those are compared.
    """

    def __init__(self, reports: Mapping[str, Report]) -> None:
        are_single = all(len(report.backends) == 1 for report in reports.values())
        self._columns = [
            _Column(title if len(report.backends) == 1 else f"{title} {backend}", report, backend)
            for title, report in reports.items()
            for backend in report.backends
        ]
        self.titles = [column.title for column in self._columns]
        self.differences: list[Difference] = []
        self._same_bits = Counter[str]()  # exact results that another machine confirms

        cases: dict[tuple[str, ...], dict[str, Result]] = defaultdict(dict)
        for column in self._columns:
            group = "" if are_single else column.backend
            for result in column.total.results:
                cases[group, result.case, result.fingerprint][column.title] = result
        shared = [results for results in cases.values() if len(results) > 1]
        self.summary = (
            f"{sum(map(self._compare, shared))} of {len(shared)} cases differ; "
            f"{len(cases) - len(shared)} are in only one of the runs."
        )
        compared = {title for results in shared for title in results}
        linked = {id(column.report) for column in self._columns if column.title in compared}
        #: The reports that share no case with another, and so show nothing.
        self.isolated = [title for title, report in reports.items() if id(report) not in linked]

    def _compare(self, results: Mapping[str, Result]) -> bool:
        """Whether the results for one case differ. A machine that declined it has no say."""
        ran = [(k, each) for k, each in results.items() if each.verdict is not Verdict.UNSUPPORTED]
        if len(ran) < 2:
            return False
        (reference, first), *others = ran
        found = {title: _difference(first, other) for title, other in others}
        self.differences += [Difference(first.case, reference, k, v) for k, v in found.items() if v]
        agreeing = [title for title, how in found.items() if not how]
        if first.digest and agreeing:
            self._same_bits.update([reference, *agreeing])
        return any(found.values())

    def facts(self) -> list[list[str]]:
        """Rows that each have a name, and then what it is on each machine."""
        columns = list(map(self._facts_of, self._columns))
        machine = dict.fromkeys(key for column in self._columns for key in column.report.machine)
        return [
            *([key, *(each[key] for each in columns)] for key in next(iter(columns), {})),
            *([key, *(c.report.machine.get(key, "") for c in self._columns)] for key in machine),
        ]

    def _facts_of(self, column: _Column) -> dict[str, str]:
        counts = column.total.counts
        return {
            "runs on": column.report.backends[column.backend].description,
            "cases": column.report.settings,
            **{state: str(counts[state]) for state in (*map(str, Verdict), "known")},
            "exact, with the same bits": str(self._same_bits[column.title]),
            "different": str(sum(each.machine == column.title for each in self.differences)),
        }

    def matrix(self) -> dict[str, list[MachineCell]]:
        """For each op, and for each whole model, a cell for each machine."""
        differing = Counter((_row(each.case), each.machine) for each in self.differences)
        found: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        for column in self._columns:
            for result in column.total.results:
                found[_row(result.case)][column.title].append(result)
        return {
            name: [MachineCell(Cell(row[title]), differing[name, title]) for title in self.titles]
            for name, row in found.items()
        }


def _row(case: str) -> str:
    op = case.partition("/")[0]
    return case if op == MODEL else op


def _difference(a: Result, b: Result) -> str:
    """Rounding within the tolerance is no difference."""
    if a.verdict is not b.verdict:
        return f"{a.verdict} against {b.verdict}"
    return "different bits" if a.digest != b.digest else ""
