"""A model's inputs, from files named on the command line or from seeded random values."""

from __future__ import annotations

from collections.abc import Container, Sequence
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..formats.files import read_file
from ..framework import Graph, Kind, TensorType, Trait, Value
from ..framework.errors import AnyopError, FormatError, InputError
from ..ops.elementwise import Add, Cast
from .images import read_image

Feeds = dict[str, np.ndarray]

_POSITIVE_OPERANDS = {
    "BatchNorm": 4,
    "Dequantize": 1,
    "DropoutMask": 3,
    "Log": 0,
    "Quantize": 1,
    "Sqrt": 0,
}


def read_inputs(
    graph: Graph, files: Sequence[str] | None, mean: str = "0", std: str = "1"
) -> Feeds:
    """An .npz supplies inputs by its own names; any other file is one input."""
    feeds: Feeds = {}
    types = {value.name: value.type for value in graph.inputs}
    for argument in files or ():
        name, text = ("", argument) if Path(argument).exists() else _split_name(graph, argument)
        path, target = Path(text), name or _next_input(graph, feeds)
        try:
            if path.suffix.lower() in (".npy", ".npz"):
                found = _read_arrays(path, target, is_named=bool(name))
            else:
                found = {target: read_image(path, types[target], mean, std)}
        except AnyopError as error:
            raise error.at(text) from None
        if repeated := found.keys() & feeds.keys():
            raise InputError(f"the input {min(repeated)!r} was given twice")
        feeds |= found
    return feeds


def fill_inputs(graph: Graph, feeds: Feeds, shapes: Sequence[str] | None = None) -> Feeds:
    """`feeds`, with seeded random values for the inputs that it lacks."""
    stated: dict[str, tuple[int, ...]] = {}
    for argument in shapes or ():
        name, text = _split_name(graph, argument)
        if not all(size.isdecimal() for size in text.split("x")):
            raise InputError(f"{text!r} is not a shape such as 1x3x224x224")
        stated[name or _next_input(graph, {*feeds, *stated})] = tuple(map(int, text.split("x")))
    rng, fractions = np.random.default_rng(0), _wanting_fractions(graph)
    filled = dict(feeds)
    for value in graph.inputs:
        if value.name not in feeds:
            shape = stated.get(value.name) or _default_shape(value.name, value.tensor)
            # Small integers suit indices and masks alike.
            is_real = value.dtype.kind in Kind.INEXACT
            drawn = rng.standard_normal(shape) if is_real else rng.integers(0, 2, shape)
            if is_real and value in fractions:
                drawn = rng.uniform(0.25, 0.75, shape)
            filled[value.name] = np.asarray(drawn).astype(value.dtype.numpy)
    return filled


def _wanting_fractions(graph: Graph) -> set[Value]:
    """Variances, scales, probabilities and the like, and what is merely moved or cast into them."""
    found: set[Value | None] = set()
    for node in reversed(graph.nodes):
        if (index := _POSITIVE_OPERANDS.get(node.op.name)) is not None:
            found.add(node.optional(index))
        passes_on = Trait.MOVES_DATA in node.op.traits or isinstance(node.op, Cast | Add)
        if passes_on and not found.isdisjoint(node.outputs):
            found.update(node.inputs)
    return {value for value in graph.inputs if value in found}


def _default_shape(name: str, type: TensorType) -> tuple[int, ...]:
    """A free first axis is a batch of one. Any other size is for the user to choose."""
    if type.shape is None or not all(isinstance(dim, int) for dim in type.shape[1:]):
        raise InputError(
            f"the input {name!r} is {type}, so its size has to be chosen",
            hint=f"Give a file for it, or a shape with --shape {name}=AxBx...",
        )
    return tuple(dim if isinstance(dim, int) else 1 for dim in type.shape)


def _split_name(graph: Graph, argument: str) -> tuple[str, str]:
    names = [value.name for value in graph.inputs]
    for name in names:
        if argument.startswith(f"{name}="):
            return name, argument.removeprefix(f"{name}=")
    if "=" in argument:
        fact = f"the model has no input named {argument.partition('=')[0]!r}"
        raise InputError(fact, hint=f"It takes {', '.join(map(repr, names))}.")
    return "", argument


def _next_input(graph: Graph, taken: Container[str]) -> str:
    for value in graph.inputs:
        if value.name not in taken:
            return value.name
    raise InputError(f"more inputs were given than the {len(graph.inputs)} that the model takes")


def _read_arrays(path: Path, target: str, is_named: bool) -> Feeds:
    content = BytesIO(read_file(path))
    try:
        loaded = np.load(content, allow_pickle=False)
        arrays: Feeds = {target: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, BadZipFile) as error:
        raise FormatError(f"this is not a NumPy file of plain arrays: {error}") from None
    if len(arrays) == 1 and (is_named or "arr_0" in arrays):  # numpy.savez(file, x) names it so
        return {target: arrays.popitem()[1]}
    return arrays
