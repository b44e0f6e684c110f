"""Gathers and scatters by coordinates. A negative coordinate counts from the end of its axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from ..framework import (
    Array,
    AtLeast,
    Axis,
    DType,
    Kind,
    Namespace,
    Op,
    TensorType,
    Trait,
    op,
)
from ..framework.errors import InputError, ShapeError
from ..framework.types import Shape, common_dtype, differ, require_shape


@op
class GatherElements(Op):
    """Elements of x, picked along `axis`. For axis 0, y[i, j] = x[indices[i, j], j]."""

    axis: Axis = 0

    traits = Trait.MOVES_DATA

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return x.reshaped(_element_shape(x, indices, self.axis))

    def compute(self, xp: Namespace, x: Array, indices: Array) -> Array:
        places = _element_places(xp, x.shape, indices, self.axis)
        return xp.reshape(xp.take(xp.reshape(x, (-1,)), places), indices.shape)


@op
class GatherND(Op):
    """Slices of x, each named by the coordinates along the last axis of `indices`.

    x and `indices` share their first `batch_dims` axes, which the coordinates skip.
    """

    batch_dims: Annotated[int, AtLeast(0)] = 0

    traits = Trait.MOVES_DATA

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return x.reshaped(_slices_shape(x, indices, self.batch_dims))

    def compute(self, xp: Namespace, x: Array, indices: Array) -> Array:
        table, rows = _slice_rows(xp, x, indices, self.batch_dims)
        shape = self.infer(TensorType.of(x), TensorType.of(indices)).sizes
        return xp.reshape(xp.take(table, rows, axis=0), shape)


@dataclass(frozen=True, kw_only=True)
class Scatter(Op):
    """A copy of x with `updates` written into it, or combined with it by `reduction`.

    With "none", the last update of an element wins. "mean" averages the updates together with the
    original element, and rounds down for integers.
    """

    reduction: Literal["none", "add", "multiply", "maximum", "minimum", "mean"] = "none"

    def result_type(self, x: TensorType, updates: TensorType, wanted: Shape | None) -> TensorType:
        common_dtype(x, updates, kind=Kind.ANY if self.reduction == "none" else Kind.REAL)
        require_shape("the updates", updates, wanted)
        return x

    def update_rows(self, xp: Namespace, table: Array, rows: Array, updates: Array) -> Array:
        updates = xp.reshape(updates, (*rows.shape, *table.shape[1:]))
        if self.reduction != "mean":
            return xp.scatter(table, rows, updates, self.reduction)
        totals = xp.scatter(table, rows, updates, "add")
        counts = xp.scatter(xp.ones_like(table), rows, xp.ones_like(updates), "add")
        return totals / counts if DType.of(table.dtype).kind is Kind.FLOAT else totals // counts


@op
class ScatterElements(Scatter):
    """Updates the elements that GatherElements would read."""

    axis: Axis = 0

    def infer(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        return self.result_type(x, updates, _element_shape(x, indices, self.axis))

    def compute(self, xp: Namespace, x: Array, indices: Array, updates: Array) -> Array:
        places = _element_places(xp, x.shape, indices, self.axis)
        return xp.reshape(self.update_rows(xp, xp.reshape(x, (-1,)), places, updates), x.shape)


@op
class ScatterND(Scatter):
    """Updates the slices that GatherND would read."""

    def infer(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        return self.result_type(x, updates, _slices_shape(x, indices, 0))

    def compute(self, xp: Namespace, x: Array, indices: Array, updates: Array) -> Array:
        table, rows = _slice_rows(xp, x, indices, 0)
        return xp.reshape(self.update_rows(xp, table, rows, updates), x.shape)


def _element_shape(x: TensorType, indices: TensorType, axis: int) -> Shape | None:
    common_dtype(indices, kind=Kind.INTEGER)
    if x.shape is None:
        return indices.shape
    shape = indices.dims(len(x.shape))
    if len(shape) != len(x.shape):
        raise ShapeError(f"the indices have rank {len(shape)}, but x has rank {x.rank}")
    for i, (wanted, size) in enumerate(zip(shape, x.shape, strict=True)):
        if i != axis and isinstance(wanted, int) and isinstance(size, int) and wanted > size:
            raise ShapeError(f"the indices are longer than x along axis {i}")
    return shape


def _slices_shape(x: TensorType, indices: TensorType, batch_dims: int) -> Shape | None:
    common_dtype(indices, kind=Kind.INTEGER)
    if indices.rank is not None and indices.rank <= batch_dims:
        raise ShapeError("the indices need a last axis that lists coordinates")
    if x.shape is None or indices.shape is None or not isinstance(depth := indices.shape[-1], int):
        return None
    if batch_dims + depth > len(x.shape):
        raise ShapeError(f"{depth} coordinates are too many for an array of rank {x.rank}")
    if any(map(differ, x.shape[:batch_dims], indices.shape[:batch_dims])):
        raise ShapeError(f"x and the indices differ in their first {batch_dims} axes")
    return (*indices.shape[:-1], *x.shape[batch_dims + depth :])


def _element_places(xp: Namespace, shape: Sequence[int], indices: Array, axis: int) -> Array:
    """The offset into the flattened x of the element that each of `indices` names."""
    grid = np.indices(indices.shape, sparse=True)
    coordinates = [
        wrapped(xp, indices, i, shape[i]) if i == axis else xp.constant(places, DType.int64)
        for i, places in enumerate(grid)
    ]
    return _flat(xp, coordinates, shape, indices.shape)


def _slice_rows(xp: Namespace, x: Array, indices: Array, batch_dims: int) -> tuple[Array, Array]:
    """x as a matrix with one slice in each row, and the rows that `indices` name."""
    end, listed = batch_dims + indices.shape[-1], indices.shape[:-1]
    batch = [
        xp.constant(each, DType.int64) for each in np.indices(listed, sparse=True)[:batch_dims]
    ]
    named = [
        wrapped(xp, indices[..., i - batch_dims], i, x.shape[i]) for i in range(batch_dims, end)
    ]
    table = xp.reshape(x, (math.prod(x.shape[:end]), math.prod(x.shape[end:])))
    return table, _flat(xp, [*batch, *named], x.shape[:end], listed)


def _flat(
    xp: Namespace, coordinates: Sequence[Array], sizes: Sequence[int], shape: tuple[int, ...]
) -> Array:
    """The row-major offsets of coordinates that broadcast to `shape`, as a vector."""
    offsets = xp.constant(0, DType.int64)
    for coordinate, size in zip(coordinates, sizes, strict=True):
        offsets = offsets * size + coordinate
    return xp.reshape(xp.broadcast_to(offsets, shape), (-1,))


def wrapped(xp: Namespace, indices: Array, axis: int, size: int) -> Array:
    """Check indices into an axis of `size`, and turn negative ones into positive ones."""
    indices = xp.astype(indices, xp.storage(DType.int64))
    if not xp.holds((indices >= -size) & (indices < size)):
        raise index_outside(axis, size)
    return xp.where(indices < 0, indices + size, indices)


def index_outside(axis: int, size: int) -> InputError:
    return InputError(f"an index is outside axis {axis}, whose length is {size}")
