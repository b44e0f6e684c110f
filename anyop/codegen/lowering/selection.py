"""Choosing elements: TopK, ArgMax, non-maximum suppression and NonZero."""

from __future__ import annotations

import math
from dataclasses import replace

from ...framework import DType, Kind
from ...framework.lengths import surely_at_most
from ...ops.addressing import GatherElements
from ...ops.reduction import ArgMax, TopK
from ...ops.selection import NonZeroWithRoom, Survivors
from ..emitter import DeclinedError
from ..loop_tasks import ListTask, SelectTask, SuppressTask
from ..moves import copy, dense
from ..views import View
from .gathers import gather_elements
from .site import Lowerings, Site, recording
from .widening import in_standard_dtypes

_SHORT_ROW = 4  # elements, up to which a scan is as quick


@in_standard_dtypes
def as_positions_and_gather(op: TopK, site: Site) -> None:
    (x,), positions = site.operands, site.epilogues[1].result
    if 0 in positions.shape:
        return
    rows, found = (view.move_axis(op.axis, -1) for view in (x, positions))
    site.emitter.add(SelectTask(rows, found, op.smallest, is_nan_best=not op.smallest))
    gather_elements(GatherElements(axis=op.axis), replace(site, operands=[x, positions]))


@in_standard_dtypes
def as_one_position(op: ArgMax, site: Site) -> None:
    rows = site.operands[0].move_axis(op.axis, -1)
    if op.last or not rows.is_adjacent() or surely_at_most(rows.shape[-1], _SHORT_ROW):
        raise DeclinedError("a scan suits it better")
    found = site.plain_result().reshape((*rows.shape[:-1], 1))
    site.emitter.add(SelectTask(rows, found, op.smallest, is_nan_best=True))


@in_standard_dtypes
def as_suppression(op: Survivors, site: Site) -> None:
    boxes, scores, limit, max_overlap, min_score = site.operands
    dtype = boxes.dtype

    def single(view: View, dtype: DType) -> View:
        view = view.reshape(())
        return view if view.dtype is dtype else copy(site.emitter, view, View.new((), dtype))

    with recording() as xp:
        bounds = op.bounds(xp, [xp.input(f"box{i}", dtype) for i in range(4)])
        kept = [xp.input(f"kept{i}", dtype) for i in range(4)]
        overlaps = op.overlap(xp, kept, bounds) > xp.input("max_overlap", dtype)
        routine = xp.routine({"overlaps": overlaps, **{f"bound{i}": bounds[i] for i in range(4)}})
    floor = single(min_score, dtype) if min_score else View.number(-math.inf, dtype)
    settings = single(limit, DType.int64), single(max_overlap, dtype), floor
    counts, survivors = (epilogue.result for epilogue in site.epilogues)
    site.emitter.add(SuppressTask(boxes, scores, routine, *settings, counts, survivors))


@in_standard_dtypes
def as_listing(op: NonZeroWithRoom, site: Site) -> None:
    (x,), (count, coordinates) = site.operands, (epilogue.result for epilogue in site.epilogues)
    if x.dtype.kind is Kind.COMPLEX:
        raise DeclinedError(f"kernels have no {x.dtype}")
    site.emitter.add(ListTask(dense(site.emitter, x), count, coordinates))


LOWERINGS: Lowerings = {
    NonZeroWithRoom: [as_listing],
    TopK: [as_positions_and_gather],
    ArgMax: [as_one_position],
    Survivors: [as_suppression],
}
