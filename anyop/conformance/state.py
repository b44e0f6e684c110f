"""Makes the inputs of a case's second run, which shows whether a runtime keeps state.

They are derived from the first run's, in ways that keep what a recipe took care of: an index stays
in range, a variance stays positive, and whole numbers stay whole.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..framework import Builder, DType, Graph, Kind, Node, Op, TensorType, Value
from ..framework.errors import DTypeError, InvalidAttributeError, ShapeError
from ..framework.graph import subgraphs
from ..ops.addressing import GatherND, ScatterND
from .oracles import map_tensors

_GROWTH = 3  # elements by which a free axis gets longer
_SMALL = 4096  # elements; an array grows to this size, or else to twice its own


def other_inputs(
    graph: Graph, spelt: Mapping[Node, Op], inputs: Mapping[str, Any], *, resizes: bool
) -> dict[str, Any]:
    """Other values for each input of `graph`. With `resizes`, the first has other sizes too.

    `spelt` has the ops as the case wrote them, before they were fitted to the sizes of `inputs`.
    """
    coordinates = {n.input(1) for n in graph.nodes if isinstance(n.op, GatherND | ScatterND)}
    others = {
        value.name: map_tensors(
            partial(_other_values, keeps_rows=value in coordinates), inputs[value.name]
        )
        for value in graph.inputs
    }
    if resizes and _types_tell_what_fits(graph):
        name = graph.inputs[0].name
        others[name] = np.resize(others[name], _larger_shape(graph, spelt))
    return others


def _other_values(x: np.ndarray, *, keeps_rows: bool) -> np.ndarray:
    """The same elements, one place further along an axis. A single element is changed instead."""
    if x.size == 1:
        return np.full_like(x, _other_number(x.item(), DType.of(x.dtype)))
    axes = [axis for axis in range(x.ndim - keeps_rows) if x.shape[axis] > 1]
    return np.roll(x, 1, axes[0]) if axes else x


def _other_number(number: Any, dtype: DType) -> Any:
    """One that is closer to zero, but has the same sign; or the other truth value."""
    if dtype.kind is Kind.BOOL:
        return not number
    if dtype.kind in Kind.INEXACT:
        return number / 2
    return number - (number > 1) + (number < -1)


def _types_tell_what_fits(graph: Graph) -> bool:
    """The type of a sequence has no length, and an op's body may be built for one size."""
    has_bodies = any(subgraphs(node.op) for node in graph.nodes)
    return not has_bodies and all(isinstance(value.type, TensorType) for value in graph.values())


def _larger_shape(graph: Graph, spelt: Mapping[Node, Op]) -> tuple[int, ...]:
    """The first input's shape, longer along each axis for which the ops allow that."""
    first = graph.inputs[0].tensor
    shape = first.sizes
    most = max(2 * math.prod(shape), _SMALL)
    for axis in reversed(range(len(shape))):
        larger = (*shape[:axis], shape[axis] + _GROWTH, *shape[axis + 1 :])
        if math.prod(larger) <= most and _takes(graph, spelt, first.reshaped(larger)):
            shape = larger
    return shape


def _takes(graph: Graph, spelt: Mapping[Node, Op], first: TensorType) -> bool:
    """Whether the ops accept a first input of this type, and their results stay small."""
    build = Builder()
    renamed: dict[Value, Value] = {graph.inputs[0]: build.input("", first)}
    for node in graph.nodes:
        operands = [value and renamed.get(value, value) for value in node.inputs]
        try:
            results = build.node(spelt.get(node, node.op), operands).outputs
        except (DTypeError, InvalidAttributeError, ShapeError):
            return False
        renamed.update(zip(node.outputs, results, strict=True))
    return all(_size(new) <= max(4 * _size(old), _SMALL) for old, new in renamed.items())


def _size(value: Value) -> int:
    return math.prod(value.tensor.sizes) if value.tensor.is_static else 0
