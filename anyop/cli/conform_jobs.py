"""The jobs of `anyop conform`, once its options have been checked."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hypothesis.configuration import set_hypothesis_home_dir

from ..conformance import pages
from ..conformance.judge import Verdict
from ..conformance.known import Known
from ..conformance.machines import Difference, Machines
from ..conformance.oracles import Caveat
from ..conformance.reproducer import read_reproducer
from ..conformance.results import Report, read_report
from ..conformance.runner import Runner
from ..conformance.selection import Selection
from ..conformance.vectors import export, judge_vectors
from ..conformance.worker import Worker
from ..formats import load
from ..formats.files import unwinding_on_signals, write_file
from ..framework.errors import InputError
from .outputs import check_outputs
from .random_inputs import fill_inputs
from .terminal import say, say_block, say_graph, show_table, with_progress

_SHOWN = 10  # failures in full; the files have them all


def int8_models(paths: Sequence[Path]) -> dict[str, Any]:
    """Each model with seeded inputs."""
    graphs = {path.stem: load(path) for path in paths}
    if len(graphs) < len(paths):
        raise InputError("two models have the same name", hint="Rename one of the files.")
    return {name: (graph, fill_inputs(graph, {})) for name, graph in graphs.items()}


@contextmanager
def started_workers(
    names: Sequence[str], timeout: float, python: str | None, opset: int | None
) -> Iterator[list[Worker]]:
    try:
        command = shlex.split((python or "").replace(os.sep, "/"))  # Windows takes either slash
    except ValueError as error:
        raise InputError(f"--python is not a command: {error}") from None
    with unwinding_on_signals(), ExitStack() as stack:
        workers = [stack.enter_context(Worker(name, timeout, command, opset)) for name in names]
        if opset and not any(each.is_adapter for each in workers):
            raise InputError("--opset applies only to runtimes that take ONNX, and to --export")
        yield workers


@contextmanager
def _drawing() -> Iterator[None]:
    """Keeps Hypothesis from writing into the user's folder."""
    with unwinding_on_signals(), TemporaryDirectory() as home:
        set_hypothesis_home_dir(home)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


def run_cases(
    starting: AbstractContextManager[list[Worker]],
    selection: Selection,
    ops: Sequence[str],
    known: Sequence[Known],
    failures: Path,
) -> Report:
    with _drawing(), starting as workers:
        backends = {each.name: each.about for each in workers}
        report = Report(selection.seed, selection.examples, backends, share=selection.share)
        if python := workers[0].python:
            report.machine = workers[0].machine | {"through": Path(python[0]).name}
        runner = Runner(workers, failures, selection, known)
        for op in with_progress(ops):
            report.results += runner.run(op)
    return report


def export_vectors(root: Path, selection: Selection, ops: Sequence[str], opset: int | None) -> None:
    with _drawing():
        listed = export(root, selection, with_progress(ops), opset)
    written = sum("folder" in each for each in listed)
    say(f"Wrote {written} cases to {root}.")
    if left_out := len(listed) - written:
        say(f"ONNX cannot express {left_out} more in this form; vectors.json says why.")


def judge_folder(
    root: Path, names: Sequence[str], caveats: Sequence[str], known: Sequence[Known]
) -> Report:
    if len(names) > 1:
        raise InputError("--judge takes one name for the device")
    if unknown := set(caveats) - set(Caveat):
        hint = f"There are: {', '.join(Caveat)}."
        raise InputError(f"there is no caveat {min(unknown)!r}", hint=hint)
    return judge_vectors(root, names[0], caveats, known)


def show_report(report: Report) -> None:
    firsts = {(each.backend, each.op): each for each in reversed(report.failures)}
    shown = list(reversed(firsts.values()))[:_SHOWN]
    for text in (*map(str, shown), *report.complaints):
        say_block(text)
        say()
    if hidden := len(report.failures) - len(shown):
        say(f"{hidden} more failed; --html shows them all.", "")
    rows = [[op, *(cell.text for cell in row)] for op, row in report.matrix().items()]
    show_table(["op", *report.backends], rows, numeric=len(report.backends))
    say("", "A number is the worst error as a share of its tolerance.", "")
    header, rows = pages.totals(report)
    show_table(header, rows, numeric=len(header) - 3)


def write_files(
    findings: Any, paths: Sequence[Path | None], writers: Sequence[Callable[[Any], str]]
) -> None:
    for path, writer in zip(paths, writers, strict=True):
        if path:
            write_file(path, writer(findings).encode())


def replay_case(path: Path, starting: AbstractContextManager[list[Worker]]) -> bool:
    case, passed = read_reproducer(path), True
    say_graph("The case:", case.graph)
    with starting as workers:
        for worker in workers:
            outcome = worker.judge(case)
            say_block(": ".join(filter(None, (worker.name, outcome.verdict, outcome.detail))))
            passed &= outcome.verdict is Verdict.PASS
    return passed


def compare_reports(paths: Sequence[Path], html: Path | None, markdown: Path | None) -> bool:
    check_outputs([html, markdown], read=paths)
    machines = Machines(dict(zip(_titles(paths), map(read_report, paths), strict=True)))
    if machines.isolated and len(paths) > 1:
        hint = "Run all with the same backends, --seed, --ops and versions."
        raise InputError(
            f"{machines.isolated[0]} has no case in common with another run", hint=hint
        )
    show_table(["", *machines.titles], machines.facts())
    if machines.differences:
        say()
        show_table(Difference._fields, machines.differences)
    say("", machines.summary)
    write_files(machines, (html, markdown), (pages.machines_page, pages.machines_markdown))
    return not machines.differences


def _titles(paths: Sequence[Path]) -> list[str]:
    """The shortest names that tell the files apart."""
    for titles in ([path.stem for path in paths], list(map(str, paths))):
        if len(set(titles)) == len(paths):
            return titles
    return [f"{path} ({number})" for number, path in enumerate(paths, start=1)]
