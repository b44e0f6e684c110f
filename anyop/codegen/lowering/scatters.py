"""Scatters. Each copies its table, and updates a view of that which a gather would read."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import wraps

from ...ops.addressing import Scatter, ScatterElements, ScatterND
from ...ops.support.slicing import with_size
from ..emitter import DeclinedError, IndexCheck
from ..epilogue import Epilogue
from ..loop_tasks import ScatterTask
from ..moves import copy
from ..tasks import Index
from ..views import NeedsCopyError, View
from .site import Lowering, Lowerings, Site, recording
from .widening import in_standard_dtypes


def _of_any_dtype(lowering: Lowering) -> Lowering:
    """A scatter that only moves narrow elements takes their bits, so a cache stays where it is."""

    @wraps(lowering)
    def wrapped(op: Scatter, site: Site) -> None:
        x, indices, updates = site.operands
        if op.reduction == "none" and x.dtype.is_narrow and not indices.dtype.is_narrow:
            operands = x.as_bits(), indices, updates.as_bits()
            result = Epilogue(site.plain_result().as_bits())
            site = replace(site, operands=operands, epilogues=[result])
        in_standard_dtypes(lowering)(op, site)

    return wrapped


@_of_any_dtype
def scatter_elements(op: ScatterElements, site: Site) -> None:
    strides = with_size(site.plain_result().strides, op.axis, 0)
    _scatter(op, site, strides, {op.axis: site.operands[1]}, range(op.axis, op.axis + 1))


@_of_any_dtype
def scatter_by_coordinates(op: ScatterND, site: Site) -> None:
    _, indices, updates = site.operands
    listed, depth = indices.ndim - 1, indices.shape[-1]
    after = site.plain_result().strides[depth:]
    index_strides = (*indices.strides[:-1], *[0] * len(after))
    coordinates = {i: indices.at(-1, i).strided(updates.shape, index_strides) for i in range(depth)}
    _scatter(op, site, (*[0] * listed, *after), coordinates, range(listed))


def _scatter(
    op: Scatter, site: Site, strides: Sequence[int], positions: Mapping[int, View], ordered: range
) -> None:
    """`strides` are the result's along the updates' axes, and `positions` go by the result's."""
    emitter, (x, given, updates), result = site.emitter, site.operands, site.plain_result()
    if 0 in given.shape and 0 in updates.shape:
        copy(emitter, x, result)
        return
    if 0 in x.shape or 0 in updates.shape:
        raise DeclinedError("it has indices into an empty array")
    if op.reduction == "mean":
        raise DeclinedError("a scatter of means has no kernel")
    with recording() as xp:
        old, update = xp.input("old", x.dtype), xp.input("update", x.dtype)
        value = update if op.reduction == "none" else getattr(xp, op.reduction)(old, update)
        routine = xp.routine({"value": value})
    copy(emitter, x, result)

    views = [result.strided(updates.shape, strides), updates, *positions.values()]
    inner = updates.shape[ordered.stop :]
    if inner or not ordered:
        with suppress(NeedsCopyError):  # longer rows are quicker, and a scalar needs one
            shape = (*updates.shape[: ordered.stop], math.prod(inner))
            views = [view.reshape(shape) for view in views]
    target, updates, *places = views
    indices = []
    for axis, view in zip(positions, places, strict=True):
        emitter.checks.append(IndexCheck(site.label, axis, x.shape[axis]))
        indices.append(Index(view, x.shape[axis], result.strides[axis], len(emitter.checks)))
    emitter.add(ScatterTask(target, tuple(indices), updates, ordered, routine, emitter.fault_word))


LOWERINGS: Lowerings = {ScatterElements: [scatter_elements], ScatterND: [scatter_by_coordinates]}
