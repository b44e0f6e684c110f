"""anyop conform"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from ..formats.files import unwinding_on_signals, write_file
from ..framework.errors import InputError
from ..framework.registry import requested
from . import options
from .extras import needing_extra
from .outputs import check_outputs
from .terminal import say, say_block, say_graph, show_table, with_progress

if TYPE_CHECKING:
    from ..conformance.results import Report

_SHOWN = 10  # failures in full; the files have them all
_LONGEST_TIMEOUT = 86_400  # seconds; the system's timers overflow after some weeks


def conform(
    backend: Annotated[
        list[str] | None,
        typer.Option(
            "--backend",
            "-b",
            help="A backend, strict, strict-no-x64, onnxruntime, openvino or module:Class. "
            "Repeat it, or use commas. Default: numpy.",
        ),
    ] = None,
    ops: Annotated[
        list[str] | None,
        typer.Option(help="Op classes or patterns, such as Conv,*Pool; Graph is the whole graphs."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed draws other cases.")] = 0,
    examples: Annotated[
        int | None, typer.Option(min=1, help="Cases to draw for an ordinary op. Default: 16.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=_LONGEST_TIMEOUT,
            callback=options.finite,
            help="Seconds for one case. Default: 60.",
        ),
    ] = None,
    known: Annotated[Path | None, typer.Option(help="A TOML file of known failures.")] = None,
    failures: options.Failures = options.FAILURES,
    json: Annotated[Path | None, typer.Option(help="Write all results, for --compare.")] = None,
    html: options.Html = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write the matrix as a table.")] = None,
    replay: Annotated[Path | None, typer.Option(help="Run just this reproducer.")] = None,
    compare: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="A.json B.json", help="Show where two earlier runs differ."),
    ] = None,
    graphs: Annotated[
        int | None, typer.Option(min=0, help="Random graphs of many nodes to draw. Default: 25.")
    ] = None,
) -> None:
    """Test backends or other runtimes against independent oracles, op by op and on whole graphs."""
    with needing_extra("conformance"):
        from hypothesis.configuration import set_hypothesis_home_dir

        from ..conformance import pages, suite, worker
        from ..conformance.graphs import GRAPH, GRAPHS
        from ..conformance.known import read_known
        from ..conformance.results import Report
        from ..conformance.runner import Runner
    names = list(dict.fromkeys(options.split_commas(backend))) or [requested() or "numpy"]
    timeout = worker.TIMEOUT if timeout is None else timeout
    draws = any((ops, seed, examples, known)) or graphs is not None
    if (compare or replay) and (draws or any((json, html, junit, markdown))):
        raise InputError("--compare and --replay draw no cases and write no reports")
    if compare and replay:
        raise InputError("--compare and --replay cannot be used together")
    if compare:
        raise typer.Exit(not _compare(*compare))
    if replay:
        raise typer.Exit(not _replay(replay, names, timeout))

    check_outputs([json, html, junit, markdown], read=[known], reproducers=failures)
    chosen = suite.op_names(options.split_commas(ops), besides=[GRAPH])
    if graphs and GRAPH not in chosen:
        raise InputError(
            "--ops leaves out the graphs", hint=f"Add {GRAPH} to it, or drop --graphs."
        )
    graphs = GRAPHS if graphs is None else graphs
    listed = read_known(known) if known else []
    with unwinding_on_signals(), ExitStack() as stack:
        set_hypothesis_home_dir(stack.enter_context(TemporaryDirectory()))  # not the user's folder
        stack.callback(set_hypothesis_home_dir, None)
        workers = [stack.enter_context(worker.Worker(name, timeout)) for name in names]
        runner = Runner(workers, failures, seed, examples or suite.EXAMPLES, listed, graphs)
        report = Report(seed, runner.examples, {each.name: each.about for each in workers})
        for op in with_progress(chosen):
            results = list(runner.run(op))
            report.results += results
            report.stale += runner.stale(op, results)
    _show(report)
    header, rows = pages.totals(report)
    show_table(header, rows, numeric=len(header) - 3)
    writers = (Report.to_json, pages.matrix_page, pages.junit, pages.markdown)
    for path, writer in zip((json, html, junit, markdown), writers, strict=True):
        if path:
            write_file(path, writer(report).encode())
    raise typer.Exit(not report.passed)


def _show(report: Report) -> None:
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


def _replay(path: Path, names: Sequence[str], timeout: float) -> bool:
    from ..conformance.judge import Verdict
    from ..conformance.reproducer import read_reproducer
    from ..conformance.worker import Worker

    case, passed = read_reproducer(path), True
    say_graph("The case:", case.graph)
    for name in names:
        with Worker(name, timeout) as worker:
            outcome = worker.judge(case)
        say_block(": ".join(filter(None, (name, outcome.verdict, outcome.detail))))
        passed &= outcome.verdict is Verdict.PASS
    return passed


def _compare(first: Path, second: Path) -> bool:
    from ..conformance.results import counterparts, difference, read_report

    a, b = read_report(first), read_report(second)
    pairs = list(counterparts(a, b))
    if not pairs:
        hint = "Run both with the same backends, --seed, --ops and versions."
        raise InputError(f"{first} and {second} have no case in common", hint=hint)
    facts = [r.machine | {k: about.description for k, about in r.backends.items()} for r in (a, b)]
    rows = [[key, *(each.get(key, "") for each in facts)] for key in facts[0] | facts[1]]
    show_table(["", str(first), str(second)], rows)
    differences = [[x.backend, x.case, how] for x, y in pairs if (how := difference(x, y))]
    if differences:
        say()
        show_table(["backend", "case", "difference"], differences)
    alone = len(a.results) + len(b.results) - 2 * len(pairs)
    say()
    say(f"{len(differences)} of {len(pairs)} cases differ; {alone} are in only one of the runs.")
    return not differences
