"""Blocks that rearrange elements, many of them by sizes that the graph itself computes."""

from __future__ import annotations

import numpy as np

from ...framework import DType
from ...ops import elementwise as ops
from ...ops.creation import Range
from ...ops.indexing import Concat, Gather, Pad, Slice, Split
from ...ops.reduction import ReduceMax, ReduceProd
from ...ops.selection import NonZero
from ...ops.shape import Expand, Flatten, Reshape, ShapeOf, Squeeze, Tile, Transpose, Unsqueeze
from .arithmetic import activation
from .draft import Draft, Shape, Tensor, require
from .views import END, partner


def concat(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Joins x with earlier tensors, whose producers may write straight into the result."""

    def other_lengths(y: Tensor) -> list[Shape]:
        return [shape[:axis] + shape[axis + 1 :] for shape in y.shapes]

    def fits(y: Tensor) -> bool:
        return y.rank == x.rank and other_lengths(y) == other_lengths(x)

    parts = [x, partner(g, x), *(g.earlier(fits) for _ in range(g.pick(0, 0, 1, 2)))]
    return g(Concat(axis=axis), *g.random.sample(parts, len(parts)))


def split(g: Draft, x: Tensor, axis: int) -> Tensor:
    length = x.length(axis)
    first = g.pick(length // 2, g.between(0, length))
    a, b = g.node(Split(parts=2, sizes=(first, length - first), axis=axis), x)
    if 2 * first == length and g.chance(0.6):
        return g(ops.Multiply(), a, activation(g, b, axis))
    return g(Concat(axis=axis), activation(g, b, axis), a)


def pad(g: Draft, x: Tensor, axis: int) -> Tensor:
    mode = g.pick("constant", "constant", "reflect", "edge", "wrap")
    require(x.shortest(axis) or mode == "constant")
    least = -1 if mode == "constant" and x.shortest(axis) > 2 else 0
    most = 3 if mode in ("constant", "edge") else min(x.shortest(axis) - 1, 3)
    begin, end = g.between(least, most), g.between(least, most)
    op = Pad.of(pads_begin=(begin,), pads_end=(end,), axes=(axis,), mode=mode)
    return g(op, x, g.pick(None, 0.5) if mode == "constant" else None)


def gather(g: Draft, x: Tensor, axis: int) -> Tensor:
    indices = g.integers(g.pick([], [1], [3], [2, 2]), -x.shortest(axis), x.shortest(axis) - 1)
    return g(Gather(axis=axis), x, g.constant(indices, DType.int64))


def tile(g: Draft, x: Tensor, axis: int) -> Tensor:
    return g(Tile(repeats=tuple(2 if i == axis else 1 for i in range(x.rank))), x)


def transpose(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Usually between channels first and channels last, which the passes try to cancel."""
    order = g.random.sample(range(x.rank), x.rank)
    if x.rank > 2 and g.chance(0.6):
        order = g.pick([0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)])
    return g(Transpose(order=tuple(order)), x)


def reshape(g: Draft, x: Tensor, axis: int) -> Tensor:
    match g.pick("merge", "merge", "flatten", "unsqueeze", "squeeze"):
        case "merge":
            rest = [x.length(i) for i in range(axis + 2, x.rank)]
            require(all(rest))
            return g(Reshape(shape=(*[0] * axis, -1, *rest), special_zero=True), x)
        case "flatten":
            return g(Flatten(axis=axis), x)
        case "unsqueeze":
            return g(Unsqueeze(axes=(axis,)), x)
    return g(Squeeze(axes=(axis,)), x)


# Shape arithmetic


def lengths(g: Draft, x: Tensor, *axes: int) -> Tensor:
    """The lengths of some axes as a vector, spelt in one of the ways that exporters have."""
    if g.chance(0.5):
        return g(ShapeOf(axes=axes), x)
    return g(Gather(), g(ShapeOf(), x), g.sizes(*axes))


def positions(g: Draft, x: Tensor, axis: int) -> Tensor:
    """0, 1, 2 and so on, for each place along `axis`."""
    return g.hosted(Range, limit=g(Squeeze(axes=(0,)), lengths(g, x, axis)))


