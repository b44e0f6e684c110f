"""Reductions, running totals and the largest elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ....framework import DType, Kind, Value
from ....ops import elementwise as ew
from ....ops.creation import Range
from ....ops.indexing import Concat
from ....ops.reduction import (
    ArgMax,
    Cumulative,
    Reduce,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProd,
    ReduceSum,
    TopK,
)
from ....ops.shape import Reshape, ShapeOf, vector_length
from ..source import SourceNode, reads
from .elementwise import cast_to
from .tensor import attribute_or_input

REDUCTIONS: dict[str, type[Reduce]] = {
    kind.__name__: kind for kind in (ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum)
}


def _reducer(node: SourceNode) -> Callable[..., Value]:
    """A function that applies a given Reduce class to a value, over the node's axes."""
    axes = attribute_or_input(node, "axes", 1, since=13 if node.op_type == "ReduceSum" else 18)
    is_noop, keeps = node.attribute("noop_with_empty_axes", 0), node.attribute("keepdims", 1)
    count = vector_length(axes.tensor) if isinstance(axes, Value) else len(axes or ())
    if isinstance(axes, Value) and count is None and not is_noop:
        axes = _all_if_empty(node, node.build(Reshape(shape=(-1,)), axes))
    if count == 0:
        axes = () if is_noop else None
    return lambda kind, x, keep_dims=keeps: node.hosted(kind, x, axes=axes, keep_dims=keep_dims)


def _all_if_empty(node: SourceNode, axes: Value) -> Value:
    """`axes`, or every axis of the first input if `axes` turns out to be empty at run time."""
    rank = node.build(ShapeOf(), node.build(ShapeOf(), node.input(0)))
    is_empty = node.apply(ew.Equal(), node.build(ShapeOf(), axes), 0)
    added = node.hosted(Range, limit=node.apply(ew.Select(), is_empty, rank, 0))
    return node.build(Concat(), cast_to(node, axes, DType.int64), added)


def _as_float(node: SourceNode, x: Value) -> Value:
    return cast_to(node, x, x.dtype.carrier if x.dtype.kind is Kind.FLOAT else DType.float64)


@reads(*REDUCTIONS)
def reduction(node: SourceNode) -> Value:
    x, kind = node.input(0), REDUCTIONS[node.op_type]
    operand = x if x.dtype.kind in kind.accepts else _as_float(node, x)
    return cast_to(node, _reducer(node)(kind, operand), x.dtype)


@reads("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum")
def sum_of_terms(node: SourceNode) -> Value:
    """Their function bodies exist only from opset 18, and would round each term of a half type."""
    x = node.input(0)
    last = {"ReduceL2": ew.Sqrt(), "ReduceLogSum": ew.Log()}.get(node.op_type)
    terms = _as_float(node, x) if last else cast_to(node, x, x.dtype.carrier)
    if node.op_type == "ReduceL1":
        terms = node.build(ew.Abs(), terms)
    elif node.op_type != "ReduceLogSum":
        terms = node.build(ew.Multiply(), terms, terms)
    total = _reducer(node)(ReduceSum, terms)
    return cast_to(node, node.build(last, total) if last else total, x.dtype)


@reads("ReduceLogSumExp")
def log_sum_exp(node: SourceNode) -> Value:
    """The largest element, if it is finite, is subtracted first, so that exp cannot overflow."""
    x, reduce = _as_float(node, node.input(0)), _reducer(node)
    peak = reduce(ReduceMax, x, True)
    is_finite = node.apply(ew.Less(), node.build(ew.Abs(), peak), math.inf)
    peak = node.apply(ew.Select(), is_finite, peak, 0)
    total = reduce(ReduceSum, node.build(ew.Exp(), node.build(ew.Subtract(), x, peak)))
    y = node.build(ew.Add(), node.build(ew.Log(), total), reduce(ReduceMax, peak))
    return cast_to(node, y, node.input(0).dtype)


@reads("ArgMax", "ArgMin")
def arg_max(node: SourceNode) -> Value:
    op = ArgMax(
        axis=node.attribute("axis", 0),
        keep_dims=node.attribute("keepdims", 1),
        last=node.attribute("select_last_index", 0),
        smallest=node.op_type == "ArgMin",
    )
    return node.build(op, node.input(0))


@reads("CumSum", "CumProd", since=11)
def cumulative(node: SourceNode) -> Value:
    flags = {name: node.attribute(name, 0) for name in ("exclusive", "reverse")}
    function = node.op_type.removeprefix("Cum")
    return node.hosted(Cumulative, node.input(0), function=function, axis=node.input(1), **flags)


@reads("TopK")
def top_k(node: SourceNode) -> Sequence[Value]:
    node.ignore("sorted")  # sorted=0 allows any order, and ours is always sorted
    k = node.input(1) if node.opset >= 10 else node.attribute("k")
    axis, smallest = node.attribute("axis", -1), not node.attribute("largest", 1)
    return node.build.hosted(TopK, node.input(0), k=k, axis=axis, smallest=smallest).outputs
