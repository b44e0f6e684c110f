"""Blocks that compute element by element, along rows, or by matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...framework import DType, Op
from ...ops import activation as curves
from ...ops import elementwise as ops
from ...ops import reduction as reductions
from ...ops.linear import Attention, MatMul
from ...ops.normalization import BatchNorm, LayerNorm, LogSoftmax, Softmax
from .draft import Draft, Tensor, require
from .views import partner, swapped

CHANNELS = (1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 32, 33, 48, 65)

_CURVES: tuple[Op, ...] = (
    curves.Relu(),
    curves.Relu(),
    curves.Sigmoid(),
    curves.Tanh(),
    curves.HardSwish(),
    curves.HardSigmoid(),
    curves.Elu(),
    curves.SoftPlus(),
    curves.Gelu(mode="gelu_tanh"),
    ops.Negative(),
    ops.Abs(),
)
_OPERATIONS: tuple[Op, ...] = (
    ops.Add(),
    ops.Add(),
    ops.Multiply(),
    ops.Multiply(),
    ops.Subtract(),
    ops.Maximum(),
    ops.Minimum(),
)


def broadcastable(g: Draft, x: Tensor) -> list[int]:
    """A fixed shape that broadcasts to that of `x`."""
    kept = g.pick([], [1], [1], [x.rank - 1], [g.between(0, x.rank - 1)], list(range(x.rank)))
    shape = [x.length(i) if i in kept and x.is_fixed(i) else 1 for i in range(x.rank)]
    while shape and shape[0] == 1 and g.chance(0.6):
        del shape[0]
    return shape


def broadcasts(x: Tensor, y: Tensor) -> bool:
    """Whether one of the two broadcasts to the shape of the other, in every run."""
    try:
        joint = list(map(np.broadcast_shapes, x.shapes, y.shapes))
    except ValueError:
        return False
    return joint in (x.shapes, y.shapes)


def activation(g: Draft, x: Tensor, axis: int) -> Tensor:
    match g.pick("curve", "curve", "curve", "curve", "clip", "swish", "prelu", "root"):
        case "clip":
            return g(curves.Clip(), x, g.pick(0.0, -1.0, None), g.pick(6.0, 0.5))
        case "swish":
            return g(ops.Multiply(), x, g(curves.Sigmoid(), x))
        case "prelu":
            return g(curves.PRelu(), x, g.weight(broadcastable(g, x), 0.5))
        case "root":
            return g(g.pick(ops.Sqrt(), ops.Log()), g(ops.Add(), g(ops.Abs(), x), 0.5))
    return g(g.pick(*_CURVES), x)


def binary(g: Draft, x: Tensor, axis: int) -> Tensor:
    return g(g.pick(*_OPERATIONS), *g.random.sample([x, partner(g, x)], 2))


def residual(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Combines x with an earlier tensor, whose memory must therefore not be reused before this."""
    other = g.earlier(lambda y: broadcasts(x, y))
    return g(g.pick(*_OPERATIONS), *g.random.sample([x, other], 2))


def affine(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Arithmetic with a weight, which a pass may fold into a neighbour, or drop as a no-op."""
    shape = broadcastable(g, x)
    if g.chance(0.15):
        return g(ops.Divide(), x, g.constant(abs(g.normal(shape)) + 0.5))
    weight = g.constant(np.full(shape, g.pick(0, 1))) if g.chance(0.2) else g.weight(shape)
    return g(g.pick(*_OPERATIONS), *g.random.sample([x, weight], 2))


def select(g: Draft, x: Tensor, axis: int) -> Tensor:
    known = x if x.is_exact else g.earlier(lambda y: y.is_exact and broadcasts(x, y))
    condition = g(ops.Less(), known, g.pick(0.0, 0.5))
    if g.chance(0.3):
        return g(ops.Multiply(), x, g(ops.Cast(dtype=DType.float32), condition))
    return g(ops.Select(), condition, *g.random.sample([x, partner(g, x)], 2))


def softmax(g: Draft, x: Tensor, axis: int) -> Tensor:
    return g(Softmax(axis=axis), x)


def log_softmax(g: Draft, x: Tensor, axis: int) -> Tensor:
    return g(LogSoftmax(axis=axis), x)


def layer_norm(g: Draft, x: Tensor, axis: int) -> Tensor:
    shape = [x.length(i) for i in range(axis, x.rank)]
    require(math.prod(shape))
    parameters = [g.weight(shape) for _ in range(g.pick(1, 2))]
    return g(LayerNorm(begin_norm_axis=axis, epsilon=2.0**-10), x, *parameters)


def batch_norm(g: Draft, x: Tensor, axis: int) -> Tensor:
    require(x.rank > 1)
    data_format = "NXC" if axis == x.rank - 1 else "NCX"
    shape = [x.length(-1 if data_format == "NXC" else 1)]
    gamma, beta, mean = (g.weight(shape) for _ in range(3))
    variance = g.constant(abs(g.normal(shape)) + 0.3)
    return g(BatchNorm.of(data_format=data_format), x, gamma, beta, mean, variance)


def _reduced(g: Draft, kind: type[Any], x: Tensor, axis: int) -> Tensor:
    axes = {axis, g.between(0, x.rank - 1)} if g.chance(0.4) else {axis}
    return g(kind(axes=tuple(sorted(axes)), keep_dims=g.chance(0.6)), x)


def total(g: Draft, x: Tensor, axis: int) -> Tensor:
    return _reduced(g, g.pick(reductions.ReduceSum, reductions.ReduceMean), x, axis)


def extreme(g: Draft, x: Tensor, axis: int) -> Tensor:
    return _reduced(g, g.pick(reductions.ReduceMax, reductions.ReduceMin), x, axis)


def running_total(g: Draft, x: Tensor, axis: int) -> Tensor:
    return g(reductions.Cumulative(axis=axis, reverse=g.chance(0.3)), x)


def ranking(g: Draft, x: Tensor, axis: int) -> Tensor:
    require(x.shortest(axis))
    if g.chance(0.5):
        return g(reductions.ArgMax(axis=axis, keep_dims=g.chance(0.5), last=g.chance(0.5)), x)
    return g(reductions.TopK(k=g.between(1, min(x.shortest(axis), 3)), axis=axis), x)


def dense(g: Draft, x: Tensor, width: int) -> Tensor:
    require(x.length(-1))
    y = g(MatMul(), x, g.weight([x.length(-1), width], x.length(-1) ** -0.5))
    return g(ops.Add(), y, g.weight([width], 0.5)) if g.chance(0.5) else y


def linear(g: Draft, x: Tensor, axis: int) -> Tensor:
    """A product with a weight. The weight is on the left if `axis` is the second to last."""
    if axis != x.rank - 2:
        return dense(g, x, g.pick(*CHANNELS))
    require(x.length(axis))
    return g(MatMul(), g.weight([g.pick(*CHANNELS), x.length(axis)], x.length(axis) ** -0.5), x)


def product(g: Draft, x: Tensor, axis: int) -> Tensor:
    """A product of two tensors, neither of which can be packed in advance."""
    other = swapped(g, partner(g, x), -1, -2)
    y = g(MatMul(), *g.random.sample([x, other], 2))
    return g(ops.Multiply(), y, 0.25)


def attention(g: Draft, x: Tensor, axis: int) -> Tensor:
    require(x.rank > 1 and x.shortest(-1))
    other = partner(g, x)
    return g(Attention(scale=0.25), *g.random.sample([x, x, other], 3))
