"""Gathers and scatters by coordinates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...framework.attributes import attributes_of
from ...ops.addressing import GatherElements, GatherND, Scatter, ScatterElements, ScatterND
from . import Call, Data, Draw, Near, cases, edges, oracle, summed
from .shape import MOVABLE


def _moved(index: tuple[int, ...], axis: int, to: int) -> tuple[int, ...]:
    return tuple(to if i == axis % len(index) else at for i, at in enumerate(index))


def _element_indices(draw: Draw, shape: tuple[int, ...], axis: int) -> np.ndarray:
    own = _moved(tuple(draw.choice((n, n, 1)) for n in shape), axis, draw.length())
    return draw.uniform(own, -shape[axis], shape[axis] - 1, draw.choice((DType.int64, DType.int32)))


def _coordinates(draw: Draw, listed: tuple[int, ...], sizes: tuple[int, ...]) -> np.ndarray:
    return np.stack([draw.uniform(listed, -n, n - 1, DType.int64) for n in sizes], axis=-1)


@oracle(GatherElements)
def gather_elements(op: GatherElements, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    found = [x[_moved(index, op.axis, to)] for index, to in np.ndenumerate(indices)]
    return np.array(found, x.dtype).reshape(indices.shape)


@cases(GatherElements, MOVABLE)
def elements(draw: Draw) -> Call:
    shape = draw.shape(1, 3, empty=False)
    op = draw.op(GatherElements, len(shape))
    return Call(op, draw.array(shape), _element_indices(draw, shape, op.axis))


@oracle(GatherND)
def gather_slices(op: GatherND, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    y = np.empty(indices.shape[:-1] + x.shape[op.batch_dims + indices.shape[-1] :], x.dtype)
    for index in np.ndindex(indices.shape[:-1]):
        y[index] = x[(*index[: op.batch_dims], *indices[index])]
    return y


@cases(GatherND, MOVABLE)
def slices(draw: Draw) -> Call:
    shape = draw.shape(1, empty=False)
    batch = draw.integer(0, len(shape) - 1)
    named = shape[batch : draw.integer(batch + 1, len(shape))]
    indices = _coordinates(draw, (*shape[:batch], *draw.shape(0, 1)), named)
    return Call(GatherND(batch_dims=batch), draw.array(shape), indices)


def _updated(op: Scatter, x: np.ndarray, updates: Iterable[tuple[Any, Any]]) -> Near | np.ndarray:
    """`updates` pairs an index into x with what goes there."""
    offsets, y, groups = np.arange(x.size).reshape(x.shape), x.flatten(), defaultdict(list)
    for index, values in updates:
        for offset, value in zip(np.ravel(offsets[index]), np.ravel(values), strict=True):
            groups[offset].append(value)
    magnitude, depth = abs(y * 1.0), np.ones(y.size)
    for offset, values in groups.items():
        terms = np.array([y[offset], *values])
        if op.reduction == "mean":
            y[offset] = terms.mean() if y.dtype.kind == "f" else terms.sum() // len(terms)
        elif op.reduction == "none":
            y[offset] = terms[-1]
        else:
            y[offset] = getattr(np, op.reduction).reduce(terms, dtype=y.dtype)
        depth[offset], sizes = len(terms), abs(terms * 1.0)
        magnitude[offset] = sizes.prod() if op.reduction == "multiply" else sizes.sum()
    if op.reduction in ("none", "maximum", "minimum"):
        return y.reshape(x.shape)
    return summed(*(each.reshape(x.shape) for each in (y, magnitude, depth)))


def _draw_scatter(draw: Draw, op: Scatter, x: Any, indices: np.ndarray, updates: Any) -> Call:
    """x and updates are shapes. A mean of integers is defined only while their sum fits."""
    is_bounded = op.reduction == "mean" and draw.dtype.kind in Kind.INTEGER
    low = max(draw.dtype.limits[0], -1)
    x, updates = (draw.uniform(s, low, 1) if is_bounded else draw.weights(s) for s in (x, updates))
    return Call(op, x, indices, updates)


@oracle(ScatterElements)
def scatter_elements(
    op: ScatterElements, x: np.ndarray, indices: np.ndarray, updates: np.ndarray
) -> Near | np.ndarray:
    pairs = ((_moved(i, op.axis, to), updates[i]) for i, to in np.ndenumerate(indices))
    return _updated(op, x, pairs)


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
    pairs = ((tuple(indices[i]), updates[i]) for i in np.ndindex(indices.shape[:-1]))
    return _updated(op, x, pairs)


@cases(ScatterND, Kind.REAL)
def repeated_slices(draw: Draw) -> Call:
    shape, listed = draw.shape(1, 3, empty=False), draw.shape(0, 1)
    depth = draw.integer(1, len(shape))
    indices = _coordinates(draw, listed, shape[:depth])
    return _draw_scatter(draw, draw.op(ScatterND), shape, indices, listed + shape[depth:])


def _each_reduction(kind: type[Scatter], shape: tuple[int, ...]) -> None:
    @edges(kind)
    def reductions(data: Data) -> dict[str, Call]:
        operands = data.weights((4,)), np.reshape([2, 0, -2, 2, 3], shape), data.weights((5,))
        names = attributes_of(kind)["reduction"].choices
        return {name: Call(kind.of(reduction=name), *operands) for name in names}


_each_reduction(ScatterElements, (5,))
_each_reduction(ScatterND, (5, 1))
