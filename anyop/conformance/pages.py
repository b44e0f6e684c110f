"""Reports for people and for CI. Every name in them is escaped, since models supply some."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from ..pages import render, visible
from .diff import Comparison
from .judge import Verdict
from .machines import Difference, Machines
from .results import Report

_DECADES = (-9, 1)  # the plot's lowest and highest power of ten
_PLOT_WIDTH, _PLOT_HEIGHT = 900, 280
_CELLS = "A number is the worst error as a share of its tolerance."
# An underscore inside a word is not emphasis.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", visible(text).replace("\n", " "))


def matrix_page(report: Report) -> str:
    header, rows = totals(report)
    return render("matrix.html", report=report, header=header, totals=rows)


def diff_page(comparison: Comparison, model: str) -> str:
    low, high = _DECADES

    def across(index: int) -> float:
        return round(_PLOT_WIDTH * (index + 0.5) / len(comparison.rows), 1)

    def up(error: float) -> float:
        decade = min(max(math.log10(error or 10.0**low), low), high)
        return round(_PLOT_HEIGHT * (high - decade) / (high - low), 1)

    plot = {"width": _PLOT_WIDTH, "height": _PLOT_HEIGHT, "decades": range(low, high + 1)}
    return render("diff.html", diff=comparison, model=model, x=across, y=up, **plot)


def machines_page(machines: Machines) -> str:
    return render("machines.html", machines=machines)


def markdown(report: Report) -> str:
    """The totals and the matrix as two tables."""
    machine = ", ".join(f"{key} {value}" for key, value in report.machine.items())
    matrix = [[op, *(cell.text for cell in row)] for op, row in report.matrix().items()]
    parts = (
        f"{_markdown_text('; '.join(filter(None, (report.settings, machine))))}.\n",
        "**Totals.** How many cases got each verdict.\n",
        _markdown_table(*totals(report)),
        f"**Ops by backend.** {_CELLS}\n",
        _markdown_table(["op", *report.backends], matrix),
    )
    return "\n".join(parts)


def machines_markdown(machines: Machines) -> str:
    """The summary, and the facts, the differences and the matrix as tables."""
    matrix = [[op, *(cell.text for cell in row)] for op, row in machines.matrix().items()]
    parts = (
        f"{machines.summary}\n",
        "**The machines.** A run that went `through` another program was not native.\n",
        _markdown_table(["", *machines.titles], machines.facts()),
        machines.differences and "**Differences.** Each is from the first machine with the case.\n",
        machines.differences and _markdown_table(Difference._fields, machines.differences),
        f"**Ops by machine.** {_CELLS}\n",
        _markdown_table(["op", *machines.titles], matrix),
    )
    return "\n".join(part for part in parts if part)


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (map(_markdown_text, row) for row in (header, ["---"] * len(header), *rows))
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def totals(report: Report) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each backend."""
    states = [*map(str, Verdict), "known"]
    rows = []
    for name, about in report.backends.items():
        counts = report.total(name).counts
        declared = ", ".join(about.caveats)
        rows.append([name, about.description, declared, *(str(counts[each]) for each in states)])
    return ["backend", "runs on", "declares", *states], rows


def junit(report: Report) -> str:
    """A test suite for each backend. Unsupported cases and known failures count as skipped."""
    root = ElementTree.Element("testsuites", name="anyop conform")
    for name in report.backends:
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        for result in report.total(name).results:
            test = ElementTree.SubElement(
                suite, "testcase", classname=f"{name}.{result.op}", name=result.case
            )
            if result.verdict is not Verdict.PASS:
                tag = "failure" if result.verdict is Verdict.WRONG else "error"
                _note(test, tag if result.is_failure else "skipped", f"{result.known}\n{result}")
    if report.complaints:
        suite = ElementTree.SubElement(root, "testsuite", name="the whole run")
        for text in report.complaints:
            _note(ElementTree.SubElement(suite, "testcase", name=text), "failure", text)
    for suite in root:
        suite.set("tests", str(len(suite)))
        for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(count, str(len(suite.findall(f"testcase/{tag}"))))
    return visible(ElementTree.tostring(root, "unicode"))


def _note(test: ElementTree.Element, tag: str, text: str) -> None:
    text = text.strip()
    ElementTree.SubElement(test, tag, message=text.partition("\n")[0]).text = text
