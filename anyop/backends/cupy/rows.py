"""Reductions, and the ops built on them: softmax and layer norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ...codegen import rows as shared
from ...codegen.moves import elementwise, reshaped
from ...codegen.schedule import Lowering, Schedule
from ...codegen.tail import Tail
from ...codegen.views import View
from ...framework import Kind
from ...ops.normalization import LayerNorm, Softmax
from ...ops.reduction import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from .kernels.arguments import integer, tensor
from .kernels.source import THREADS
from .launch import launch, with_flat_rows

_WARP = 32
_LONGEST_ROW = 1 << 16  # one block reduces a row; CuPy spreads a longer one over the device


def along_rows(schedule: Schedule, x: View, tail: Tail) -> None:
    """The first stage of `tail` is an op on axis 0 of one row."""
    tail, (x,) = with_flat_rows(tail, x)
    rows, width = math.prod(x.shape[:-1]), x.shape[-1]
    is_interleaved = abs(x.strides[-1]) > 1
    if is_interleaved:
        team = 1 if width <= _WARP else THREADS // _WARP
    else:
        team = _WARP if width <= 4 * THREADS else THREADS
    settings = {"LANES": 1, "TEAM": team, "INTERLEAVED": int(is_interleaved)}
    arguments = {
        "source": tensor(x, 1),
        "rows": integer(rows),
        "width": integer(width),
        "columns": integer(tail.result.shape[-1]),
    }
    blocks = -(-rows * team // THREADS)
    schedule.steps.append(launch("along_rows", blocks, settings, arguments, x.dtype.carrier, tail))


def _emit_reduce(schedule: Schedule, op: Reduce, inputs: Sequence[View], tail: Tail) -> None:
    (x,), axes = inputs, op.axes or ()
    count = op.count(x.shape)
    if count == 1:
        elementwise(schedule, reshaped(schedule, x, tail.result.shape), tail)
        return
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    gone = sorted(axes, key=lambda axis: -abs(x.strides[axis]))
    sizes = [x.shape[axis] for axis in kept]
    rows = reshaped(schedule, x.transpose([*kept, *gone]), (*sizes, count))
    tail = tail.map(lambda view: view.reshape((*sizes, 1)))
    along_rows(schedule, rows, tail.after(replace(op, axes=(0,)), x.dtype))


def _takes_reduce(op: Reduce, inputs: Sequence[View]) -> bool:
    return inputs[0].dtype.kind in Kind.REAL and op.count(inputs[0].shape) <= _LONGEST_ROW


def _takes_any(op: object, inputs: Sequence[View | None]) -> bool:
    return True


LOWERINGS: dict[type, Lowering] = {
    **dict.fromkeys(
        (ReduceSum, ReduceMean, ReduceMax, ReduceMin), Lowering(_emit_reduce, _takes_reduce)
    ),
    Softmax: shared.LOWERINGS[Softmax]._replace(takes=_takes_any),
    LayerNorm: shared.LOWERINGS[LayerNorm]._replace(takes=_takes_any),
}
