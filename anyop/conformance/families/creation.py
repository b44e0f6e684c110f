"""Ranges and random draws."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...framework import DType, Kind
from ...ops.creation import Random, Range
from ...ops.indexing import Slice
from ...ops.reduction import ReduceMean
from ...ops.support.terms import GraphTerm, Term
from ..tolerance import sampled
from . import FLOATS, Call, Draw, Formula, Near, Sized, cases, large, oracle, sized


@oracle(Range)
def count_up(op: Range) -> Near:
    values = op.start + np.arange(abs(op.limit - op.start) // abs(op.delta) + 1) * op.delta
    return Near(values[(values - op.limit) * op.delta < 0], 0)


@cases(Range, [DType.float32, DType.int64, DType.int32, DType.float16], share=0.5)
def both_ways(draw: Draw) -> Call:
    unit = 0.25 if draw.dtype.kind is Kind.FLOAT else 1
    start, limit = (unit * draw.integer(-20, 20) for _ in range(2))
    return Call(
        Range(start=start, limit=limit, delta=unit * draw.choice((1, -1, 3, -7)), dtype=draw.dtype)
    )


@sized(Range, [DType.float32, DType.int64, DType.int32, DType.float64, DType.int16])
def long_ranges(draw: Sized) -> Call:
    start, delta = draw.integer(-20, 20), draw.choice((1, -1, 3))
    limit = start + delta * draw.sizes("length")[0]
    return Call(Range(start=start, limit=limit, delta=delta, dtype=draw.dtype))


@oracle(Random)
def bounds(op: Random) -> Near:
    middle, reach = (0.5, 0.5) if op.distribution == "uniform" else (0.0, 8.0)
    return Near(np.full(op.shape, middle), 0, slack=reach)


@cases(Random, share=0.5)
def draws(draw: Draw) -> Call:
    return Call(draw.op(Random, shape=draw.shape(), dtype=draw.dtype))


_SAMPLES = 2**16
_LAGS = (1, 2, 3, 4, 8, 256, 4096, _SAMPLES // 2)
_DISTRIBUTIONS = {
    f"{distribution}_{dtype}{'_seeded' * (seed is not None)}": (distribution, dtype, seed)
    for distribution in ("uniform", "normal")
    for dtype, seed in (*((each, None) for each in FLOATS), (DType.float32, 7))
}


@large(Random, _DISTRIBUTIONS)
def distribution(draw: Sized, row: tuple[str, DType, int | None]) -> Formula:
    """Tests the distribution of the draws, and their independence.

    It measures the share of draws below each of several levels. It also measures how often two
    draws are both below the median, which must be 1/4: two of one op at a fixed distance, and two
    of different ops.
    """
    name, dtype, seed = row
    op = Random.of(shape=_SAMPLES, distribution=name, dtype=dtype, seed=seed)
    other = replace(op, seed=seed and seed + 1)
    if name == "uniform":
        levels, median = np.array([0, 2**-8, 2**-5, *np.arange(1, 9) / 8, 1 - 2**-5]), 0.5
    else:
        levels, median = np.arange(-7, 8) / 2, 0.0

    def measure(levels: Term) -> tuple[Term, ...]:
        assert isinstance(levels, GraphTerm)
        x, y = (
            replace(levels, value=levels.build(each)).cast(levels.dtype) for each in (op, other)
        )
        low, other_low = ((each < median).cast(levels.dtype) for each in (x, y))
        pairs = [
            low.apply(Slice.of(starts=lag, ends=_SAMPLES))
            * low.apply(Slice.of(starts=0, ends=-lag))
            for lag in _LAGS
        ]
        events = ((x < levels).cast(levels.dtype), *pairs, low * other_low)
        return tuple(each.apply(ReduceMean(axes=(-1,))) for each in events)

    def chances(levels: np.ndarray) -> tuple[Near, ...]:
        # Draws are rounded to the dtype. One ends up below a level if it was below the midpoint
        # between that level and the value before it.
        edges = levels[:, 0].astype(dtype.numpy)
        edges = (edges + np.nextafter(edges, np.full_like(edges, -99)).astype(float)) / 2
        if name == "uniform":
            below = np.where(levels[:, 0] == 1, 1, edges.clip(0))
        else:
            below = np.array([(1 + math.erf(each / math.sqrt(2))) / 2 for each in edges])
        # Pairs overlap, so only every other one is independent.
        both = [sampled(np.array(0.25), (_SAMPLES - lag) // 2) for lag in (*_LAGS, 0)]
        return sampled(below, _SAMPLES), *both

    return Formula(measure, [levels[:, None].astype(np.float32)], chances)
