"""Reductions, and the ops built on them: softmax, layer norm and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....framework import DType, Kind, TensorType
from ....ops.elementwise import Add, Divide, Multiply
from ....ops.linear import Attention
from ....ops.normalization import LayerNorm, Softmax
from ....ops.reduction import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from ...tracing import Link, Stage
from ..kernels.elementwise import ColumnReduce, RowFormula
from ..kernels.epilogue import grid
from ..schedule import Arguments, Schedule
from ..views import View
from .moves import elementwise, reshaped, reshaped_tail
from .products import matmul
from .tail import Lowering, Tail, access

_REDUCTIONS = {ReduceSum: "sum", ReduceMean: "sum", ReduceMax: "max", ReduceMin: "min"}
_RUN = 256  # elements combined in sequence: few enough for accuracy, and to share among threads
_BLOCK = 256  # columns in a unit of work


def _along_rows(schedule: Schedule, x: View, tail: Tail) -> None:
    """The first stage of `tail` is an op on axis 0 of one row."""
    *lead, width = x.shape
    arguments: Arguments = {"width": width, "result.width": tail.result.shape[-1]}
    source = access(schedule, "source", x, arguments, may_repeat=False)
    kernel = RowFormula(source, tail.epilogue(schedule, x.dtype, arguments, row_rank=1))
    vectors = math.prod(lead) * (2 + width // schedule.target.lanes)
    schedule.launch(kernel, arguments, math.prod(lead), vectors * 4 * len(kernel.epilogue.formula))


def _down_columns(schedule: Schedule, reduction: str, x: View, tail: Tail) -> None:
    """Reduce the last axis but one of `x`, whose columns are adjacent, to length 1."""
    *lead, count, width = x.shape
    runs = -(-count // _RUN)
    partial = Tail(View.new((*lead, runs, width), x.dtype)) if runs > 1 else tail
    units, sizes = grid(math.prod(lead) * runs, width, _BLOCK)
    arguments: Arguments = {**sizes, "runs": runs, "run": _RUN, "count": count}
    arguments["stride"] = x.strides[-2]
    source = access(schedule, "source", x[..., 0, :], arguments, may_repeat=False)
    kernel = ColumnReduce(reduction, source, partial.epilogue(schedule, x.dtype, arguments))
    schedule.launch(kernel, arguments, units, 4 * x.array.size / schedule.target.lanes)
    if runs > 1:
        _down_columns(schedule, reduction, partial.result, tail)


def _emit_reduce(schedule: Schedule, op: Reduce, inputs: Sequence[View], tail: Tail) -> None:
    (x,), axes = inputs, op.axes or ()
    count = op.count(x.shape)
    if count == 1:
        elementwise(schedule, reshaped(schedule, x, tail.result.shape), tail)
        return
    gone = sorted(axes, key=lambda axis: -abs(x.strides[axis]))
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    sizes = [x.shape[axis] for axis in kept]
    tail = tail.map(lambda view: view.reshape(sizes))
    column = next((i for i, axis in enumerate(kept) if x.strides[axis] == 1), None)
    if column is None:
        rows = reshaped(schedule, x.transpose([*kept, *gone]), (*sizes, count))
        tail = tail.map(lambda view: view[..., None]).after(replace(op, axes=(0,)), x.dtype)
        _along_rows(schedule, rows, tail)
        return
    if isinstance(op, ReduceMean):
        tail = tail.after(Divide(), x.dtype, View.of(np.array(count, x.dtype.numpy)))
    last, width = kept.pop(column), sizes.pop(column)
    x = reshaped(schedule, x.transpose([*kept, *gone, last]), (*sizes, count, width))
    tail = tail.map(
        lambda view: view.map(lambda array: np.moveaxis(array, column, -1)[..., None, :])
    )
    _down_columns(schedule, _REDUCTIONS[type(op)], x, tail)


def _emit_softmax(schedule: Schedule, op: Softmax, inputs: Sequence[View], tail: Tail) -> None:
    def axis_last(view: View) -> View:
        return view.map(lambda array: np.moveaxis(array, op.axis, -1))

    (x,) = inputs
    _along_rows(schedule, axis_last(x), tail.map(axis_last).after(Softmax(axis=0), x.dtype))


def _emit_layer_norm(schedule: Schedule, op: LayerNorm, inputs: Sequence[Any], tail: Tail) -> None:
    x, gamma, beta = inputs
    lead, row = x.shape[: op.begin_norm_axis], x.shape[op.begin_norm_axis :]
    shape = (*lead, math.prod(row))
    vectors = [reshaped(schedule, v.broadcast_to(row), shape[-1:]) for v in (gamma, beta) if v]
    arguments = (0, gamma and 1, beta and len(vectors))
    stage = Stage((Link(replace(op, begin_norm_axis=0), arguments, x.dtype),), len(vectors))
    with reshaped_tail(schedule, tail, shape, x.dtype) as merged:
        _along_rows(schedule, reshaped(schedule, x, shape), merged.after_stage(stage, vectors))


def _emit_attention(schedule: Schedule, op: Attention, inputs: Sequence[Any], tail: Tail) -> None:
    query, key, value, mask = inputs
    dtype = query.dtype
    shape: Any = op.scores(*(view and TensorType(dtype, view.shape) for view in (query, key, mask)))
    scores, weights = Tail(View.new(shape, dtype)), Tail(View.new(shape, dtype))
    masked = scores.after(Add(), dtype, mask) if mask else scores
    scaled = masked.after(Multiply(), dtype, View.of(np.array(op.scale, dtype.numpy)))
    matmul(schedule, query, key.map(np.matrix_transpose), scaled)
    _along_rows(schedule, scores.result, weights.after(Softmax(axis=0), dtype))
    matmul(schedule, weights.result, value, tail)


def _takes_float32(op: object, inputs: Sequence[Any]) -> bool:
    return all(view is None or view.dtype is DType.float32 for view in inputs)


def _takes_attention(op: Attention, inputs: Sequence[Any]) -> bool:
    query, key, _, mask = inputs
    lengths = query.shape[-2], key.shape[-2]
    is_stretched = mask and np.broadcast_shapes(mask.shape[-2:], lengths) != lengths
    return _takes_float32(op, inputs) and not is_stretched


def _takes_reduce(op: Reduce, inputs: Sequence[View]) -> bool:
    dtype = inputs[0].dtype
    return dtype.kind in Kind.REAL and not dtype.is_narrow


LOWERINGS: dict[type, Lowering] = {
    **dict.fromkeys(_REDUCTIONS, Lowering(_emit_reduce, _takes_reduce)),
    Softmax: Lowering(_emit_softmax, _takes_float32),
    LayerNorm: Lowering(_emit_layer_norm, _takes_float32),
    Attention: Lowering(_emit_attention, _takes_attention),
}
