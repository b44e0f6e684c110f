"""Normalisations and the softmax family."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import DType, Op, Value
from ....framework.errors import ShapeError
from ....ops.elementwise import Abs, Equal, Pow, Select, Sqrt
from ....ops.normalization import (
    BatchNorm,
    LayerNorm,
    LocalResponseNorm,
    LogSoftmax,
    RMSNorm,
    Softmax,
)
from ....ops.reduction import ArgMax, ReduceMean, ReduceSum
from ....ops.shape import Flatten, Reshape, ShapeOf
from ....ops.support.terms import Term
from ....ops.training.normalization import moments
from ..source import Results, SourceNode, reads
from ..tensors import read_dtype
from .elementwise import cast_to
from .indexing import positions


@reads("BatchNormalization", since=7)
def batch_norm(node: SourceNode) -> Results:
    op = BatchNorm(epsilon=node.attribute("epsilon", 1e-5))
    x, gamma, beta, *running = (node.term(i) for i in range(5))
    momentum = node.attribute("momentum", 0.9)
    if not node.choice("spatial", 1, [0, 1]):  # statistics per element instead of per channel
        vectors = (each.apply(Reshape(shape=(-1,))) for each in (gamma, beta, *running))
        y = x.apply(Flatten()).apply(op, *vectors)
        return [node.hosted(Reshape, y.value, shape=x.apply(ShapeOf()).value)]
    if not node.attribute("training_mode", 0):
        return [x.apply(op, gamma, beta, *running)]
    measured = moments(x.wide, (0, *range(2, node.rank())))
    updated = (
        old * momentum + new.cast(old.dtype) * (1 - momentum)
        for old, new in zip(running, measured, strict=True)
    )
    return [x.apply(op, gamma, beta, *measured), *updated]


@reads("InstanceNormalization", since=6)
def instance_norm(node: SourceNode) -> Term:
    op = LayerNorm(begin_norm_axis=2, epsilon=node.attribute("epsilon", 1e-5))
    scale, shift = (node.term(i).along(1, node.rank()) for i in (1, 2))
    return node.term(0).apply(op) * scale + shift


@reads("GroupNormalization", since=18)
def group_norm(node: SourceNode) -> Term:
    """Until opset 21 the scale and the shift have an entry for each group, not for each channel."""
    x, groups = node.term(0), node.attribute("num_groups")
    channels = x.type.dims(2)[1] if x.type.rank not in (0, 1) else 0
    if groups < 1 or channels == 0 or (isinstance(channels, int) and channels % groups):
        raise ShapeError(f"the channels of {x.type} do not make {groups} groups")
    op = LayerNorm(begin_norm_axis=2, epsilon=node.attribute("epsilon", 1e-5))
    is_wide = node.opset >= 21 and stash_type(node) is DType.float64
    grouped = x.apply(Reshape(shape=(0, groups, -1), special_zero=True))
    y = grouped.cast(DType.float64 if is_wide else x.dtype).apply(op).cast(x.dtype)
    if node.opset < 21:
        y = y * node.term(1).along(1, 3) + node.term(2).along(1, 3)
    y = y.hosted(Reshape, y, shape=x.apply(ShapeOf()))
    if node.opset < 21:
        return y
    return y * node.term(1).along(1, node.rank()) + node.term(2).along(1, node.rank())


@reads("LayerNormalization", since=17)
def layer_norm(node: SourceNode) -> list[Term]:
    x, gamma, beta = node.term(0), node.term(1), node.optional_term(2)
    op = LayerNorm(
        begin_norm_axis=node.attribute("axis", -1), epsilon=node.attribute("epsilon", 1e-5)
    )
    stash = stash_type(node)
    first = op.begin_norm_axis
    count = -first if first < 0 else (x.type.rank or 0) - first  # of the normalised axes
    ranks = [each.type.rank for each in (gamma, beta) if each]
    if all(rank is not None and rank <= count for rank in ranks):
        y = x.apply(op, gamma, beta)
    else:  # gamma or beta may vary along the leading axes too, which LayerNorm does not allow
        y = x.apply(op) * gamma + beta if beta else x.apply(op) * gamma
    if not (node.wants(1) or node.wants(2)):
        return [y]
    return [y, *(each.cast(stash) for each in statistics(op, x.wide))]


def statistics(op: LayerNorm, x: Term) -> tuple[Term, Term]:
    """The mean and the reciprocal of the standard deviation, with the rank of x."""
    axes = tuple(range(x.axis(op.begin_norm_axis), x.rank))
    mean, variance = (each.unsqueeze(*axes) for each in moments(x, axes))
    return mean, 1 / (variance + op.epsilon).apply(Sqrt())


@reads("RMSNormalization", since=23)
def rms_norm(node: SourceNode) -> Term:
    x, gamma = node.term(0), node.term(1)
    if stash_type(node) is DType.float64:
        x = x.cast(DType.float64)
    elif x.dtype is not gamma.dtype:  # the result has the type of gamma
        x = x.wide
    return x.apply(rms_norm_op(node), gamma).cast(gamma.dtype)


def rms_norm_op(node: SourceNode) -> RMSNorm:
    axis, epsilon = node.attribute("axis", -1), node.attribute("epsilon", 1e-5)
    return RMSNorm(begin_norm_axis=axis, epsilon=epsilon)


def stash_type(node: SourceNode) -> DType:
    """The dtype in which the node returns its statistics. We compute them in float32 or wider."""
    return read_dtype(node.attribute("stash_type", 1))


def standardize(
    node: SourceNode, axes: Sequence[int] | None, *, scales: bool = True, epsilon: float = 1e-9
) -> Term:
    """The first input minus its mean over `axes`, and if `scales` divided by its deviation."""
    x, mean = node.term(0), ReduceMean.of(axes=axes, keep_dims=True)
    y = x.wide - x.wide.apply(mean)
    if scales:
        y = y / ((y * y).apply(mean).apply(Sqrt()) + epsilon)
    return y.cast(x.dtype)


@reads("MeanVarianceNormalization", since=9)
def mean_variance_normalization(node: SourceNode) -> Term:
    """The schema's function body is not used: it adds a float32 epsilon to any input type."""
    axes = node.attribute("axes", (0, 2, 3)) or None
    return standardize(node, axes, epsilon=node.attribute("epsilon", 1e-9))


