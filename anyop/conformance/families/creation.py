"""Ranges and random draws."""

from __future__ import annotations

import numpy as np

from ...framework import DType, Kind
from ...ops.creation import Random, Range
from . import Call, Draw, Near, cases, oracle


@oracle(Range)
def count_up(op: Range) -> Near:
    values: list[float] = []
    while ((value := op.start + len(values) * op.delta) - op.limit) * op.delta < 0:
        values.append(value)
    return Near(np.array(values), 0)


@cases(Range, [DType.float32, DType.int64, DType.int32, DType.float16], share=0.5)
def both_ways(draw: Draw) -> Call:
    unit = 0.25 if draw.dtype.kind is Kind.FLOAT else 1
    start, limit = (unit * draw.integer(-20, 20) for _ in range(2))
    return Call(
        Range(start=start, limit=limit, delta=unit * draw.choice((1, -1, 3, -7)), dtype=draw.dtype)
    )


@oracle(Random)
def bounds(op: Random) -> Near:
    middle, reach = (0.5, 0.5) if op.distribution == "uniform" else (0.0, 8.0)
    return Near(np.full(op.shape, middle), 0, slack=reach)


@cases(Random, share=0.5)
def draws(draw: Draw) -> Call:
    return Call(draw.op(Random, shape=draw.shape(), dtype=draw.dtype))
