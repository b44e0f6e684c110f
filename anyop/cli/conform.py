"""anyop conform"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ..framework.errors import InputError
from ..framework.registry import requested
from . import options
from .extras import needing_extra
from .outputs import check_outputs

_LONGEST_TIMEOUT = 86_400  # seconds; the system's timers overflow after some weeks

_CASES = {"ops", "seed", "examples", "graphs", "share", "int8_model"}
_FORMS = {"opset", "fixed_shapes", "constant_weights"}
_WORKERS = {"backend", "timeout", "python", "opset"}
_REPORTS = {"known", "json", "html", "junit", "markdown"}
#: The options that choose another job than a run, each with the options that apply to that job.
_JOBS = {
    "compare": {"reports", "html", "markdown", "backend", "timeout", "failures"},
    "replay": {*_WORKERS, "failures"},
    "export": _CASES | _FORMS,
    "judge": {*_REPORTS, "backend", "declares"},
}
_RUN = {*_CASES, *_FORMS, *_WORKERS, *_REPORTS, "failures"}


def conform(
    context: typer.Context,
    reports: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[REPORT]...", help="The further reports for --compare."),
    ] = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(
            "--backend",
            "-b",
            help="A backend, strict, strict-no-x64, onnxruntime, openvino or module:Class. "
            "Repeat it, or use commas. Default: numpy. With --judge, a name for the device.",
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
    graphs: Annotated[
        int | None, typer.Option(min=0, help="Random graphs of many nodes to draw. Default: 25.")
    ] = None,
    share: Annotated[
        float, typer.Option(help="Take only this seeded share of each op's cases, such as 0.1.")
    ] = 1.0,
    int8_model: Annotated[
        list[Path] | None,
        typer.Option(help="A fully quantised model, which must give the definitions' very bits."),
    ] = None,
    opset: Annotated[
        int | None, typer.Option(help="The ONNX opset for other runtimes and for --export.")
    ] = None,
    fixed_shapes: Annotated[
        bool, typer.Option("--fixed-shapes", help="No free sizes, and no sizes as inputs.")
    ] = False,
    constant_weights: Annotated[
        bool, typer.Option("--constant-weights", help="Make all inputs but the first constants.")
    ] = False,
    python: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", help="Run the backends in this Python, such as 'ssh board python3'."
        ),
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
        Path | None,
        typer.Option(metavar="A.json B.json ...", help="Show where earlier runs differ."),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the cases as ONNX test vectors, and run nothing."),
    ] = None,
    judge: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Judge the results that a device wrote beside those."),
    ] = None,
    declares: Annotated[
        list[str] | None,
        typer.Option(help="With --judge, a caveat of the device, such as 'flushes subnormals'."),
    ] = None,
) -> None:
    """Test backends or other runtimes against independent oracles, op by op and on whole graphs."""
    with needing_extra("conformance"):
        from ..conformance import pages, suite, worker
        from ..conformance.graphs import GRAPH, GRAPHS
        from ..conformance.known import read_known
        from ..conformance.restrictions import Restrictions
        from ..conformance.results import Report, stale
        from ..conformance.selection import MODEL, Selection
        from . import conform_jobs as jobs
    _check_options(context)
    _check_ranges(share, opset)
    named = list(dict.fromkeys(options.split_commas(backend)))
    timeout = worker.TIMEOUT if timeout is None else timeout
    workers = jobs.started_workers(named or [requested() or "numpy"], timeout, python, opset)
    if compare:
        raise typer.Exit(not jobs.compare_reports([compare, *(reports or ())], html, markdown))
    if replay:
        raise typer.Exit(not jobs.replay_case(replay, workers))

    files = (json, html, junit, markdown)
    runs = not (export or judge)
    check_outputs(files, read=[known, *(int8_model or ())], reproducers=failures if runs else None)
    listed = read_known(known) if known else []
    if judge:
        report = jobs.judge_folder(judge, named or ["device"], declares or (), listed)
    else:
        models = jobs.int8_models(int8_model or ())
        whole = [GRAPH, MODEL] if models else [GRAPH]
        chosen = suite.op_names(options.split_commas(ops), besides=whole)
        chosen += [MODEL] if models and MODEL not in chosen else []
        if graphs and GRAPH not in chosen:
            hint = f"Add {GRAPH} to it, or drop --graphs."
            raise InputError("--ops leaves out the graphs", hint=hint)
        graphs = GRAPHS if graphs is None else graphs
        restrictions = Restrictions(fixed_shapes, constant_weights)
        selection = Selection(seed, examples or suite.EXAMPLES, graphs, share, restrictions, models)
        if export:
            jobs.export_vectors(export, selection, chosen, opset)
            return
        report = jobs.run_cases(workers, selection, chosen, listed, failures)
    if report.share == 1:  # or a known failure may just have been left out
        report.stale = stale(listed, report.results)
    jobs.show_report(report)
    jobs.write_files(
        report, files, (Report.to_json, pages.matrix_page, pages.junit, pages.markdown)
    )
    raise typer.Exit(not report.passed)


def _check_options(context: typer.Context) -> None:
    """Refuses an option that the job would ignore."""
    given = [
        each.name
        for each in context.command.params
        if each.name and context.params.get(each.name) not in (None, (), [], each.default)
    ]
    job = next((name for name in given if name in _JOBS), None)
    for name in given:
        if name == job or name in _JOBS.get(job or "", _RUN):
            continue
        if name == "reports":
            raise InputError("only --compare takes files as arguments")
        option = f"--{name.replace('_', '-')}"
        raise InputError(
            f"--{job} and {option} cannot be used together" if job else f"{option} needs --judge"
        )


def _check_ranges(share: float, opset: int | None) -> None:
    from ..conformance.standard import OLDEST_OPSET
    from ..formats.onnx.functions import NEWEST_OPSET

    if not 0 < share <= 1:
        raise InputError(f"--share is {share:g}, but must be above 0 and at most 1")
    if opset is not None and not OLDEST_OPSET <= opset <= NEWEST_OPSET:
        raise InputError(f"--opset is {opset}, but must be from {OLDEST_OPSET} to {NEWEST_OPSET}")
