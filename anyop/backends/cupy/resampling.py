"""Resampling, in passes over one axis or two."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...codegen.moves import elementwise
from ...codegen.schedule import Lowering, Schedule
from ...codegen.tail import Tail
from ...codegen.views import View
from ...framework import DType, Kind
from ...ops.elementwise import Cast, Round
from ...ops.resampling.op import AxisFilter, Resample
from ...ops.support.slicing import with_size
from .kernels.arguments import Argument, lanes_for, tensor
from .kernels.formulas import C_TYPES
from .launch import launch_for_packs

_MOST_UNROLLED = 4  # taps
_MOST_PAIRED = 16  # taps of two filters multiplied; beyond this two passes do less work


def _emit(schedule: Schedule, op: Resample, inputs: Sequence[View], tail: Tail) -> None:
    (x,) = inputs
    filters = op.filters(x.shape)
    head = x.dtype.carrier
    if not filters:
        elementwise(schedule, x, tail)
    elif any(each.weights is not None for each in filters) and x.dtype is not DType.float32:
        head, tail = DType.float32, tail.after(Cast(dtype=x.dtype), x.dtype)
        tail = tail.after(Round(), head) if x.dtype.kind in Kind.INTEGER else tail
    while filters:
        count = 2 if np.prod([each.indices.shape[1] for each in filters[:2]]) <= _MOST_PAIRED else 1
        now, filters = filters[:count], filters[count:]
        shape = x.shape
        for each in now:
            shape = with_size(shape, each.axis, len(each.indices))
        target = Tail(View.new(shape, head)) if filters else tail
        _one_pass(schedule, x[None], now, head, target.map(lambda view: view[None]))
        x = target.result


def _one_pass(
    schedule: Schedule, x: View, filters: Sequence[AxisFilter], head: DType, tail: Tail
) -> None:
    """The views have one more axis in front than `filters` count, so that there are rows."""
    filtered = {each.axis + 1 for each in filters}
    steps = [0 if axis in filtered else step for axis, step in enumerate(x.strides[:-1])]
    if len(steps) in filtered:  # a filter finds the column, so the source has just its first
        source = tensor(x[..., :1], 1, steps)
    else:
        source = tensor(x, lanes_for(x.shape[-1]), steps)
    first, *rest = (_filter(each, x.strides[each.axis + 1]) for each in filters)
    arguments = {
        "source": source,
        "first": first,
        "second": next(iter(rest), Argument("Unfiltered", integers=[0])),
    }
    schedule.steps.append(launch_for_packs("resample", {}, arguments, head, tail))


def _filter(filter: AxisFilter, step: int) -> Argument:
    axis, indices, weights = filter
    taps = indices.shape[1]
    tables = [np.ascontiguousarray(indices, np.int32)]
    tables += [] if weights is None else [np.ascontiguousarray(weights, np.float32)]
    views = list(map(View.of, tables))
    known = f"{axis + 1}, {taps if taps <= _MOST_UNROLLED else 0}, {int(weights is not None)}"
    return Argument(f"Filter<{known}>", [views[0], views[-1]], [taps, step])


def _takes(op: Resample, inputs: Sequence[View]) -> bool:
    dtype = inputs[0].dtype
    has_arithmetic = dtype is DType.float32 or dtype.bits <= 16 or op.mode == "nearest"
    return dtype in C_TYPES and has_arithmetic and op.is_plain(dtype)


LOWERINGS = {Resample: Lowering(_emit, _takes)}
