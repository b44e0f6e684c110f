"""What a call knows of its sizes, and the free lengths that stand for that while a plan is made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..framework import Graph, Kind, TensorType
from ..framework.lengths import Length, Scope
from ..passes.shape_arithmetic import entries_of

#: The shape of each input, and then the elements of each host operand.
Given: TypeAlias = tuple[tuple[int, ...], ...]

_WHOLE = Kind.INTEGER | Kind.BOOL


def as_given(elements: np.ndarray) -> tuple[int, ...]:
    """The numbers that stand for a host operand. Anything but an integer goes by its bytes."""
    return tuple(elements.ravel().tolist() if elements.dtype.kind in "iub" else elements.tobytes())


def elements_of(numbers: Sequence[int], type: TensorType) -> np.ndarray:
    """The host operand that `as_given` made `numbers` of."""
    dtype = type.dtype.numpy
    flat = np.array(numbers, dtype) if dtype.kind in "iub" else np.frombuffer(bytes(numbers), dtype)
    return flat.reshape(type.sizes)


def free_inputs(
    scope: Scope, graph: Graph, host: Sequence[int], given: Given
) -> tuple[list[TensorType], dict[int, np.ndarray]]:
    """The types of the inputs, and the elements of those at the indices `host`.

    Each length that the graph leaves open is free, and so is each integer of a host operand.
    """
    types, named = [], dict[str, int]()
    for i, (value, shape) in enumerate(zip(graph.inputs, given, strict=False)):
        declared: Any = value.shape if value.rank == len(shape) else [None] * len(shape)
        lengths = []
        for axis, (dim, size) in enumerate(zip(declared, shape, strict=True)):
            is_free = not (isinstance(dim, int) or i in host)
            length = Length.given(scope, (i, axis), size, is_free=is_free)
            # A name is a hint. Comparing records a guard, which makes it a fact for this plan.
            first = named.setdefault(str(dim), length) if isinstance(dim, str) else length
            lengths.append(first if first == length else length)
        types.append(TensorType(value.dtype, tuple(lengths)))

    known = {}
    for i, index in enumerate(host, start=len(types)):
        type = types[index]
        is_free = type.dtype.kind in _WHOLE and not type.dtype.is_narrow
        numbers = [
            Length.given(scope, (i, j), int(n), is_free=is_free) for j, n in enumerate(given[i])
        ]
        known[index] = entries_of(numbers, type.sizes) if is_free else elements_of(numbers, type)
    return types, known
