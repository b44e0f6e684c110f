"""Reductions, running totals and the largest elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops import reduction as ops
from ...ops.reduction import Cumulative, ReduceProd, TopK
from . import Call, Data, Draw, Near, Sized, cases, edges, large, oracle, sized, stored, summed


def where(op: Any) -> dict[str, Any]:
    """NumPy's keywords for a reduction's attributes."""
    return {"axis": op.axes, "keepdims": op.keep_dims}


def count(op: Any, x: np.ndarray) -> np.ndarray:
    return np.asarray(np.ones(x.shape).sum(**where(op)))


@oracle(ops.ReduceSum)
def total(op: ops.ReduceSum, x: np.ndarray) -> Near:
    value, magnitude = x.sum(**where(op)), abs(x).sum(**where(op))
    return summed(value, magnitude, count(op, x), exact_if_whole=True)


@oracle(ops.ReduceMean)
def mean(op: ops.ReduceMean, x: np.ndarray) -> Near:
    n = count(op, x)
    return summed(x.sum(**where(op)) / n, abs(x).sum(**where(op)) / n, n)


@oracle(ops.ReduceMax, ops.ReduceMin)
def extreme(op: ops.ReduceMax | ops.ReduceMin, x: np.ndarray) -> Any:
    low, high = (-np.inf, np.inf) if x.dtype.kind == "f" else DType.of(x.dtype).limits
    if isinstance(op, ops.ReduceMax):
        return x.max(initial=low, **where(op))
    return x.min(initial=high, **where(op))


@oracle(ops.ArgMax)
def index_of_largest(op: ops.ArgMax, x: np.ndarray) -> np.ndarray:
    wins = (x == (x.min if op.smallest else x.max)(op.axis, keepdims=True)) | (x != x)
    rows = np.moveaxis(wins, op.axis, -1)
    places = np.arange(rows.shape[-1])
    last, first = np.where(rows, places, 0).max(-1), np.where(rows, places, places[-1]).min(-1)
    y = np.asarray(last if op.last else first)
    return np.expand_dims(y, op.axis) if op.keep_dims else y


def _sized_reduction(draw: Sized, kind: type[Any]) -> tuple[Any, Any, int]:
    """An op, the shape of its operand, and an axis that it reduces."""
    shape, axis = draw.shape_and_axis()
    if not issubclass(kind, ops.Reduce):
        return draw.op(kind, axis=axis), shape, axis
    also_first = len(shape) > 2 and draw.one_in(3)
    return draw.op(kind, axes=(0, axis) if also_first else (axis,)), shape, axis


# A shape, and the axes to reduce.
_NETWORK_REDUCTIONS = {
    "pixels": ((2, 1280, 7, 7), (2, 3)),
    "pixels_channels_last": ((1, 56, 56, 72), (1, 2)),
    "features": ((1, 128, 768), (2,)),
    "everything": ((67, 64, 33), (0, 1, 2)),
}


def reduction_cases(kind: type[Any], dtypes: Kind, *, adds: bool) -> None:
    """Declare cases for an op with `axes` or `axis`. One that `adds` gets no huge elements."""

    @cases(kind, dtypes)
    def small(draw: Draw) -> Call:
        shape = draw.shape()
        return Call(draw.op(kind, len(shape)), draw.terms(shape) if adds else draw.array(shape))

    @cases(kind, [DType.float32], share=0.125)
    def tiled(draw: Draw) -> Call:
        shape = draw.choice([(2, 67, 7, 7), (1, 28, 28, 40), (3, 1031)])
        return Call(draw.op(kind, len(shape)), draw.terms(shape))

    @sized(kind, dtypes, between=2)
    def lines(draw: Sized) -> Call:
        op, shape, axis = _sized_reduction(draw, kind)
        return Call(op, draw.terms(shape) if adds else draw.peaked(shape, axis))

    @large(kind, _NETWORK_REDUCTIONS)
    def layer(draw: Sized, row: tuple[tuple[int, ...], ...]) -> Call:
        shape, axes = row
        given = {"axes": axes} if issubclass(kind, ops.Reduce) else {"axis": axes[-1]}
        return Call(draw.op(kind, **given), draw.terms(shape))

    @edges(kind)
    def fixed(data: Data) -> dict[str, Call]:
        op = kind(axes=(0,)) if issubclass(kind, ops.Reduce) else kind(axis=0)
        x = data.weights((5, 67, 49))  # enough for a library's vector code
        x[2, ::7, ::5] = np.nan
        empty = data.weights((0, 3) if issubclass(kind, ops.Reduce) else (3, 0))
        return {"nan_among_many": Call(op, x), "no_elements": Call(op, empty)}


reduction_cases(ops.ReduceSum, Kind.NUMBER, adds=True)
reduction_cases(ops.ReduceMean, Kind.FLOAT, adds=True)
reduction_cases(ops.ReduceMax, Kind.REAL | Kind.BOOL, adds=False)
reduction_cases(ops.ReduceMin, Kind.REAL | Kind.BOOL, adds=False)
reduction_cases(ops.ArgMax, Kind.REAL, adds=False)


@edges(ops.ReduceSum)
def sums(data: Data) -> dict[str, Call]:
    return {
        "half_accumulates_in_float32": Call(ops.ReduceSum(axes=(0,)), np.ones((4096, 2), "f2")),
        "no_axes": Call(ops.ReduceSum(axes=()), data.weights((2, 3))),
    }


@edges(ops.ArgMax)
def ties(data: Data) -> dict[str, Call]:
    x = data.uniform((4, 37), 0, 2).round()
    return {"first_of_equals": Call(ops.ArgMax(), x), "last": Call(ops.ArgMax(last=True), x)}


def _factors(draw: Draw, shape: tuple[int, ...]) -> np.ndarray:
    """Numbers whose product does not overflow, in whatever order it is taken."""
    is_float = draw.dtype.kind is Kind.FLOAT
    return draw.uniform(shape, 0.9, 1.1) if is_float else draw.uniform(shape, 1, 3)


def _many_factors(draw: Sized, shape: Sequence[int]) -> np.ndarray:
    """Numbers of which thousands have a product that neither overflows nor becomes 0."""
    if draw.dtype.kind is not Kind.FLOAT:
        return np.asarray(draw.weights(shape) | 1)
    reach = min(0.1, 1 / math.sqrt(max(shape)))
    return stored(np.exp(draw.rng.uniform(-reach, reach, shape)), draw.dtype)


@oracle(ReduceProd)
def product(op: ReduceProd, x: np.ndarray) -> Near:
    return Near(x.prod(**where(op)), 2 + count(op, x))


@cases(ReduceProd, Kind.REAL)
def small(draw: Draw) -> Call:
    shape = draw.shape(0, 3)
    return Call(draw.op(ReduceProd, len(shape)), _factors(draw, shape))


@sized(ReduceProd, Kind.REAL)
def long_products(draw: Sized) -> Call:
    op, shape, _ = _sized_reduction(draw, ReduceProd)
    return Call(op, _many_factors(draw, shape))


@oracle(Cumulative)
def running_total(op: Cumulative, x: np.ndarray) -> Near:
    def totals(x: np.ndarray) -> np.ndarray:
        rows = np.moveaxis(x, op.axis, 0)
        rows = rows[::-1] if op.reverse else rows
        combine = np.add if op.function == "sum" else np.multiply
        y = np.concatenate([np.full_like(rows[:1], combine.identity), rows])
        reach = 1
        while reach < len(y):  # each round doubles how far back a total reaches
            y[reach:] = combine(y[reach:], y[:-reach])
            reach *= 2
        y = y[:-1] if op.exclusive else y[1:]
        return np.moveaxis(y[::-1] if op.reverse else y, 0, op.axis)

    return summed(totals(x), totals(abs(x)), x.shape[op.axis] ** (1 + (op.function == "prod")))


@cases(Cumulative, Kind.REAL)
def both_functions(draw: Draw) -> Call:
    shape = draw.shape(1)
    op = draw.op(Cumulative, len(shape))
    return Call(op, draw.terms(shape) if op.function == "sum" else _factors(draw, shape))


@sized(Cumulative, Kind.REAL, between=1)
def long_totals(draw: Sized) -> Call:
    shape, axis = draw.shape_and_axis()
    op = draw.op(Cumulative, axis=axis)
    return Call(op, draw.terms(shape) if op.function == "sum" else _many_factors(draw, shape))


@oracle(TopK)
def best(op: TopK, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.moveaxis(x, op.axis, -1)
    length = max(rows.shape[-1], 1)
    ranks = np.searchsorted(np.unique(rows), rows)  # NaN comes last
    keys = (ranks if op.smallest else -ranks) * length + np.arange(rows.shape[-1])
    found = np.moveaxis(np.sort(keys)[..., : op.k] % length, -1, op.axis)
    return np.take_along_axis(x, found, op.axis), found


@cases(TopK, Kind.REAL)
def with_ties(draw: Draw) -> Call:
    shape = draw.shape(1)
    axis = draw.axis(len(shape))
    op = draw.op(TopK, axis=axis, k=shape[axis] - draw.integer(0, max(shape[axis] - 1, 0)))
    return Call(op, draw.terms(shape), hosted=["k"] * draw.one_in(4))


@oracle(ops.Sum, ops.Mean)
def across_operands(op: ops.Sum, *parts: np.ndarray) -> Near:
    stacked = np.stack(np.broadcast_arrays(*parts))
    divisor = len(parts) if isinstance(op, ops.Mean) else 1
    total = stacked.sum(0) if divisor == 1 else stacked.sum(0) / divisor
    return summed(total, abs(stacked).sum(0) / divisor, len(parts))


def _declare_across_operands(kind: type[ops.Sum]) -> None:
    @cases(kind)
    def broadcast(draw: Draw) -> Call:
        shape = draw.shape()
        others = (draw.terms(draw.stretchable(shape)) for _ in range(draw.integer(0, 4)))
        return Call(kind(), draw.terms(shape), *others)

    @sized(kind, Kind.NUMBER if kind is ops.Sum else Kind.INEXACT)
    def many(draw: Sized) -> Call:
        count, shape = draw.long("operands", 256), draw.shape()
        return Call(kind(), *(draw.terms(shape) for _ in range(count or 3)))

    @edges(kind)
    def rounded_once(data: Data) -> dict[str, Call]:
        parts = (np.full(5, value, np.float16) for value in (6e4, 6e4, -6e4))
        return {"half_overflows_inside": Call(kind(), *parts)}


_declare_across_operands(ops.Sum)
_declare_across_operands(ops.Mean)


@sized(TopK, Kind.REAL, between=2)
def long_lines(draw: Sized) -> Call:
    k = draw.long("k")
    shape, axis = draw.shape_and_axis(along=k and k + 19)
    op = draw.op(TopK, axis=axis, k=k or min(draw.choice((2, 5, 40)), shape[axis] - 1))
    return Call(op, draw.peaked(shape, axis))


@edges(TopK)
def none_wanted(data: Data) -> dict[str, Call]:
    return {"none_wanted": Call(TopK(k=0), data.weights((3, 5)))}
