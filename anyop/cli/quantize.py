"""The part of `anyop optimize` that quantises."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..framework import Graph
from ..framework.errors import AnyopError, InputError
from ..quantization import Quantizer
from ..runtime.model import compile
from .inputs import Feeds
from .quantization_report import QuantizationReport
from .random_inputs import fill_inputs
from .samples import read_samples
from .terminal import complain
from .timing import median_time, time_call

_SECONDS_TO_TIME = 0.5


def timing_inputs(
    graph: Graph, files: Sequence[Path], shapes: Sequence[str] | None, scaling: Sequence[str | None]
) -> Feeds | None:
    """The first sample, or else random values, if their sizes are known."""
    if files and shapes:
        raise InputError("--shape is for timing a model without samples, and there are some")
    if files:
        return next(read_samples(graph, files, *scaling))
    if shapes:
        return fill_inputs(graph, {}, shapes)
    with suppress(AnyopError):
        return fill_inputs(graph, {})
    return None


def quantized(graph: Graph, quantizer: Quantizer, feeds: Feeds | None) -> QuantizationReport:
    with warnings.catch_warnings(record=True) as caught:
        result = quantizer.convert(graph)
    for warning in caught:
        complain(f"Warning: {warning.message}")

    def seconds(each: Graph, feeds: Feeds) -> float:
        model = compile(each, quantizer.backend, threads=quantizer.threads)
        time_call(model, feeds)  # which compiles its kernels
        return median_time(model, feeds, _SECONDS_TO_TIME)

    times = None if feeds is None else (seconds(graph, feeds), seconds(result.graph, feeds))
    return QuantizationReport(graph, result, times, is_held_out=quantizer.budget is not None)
