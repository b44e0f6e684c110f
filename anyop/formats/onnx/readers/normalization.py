"""Normalisations and the softmax family."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import Op, Value
from ....ops.elementwise import Abs, Add, Divide, Equal, Multiply, Pow, Select, Sqrt, Subtract
from ....ops.normalization import BatchNorm, LayerNorm, LogSoftmax, Softmax
from ....ops.pooling import AvgPool
from ....ops.reduction import ArgMax, ReduceMean, ReduceSum
from ....ops.shape import Flatten, Reshape, ShapeOf, Squeeze, Unsqueeze
from ..source import SourceNode, reads
from ..tensors import read_dtype
from .elementwise import cast_to
from .indexing import along, positions


def _moments(node: SourceNode, average: ReduceMean) -> tuple[Value, Value]:
    """The mean and variance of the first input, in its carrier."""
    x = cast_to(node, node.input(0), node.input(0).dtype.carrier)
    mean = node.build(average, x)
    centred = node.build(Subtract(), x, mean)
    return mean, node.build(average, node.build(Multiply(), centred, centred))


@reads("BatchNormalization", since=7)
def batch_norm(node: SourceNode) -> list[Value]:
    node.choice("spatial", 1, [1])
    op = BatchNorm(epsilon=node.attribute("epsilon", 1e-5))
    x, gamma, beta, *running = (node.input(i) for i in range(5))
    momentum = node.attribute("momentum", 0.9)
    if not node.attribute("training_mode", 0):
        return [node.build(op, x, gamma, beta, *running)]
    moments = _moments(node, ReduceMean(axes=(0, *range(2, node.rank())), keep_dims=True))
    mean, variance = (node.build(Reshape(shape=(-1,)), each) for each in moments)
    results = [node.build(op, x, gamma, beta, mean, variance)]
    for old, new in zip(running, (mean, variance), strict=True):
        share = node.apply(Multiply(), cast_to(node, new, old.dtype), 1 - momentum)
        results.append(node.build(Add(), node.apply(Multiply(), old, momentum), share))
    return results


@reads("InstanceNormalization", since=6)
def instance_norm(node: SourceNode) -> Value:
    op = LayerNorm(begin_norm_axis=2, epsilon=node.attribute("epsilon", 1e-5))
    scale, shift = (along(node, node.input(i), 1) for i in (1, 2))
    return node.build(Add(), node.build(Multiply(), node.build(op, node.input(0)), scale), shift)


@reads("LayerNormalization", since=17)
def layer_norm(node: SourceNode) -> Sequence[Value]:
    x, parameters = node.input(0), (node.input(1), node.optional(2))
    op = LayerNorm(
        begin_norm_axis=node.attribute("axis", -1), epsilon=node.attribute("epsilon", 1e-5)
    )
    stash = read_dtype(node.attribute("stash_type", 1))  # we never compute in less than float32
    axes = range(-(x.rank or 0), 0)[op.begin_norm_axis :]
    if all(each.rank is not None and each.rank <= len(axes) for each in parameters if each):
        y = node.build(op, x, *parameters)
    else:  # they may vary along the other axes too
        y = node.build(Multiply(), node.build(op, x), parameters[0])
        y = node.build(Add(), y, parameters[1]) if parameters[1] else y
    if not (node.wants(1) or node.wants(2)):
        return [y]
    node.rank()  # without which `axes` is empty
    mean, variance = _moments(node, ReduceMean.of(axes=axes, keep_dims=True))
    spread = node.build(Sqrt(), node.apply(Add(), variance, op.epsilon))
    return [y, cast_to(node, mean, stash), cast_to(node, node.apply(Divide(), 1, spread), stash)]


@reads("LRN")
def local_response_norm(node: SourceNode) -> Value:
    """The mean square of nearby channels is a pool, once the channels are a spatial axis."""
    x, size, rest = node.input(0), node.attribute("size"), node.rank() - 2
    pool = AvgPool(
        kernel=(size, *(1,) * rest),
        pads_begin=((size - 1) // 2, *(0,) * rest),
        pads_end=(size // 2, *(0,) * rest),
        exclude_pad=False,
    )
    wide = cast_to(node, x, x.dtype.carrier)
    level = node.build(Multiply(), wide, wide)
    for op in (Unsqueeze(axes=(1,)), pool, Squeeze(axes=(1,))):
        level = node.build(op, level)
    level = node.apply(Multiply(), level, node.attribute("alpha", 1e-4))
    level = node.apply(Add(), level, node.attribute("bias", 1.0))
    level = node.apply(Pow(), level, node.attribute("beta", 0.75))
    return cast_to(node, node.build(Divide(), wide, level), x.dtype)


def _norm(node: SourceNode, axes: Sequence[int], p: int) -> Value:
    """The p-norm of the first input, in its carrier."""
    x = cast_to(node, node.input(0), node.input(0).dtype.carrier)
    total = ReduceSum.of(axes=axes, keep_dims=True)
    if p == 2:
        return node.build(Sqrt(), node.build(total, node.build(Multiply(), x, x)))
    powers = node.apply(Pow(), node.build(Abs(), x), p)
    return node.apply(Pow(), node.build(total, powers), 1 / p)


@reads("GlobalLpPool", since=2)
def global_lp_pool(node: SourceNode) -> Value:
    norm = _norm(node, range(2, node.rank()), node.choice("p", 2, range(1, 2**31)))
    return cast_to(node, norm, node.input(0).dtype)


@reads("LpNormalization")
def lp_normalization(node: SourceNode) -> Value:
    x, norm = node.input(0), _norm(node, [node.attribute("axis", -1)], node.choice("p", 2, [1, 2]))
    divisor = node.apply(Select(), node.apply(Equal(), norm, 0), 1, norm)
    return cast_to(node, node.build(Divide(), cast_to(node, x, norm.dtype), divisor), x.dtype)


def _softmax(node: SourceNode, x: Value, axis: int) -> Value:
    if node.op_type == "Hardmax":
        largest = node.build(ArgMax(axis=axis, keep_dims=True), x)
        return cast_to(node, node.build(Equal(), largest, positions(node, x, axis)), x.dtype)
    op: Op = Softmax(axis=axis) if node.op_type == "Softmax" else LogSoftmax(axis=axis)
    return node.build(op, x)


@reads("Softmax", "LogSoftmax", "Hardmax")
def softmax_of_trailing_axes(node: SourceNode) -> Value:
    x, axis = node.input(0), node.attribute("axis", 1)
    if axis == -1 or axis + 1 == x.rank:
        return _softmax(node, x, -1)
    rows = _softmax(node, node.build(Flatten(axis=axis), x), -1)
    return node.hosted(Reshape, rows, shape=node.build(ShapeOf(), x))


@reads("Softmax", "LogSoftmax", "Hardmax", since=13)
def softmax(node: SourceNode) -> Value:
    return _softmax(node, node.input(0), node.attribute("axis", -1))
