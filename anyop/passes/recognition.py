"""Recognises GELU, hard-swish, layer normalisation and attention from their exported pieces.

Narrow types are left alone, since their pieces each round.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from ..framework import DType, Node, Op, Value
from ..framework.graph import produced_by
from ..ops.activation import Clip, Gelu, HardSigmoid, HardSwish, Tanh
from ..ops.elementwise import Add, Divide, Erf, Multiply, Pow, Sqrt, Subtract
from ..ops.linear import Attention, MatMul
from ..ops.normalization import LayerNorm, Softmax
from ..ops.reduction import ReduceMean
from ..ops.shape import Transpose
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule

_DEEPEST_POLYNOMIAL = 5  # nodes between x and the argument of tanh
_ERF_ARGUMENT = (0, math.sqrt(0.5))
_TANH_ARGUMENT = (0, math.sqrt(2 / math.pi), 0, 0.044715 * math.sqrt(2 / math.pi))


class Match:
    """Walks back from a rule's root, and notes the nodes that the replacement will stand for."""

    def __init__(self, root: Node, build: Rewriter) -> None:
        self.root = root
        self.build = build
        self.nodes: list[Node] = []

    @property
    def is_eligible(self) -> bool:
        result = self.root.output
        return result.dtype in (DType.float32, DType.float64) and result.rank is not None

    def take(self, value: Value, *kinds: type[Op], shared: bool = False) -> Node | None:
        """The node behind `value`, if it is of one of `kinds` and nothing else needs it."""
        node = value.producer
        if node and isinstance(node.op, kinds) and (shared or self.build.is_sole_use(value)):
            self.nodes.append(node)
            return node
        return None

    def number(self, value: Value | None) -> float | None:
        """A constant of one element."""
        array = value.constant if value else None
        return float(array.item()) if array is not None and array.size == 1 else None

    def scaled(self, value: Value) -> tuple[float, Value]:
        """`value` as a number times something else."""
        node = value.producer
        if node and isinstance(node.op, Multiply | Divide) and self.build.is_sole_use(value):
            for x, factor in orders(node):
                if (number := self.number(factor)) and x.rank == value.rank:
                    self.nodes.append(node)
                    inner, x = self.scaled(x)
                    return inner * (number if isinstance(node.op, Multiply) else 1 / number), x
        return 1.0, value

    def factors(self, node: Node) -> tuple[float, list[Value]]:
        """A product or quotient as a number times its other factors."""
        found: list[Value] = []
        total, operands = 1.0, node.operands
        if isinstance(node.op, Divide):
            if not (divisor := self.number(operands.pop())):
                return 1.0, [node.output]
            total /= divisor
        for value in operands:
            if (number := self.number(value)) is not None:
                total *= number
            elif len(self.nodes) < _DEEPEST_POLYNOMIAL and (
                inner := self.take(value, Multiply, Divide)
            ):
                number, more = self.factors(inner)
                total, found = total * number, found + more
            else:
                found.append(value)
        return total, found

    def polynomial(self, value: Value, x: Value, depth: int = _DEEPEST_POLYNOMIAL) -> Polynomial:
        """`value` as a polynomial in `x`; NaN if it is not one."""
        if value is x:
            return Polynomial([0, 1])
        if (number := self.number(value)) is not None:
            return Polynomial([number])
        if depth and (node := self.take(value, Add, Multiply, Divide, Pow, shared=True)):
            a, b = (self.polynomial(each, x, depth - 1) for each in node.operands)
            if isinstance(node.op, Add | Multiply):
                return a + b if isinstance(node.op, Add) else a * b
            if isinstance(node.op, Divide) and (number := self.number(node.input(1))):
                return a * (1 / number)
            if isinstance(node.op, Pow) and self.number(node.input(1)) == 3:
                return a**3
        return Polynomial([math.nan])

    def agrees(self, found: Sequence[float] | np.ndarray, wanted: Sequence[float]) -> bool:
        """Whether constants differ by no more than their own rounding."""
        tolerance = 4 * float(np.spacing(self.root.output.dtype.numpy.type(1)))
        return len(found) == len(wanted) and np.allclose(found, wanted, rtol=tolerance, atol=0)

    def replace(self, op: Op, *operands: Value | None) -> Value | None:
        """The replacement, unless a constant of higher rank had added axes."""
        result = self.build.absorbing(*reversed(self.nodes))(op, *operands)
        return result if result.rank == self.root.output.rank else None


