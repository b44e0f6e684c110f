"""Caches that grow in place: a stream keeps each at the start of a longer buffer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..codegen.lowering.caches import Filled, Refill
from ..framework import Array, Builder, DType, Graph, Namespace, TensorType, Trait, Value
from ..framework.deferred import kind_of
from ..ops.addressing import ScatterND
from ..ops.indexing import Concat, Pad
from ..ops.shape import Identity
from ..ops.support.slicing import slice_axis, with_size

#: The name of an input and an output. No file's own name has a NUL in it.
EXTENT = "\0extent"
_LEAST_ROOM = 64  # rows


class Growth(NamedTuple):
    """How a carried input gets longer."""

    output: str
    axis: int


def find_growth(graph: Graph, carry: Mapping[str, str]) -> dict[str, Growth]:
    """The carried inputs whose next value is themselves with more rows."""
    found = {}
    for past in (value for value in graph.inputs if value.name in carry):
        axis = _growing_axis(graph, past, graph.outputs[carry[past.name]])
        if axis is not None and past.rank and list(carry.values()).count(carry[past.name]) == 1:
            found[past.name] = Growth(carry[past.name], axis)
    return found


def _growing_axis(graph: Graph, past: Value, present: Value) -> int | None:
    node = present.producer
    while node and isinstance(node.op, Identity):  # which only gives the axes the file's names
        node = node.input(0).producer
    if node and isinstance(node.op, Concat) and node.input(0) is past:
        return node.op.axis
    # GroupQueryAttention pads its buffer, and then writes each item's rows at its own length.
    padding = node and isinstance(node.op, ScatterND) and node.input(0).producer
    if not (padding and kind_of(padding.op) is Pad and padding.input(0) is past):
        return None
    readers = (n for n in graph.nodes if past in n.inputs and Trait.READS_SHAPE not in n.op.traits)
    match padding.op.attributes:
        case {"axes": (axis,), "pads_begin": (0,)} if list(readers) == [padding] and axis >= 0:
            return int(axis)
    return None


def in_place(graph: Graph, growth: Mapping[str, Growth]) -> Graph:
    """`graph` with buffers for those inputs, and the extent in place of their outputs."""
    build, renamed, buffers = Builder(), {}, {}
    extent = build.input(EXTENT, TensorType(DType.bool, ("length", 0)))
    for value in graph.inputs:
        if value.name not in growth:
            renamed[value] = build.input(value.name, value.type)
            continue
        axis = growth[value.name].axis
        longer = value.tensor.reshaped(with_size(value.tensor.dims(0), axis, "capacity"))
        buffers[value.name] = build.input(value.name, longer)
        renamed[value] = build(Filled(axis=axis), buffers[value.name], extent)
    build.extend(graph.nodes, renamed)
    outputs = {name: renamed[value] for name, value in graph.outputs.items()}
    pairs = [x for name, each in growth.items() for x in (buffers[name], outputs.pop(each.output))]
    refill = Refill(axes=tuple(each.axis for each in growth.values()))
    return build.finish({**outputs, EXTENT: build(refill, extent, *pairs)}, graph.name)


class Buffers:
    """Those of one stream. Rows that are in use are never moved, so views of them stay valid."""

    def __init__(
        self, xp: Namespace, growth: Mapping[str, Growth], state: Mapping[str, Array], added: int
    ) -> None:
        """`state` has the caches, to each of which the last step has `added` so many rows."""
        self.xp, self.growth = xp, growth
        (self.length,) = lengths_in(state, growth)
        self.capacity = self.length + max(self.length // 2, added, _LEAST_ROOM)
        self._arrays = {}
        for name, (_, axis) in growth.items():
            cache = state[name]
            shape = with_size(cache.shape, axis, self.capacity)
            self._arrays[name] = xp.empty(shape, dtype=cache.dtype)
            slice_axis(self._arrays[name], axis, 0, self.length)[...] = cache

    def inputs(self) -> dict[str, Array]:
        return {**self._arrays, EXTENT: self.xp.empty((self.length, 0), dtype=np.bool_)}

    def caches(self) -> dict[str, Array]:
        pairs = zip(self._arrays.items(), self.growth.values(), strict=True)
        return {name: slice_axis(x, axis, 0, self.length) for (name, x), (_, axis) in pairs}


def lengths_in(state: Mapping[str, Array], growth: Mapping[str, Growth]) -> set[int]:
    return {state[name].shape[axis] for name, (_, axis) in growth.items()}


class Outputs(Mapping[str, Array]):
    """A step's outputs. One that is `borrowed` from a buffer is copied only if it is read."""

    def __init__(self, xp: Namespace, arrays: dict[str, Array], borrowed: set[str]) -> None:
        self._xp, self._arrays, self._borrowed = xp, arrays, borrowed

    def __getitem__(self, name: str) -> Array:
        if name in self._borrowed:
            self._arrays[name] = self._xp.copy(self._arrays[name])
            self._borrowed.discard(name)
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return repr(self._arrays)
