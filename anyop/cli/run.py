"""anyop run"""

from __future__ import annotations

from io import BytesIO
from pathlib import Path
from typing import Annotated
from zipfile import ZipFile

import numpy as np
import typer

from ..backends.model import compile
from ..formats import load
from ..formats.files import write_file
from ..framework import TensorType
from ..framework.errors import FileError, UnsupportedError
from ..framework.namespace import namespace_of
from . import options
from .inputs import fill_inputs, read_inputs
from .terminal import say, show_table


def run(
    model: options.ModelPath,
    inputs: options.Inputs = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the outputs to this .npz file.")
    ] = None,
    top: Annotated[
        int,
        typer.Option("--top", "--top-k", "-k", min=0, help="Show each output's largest entries."),
    ] = 0,
    random: Annotated[bool, typer.Option(help="Fill inputs that have no file randomly.")] = False,
    shape: options.Shapes = None,
    mean: options.Mean = "0",
    std: options.Std = "1",
    rounding: options.Rounding = None,
    backend: options.BackendName = None,
    threads: options.Threads = None,
) -> None:
    """Run a model on arrays or an image."""
    read = [model, *(Path(each.rpartition("=")[2]) for each in inputs or ())]
    if output and output.resolve() in (path.resolve() for path in read):
        raise FileError(f"{output} is also an input", hint="Choose another name for the output.")
    graph = load(model, rounding=rounding)
    feeds = read_inputs(graph, inputs, mean, std)
    feeds = fill_inputs(graph, feeds, shape) if random or shape else feeds
    results = {}
    for name, y in compile(graph, backend, threads=threads)(**feeds).items():
        if y is None or isinstance(y, list):
            raise UnsupportedError(
                f"the output {name!r} is not a tensor", hint="Run it from Python."
            )
        results[name] = namespace_of(y).to_host(y)
    for name, y in results.items():
        span = f", from {y.min().item():.6g} to {y.max().item():.6g}" if y.size else ""
        say(f"{name}: {TensorType.of(y)}{span}")
        if top and y.size:
            _show_top(y, top)
    if output:
        write_file(output, _archive(results))


def _show_top(y: np.ndarray, count: int) -> None:
    """The largest entries of each item of the batch, by their flat index in it."""
    items = y.reshape(len(y) if y.ndim > 1 else 1, -1).astype(np.float64)
    rows = [
        (str(item), str(index), f"{values[index]:.6g}")
        for item, values in enumerate(items)
        for index in np.argsort(-values, kind="stable")[:count]
    ]
    show_table(("item", "index", "value"), rows, numeric=3)


def _archive(arrays: dict[str, np.ndarray]) -> bytes:
    """An .npz. numpy.savez takes names as keywords, so it would refuse an output called "file"."""
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                # The .npy format has no names for the narrow types but float16.
                dtype = TensorType.of(array).dtype
                np.save(
                    member, array if dtype.name == "float16" else array.astype(dtype.carrier.numpy)
                )
    return content.getvalue()
