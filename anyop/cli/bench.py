"""anyop bench"""

from __future__ import annotations

import json
import statistics
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from ..formats.files import write_file
from ..framework import NodeReport
from ..runtime.model import compile
from . import options
from .inputs import files_read, read_inputs
from .kernels import portable_summary
from .loading import load_model
from .outputs import check_outputs
from .profile import as_data, profile, show_nodes, show_totals, totals_by_op
from .random_inputs import fill_inputs
from .terminal import say
from .timing import median_time, time_call, time_calls
from .varied_shapes import has_ranges, varied_shapes

_SLOWEST = 10
VERSION = 1


def bench(
    model: options.ModelPath,
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    seconds: Annotated[
        float, typer.Option(min=0, callback=options.finite, help="How long to keep measuring.")
    ] = 1.0,
    mean: options.Mean = None,
    std: options.Std = None,
    signature: options.Signature = None,
    input_shape: options.InputShapes = None,
    rounding: options.Rounding = None,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    every_node: Annotated[
        bool, typer.Option("--all", help="List every node, in the order in which they run.")
    ] = False,
    json_file: Annotated[
        Path | None,
        typer.Option("--json", help="Write all figures here. With -, print them and nothing else."),
    ] = None,
) -> None:
    """Time a model, whole, by op and by node. Inputs that have no file are random.

    A size in --shape may be a range, as in 1x3x256-768/32x320, from which each call draws anew.
    """
    began = time.perf_counter()
    graph = load_model(model, signature, input_shape, rounding)
    prints_json = json_file == Path("-")
    if json_file and not prints_json:
        check_outputs([json_file], read=files_read(model, graph, inputs))
    given = read_inputs(graph, inputs, mean, std)
    shapes = varied_shapes(shape or ())
    feeds = fill_inputs(graph, given, next(shapes))
    compiled = compile(graph, backend, threads=threads)
    time_call(compiled, feeds)
    first = time.perf_counter() - began
    median = median_time(compiled, feeds, seconds)
    reports = profile(compiled, feeds)
    varied = []
    if has_ranges(shape or ()):
        varied = time_calls(compiled, (fill_inputs(graph, given, each) for each in shapes), seconds)

    measured = _Measured(first, median, varied, reports)
    if prints_json:
        say(*measured.to_json().splitlines())
        return
    measured.show(every_node=every_node)
    if json_file:
        write_file(json_file, measured.to_json().encode())


class _Measured(NamedTuple):
    """Times are in seconds."""

    first: float
    median: float
    varied: list[float]  # each call with new sizes
    reports: list[NodeReport]

    @property
    def flops(self) -> int:
        return sum(report.flops for report in self.reports)

    def show(self, *, every_node: bool) -> None:
        whole = sum(report.seconds for report in self.reports)
        if every_node:
            show_nodes(self.reports, whole)
            say()
        say("Totals by op:")
        show_totals(totals_by_op(self.reports), whole)
        say("", "The slowest nodes:")
        show_nodes(sorted(self.reports, key=lambda each: -each.seconds)[:_SLOWEST], whole)
        say("", portable_summary(self.reports))
        say(f"From loading to the first result: {self.first:.2f} s")
        say(f"Median: {self.median * 1e3:.3f} ms, {self.flops / self.median / 1e9:.0f} GFLOP/s")
        if self.varied:
            mean, most = (1e3 * each(self.varied) for each in (statistics.mean, max))
            count = len(self.varied)
            say(f"With new sizes in {count} calls: mean {mean:.3f} ms, most {most:.3f} ms")

    def to_json(self) -> str:
        figures = {
            "version": VERSION,
            "first_result_seconds": self.first,
            "median_seconds": self.median,
            "new_size_seconds": self.varied,
            "flops": self.flops,
            "ops": [total._asdict() for total in totals_by_op(self.reports)],
            "nodes": list(map(as_data, self.reports)),
        }
        return json.dumps(figures, indent=1) + "\n"
