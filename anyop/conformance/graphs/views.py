"""Nodes that a backend may run without a copy, so that the next one reads at unusual strides."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from ...ops.indexing import Slice
from ...ops.shape import Expand, ShapeOf, Transpose
from .draft import Draft, Tensor, require

#: Adds a few nodes after a tensor, and returns their result. The axis is the one to work along.
Block: TypeAlias = Callable[[Draft, Tensor, int], Tensor]

END = 2**63 - 1  # how exporters write "to the end"


def sliced(g: Draft, x: Tensor, axis: int, start: int, end: int, step: int = 1) -> Tensor:
    return g(Slice(starts=(start,), ends=(end,), steps=(step,), axes=(axis,)), x)


def swapped(g: Draft, x: Tensor, a: int, b: int) -> Tensor:
    require(x.rank > 1)
    order = list(range(x.rank))
    order[a], order[b] = order[b], order[a]
    return g(Transpose(order=tuple(order)), x)


def single(g: Draft, x: Tensor, axis: int) -> Tensor:
    """An axis of length 1, whose stride is then arbitrary."""
    start = g.between(0, x.shortest(axis) - 1)
    return sliced(g, x, axis, start, start + 1)


def stretched(g: Draft, x: Tensor, axis: int) -> Tensor:
    """A stride of 0."""
    return g.hosted(Expand, single(g, x, axis), shape=g(ShapeOf(), x))


def backward(g: Draft, x: Tensor, axis: int) -> Tensor:
    """A negative stride."""
    return sliced(g, x, axis, -1, -END, g.pick(-1, -1, -2))


def gapped(g: Draft, x: Tensor, axis: int) -> Tensor:
    """An offset, and a stride that skips elements."""
    return sliced(g, x, axis, int(x.shortest(axis) > 1), END, g.pick(2, 2, 3))


def overlapping(g: Draft, x: Tensor, axis: int) -> Tensor:
    """One of two views that share most of their elements. `partner` finds the other."""
    sliced(g, x, axis, 0, -1)
    return sliced(g, x, axis, 1, END)


def transposed(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Strides that are out of order."""
    return swapped(g, x, axis, (axis + g.between(1, x.rank - 1)) % x.rank)


VIEWS: tuple[Block, ...] = (single, stretched, backward, gapped, overlapping, transposed)


def partner(g: Draft, x: Tensor) -> Tensor:
    """A second operand of the shapes of `x`: the latest other tensor that has them, or `x`."""
    alike = (y for y in reversed(g.tensors) if y is not x and y.shapes == x.shapes)
    return next((y for y in alike if y.is_operand), x)