def orders(node: Node) -> Iterator[tuple[Value, Value]]:
    """The two operands, both ways round if the op is commutative."""
    a, b = node.operands
    yield a, b
    if isinstance(node.op, Add | Multiply):
        yield b, a


@rule((Multiply, Divide), exact=False)
def recognize_gated_activation(op: Op, node: Node, build: Rewriter) -> Replacement:
    """GELU and hard-swish are x times a gate of x, whichever way their products are grouped."""
    match = Match(node, build)
    if not match.is_eligible:
        return None
    scale, factors = match.factors(node)
    for x, gate in (factors, factors[::-1]) if len(factors) == 2 else ():
        mark = len(match.nodes)
        if activation := _gelu(match, x, gate, scale) or _hard_swish(match, x, gate, scale):
            return match.replace(activation, x)
        del match.nodes[mark:]
    return None


def _gelu(match: Match, x: Value, gate: Value, scale: float) -> Op | None:
    for curve, one in orders(total) if (total := match.take(gate, Add)) else ():
        if match.number(one) == 1 and (inner := match.take(curve, Erf, Tanh)):
            is_exact = isinstance(inner.op, Erf)
            found = (scale, *match.polynomial(inner.input(0), x).coef)
            if match.agrees(found, (0.5, *(_ERF_ARGUMENT if is_exact else _TANH_ARGUMENT))):
                return Gelu(mode="gelu_erf" if is_exact else "gelu_tanh")
    return None


def _hard_swish(match: Match, x: Value, gate: Value, scale: float) -> Op | None:
    ramp = match.take(gate, Clip, HardSigmoid)
    if not ramp:
        return None
    line = match.polynomial(ramp.input(0), x)
    low, high = (match.number(ramp.optional(i)) for i in (1, 2))
    if isinstance(ramp.op, HardSigmoid):
        line, low, high = line * ramp.op.alpha + ramp.op.beta, 0.0, 1.0
    if low != 0 or not high or high < 0:
        return None
    return (
        HardSwish()
        if match.agrees((high * scale, *(line * (1 / high)).coef), (1, 0.5, 1 / 6))
        else None
    )


@rule((Divide, Multiply), exact=False)
def recognize_layer_norm(op: Op, node: Node, build: Rewriter) -> Replacement:
    """(x - mean) / sqrt(mean((x - mean)**2) + epsilon), over trailing axes."""
    for centred, spread in orders(node):
        match = Match(node, build)
        if not match.is_eligible or not (found := _centred(match, centred)):
            continue
        root = match_root_mean_square(match, spread, is_reciprocal=isinstance(op, Multiply))
        if root and root.axis == found[1] and _centred(match, root.x) == found:
            norm = LayerNorm(begin_norm_axis=root.axis, epsilon=root.epsilon)
            return match.replace(norm, found[0])
    return None


class RootMeanSquare(NamedTuple):
    """The operands of sqrt(mean(x * x) + epsilon), with the mean over the axes from `axis` on."""

    x: Value
    axis: int
    epsilon: float


def match_root_mean_square(
    match: Match, value: Value, *, is_reciprocal: bool
) -> RootMeanSquare | None:
    if is_reciprocal:
        reciprocal = match.take(value, Divide, shared=True)
        if not reciprocal or match.number(reciprocal.input(0)) != 1:
            return None
        value = reciprocal.input(1)
    root = match.take(value, Sqrt, shared=True)
    total = root and match.take(root.input(0), Add)
    for mean_square, constant in orders(total) if total else ():
        epsilon, mean = match.number(constant), _trailing_mean(match, mean_square)
        square = mean and match.take(mean[0], Multiply)
        is_square = square and square.input(0) is square.input(1)
        if mean and square and is_square and epsilon is not None and epsilon >= 0:
            return RootMeanSquare(square.input(0), mean[1], epsilon)
    return None


