"""Gathers and scatters by coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...framework.attributes import attributes_of
from ...ops.addressing import GatherElements, GatherND, Scatter, ScatterElements, ScatterND
from . import Call, Data, Draw, Near, Sized, cases, edges, oracle, sized, summed
from .shape import EVERY_DTYPE, MOVABLE


def _moved(index: tuple[int, ...], axis: int, to: int) -> tuple[int, ...]:
    return tuple(to if i == axis % len(index) else at for i, at in enumerate(index))


def _element_indices(draw: Draw, shape: tuple[int, ...], axis: int) -> np.ndarray:
    own = _moved(tuple(draw.choice((n, n, 1)) for n in shape), axis, draw.length())
    return draw.uniform(own, -shape[axis], shape[axis] - 1, draw.choice((DType.int64, DType.int32)))


def _coordinates(draw: Draw, listed: tuple[int, ...], sizes: tuple[int, ...]) -> np.ndarray:
    return np.stack([draw.uniform(listed, -n, n - 1, DType.int64) for n in sizes], axis=-1)


def _element_index(indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    """The NumPy index that GatherElements stands for: each position, with `axis` replaced."""
    places: list[Any] = list(np.indices(indices.shape))
    places[axis] = indices
    return tuple(places)


def _slice_index(indices: np.ndarray, batch_dims: int = 0) -> tuple[np.ndarray, ...]:
    return (*np.indices(indices.shape[:-1])[:batch_dims], *np.moveaxis(indices, -1, 0))


def _sized_elements(draw: Sized) -> tuple[Sequence[int], int, np.ndarray]:
    """The shape of x, an axis, and indices along it."""
    along_last, along_first = draw.long("indices_in_row"), draw.long("indices_in_column")
    shape, axis = draw.shape_and_axis()
    axis = -1 if along_last else -2 if along_first else axis
    own = _moved(tuple(shape), axis, along_last or along_first or 3)
    return shape, axis, draw.indices(own, shape[axis], draw.choice((DType.int64, DType.int32)))


def _sized_slices(draw: Sized) -> tuple[tuple[int, ...], np.ndarray]:
    """The shape of x, and coordinates along its first axis or two."""
    listed = (draw.long("batches") or 1, draw.long("indices") or 3)
    rows, columns, width = draw.sizes("rows", "columns", "width")
    named = (rows,) if not draw.stretch.is_longest and draw.one_in(2) else (rows, columns)
    return (rows, columns, width), np.stack([draw.indices(listed, n) for n in named], axis=-1)


@oracle(GatherElements)
def gather_elements(op: GatherElements, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.asarray(x[_element_index(indices, op.axis)])


@sized(GatherElements, EVERY_DTYPE)
def many_elements(draw: Sized) -> Call:
    shape, axis, indices = _sized_elements(draw)
    return Call(GatherElements(axis=axis), draw.array(shape), indices)


@cases(GatherElements, MOVABLE)
def elements(draw: Draw) -> Call:
    shape = draw.shape(1, 3, empty=False)
    op = draw.op(GatherElements, len(shape))
    return Call(op, draw.array(shape), _element_indices(draw, shape, op.axis))


@oracle(GatherND)
def gather_slices(op: GatherND, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.asarray(x[_slice_index(indices, op.batch_dims)])


@sized(GatherND, EVERY_DTYPE)
def many_slices(draw: Sized) -> Call:
    shape, indices = _sized_slices(draw)
    return Call(GatherND(), draw.array(shape), indices)


@cases(GatherND, MOVABLE)
def slices(draw: Draw) -> Call:
    shape = draw.shape(1, empty=False)
    batch = draw.integer(0, len(shape) - 1)
    named = shape[batch : draw.integer(batch + 1, len(shape))]
    indices = _coordinates(draw, (*shape[:batch], *draw.shape(0, 1)), named)
    return Call(GatherND(batch_dims=batch), draw.array(shape), indices)


def _updated(op: Scatter, x: np.ndarray, index: Any, updates: np.ndarray) -> Near | np.ndarray:
    """Scatter by sorting: each element of x and its updates form a run, which is then reduced."""
    own = np.arange(x.size)
    offsets = np.concatenate([own, np.ravel(own.reshape(x.shape)[index])])
    order = np.argsort(offsets, kind="stable")
    terms = np.concatenate([x.ravel(), updates.ravel()])[order]
    starts, depth = np.flatnonzero(order < x.size), np.bincount(offsets)
    if op.reduction == "none":
        return terms[starts + depth - 1].reshape(x.shape)
    if op.reduction in ("maximum", "minimum"):
        return np.reshape(getattr(np, op.reduction).reduceat(terms, starts), x.shape)
    combine = np.multiply if op.reduction == "multiply" else np.add
    y, magnitude = combine.reduceat(terms, starts), combine.reduceat(abs(terms * 1.0), starts)
    if op.reduction == "mean":
        y = y / depth if y.dtype.kind == "f" else y // depth.astype(y.dtype)
    return summed(*(each.reshape(x.shape) for each in (y, magnitude, depth)))


def _draw_scatter(draw: Draw, op: Scatter, x: Any, indices: np.ndarray, updates: Any) -> Call:
    """`x` and `updates` are shapes. For a mean of integers, values are small so that sums fit."""
    is_bounded = op.reduction == "mean" and draw.dtype.kind in Kind.INTEGER
    low = max(draw.dtype.limits[0], -1) if is_bounded else 0
    x, updates = (draw.uniform(s, low, 1) if is_bounded else draw.weights(s) for s in (x, updates))
    return Call(op, x, indices, updates)


@oracle(ScatterElements)
def scatter_elements(
    op: ScatterElements, x: np.ndarray, indices: np.ndarray, updates: np.ndarray
) -> Near | np.ndarray:
    return _updated(op, x, _element_index(indices, op.axis), updates)


@cases(ScatterElements, Kind.REAL)
def repeated_elements(draw: Draw) -> Call:
    shape = draw.shape(1, 2, empty=False)
    op = draw.op(ScatterElements, len(shape))
    indices = _element_indices(draw, shape, op.axis)
    return _draw_scatter(draw, op, shape, indices, indices.shape)


@oracle(ScatterND)
def scatter_slices(
    op: ScatterND, x: np.ndarray, indices: np.ndarray, updates: np.ndarray
) -> Near | np.ndarray:
    return _updated(op, x, _slice_index(indices), updates)


@cases(ScatterND, Kind.REAL)
def repeated_slices(draw: Draw) -> Call:
    shape, listed = draw.shape(1, 3, empty=False), draw.shape(0, 1)
    depth = draw.integer(1, len(shape))
    indices = _coordinates(draw, listed, shape[:depth])
    return _draw_scatter(draw, draw.op(ScatterND), shape, indices, listed + shape[depth:])


def _sized_scatter(draw: Sized, op: Scatter, x: Any, indices: np.ndarray, updates: Any) -> Call:
    """With thousands of updates to one element, use "add": a product or a mean would not fit."""
    if math.prod(updates) > 8 * math.prod(x) and op.reduction in ("multiply", "mean"):
        op = replace(op, reduction="add")
    if draw.dtype.kind not in Kind.REAL:
        op = replace(op, reduction="none")
    return _draw_scatter(draw, op, x, indices, updates)


@sized(ScatterElements, Kind.ANY)
def many_updated_elements(draw: Sized) -> Call:
    shape, axis, indices = _sized_elements(draw)
    return _sized_scatter(draw, draw.op(ScatterElements, axis=axis), shape, indices, indices.shape)


@sized(ScatterND, Kind.ANY)
def many_updated_slices(draw: Sized) -> Call:
    shape, indices = _sized_slices(draw)
    updates = indices.shape[:-1] + shape[indices.shape[-1] :]
    return _sized_scatter(draw, draw.op(ScatterND), shape, indices, updates)


def _each_reduction(kind: type[Scatter], shape: tuple[int, ...]) -> None:
    @edges(kind)
    def reductions(data: Data) -> dict[str, Call]:
        operands = data.weights((4,)), np.reshape([2, 0, -2, 2, 3], shape), data.weights((5,))
        names = attributes_of(kind)["reduction"].choices
        return {name: Call(kind.of(reduction=name), *operands) for name in names}


_each_reduction(ScatterElements, (5,))
_each_reduction(ScatterND, (5, 1))
