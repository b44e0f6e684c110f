"""anyop compile"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from ..framework import Graph
from ..framework.errors import InputError
from ..runtime.model import compile as compile_graph
from ..runtime.saved import SUFFIX
from . import options
from .inputs import Feeds, files_read, read_inputs
from .loading import load_model
from .outputs import check_outputs
from .random_inputs import fill_inputs
from .terminal import say
from .varied_shapes import has_ranges, varied_shapes

_SIZES_FROM_A_RANGE = 24


def compile(
    model: options.ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", help=f"The {SUFFIX} file to write.")],
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    mean: options.Mean = None,
    std: options.Std = None,
    signature: options.Signature = None,
    input_shape: options.InputShapes = None,
    rounding: options.Rounding = None,
    backend: options.BackendName = None,
    threads: options.Threads = None,
) -> None:
    """Compile a model for typical inputs, and save it so that it starts quickly."""
    if output.suffix != SUFFIX:
        raise InputError(f"the name of a saved model ends in {SUFFIX}, and {output.name} does not")
    graph = load_model(model, signature, input_shape, rounding)
    check_outputs([output], read=files_read(model, graph, inputs))
    compiled = compile_graph(graph, backend, threads=threads)
    for feeds in _typical_calls(graph, read_inputs(graph, inputs, mean, std), shape or ()):
        compiled(**feeds)
    compiled.save(output)
    say(f"Saved {output}: {output.stat().st_size / 1e6:.4g} MB.")


def _typical_calls(graph: Graph, given: Feeds, shapes: Sequence[str]) -> Iterator[Feeds]:
    count = _SIZES_FROM_A_RANGE if has_ranges(shapes) else 1
    return (fill_inputs(graph, given, each) for each in islice(varied_shapes(shapes), count))