def shuffle(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Cuts an axis in two, swaps the halves, and restores the shape."""
    groups = g.divisor(x.length(axis))
    parts = [g.sizes(groups, x.length(axis) // groups)]
    parts = [lengths(g, x, *range(axis)), *parts] if axis else parts
    parts += [lengths(g, x, *range(axis + 1, x.rank))] if axis + 1 < x.rank else []
    y = g.hosted(Reshape, x, shape=g(Concat(), *parts))
    order = (*range(axis), axis + 1, axis, *range(axis + 2, y.rank))
    return g.hosted(Reshape, g(Transpose(order=order), y), shape=g(ShapeOf(), x))


def through_rows(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Merges the leading axes by multiplying their lengths, and restores them afterwards."""
    require(axis > 0)
    rows = g(ReduceProd(keep_dims=True), lengths(g, x, *range(axis)))
    shape = g(Concat(), rows, lengths(g, x, *range(axis, x.rank)))
    y = activation(g, g.hosted(Reshape, x, shape=shape), 0)
    return g.hosted(Reshape, y, shape=g(ShapeOf(), x))


def computed_slice(g: Draft, x: Tensor, axis: int) -> Tensor:
    """The part before or after a place that is a fraction of the length."""
    length = lengths(g, x, axis)
    if g.chance(0.5):
        place = g(ops.Divide(), g(ops.Add(), length, g.sizes(1)), g.sizes(g.pick(2, 3)))
    else:
        # These count as exact: each is correctly rounded, and no pass may regroup arithmetic that
        # leads to a size.
        real = g(ops.Cast(dtype=DType.float32), length)
        real = g(ops.Multiply(), real, g.pick(3.0, 1.0), exact=True)
        real = g(ops.Divide(), real, g.pick(5.0, 7.0, 4.0), exact=True)
        place = g(ops.Cast(dtype=DType.int64), g(g.pick(ops.Ceil(), ops.Floor()), real))
    starts, ends = g.pick((g.sizes(0), place), (place, g.sizes(END)))
    return g.hosted(Slice, x, starts=starts, ends=ends, axes=(axis,))


def pad_to_multiple(g: Draft, x: Tensor, axis: int) -> Tensor:
    multiple = g.sizes(g.pick(4, 7, 8))
    over = g(ops.Remainder(), lengths(g, x, axis), multiple)
    missing = g(ops.Remainder(), g(ops.Subtract(), multiple, over), multiple)
    return g.hosted(Pad, x, pads_begin=(0,), pads_end=missing, axes=(axis,))


def add_positions(g: Draft, x: Tensor, axis: int) -> Tensor:
    ramp = g(ops.Cast(dtype=DType.float32), positions(g, x, axis))
    if axis + 1 < x.rank:
        ramp = g(Unsqueeze(axes=tuple(range(1, x.rank - axis))), ramp)
    return g(ops.Add(), x, g(ops.Multiply(), ramp, 2.0**-5))


def expand_maximum(g: Draft, x: Tensor, axis: int) -> Tensor:
    largest = g(ReduceMax(axes=(axis,), keep_dims=True), x)
    return g.hosted(Expand, largest, shape=g(ShapeOf(), x))


def fed_slice(g: Draft, x: Tensor, axis: int) -> Tensor:
    """A slice whose start is an input of the graph, with another value in each run."""
    starts = [np.array([g.between(0, shape[axis] // 2)], np.int64) for shape in x.shapes]
    return g.hosted(Slice, x, starts=g.fed(starts, [1]), ends=(END,), axes=(axis,))


def filtered(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Keeps the places along `axis` that an input marks, so that a size depends on data."""
    marks = [g.normal([shape[axis]]) for shape in x.shapes]
    kept = g(NonZero(), g(ops.Less(), g.fed(marks, [f"marks{len(g.tensors)}"]), 0.5))
    return g(Gather(axis=axis), x, g(Squeeze(axes=(0,)), kept))
