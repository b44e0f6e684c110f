"""Reductions, and the ops built on them: softmax and layer norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....codegen.moves import elementwise, reshaped
from ....codegen.schedule import Lowering
from ....codegen.tail import Tail
from ....codegen.views import View
from ....framework import Kind
from ....ops.elementwise import Divide
from ....ops.reduction import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from ..kernels.elementwise import ColumnReduce, RowFormula
from ..kernels.epilogue import grid
from ..schedule import Arguments, CpuSchedule, Task

_REDUCTIONS = {ReduceSum: "sum", ReduceMean: "sum", ReduceMax: "max", ReduceMin: "min"}
_RUN = 256  # elements combined in sequence: few enough for accuracy, and to share among threads
# A row this long is first folded to this width, which gives threads and vector units more to share.
_LONG_ROW, _FOLD = 4096, 64
_BLOCK = 256  # columns in a unit of work


def along_rows(schedule: CpuSchedule, x: View, tail: Tail) -> None:
    schedule.launch(*rows_task(schedule, x, tail))


def rows_task(schedule: CpuSchedule, x: View, tail: Tail) -> Task:
    """The first stage of `tail` is an op on axis 0 of one row. A unit is a row."""
    *lead, width = x.shape
    arguments: Arguments = {"width": width, "result.width": tail.result.shape[-1]}
    source = schedule.access("source", x, arguments, may_repeat=False)
    kernel = RowFormula(source, schedule.epilogue(tail, x.dtype, arguments, row_rank=1))
    vectors = math.prod(lead) * (2 + width // schedule.target.lanes)
    return Task(kernel, arguments, math.prod(lead), vectors * 4 * len(kernel.epilogue.formula))


def _down_columns(schedule: CpuSchedule, reduction: str, x: View, tail: Tail) -> None:
    """Reduce the last axis but one of `x`, whose columns are adjacent, to length 1."""
    *lead, count, width = x.shape
    runs = -(-count // _RUN)
    partial = Tail(View.new((*lead, runs, width), x.dtype)) if runs > 1 else tail
    units, sizes = grid(math.prod(lead) * runs, width, _BLOCK)
    arguments: Arguments = {**sizes, "runs": runs, "run": _RUN, "count": count}
    arguments["stride"] = x.strides[-2]
    source = schedule.access("source", x[..., 0, :], arguments, may_repeat=False)
    kernel = ColumnReduce(reduction, source, schedule.epilogue(partial, x.dtype, arguments))
    schedule.launch(kernel, arguments, units, 4 * x.array.size / schedule.target.lanes)
    if runs > 1:
        _down_columns(schedule, reduction, partial.result, tail)


def _emit_reduce(schedule: CpuSchedule, op: Reduce, inputs: Sequence[View], tail: Tail) -> None:
    (x,), axes = inputs, op.axes or ()
    count = op.count(x.shape)
    if count == 1:
        elementwise(schedule, reshaped(schedule, x, tail.result.shape), tail)
        return
    gone = sorted(axes, key=lambda axis: -abs(x.strides[axis]))
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    sizes = [x.shape[axis] for axis in kept]
    tail = tail.map(lambda view: view.reshape(sizes))
    if isinstance(op, ReduceMean):
        op, tail = (
            ReduceSum(),
            tail.after(Divide(), x.dtype, View.of(np.array(count, x.dtype.numpy))),
        )
    column = next((i for i, axis in enumerate(kept) if x.strides[axis] == 1), None)
    if column is None:
        rows = reshaped(schedule, x.transpose([*kept, *gone]), (*sizes, count))
        if count >= _LONG_ROW and count % _FOLD == 0 and rows.strides[-1] == 1:
            folded = Tail(View.new((*sizes, 1, _FOLD), x.dtype))
            _down_columns(
                schedule, _REDUCTIONS[type(op)], rows.reshape((*sizes, -1, _FOLD)), folded
            )
            rows = folded.result[..., 0, :]
        tail = tail.map(lambda view: view[..., None]).after(replace(op, axes=(0,)), x.dtype)
        along_rows(schedule, rows, tail)
        return
    last, width = kept.pop(column), sizes.pop(column)
    x = reshaped(schedule, x.transpose([*kept, *gone, last]), (*sizes, count, width))
    tail = tail.map(
        lambda view: view.map(lambda array: np.moveaxis(array, column, -1)[..., None, :])
    )
    _down_columns(schedule, _REDUCTIONS[type(op)], x, tail)


def _takes_reduce(op: Reduce, inputs: Sequence[View]) -> bool:
    dtype = inputs[0].dtype
    return dtype.kind in Kind.REAL and not dtype.is_narrow


LOWERINGS: dict[type, Lowering] = {
    **dict.fromkeys(_REDUCTIONS, Lowering(_emit_reduce, _takes_reduce)),
}
