"""Running totals, and the reductions that are no plain sum or extreme: each carries a state."""

from __future__ import annotations

import operator
from collections.abc import Mapping

from ...framework import DType, Kind
from ...ops.reduction import ArgMax, Cumulative, Reduce, ReduceMax, ReduceMin, ReduceProd
from ..emitter import DeclinedError
from ..loop_tasks import ScanTask
from ..moves import reshaped
from ..routines import RoutineRecorder
from ..tracing import Traced
from ..views import View
from .site import Lowerings, Site, recording
from .widening import in_standard_dtypes


@in_standard_dtypes
def as_running_totals(op: Cumulative, site: Site) -> None:
    x, result = (view.move_axis(op.axis, -1) for view in (*site.operands, site.plain_result()))
    if op.reverse:
        x, result = (view.narrow(-1, x.shape[-1] - 1, x.shape[-1], -1) for view in (x, result))
    with recording() as xp:
        before, element = xp.input("total", x.dtype), xp.input("element", x.dtype)
        total = before + element if op.function == "sum" else before * element
        # Only -0 leaves every first element as it is.
        start = 1 if op.function == "prod" else 0 if op.exclusive else -0.0
        step = {"total": total, "value": before if op.exclusive else total}
        _scan(site, xp, x, {"total": start}, step, result)


@in_standard_dtypes
def as_running_best(op: ArgMax, site: Site) -> None:
    """NaN beats every number, in either direction."""
    x = site.operands[0].move_axis(op.axis, -1)
    dtype = DType.int32 if x.shape[-1] < 2**31 else DType.int64
    with recording() as xp:
        best, element = xp.input("best", x.dtype), xp.input("element", x.dtype)
        low, high = (element, best) if op.smallest else (best, element)
        wins = low <= high if op.last else low < high
        if x.dtype.kind is Kind.FLOAT:
            wins |= xp.isnan(element) if op.last else xp.isnan(element) & ~xp.isnan(best)
        position = xp.astype(xp.input("position", DType.int64), dtype)
        place = xp.where(wins, position, xp.input("place", dtype))
        start = {"best": xp.highest(best) if op.smallest else xp.lowest(best), "place": 0}
        step = {"best": xp.where(wins, element, best), "place": place}
        step["value"] = xp.astype(place, DType.int64)
        _scan(site, xp, x, start, step, site.plain_result().reshape(x.shape[:-1]))


#: For a reduction, what it starts from and how it takes in an element.
_FOLDS = {
    ReduceProd: (1, operator.mul),
    ReduceMax: (0, operator.or_),
    ReduceMin: (1, operator.and_),
}


@in_standard_dtypes
def as_last_total(op: Reduce, site: Site) -> None:
    """A product, or whether any or all of some booleans hold."""
    (x,), axes, (start, combine) = site.operands, op.axes or (), _FOLDS[type(op)]
    if not (isinstance(op, ReduceProd) or x.dtype is DType.bool):
        raise DeclinedError(f"a reduction of {x.dtype} has no kernel")
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    sizes = [x.shape[axis] for axis in kept]
    rows = reshaped(site.emitter, x.transpose([*kept, *axes]), (*sizes, op.count(x.shape)))
    with recording() as xp:
        total = combine(xp.input("total", x.dtype), xp.input("element", x.dtype))
        step = {"total": total, "value": total}
        _scan(site, xp, rows, {"total": start}, step, site.plain_result().reshape(sizes))


def _scan(
    site: Site,
    xp: RoutineRecorder,
    source: View,
    start: Mapping[str, float],
    step: Mapping[str, Traced],
    result: View,
) -> None:
    first = {name: xp.constant(value, step[name].dtype) for name, value in start.items()}
    site.emitter.add(ScanTask(source, xp.routine(first), xp.routine(step), result))


LOWERINGS: Lowerings = {
    Cumulative: [as_running_totals],
    ArgMax: [as_running_best],
    **dict.fromkeys(_FOLDS, (as_last_total,)),
}
