"""anyop diff"""

from __future__ import annotations

from typing import Annotated

import typer

from ..formats.files import write_file
from ..framework.errors import InputError
from ..framework.namespace import HOST
from ..runtime.signature import admit, arrange
from . import options
from .extras import needing_extra
from .inputs import files_read, read_inputs
from .loading import load_model
from .outputs import check_outputs
from .random_inputs import fill_inputs
from .terminal import say, show_table, with_progress


def diff(
    model: options.ModelPath,
    inputs: options.Inputs = None,
    backends: Annotated[
        str,
        typer.Option(
            "--backends",
            "-b",
            metavar="A,B",
            help="The reference and the candidate: float64, or what `conform --backend` takes.",
        ),
    ] = "float64,numpy",
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0,
            callback=options.finite,
            help="The relative error that a node may make. Default: by dtype.",
        ),
    ] = None,
    html: options.Html = None,
    failures: options.Failures = options.FAILURES,
    shape: options.Shapes = None,
    mean: options.Mean = None,
    std: options.Std = None,
    signature: options.Signature = None,
    input_shape: options.InputShapes = None,
) -> None:
    """Find the first node of a model at which two backends diverge."""
    with needing_extra("conformance"):
        from ..conformance.diff import Comparison
        from ..conformance.pages import diff_page
        from ..conformance.reproducer import write_reproducer
        from ..conformance.subjects import open_subject
    if len(names := options.split_commas([backends])) != 2:
        raise InputError(f"--backends takes two names, such as float64,numpy, not {backends!r}")
    graph = load_model(model, signature, input_shape)
    check_outputs([html], read=files_read(model, graph, inputs), reproducers=failures)
    feeds = fill_inputs(graph, read_inputs(graph, inputs, mean, std), shape)
    first, second = names
    comparison = Comparison((first, second), open_subject(first), open_subject(second), tolerance)
    comparison.run(graph, admit(graph, HOST, arrange(graph, (), feeds)), with_progress)

    rows = []
    for row in comparison.rows:
        errors = ["" if row.note else f"{e:.1e}" for e in (row.own, row.inherited, row.total)]
        mark = "diverges" if row.diverges else "skipped" if row.note else ""
        rows.append([row.title, row.ops, mark, *errors])
    show_table(["node", "ops", "", "own", "inherited", "total"], rows, numeric=3)
    say("", *comparison.summary())
    if comparison.culprit and comparison.reproducer:
        name = f"{model.stem} {comparison.culprit.title}"
        say(f"Replay it with: {write_reproducer(comparison.reproducer, failures, second, name)}")
    if html:
        write_file(html, diff_page(comparison, model.name).encode())
    raise typer.Exit(not comparison.agrees)
