"""Gathers. Each is a view of its table that stands still along the axes which indices choose."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...ops.addressing import GatherElements, GatherND
from ...ops.indexing import Gather
from ...ops.support.slicing import with_size
from ..emitter import DeclinedError, IndexCheck
from ..epilogue import Epilogue
from ..tasks import GatherTask, Index
from ..views import View, merge_axes
from .site import Lowerings, Site


def gather_slices(op: Gather, site: Site) -> None:
    x, indices = site.operands
    before, after = x.strides[: op.axis], x.strides[op.axis + 1 :]
    strides = (*before, *[0] * indices.ndim, *after)
    index_strides = (*[0] * len(before), *indices.strides, *[0] * len(after))
    _gather(site, strides, {op.axis: indices.strided(site.epilogue.shape, index_strides)})


def gather_elements(op: GatherElements, site: Site) -> None:
    x, indices = site.operands
    _gather(site, with_size(x.strides, op.axis, 0), {op.axis: indices})


def gather_by_coordinates(op: GatherND, site: Site) -> None:
    x, indices = site.operands
    first, depth = op.batch_dims, indices.shape[-1]
    after = x.strides[first + depth :]
    strides = (*x.strides[:first], *[0] * (indices.ndim - 1 - first), *after)
    index_strides = (*indices.strides[:-1], *[0] * len(after))
    coordinates = {
        first + i: indices.at(-1, i).strided(site.epilogue.shape, index_strides)
        for i in range(depth)
    }
    _gather(site, strides, coordinates)


def _gather(site: Site, strides: Sequence[int], positions: Mapping[int, View]) -> None:
    """`strides` are the table's along the result's axes, and `positions` go by the table's axes."""
    emitter, x, result = site.emitter, site.operands[0], site.plain_result()
    if x.dtype.bits > 64 or any(view.dtype.is_narrow for view in positions.values()):
        raise DeclinedError("its elements are too wide, or its indices too narrow, for a kernel")
    source = x.strided(result.shape, strides)
    result, source, *views = merge_axes([result.as_bits(), source.as_bits(), *positions.values()])
    indices = []
    for axis, view in zip(positions, views, strict=True):
        emitter.checks.append(IndexCheck(site.label, axis, x.shape[axis]))
        indices.append(Index(view, x.shape[axis], x.strides[axis], len(emitter.checks)))
    emitter.add(GatherTask(source, tuple(indices), emitter.fault_word, Epilogue(result)))


LOWERINGS: Lowerings = {
    Gather: [gather_slices],
    GatherElements: [gather_elements],
    GatherND: [gather_by_coordinates],
}
