"""Zero points. Kernels multiply raw input codes, and the difference is made up once per column."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..framework import DType
from ..ops.elementwise import Add, Cast, Multiply, Subtract
from .moves import elementwise
from .schedule import Schedule
from .tail import Tail
from .tracing import Stage
from .views import View


def are_constant(views: Sequence[View | None]) -> bool:
    return all(view is None or view.values is not None for view in views)


def centred(weights: View, zp: np.ndarray | None, source: View | None) -> View:
    """Constant weights less `zp`, which came from `source`, as int8 if they fit and else int16."""

    def make() -> View:
        if zp is None or not zp.any():
            values = weights.array
        else:
            values = weights.array.astype(np.int16) - zp
        fits = values.min() >= -128 and values.max() <= 127
        return View.of(values.astype(np.int8 if fits else np.int16, copy=False))

    view: View = weights.derive(("centred", source and source.key), make)
    return view


def less_zero_point(
    schedule: Schedule,
    tail: Tail,
    weights: View,
    shape: Sequence[int],
    zp: View | None,
    shift: int = 0,
) -> Tail:
    """`tail` for sums that were taken over codes + `shift` instead of codes - `zp`.

    `weights` is [matrix, *depth, column], and its sums over the depth broadcast in `shape`.
    """
    depth = tuple(range(1, len(weights.shape) - 1))
    sums = weights.derive("sums", lambda: weights.array.sum(depth, np.int32)).reshape(shape)
    if zp is not None and zp.values is None:
        excess = View.new(np.broadcast_shapes(zp.shape, shape), DType.int32)
        scale = Tail(excess).after(Multiply(), DType.int32, View.of(sums))
        elementwise(schedule, zp, scale.after(Cast(dtype=DType.int32), DType.int32))
        tail, zp = tail.after(Subtract(), DType.int32, excess), None
    offset = np.asarray(shift if zp is None else zp.array.astype(np.int32) + shift, np.int32)
    return plus(tail, View.of(np.asarray(-offset * sums))) if offset.any() else tail


def plus(tail: Tail, bias: View) -> Tail:
    """`tail` after adding `bias`. Integer constants that are added in a row become one."""
    stage = Stage.of(Add(), bias.dtype, 1)
    if bias.dtype is DType.int32 and tail.stages[:1] == (stage,):
        other = tail.operands[0]
        if are_constant([bias, other]):
            tail = Tail(tail.result, tail.stages[1:], tail.operands[1:])
            bias = View.of(other.distinct + bias.array)
    return tail.after_stage(stage, [bias])
