"""Runs a model over the batch chunks of Dask arrays."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import numpy as np
from array_api_compat import is_dask_array

from ..framework import Array, Graph, TensorType, Value
from ..framework.errors import InputError, ShapeError
from ..framework.evaluate import actual_type
from ..framework.namespace import HOST, namespace_of
from ..passes.specialization import specialize
from .model import Model
from .signature import admit, arrange

_tokens: WeakKeyDictionary[Model, str] = WeakKeyDictionary()


def map_batches(model: Model, /, *positional: Array, **named: Array) -> dict[str, Array]:
    """The outputs of `model` as lazy Dask arrays, with one call for each chunk of axis 0.

    Inputs are given as to the model. Those that are not Dask arrays go to every call whole.
    """
    if not isinstance(model, Model):
        fact = f"map_batches takes a compiled model, not {type(model).__name__}"
        raise InputError(fact, hint="Pass the result of anyop.compile.")
    inputs = arrange(model.graph, positional, named)
    rows = _batch_chunks(model.graph, inputs)
    types = _output_types(model.graph, inputs, rows)

    import dask.array as da
    from dask.delayed import delayed

    # The model is one task, so it travels to a worker once, not with every chunk.
    token = _tokens.setdefault(model, uuid4().hex)
    parcel = delayed(_Parcel(token, model), name=f"model-{token}", traverse=False)
    arguments: list[Any] = [parcel, None]
    for i, x in enumerate(inputs):
        if is_dask_array(x):
            axes = ("batch", *(f"{i}.{axis}" for axis in range(1, x.ndim)))
            arguments += [x.rechunk((rows, *x.shape[1:])), axes]
        else:
            arguments += [delayed(x, traverse=False), None]
    calls = da.blockwise(_run, ("batch",), *arguments, concatenate=True, meta=np.empty(0, object))
    return {
        name: calls.map_blocks(
            itemgetter(name),
            chunks=(rows, *type.sizes[1:]),
            new_axis=list(range(1, len(type.sizes))),
            meta=np.empty((0,) * len(type.sizes), type.dtype.numpy),
        )
        for name, type in types.items()
    }


def _batch_chunks(graph: Graph, inputs: list[Array]) -> tuple[int, ...]:
    """The rows of each call: as the first Dask array has them, unless the model fixes a number."""
    lazy = [(v, x) for v, x in zip(graph.inputs, inputs, strict=True) if is_dask_array(x)]
    if not lazy:
        raise InputError("map_batches needs a Dask array", hint="Call the model on other arrays.")
    if any(np.isnan(x.shape).any() for _, x in lazy):
        raise ShapeError("a chunk has an unknown size", hint="Call compute_chunk_sizes first.")
    value, first = lazy[0]
    if any(x.ndim == 0 or len(x) != len(first) for _, x in lazy):
        shapes = " and ".join(str(x.shape) for _, x in lazy)
        raise ShapeError(f"the Dask arrays need batch axes of one length, but are {shapes}")
    fixed = value.shape[0] if value.shape else None
    if not isinstance(fixed, int) or not fixed:
        return tuple(first.chunks[0])
    if len(first) % fixed:
        raise ShapeError(f"the model takes batches of {fixed}, which do not make {len(first)}")
    return (fixed,) * (len(first) // fixed)


def _output_types(
    graph: Graph, inputs: list[Array], rows: tuple[int, ...]
) -> dict[str, TensorType]:
    """The result types of one call, from inference alone."""
    types = {}
    for count in set(rows):
        samples = [
            np.broadcast_to(np.zeros((), x.dtype), (count, *x.shape[1:])) if is_dask_array(x) else x
            for x in inputs
        ]
        pairs = zip(graph.inputs, admit(graph, HOST, samples), strict=True)
        known = {i: x for i, x in enumerate(inputs) if isinstance(x, np.ndarray)}
        sized = specialize(graph, [actual_type(value.type, x) for value, x in pairs], known)
        types = {name: _batched(name, value, count) for name, value in sized.outputs.items()}
    return types


def _batched(name: str, value: Value, count: int) -> TensorType:
    if not value.tensor.is_static or value.tensor.sizes[:1] != (count,):
        raise ShapeError(
            f"the output {name!r} is {value.type} for a batch of {count}, so it cannot be joined",
            hint="Compile with outputs= that have known sizes and the batch as their first axis.",
        )
    return value.tensor


@dataclass(frozen=True)
class _Parcel:
    """A model in transit. Copies of one model are equal."""

    token: str
    model: Model = field(compare=False)


@lru_cache(maxsize=4)
def _resident(parcel: _Parcel) -> Model:
    """The copy that reached this process first, and so is compiled already."""
    return parcel.model


def _run(parcel: _Parcel, *inputs: Array) -> dict[str, np.ndarray]:
    return {name: namespace_of(y).to_host(y) for name, y in _resident(parcel)(*inputs).items()}
