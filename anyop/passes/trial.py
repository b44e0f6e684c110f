"""Runs a graph by its definitions, for passes that have to know values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..framework import Array, Graph, TensorType
from ..framework.errors import InputError
from ..framework.evaluate import evaluate
from ..framework.namespace import HOST, namespace_of
from ..framework.types import differ

Feeds: TypeAlias = Mapping[str, Array]


def arguments(graph: Graph, feeds: Feeds) -> list[Any]:
    """`feeds` as NumPy arrays, in the order of the graph's inputs."""
    listed = ", ".join(f"{value.name!r}: {value.type}" for value in graph.inputs)
    hint = f"The model takes {listed or 'no inputs'}."
    if not isinstance(feeds, Mapping) or set(feeds) != {value.name for value in graph.inputs}:
        raise InputError("a sample must map the name of each input to an array", hint=hint)
    arrays = [feeds[value.name] for value in graph.inputs]
    for i, value in enumerate(graph.inputs):
        if isinstance(value.type, TensorType):
            arrays[i] = namespace_of(arrays[i]).to_host(arrays[i])
            given = TensorType.of(arrays[i])
            dims = value.type.dims(arrays[i].ndim)
            fits = len(dims) == given.rank and not any(map(differ, dims, given.sizes))
            if not fits or given.dtype is not value.dtype:
                raise InputError(f"the sample for {value.name!r} is {given}", hint=hint)
    return arrays


def results(graph: Graph, feeds: Feeds) -> dict[str, Any]:
    return dict(zip(graph.outputs, evaluate(graph, HOST, arguments(graph, feeds)), strict=True))


def relative_error(got: Any, expected: Any) -> float:
    """The relative L2 distance. It is infinite if shapes, infinities or NaNs do not match."""
    if not (isinstance(got, np.ndarray) and isinstance(expected, np.ndarray)):
        if isinstance(got, Sequence) and isinstance(expected, Sequence):
            errors = map(relative_error, got, expected)
            return max(errors, default=0.0) if len(got) == len(expected) else np.inf
        return 0.0 if got is expected else np.inf
    if got.shape != expected.shape:
        return np.inf
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    got, expected = got.astype(wide), expected.astype(wide)
    finite = np.isfinite(got) & np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return np.inf
    distance = float(np.linalg.norm(got[finite] - expected[finite]))
    return distance / (float(np.linalg.norm(expected[finite])) or 1.0)
