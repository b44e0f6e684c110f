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
from .timing import median_time, time_call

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
    """Time a model, whole and node by node. Inputs that have no file are random."""
    began = time.perf_counter()
    graph = load_model(model, signature, input_shape, rounding)
    feeds = fill_inputs(graph, read_inputs(graph, inputs, mean, std), shape)
    compiled = compile(graph, backend, threads=threads)
    time_call(compiled, feeds)
    first = time.perf_counter() - began
    median = median_time(compiled, feeds, seconds)

    runs = [compiled.reports(feeds, timed=True) for _ in range(_PROFILED_RUNS)]
    times = [statistics.median(step.seconds for step in same) for same in zip(*runs, strict=True)]
    rows = []
    for step, spent in zip(runs[0], times, strict=True):
        node, kernel = step.node, step.kernel
        rate = f"{step.flops / spent / 1e9:.0f}" if spent and step.flops else ""
        name = next(iter(node.sources), "")
        rows.append((name, node.op.name, str(node.output.type), kernel, f"{spent * 1e3:.3f}", rate))
    show_table(("node", "op", "result", "kernel", "ms", "GFLOP/s"), rows, numeric=2)
    say("", portable_summary(runs[0]))
    say(f"From loading to the first result: {first:.2f} s")
    rate = f"{sum(step.flops for step in runs[0]) / median / 1e9:.0f} GFLOP/s"
    say(f"Median: {median * 1e3:.3f} ms, {rate}")
