"""Softmax and layer norm, whose bodies are traced along a row, and the scores of attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..framework import DType
from ..ops.elementwise import Add, Multiply
from ..ops.linear import Attention
from ..ops.normalization import LayerNorm, Softmax
from .moves import reshaped, reshaped_tail
from .schedule import Lowering, Schedule
from .tail import Tail
from .tracing import Link, Stage
from .views import View


def _emit_softmax(schedule: Schedule, op: Softmax, inputs: Sequence[View], tail: Tail) -> None:
    def axis_last(view: View) -> View:
        return view.map(lambda array: np.moveaxis(array, op.axis, -1))

    (x,) = inputs
    schedule.along_rows(axis_last(x), tail.map(axis_last).after(Softmax(axis=0), x.dtype))


def _emit_layer_norm(schedule: Schedule, op: LayerNorm, inputs: Sequence[Any], tail: Tail) -> None:
    x, gamma, beta = inputs
    lead, row = x.shape[: op.begin_norm_axis], x.shape[op.begin_norm_axis :]
    shape = (*lead, math.prod(row))
    vectors = [reshaped(schedule, v.broadcast_to(row), shape[-1:]) for v in (gamma, beta) if v]
    arguments = (0, gamma and 1, beta and len(vectors))
    stage = Stage((Link(replace(op, begin_norm_axis=0), arguments, x.dtype),), len(vectors))
    with reshaped_tail(schedule, tail, shape, x.dtype) as merged:
        schedule.along_rows(reshaped(schedule, x, shape), merged.after_stage(stage, vectors))


def scaled_and_masked(op: Attention, mask: View | None, scores: Tail) -> Tail:
    """The tail of the product of the queries and the keys."""
    dtype = scores.result.dtype
    masked = scores.after(Add(), dtype, mask) if mask else scores
    return masked.after(Multiply(), dtype, View.of(np.array(op.scale, dtype.numpy)))


def _takes_float32(op: object, inputs: Sequence[Any]) -> bool:
    return all(view is None or view.dtype is DType.float32 for view in inputs)


def takes_attention(op: Attention, inputs: Sequence[Any]) -> bool:
    query, key, _, mask = inputs
    lengths = query.shape[-2], key.shape[-2]
    is_stretched = mask and np.broadcast_shapes(mask.shape[-2:], lengths) != lengths
    return _takes_float32(op, inputs) and not is_stretched


LOWERINGS: dict[type, Lowering] = {
    Softmax: Lowering(_emit_softmax, _takes_float32),
    LayerNorm: Lowering(_emit_layer_norm, _takes_float32),
}