@reads("LRN")
def local_response_norm(node: SourceNode) -> Value:
    op = LocalResponseNorm(
        size=node.attribute("size"),
        alpha=node.attribute("alpha", 1e-4),
        beta=node.attribute("beta", 0.75),
        bias=node.attribute("bias", 1.0),
    )
    return node.build(op, node.input(0))


def _norm(x: Term, axes: Sequence[int], p: int) -> Term:
    total = ReduceSum.of(axes=axes, keep_dims=True)
    if p == 2:
        return (x * x).apply(total).apply(Sqrt())
    return x.apply(Abs()).apply(Pow(), p).apply(total).apply(Pow(), 1 / p)


@reads("GlobalLpPool", since=2)
def global_lp_pool(node: SourceNode) -> Term:
    x = node.term(0)
    return _norm(x.wide, range(2, node.rank()), node.choice("p", 2, range(1, 2**31))).cast(x.dtype)


@reads("LpNormalization")
def lp_normalization(node: SourceNode) -> Term:
    x = node.term(0).wide
    norm = _norm(x, [node.attribute("axis", -1)], node.choice("p", 2, [1, 2]))
    divisor = norm.apply(Equal(), 0).apply(Select(), norm.constant(1), norm)
    return (x / divisor).cast(node.input(0).dtype)


def _softmax(node: SourceNode, x: Value, axis: int) -> Value:
    if node.op_type == "Hardmax":
        largest = node.build(ArgMax(axis=axis, keep_dims=True), x)
        return cast_to(node, node.build(Equal(), largest, positions(node, x, axis)), x.dtype)
    op: Op = Softmax(axis=axis) if node.op_type == "Softmax" else LogSoftmax(axis=axis)
    return node.build(op, x)


@reads("Softmax", "LogSoftmax", "Hardmax")
def softmax_of_trailing_axes(node: SourceNode) -> Value:
    """Before opset 13, these ops treat all the axes from `axis` on as one."""
    x, axis = node.input(0), node.attribute("axis", 1)
    if axis == -1 or axis + 1 == x.rank:
        return _softmax(node, x, -1)
    rows = _softmax(node, node.build(Flatten(axis=axis), x), -1)
    return node.hosted(Reshape, rows, shape=node.build(ShapeOf(), x))


@reads("Softmax", "LogSoftmax", "Hardmax", since=13)
def softmax(node: SourceNode) -> Value:
    return _softmax(node, node.input(0), node.attribute("axis", -1))
