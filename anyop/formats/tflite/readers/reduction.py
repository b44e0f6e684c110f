"""Reductions, running sums and the search for extremes."""

from __future__ import annotations

import numpy as np

from ....framework import DType, Kind, Value
from ....framework.op import normalize_axis
from ....ops import elementwise as ew
from ....ops import reduction as ops
from ....ops.indexing import Gather
from ....ops.support.fixed_point import split_scale
from .. import codes
from ..rounding import Kernels
from ..source import SourceNode, reads

#: Reductions that pick an element. They work on the raw codes, since the scale stays the same.
_SELECTING: dict[str, type[ops.Reduce]] = {
    "REDUCE_MAX": ops.ReduceMax,
    "REDUCE_ANY": ops.ReduceMax,
    "REDUCE_MIN": ops.ReduceMin,
    "REDUCE_ALL": ops.ReduceMin,
}


def _axes(node: SourceNode) -> list[int]:
    return sorted({normalize_axis(axis, node.rank(0)) for axis in node.ints(1)})


def _reduced(node: SourceNode, kind: type[ops.Reduce], x: Value) -> Value:
    axes = node.input(1) if node.input(1).constant is None else _axes(node)
    return node.hosted(kind, x, axes=axes, keep_dims=node.option("keep_dims"))


@reads(*_SELECTING)
def extreme(node: SourceNode) -> Value:
    return _reduced(node, _SELECTING[node.op_type], node.input(0))


@reads("REDUCE_PROD")
def product(node: SourceNode) -> Value:
    node.refuse_codes()
    return _reduced(node, ops.ReduceProd, node.input(0))


@reads("SUM")
def total(node: SourceNode) -> Value:
    if not node.is_quantized:
        return _reduced(node, ops.ReduceSum, node.input(0))
    sums = _reduced(node, ops.ReduceSum, codes.centred(node, 0))
    return codes.requantized(node, sums, codes.ratio(node))


@reads("MEAN")
def mean(node: SourceNode) -> Value:
    x = node.input(0)
    if x.dtype.kind is Kind.FLOAT:
        return _reduced(node, ops.ReduceMean, x)
    lengths = node.vector(1, *(node.length(0, axis) for axis in _axes(node)))
    count = node(ew.Maximum(), node(ops.ReduceProd(), lengths), 1)
    if not node.is_quantized:
        return node(ew.Divide(), _reduced(node, ops.ReduceSum, x), node.cast(count, x.dtype))
    sums = _reduced(node, ops.ReduceSum, codes.centred(node, 0))
    if node.kernels is Kernels.XNNPACK:
        scale = node(ew.Divide(), float(codes.ratio(node)), node.cast(count, DType.float32))
        return codes.requantized_by(node, sums, [scale, None], "fp32")
    # TFLite folds the division into the scale. With bits = floor(log2(count)), within limits:
    #   multiplier = (multiplier << bits) // count,  shift = shift - bits
    # The count may only be known at run time, so the logarithm counts the powers of 2 up to it.
    multiplier, shift = (int(part or 0) for part in split_scale(codes.ratio(node), "double")[:2])
    powers = node.constant(2 ** np.arange(min(31 + shift, 32) + 1), DType.int64)
    is_within = node.cast(node(ew.LessEqual(), powers, count), DType.int64)
    bits = node(ew.Subtract(), node(ops.ReduceSum(), is_within), 1)
    widened = node(ew.Multiply(), node(Gather(), powers, bits), multiplier)
    parts = node(ew.Divide(), widened, count), node(ew.Subtract(), shift, bits)
    return codes.requantized_by(node, sums, [node.cast(each, DType.int32) for each in parts])


@reads("ARG_MAX", "ARG_MIN")
def arg_max(node: SourceNode) -> Value:
    node.ignore("output_type")  # the result says it too
    x = node.input(0)
    op = ops.ArgMax.of(axis=node.integer(1), smallest=node.op_type == "ARG_MIN")
    indices = node(op, node.cast(x, DType.uint8) if x.dtype is DType.bool else x)
    return node.cast(indices, node.result.dtype)


@reads("TOPK_V2")
def top_k(node: SourceNode) -> list[Value]:
    values, indices = node.build.hosted(ops.TopK, node.input(0), k=node.input(1)).outputs
    return [values, node.cast(indices, node.operator.outputs[-1].dtype)]


@reads("CUMSUM")
def cumulative_sum(node: SourceNode) -> Value:
    node.refuse_codes()
    order = {name: node.option(name) for name in ("exclusive", "reverse")}
    return node.hosted(ops.Cumulative, node.input(0), axis=node.input(1), **order)