def _centred(match: Match, value: Value) -> tuple[Value, int] | None:
    """The x and first axis for which `value` is x minus its mean."""
    difference = match.take(value, Subtract, shared=True)
    mean = difference and _trailing_mean(match, difference.input(1))
    return mean if difference and mean and mean[0] is difference.input(0) else None


def _trailing_mean(match: Match, value: Value) -> tuple[Value, int] | None:
    node = match.take(value, ReduceMean, shared=True)
    if not (node and isinstance(node.op, ReduceMean) and node.op.keep_dims and node.op.axes):
        return None
    axes = sorted(node.op.axes)
    return (node.input(0), axes[0]) if axes == list(range(axes[0], value.rank or 0)) else None


@rule((Multiply, Add), exact=False)
def fold_affine_into_layer_norm(op: Op, node: Node, build: Rewriter) -> Replacement:
    """A scale, and then a shift, that vary only along the normalised axes are gamma and beta."""
    for normalized, other in orders(node):
        found = produced_by(normalized, LayerNorm)
        if not (found and build.is_sole_use(normalized) and Match(node, build).is_eligible):
            continue
        norm, inner = found
        slot = 1 if isinstance(op, Multiply) else 2
        axes = (normalized.shape or ())[norm.begin_norm_axis :]
        is_fit = other.shape == axes and all(isinstance(dim, int) for dim in axes)
        if is_fit and len(inner.inputs) <= slot:
            before = [inner.optional(i) for i in range(slot)]
            return build.absorbing(inner)(norm, *before, other)
    return None


@rule(MatMul, exact=False)
def recognize_attention(op: MatMul, node: Node, build: Rewriter) -> Replacement:
    """A softmax between two products, with any scale on the scores, the queries or the keys."""
    weights, value = node.operands
    match = Match(node, build)
    is_candidate = match.is_eligible and build.is_sole_use(weights) and (value.rank or 0) >= 2
    if not (is_candidate and (scores := match_scores(match, weights))):
        return None
    key = as_rows(match, scores.columns)
    return match.replace(Attention(scale=scores.scale), scores.query, key, value, scores.mask)


class Scores(NamedTuple):
    """The operands of softmax(scale * query @ columns + mask)."""

    scale: float
    query: Value
    columns: Value
    mask: Value | None


def match_scores(match: Match, weights: Value) -> Scores | None:
    found = produced_by(weights, Softmax)
    if not found or found[0].axis + 1 != weights.rank:
        return None
    match.nodes.append(found[1])
    scores = found[1].input(0)
    total = match.take(scores, Add)
    for unmasked, mask in orders(total) if total else [(scores, None)]:
        mark = len(match.nodes)
        scale, unscaled = match.scaled(unmasked)
        if product := match.take(unscaled, MatMul):
            (query_scale, query), (key_scale, columns) = map(match.scaled, product.operands)
            if min(query.rank or 0, columns.rank or 0) >= 2:
                return Scores(scale * query_scale * key_scale, query, columns, mask)
        del match.nodes[mark:]
    return None


def as_rows(match: Match, columns: Value) -> Value:
    """`columns` with its last two axes exchanged, in one transpose with any that made it."""
    order = list(range(columns.rank or 0))
    node = match.take(columns, Transpose, shared=True)
    if node and isinstance(node.op, Transpose) and node.op.order:
        columns, order = node.input(0), list(node.op.order)
    order[-2:] = order[-1], order[-2]
    return columns if order == sorted(order) else match.build(Transpose.of(order=order), columns)


class Recognize(RulePass):
    """Replaces the pieces of GELU, hard-swish, layer normalisation and attention by those ops."""

    def rules(self) -> Sequence[Rule]:
        return (
            recognize_gated_activation,
            recognize_layer_norm,
            fold_affine_into_layer_norm,
            recognize_attention,
        )
