"""Patterns that exporters spell out in small ops, for the passes to recognise.

Now and then one detail is changed on purpose, and then the pattern must not be recognised.
"""

from __future__ import annotations

import math

from ...ops import elementwise as ops
from ...ops.activation import Clip, Tanh
from ...ops.linear import MatMul
from ...ops.normalization import Softmax
from ...ops.reduction import ReduceMean
from ...ops.shape import Reshape, Unsqueeze
from .arithmetic import broadcastable, dense
from .draft import Draft, Tensor, require
from .moves import positions
from .views import partner, swapped

_MISS = 0.1  # the chance that one detail is not that of the pattern


def _about(g: Draft, number: float) -> float:
    """`number`, or now and then a wrong one."""
    return number * g.pick(1.05, 0.5) if g.chance(_MISS) else number


def _stand_in(g: Draft, x: Tensor) -> Tensor:
    """x, or now and then another tensor of its shape."""
    return partner(g, x) if g.chance(_MISS) else x


def spelt_norm(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Layer norm; or, without the centring, RMS norm."""
    mean = ReduceMean(axes=g.pick((-1,), (-1,), (axis,)), keep_dims=True)
    centred = g(ops.Subtract(), x, g(mean, _stand_in(g, x))) if g.chance(0.7) else x
    spread = x if g.chance(_MISS) else centred
    square = g(ops.Pow(), spread, 2.0) if g.chance(0.5) else g(ops.Multiply(), spread, spread)
    root = g(ops.Sqrt(), g(ops.Add(), g(mean, square), g.pick(1e-5, 0.1)))
    if g.chance(0.3):
        y = g(ops.Multiply(), centred, g(ops.Divide(), _about(g, 1.0), root))
    else:
        y = g(ops.Divide(), centred, root)
    for op in (ops.Multiply(), ops.Add()):
        if g.chance(0.7):
            y = g(op, y, g.weight(broadcastable(g, x) if g.chance(0.3) else [x.length(-1)]))
    return y


def spelt_gate(g: Draft, x: Tensor, axis: int) -> Tensor:
    """GELU in either form, or hard swish, with its three factors in any order."""
    z, scale = _stand_in(g, x), 0.5
    match g.pick("erf", "tanh", "hard"):
        case "erf":
            curve = g(ops.Erf(), g(ops.Divide(), z, _about(g, math.sqrt(2))))
            gate = g(ops.Add(), curve, _about(g, 1.0))
        case "tanh":
            cube = g(ops.Multiply(), g(ops.Pow(), z, 3.0), _about(g, 0.044715))
            inner = g(ops.Multiply(), g(ops.Add(), x, cube), _about(g, math.sqrt(2 / math.pi)))
            gate = g(ops.Add(), _about(g, 1.0), g(Tanh(), inner))
        case _:
            gate, scale = g(Clip(), g(ops.Add(), z, _about(g, 3.0)), 0.0, _about(g, 6.0)), 1 / 6
    a, b, c = g.random.sample([x, gate, g.constant(_about(g, scale))], 3)
    return g(ops.Multiply(), g(ops.Multiply(), a, b), c)


def spelt_attention(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Multi-head attention. The keys and values may have a single head."""
    require(x.rank == 3)
    heads, width = g.pick(1, 2, 3), g.pick(4, 8, 16, 20)

    def project(count: int) -> Tensor:
        y = g(Reshape(shape=(0, 0, count, width), special_zero=True), dense(g, x, count * width))
        return swapped(g, y, 1, 2)

    shared = g.pick(heads, heads, 1)
    query, key = project(heads), project(shared)
    value = key if g.chance(0.3) else project(shared)
    scores = g(MatMul(), query, swapped(g, key, -1, -2))
    scores = g(*g.pick((ops.Multiply(), scores, width**-0.5), (ops.Divide(), scores, width**0.5)))
    shares = g(Softmax(axis=-2 if g.chance(_MISS) else -1), _masked(g, scores))
    y = swapped(g, g(MatMul(), shares, value), 1, 2)
    return g(Reshape(shape=(0, 0, heads * width), special_zero=True), y)


def _masked(g: Draft, scores: Tensor) -> Tensor:
    kind = g.pick("none", "bias", "added", "selected")
    if kind == "none":
        return scores
    if kind == "bias":
        return g(ops.Add(), g.weight(broadcastable(g, scores)), scores)
    places, low = positions(g, scores, scores.rank - 1), g.pick(-1e4, -math.inf)
    is_seen = g(ops.LessEqual(), places, g(Unsqueeze(axes=(1,)), places))
    if kind == "selected":
        return g(ops.Select(), is_seen, scores, low)
    return g(ops.Add(), scores, g(ops.Select(), is_seen, 0.0, low))
