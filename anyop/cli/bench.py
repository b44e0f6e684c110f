"""anyop bench"""

from __future__ import annotations

import statistics
import time
from typing import Annotated

import typer

from ..runtime.model import compile
from . import options
from .inputs import read_inputs
from .kernels import portable_summary
from .loading import load_model
from .random_inputs import fill_inputs
from .terminal import say, show_table
from .timing import median_time, time_call, time_calls
from .varied_shapes import has_ranges, varied_shapes

_PROFILED_RUNS = 7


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
) -> None:
    """Time a model, whole and node by node. Inputs that have no file are random.

    A size in --shape may be a range, as in 1x3x256-768/32x320, from which each call draws anew.
    """
    began = time.perf_counter()
    graph = load_model(model, signature, input_shape, rounding)
    given = read_inputs(graph, inputs, mean, std)
    shapes = varied_shapes(shape or ())
    feeds = fill_inputs(graph, given, next(shapes))
    compiled = compile(graph, backend, threads=threads)
    time_call(compiled, feeds)
    first = time.perf_counter() - began
    median = median_time(compiled, feeds, seconds)

    runs = [compiled.reports(feeds, timed=True) for _ in range(_PROFILED_RUNS)]
    times = [
        statistics.median(report.seconds for report in same) for same in zip(*runs, strict=True)
    ]
    rows = []
    for report, spent in zip(runs[0], times, strict=True):
        node, kernel = report.node, report.kernel
        rate = f"{report.flops / spent / 1e9:.0f}" if spent and report.flops else ""
        name = next(iter(node.sources), "")
        rows.append((name, node.op.name, str(node.output.type), kernel, f"{spent * 1e3:.3f}", rate))
    show_table(("node", "op", "result", "kernel", "ms", "GFLOP/s"), rows, numeric=2)
    say("", portable_summary(runs[0]))
    say(f"From loading to the first result: {first:.2f} s")
    rate = f"{sum(report.flops for report in runs[0]) / median / 1e9:.0f} GFLOP/s"
    say(f"Median: {median * 1e3:.3f} ms, {rate}")
    if has_ranges(shape or ()):
        times = time_calls(compiled, (fill_inputs(graph, given, each) for each in shapes), seconds)
        average, slowest = (1e3 * each(times) for each in (statistics.mean, max))
        say(f"With new sizes in {len(times)} calls: mean {average:.3f} ms, most {slowest:.3f} ms")
