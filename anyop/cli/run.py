"""anyop run"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ..formats.files import write_file
from ..framework import TensorType
from ..framework.errors import InputError, UnsupportedError
from ..framework.namespace import namespace_of
from ..runtime.model import compile
from ..runtime.saved import SUFFIX
from ..runtime.saved.restoring import restore
from . import options
from .arrays import archive_key, encode_npy, encode_npz
from .inputs import files_read, read_inputs
from .labels import read_labels
from .loading import load_model
from .outputs import check_outputs
from .random_inputs import fill_inputs
from .terminal import say, show_table

_TOP_LABELS = 5


def run(
    model: options.ModelPath,
    inputs: options.Inputs = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the outputs to an .npz file, or one to .npy."),
    ] = None,
    top: Annotated[
        int,
        typer.Option("--top", "--top-k", "-k", min=0, help="Show each output's largest entries."),
    ] = 0,
    labels: Annotated[
        Path | None, typer.Option(help="A text file that names the classes, one to a line.")
    ] = None,
    random: Annotated[bool, typer.Option(help="Fill inputs that have no file randomly.")] = False,
    shape: options.Shapes = None,
    mean: options.Mean = None,
    std: options.Std = None,
    signature: options.Signature = None,
    input_shape: options.InputShapes = None,
    rounding: options.Rounding = None,
    backend: options.BackendName = None,
    threads: options.Threads = None,
) -> None:
    """Run a model on arrays or an image."""
    restored = restore(model, backend, threads=threads) if model.suffix == SUFFIX else None
    if restored and (signature or input_shape or rounding):
        fact = "this model is already compiled, so it cannot be loaded in another way"
        raise InputError(fact, hint="Give those options to `anyop compile`.")
    graph = restored.graph if restored else load_model(model, signature, input_shape, rounding)
    is_one_array = output is not None and output.suffix.lower() == ".npy"
    if output:
        check_outputs([output], read=[*files_read(model, graph, inputs), labels])
    if is_one_array and len(graph.outputs) > 1:
        fact = f"a .npy file holds one array, and the model has {len(graph.outputs)} outputs"
        raise InputError(fact, hint="Name an .npz file.")
    for name, value in graph.outputs.items():
        if not isinstance(value.type, TensorType):
            fact = f"the output {name!r} is a {value.type}, not a tensor"
            raise UnsupportedError(fact, hint="Run the model from Python.")
    classes = read_labels(labels) if labels else []
    feeds = read_inputs(graph, inputs, mean, std)
    feeds = fill_inputs(graph, feeds, shape) if random or shape else feeds

    outputs = (restored or compile(graph, backend, threads=threads))(**feeds)
    results = {name: namespace_of(y).to_host(y) for name, y in outputs.items()}
    if classes:
        _check_classes(classes, results)
    for name, y in results.items():
        _show(name, y, top or (_TOP_LABELS if classes else 0), classes)
    if output and is_one_array:
        write_file(output, encode_npy(*results.values()))
    elif output:
        write_file(output, encode_npz(results))
        for name in (name for name in results if archive_key(name) != name):
            say(f"In {output}, {name!r} is called {archive_key(name)!r}.")


def _items(y: np.ndarray) -> np.ndarray:
    """A row for each item of the batch."""
    return y.reshape(len(y) if y.ndim > 1 else 1, -1)


def _check_classes(classes: Sequence[str], results: dict[str, np.ndarray]) -> None:
    """Labels that are off by one, for want of a "background" class, would all look plausible."""
    counts = {name: _items(y).shape[1] if y.size else 0 for name, y in results.items()}
    if len(classes) not in counts.values():
        found = ", ".join(f"{name!r} has {count}" for name, count in counts.items())
        raise InputError(f"there are {len(classes)} labels, but of entries to name {found}")


def _show(name: str, y: np.ndarray, top: int, classes: Sequence[str]) -> None:
    """An output's range, and the largest entries of each item by their flat index in it."""
    title = f"{name}: {TensorType.of(y)}"
    if not y.size:
        say(title)
        return
    is_complex = y.dtype.kind == "c"
    items = _items(np.abs(y) if is_complex else y).astype(np.float64)
    span = f"from {items.min():.6g} to {items.max():.6g}"
    say(f"{title}, {span} in magnitude" if is_complex else f"{title}, {span}")
    if not top:
        return
    is_labelled = len(classes) == items.shape[1]
    rows = [
        [*([classes[index]] if is_labelled else []), str(item), str(index), f"{values[index]:.6g}"]
        for item, values in enumerate(items)
        for index in np.argsort(-values, kind="stable")[:top]
    ]
    show_table([*(["label"] if is_labelled else []), "item", "index", "value"], rows, numeric=3)
