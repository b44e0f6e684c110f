"""Works out the elements of a shape vector that a graph computes, while some sizes are unknown.

Exporters build shapes from ShapeOf, Gather, Slice and Concat. Following those nodes back shows
which elements are numbers, and which are the length of some tensor's axis.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from ...framework import DType, Value
from ..elementwise import Cast
from ..indexing import Concat, Gather, Slice
from ..shape import Identity, Reshaping, ShapeOf, vector_length

_LONGEST = 64  # entries; anything longer is not a shape
_DEEPEST = 8  # how many nodes to follow back


class Size(NamedTuple):
    """The length of one axis of a tensor."""

    tensor: Value
    axis: int

    def equals(self, x: Value, axis: int) -> bool:
        """Whether `axis` of x is known to have this length."""
        if not (x.shape and self.tensor.shape) or axis >= len(x.shape):
            return False
        dim = x.shape[axis]
        return self == (x, axis) or (dim is not None and dim == self.tensor.shape[self.axis])


Entry: TypeAlias = int | Size | None


def entries(vector: Value, depth: int = _DEEPEST) -> list[Entry] | None:
    """Each element of a short int64 scalar or vector: a number, a size, or None if unknown."""
    length = vector_length(vector.tensor)
    if vector.dtype is not DType.int64 or vector.rank not in (0, 1) or length is None:
        return None
    if not 0 < length <= _LONGEST:
        return None if length else []
    if vector.constant is not None:
        return list(vector.constant.ravel().tolist())
    return (_traced(vector, depth - 1) if depth else None) or [None] * length


def numbers(vector: Value) -> list[int] | None:
    """The elements of a shape, or of a part of one, if all are known."""
    found = entries(vector)
    known = [entry for entry in found or () if isinstance(entry, int)]
    return known if found == known else None


def _traced(vector: Value, depth: int) -> list[Entry] | None:
    """The entries of `vector` from the node that produces it, or None if that tells nothing."""
    node = vector.producer
    match node and node.op:
        case ShapeOf(axes=tuple(axes)) if node and (shape := node.input(0).shape) is not None:
            x = node.input(0)
            return [dim if isinstance(dim := shape[i], int) else Size(x, i) for i in axes]
        case Reshaping() | Identity() | Cast() if node:
            return entries(node.input(0), depth)
        case Concat() if node:
            return [entry for part in node.operands for entry in entries(part, depth) or ()]
        case Slice() as op if node and (whole := entries(node.input(0), depth)):
            taken = op.selections([len(whole)]).get(0)
            return [whole[i] for i in taken.indices] if taken else whole
        case Gather() if node and (whole := entries(node.input(0), depth)):
            indices = node.input(1).constant
            if indices is not None and all(-len(whole) <= i < len(whole) for i in indices.flat):
                return [whole[i] for i in indices.flat]
    return None
