"""A model's inputs, from the files named on the command line."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..formats.files import read_file
from ..formats.mistakes import refuse_failed_download
from ..framework import Graph, TensorType, Type
from ..framework.errors import AnyopError, InputError
from .arrays import NPY_START, NPZ_START, archive_key, decode_npy, decode_npz, storable
from .images import decode_image
from .model_files import model_files

Feeds = dict[str, np.ndarray]


def read_inputs(
    graph: Graph, arguments: Sequence[str] | None, mean: str | None, std: str | None
) -> Feeds:
    """An .npz supplies inputs by its own names; any other file is one input."""
    feeds: Feeds = {}
    types = {value.name: value.type for value in graph.inputs}
    types |= {name: TensorType.of(x) for name, x in _defaults(graph).items()}
    has_image = False
    for name, path in _named_paths(graph, arguments):
        target, content = name or next_input(graph, feeds), read_file(path)
        try:
            refuse_failed_download(content)
            if content.startswith(NPZ_START):
                found = _by_input(graph, decode_npz(content), target, is_named=bool(name))
            elif content.startswith(NPY_START) or path.suffix.lower() in (".npy", ".npz"):
                found = {target: decode_npy(content)}
            else:
                found, has_image = {target: decode_image(content, types[target], mean, std)}, True
        except AnyopError as error:
            raise error.at(str(path)) from None
        if repeated := found.keys() & feeds.keys():
            raise InputError(f"the input {min(repeated)!r} was given twice")
        feeds |= {key: _narrowed(x, types.get(key)) for key, x in found.items()}
    if (mean or std) and not has_image:
        raise InputError("--mean and --std apply to images, and no input is one")
    return feeds


def files_read(model: Path, graph: Graph, arguments: Sequence[str] | None) -> Iterator[Path]:
    """Every file that goes into running `model`, none of which an output may replace."""
    yield from model_files(model)
    yield from (path for _, path in _named_paths(graph, arguments))


def split_name(graph: Graph, argument: str) -> tuple[str, str]:
    """The parts of NAME=TEXT. The name is optional, and may itself have a "=" in it."""
    names = [value.name for value in graph.inputs]
    for name in sorted([*names, *_defaults(graph)], key=len, reverse=True):
        if argument.startswith(f"{name}="):
            return name, argument.removeprefix(f"{name}=")
    if "=" in argument:
        fact = f"the model has no input named {argument.partition('=')[0]!r}"
        raise InputError(fact, hint=f"It takes {', '.join(map(repr, names))}.")
    return "", argument


def next_input(graph: Graph, taken: Container[str]) -> str:
    for value in graph.inputs:
        if value.name not in taken:
            return value.name
    raise InputError(f"more inputs were given than the {len(graph.inputs)} that the model takes")


def _defaults(graph: Graph) -> Mapping[str, np.ndarray]:
    return graph.defaults.values if graph.defaults else {}


def _named_paths(graph: Graph, arguments: Sequence[str] | None) -> Iterator[tuple[str, Path]]:
    for argument in arguments or ():
        name, text = ("", argument) if os.path.exists(argument) else split_name(graph, argument)
        yield name, Path(os.path.expanduser(text))  # a shell leaves the ~ in "input.1=~/x.npy"


def _by_input(graph: Graph, arrays: Feeds, target: str, is_named: bool) -> Feeds:
    names = {archive_key(value.name): value.name for value in graph.inputs}
    if is_named and len(arrays) == 1:
        return {target: arrays.popitem()[1]}
    if is_named:
        raise InputError(f"it is given for {target!r} alone, but holds {len(arrays)} arrays")
    unnamed = [f"arr_{i}" for i in range(len(arrays))]  # from numpy.savez(file, x, y)
    if list(arrays) == unnamed and names.keys().isdisjoint(unnamed):
        ordered = list(names.values())
        names = dict(zip(unnamed, ordered[ordered.index(target) :], strict=False))
    return {names.get(key, key): x for key, x in arrays.items()}


def _narrowed(x: np.ndarray, wanted: Type | None) -> np.ndarray:
    """`x` in the model's type, if files can only hold that widened, and no value changes."""
    if not isinstance(wanted, TensorType) or x.dtype != storable(wanted.dtype).numpy:
        return x
    narrow = np.asarray(x, wanted.dtype.numpy)
    is_exact = narrow is x or np.array_equal(narrow.astype(x.dtype), x, equal_nan=True)
    if not is_exact:
        raise InputError(f"the model takes {wanted.dtype}, which cannot hold these values exactly")
    return narrow
