"""Recognises the composite ops of transformers from the pieces that exporters leave.

RMS norm is put together only for a backend that keeps it. Attention and rotary embeddings are also
worth finding for one that does not, since their decompositions copy less than the pieces do.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..framework import Deferred, Node, Op, Trait, Value
from ..framework.deferred import kind_of
from ..framework.errors import ShapeError
from ..framework.graph import produced_by
from ..ops.attention import MultiHeadAttention, RotaryEmbedding
from ..ops.elementwise import Add, Divide, Equal, Multiply, Negative, Select
from ..ops.indexing import Concat, Slice
from ..ops.linear import Attention, MatMul
from ..ops.logic import Not
from ..ops.normalization import RMSNorm
from ..ops.shape import Expand, Reshape, Transpose, Unsqueeze
from ..ops.support.composite import expand
from ..ops.support.sizes import Entry, Size, entries
from .recognition import Match, as_rows, match_root_mean_square, match_scores, orders
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule


@rule((Divide, Multiply), exact=False)
def recognize_rms_norm(op: Op, node: Node, build: Rewriter) -> Replacement:
    """x / sqrt(mean(x * x) + epsilon), over trailing axes."""
    for x, spread in orders(node):
        match = Match(node, build)
        root = match_root_mean_square(match, spread, is_reciprocal=isinstance(op, Multiply))
        if match.is_eligible and root and root.x is x:
            return match.replace(RMSNorm(begin_norm_axis=root.axis, epsilon=root.epsilon), x)
    return None


@rule(Multiply, exact=False)
def fold_scale_into_rms_norm(op: Multiply, node: Node, build: Rewriter) -> Replacement:
    """A scale that varies only along the normalised axes is gamma."""
    for normalized, gamma in orders(node):
        match = Match(node, build)
        inner = match.take(normalized, RMSNorm)
        if match.is_eligible and inner and isinstance(inner.op, RMSNorm) and not inner.optional(1):
            axes = (normalized.shape or ())[inner.op.begin_norm_axis :]
            if gamma.tensor.is_static and gamma.shape == axes:
                return match.replace(inner.op, inner.input(0), gamma)
    return None


def _match_rotation(node: Node, match: Match) -> tuple[Value, Value, Value] | None:
    """The operands of x * cos + concat(-second half, first half) * sin, if both halves of each
    table are equal."""
    for straight, crossed in orders(node):
        first, second = match.take(straight, Multiply), match.take(crossed, Multiply)
        for turned, sin in orders(second) if first and second else ():
            x = _before_quarter_turn(match, turned)
            if not (first and x and x in first.operands):
                continue
            cos, depth = first.input(1 - first.operands.index(x)), x.tensor.dims(1)[-1]
            if isinstance(depth, int) and all(_repeats_its_half(t, depth) for t in (cos, sin)):
                return x, cos, sin
        match.nodes.clear()
    return None


def _before_quarter_turn(match: Match, value: Value) -> Value | None:
    """The x for which `value` is concat(-second half of x, first half of x) along the last axis."""
    joined = match.take(value, Concat)
    if not (joined and _joins_two_along_last_axis(joined)):
        return None
    negated = match.take(joined.input(0), Negative)
    second = negated and match.take(negated.input(0), Slice)
    first = match.take(joined.input(1), Slice)
    if not (first and second and first.input(0) is second.input(0)):
        return None
    x = first.input(0)
    depth = x.tensor.dims(1)[-1]
    if not isinstance(depth, int) or depth % 2:
        return None
    halves = (0, depth // 2), (depth // 2, depth)
    return x if (_span(first, depth), _span(second, depth)) == halves else None


def _joins_two_along_last_axis(node: Node) -> bool:
    is_last = isinstance(node.op, Concat) and node.op.axis + 1 == node.output.rank
    return is_last and len(node.inputs) == 2


def _span(node: Node, length: int) -> tuple[int, int] | None:
    """The start and the end of a slice that takes a run of the last axis, and cuts no other."""
    match node.op:
        case Slice(starts=(start,), ends=(end,), steps=(1,), axes=(axis,)):
            is_last = axis + 1 == node.output.rank
            return slice(start, end).indices(length)[:2] if is_last else None
    return None


def _repeats_its_half(table: Value, depth: int) -> bool:
    """Whether the last axis has `depth` elements, of which the second half repeats the first."""
    node = table.producer
    if not (node and table.shape and table.shape[-1] == depth):
        return False
    if table.constant is not None:
        first, second = np.split(table.constant, 2, axis=-1)
        return np.array_equal(first, second)
    if _joins_two_along_last_axis(node):
        return node.input(0) is node.input(1)
    if Trait.ELEMENTWISE in node.op.traits or isinstance(node.op, Unsqueeze):
        varying = [each for each in node.operands if each.tensor.dims(1)[-1:] not in ((), (1,))]
        return len(varying) == 1 and _repeats_its_half(varying[0], depth)
    return False


def _without_nan_guard(match: Match, weights: Value) -> Value | None:
    """The w for which `weights` is where(isnan(w), 0, w)."""
    guard = match.take(weights, Select)
    if not guard or match.number(guard.input(1)) != 0 or guard.output.rank != guard.input(2).rank:
        return None
    negation = match.take(guard.input(0), Not)
    test = negation and match.take(negation.input(0), Equal)
    return guard.input(2) if test and set(test.operands) == {guard.input(2)} else None


def _requested_shape(value: Value, kind: type[Op]) -> tuple[Value, list[Entry]] | None:
    """The operand of the Reshape or Expand behind `value`, and what is known of its `shape`."""
    node = value.producer
    if not (node and kind_of(node.op) is kind):
        return None
    x, lengths = node.input(0), node.op.attributes.get("shape")
    if isinstance(node.op, Deferred):
        shape = node.input(1)
        # torch writes expand(shape) as Expand(where(shape == -1, 1, shape)).
        if choice := produced_by(shape, Select):
            test = produced_by(choice[1].input(0), Equal)
            sought = test and test[1].input(1).constant
            if not test or sought is None or np.any(sought != -1):
                return None
            if test[1].input(0) is not (shape := choice[1].input(2)):
                return None
        lengths = entries(shape)
    return (x, list(lengths)) if lengths else None


def _is_length(entry: Entry, x: Value, axis: int) -> bool:
    dim = x.tensor.dims(4)[axis]
    return entry == Size(x, axis) or (isinstance(dim, int) and entry == dim)


def _before_repeating(x: Value) -> Value | None:
    """The keys or values of which x has each head several times in a row."""
    merged = _requested_shape(x, Reshape)
    spread = merged and _requested_shape(merged[0], Expand)
    widened = spread and produced_by(spread[0], Unsqueeze)
    if not (merged and spread and widened and widened[0].axes in ((2,), (-3,))):
        return None
    source = widened[1].input(0)
    if (source.rank, len(spread[1]), len(merged[1])) != (4, 5, 4):
        return None
    batch, heads, repeats, _, depth = spread[1]
    if not (isinstance(heads, int) and isinstance(repeats, int) and repeats > 0):
        return None
    # With these right, the number of elements settles the length of the sequence.
    claims = (batch, 0), (heads, 1), (depth, 3), (merged[1][0], 0), (merged[1][3], 3)
    is_kept = all(_is_length(entry, source, axis) for entry, axis in claims)
    return source if is_kept and merged[1][1] == heads * repeats else None


def _before_flat_transpose(columns: Value) -> Value | None:
    """The keys, where torch.export has transposed them with their batch and heads merged."""
    restored = _requested_shape(columns, Reshape)
    swap = restored and produced_by(restored[0], Transpose)
    flat = swap and swap[0].order == (0, 2, 1) and _requested_shape(swap[1].input(0), Reshape)
    if not (restored and flat and flat[0].rank == len(restored[1]) == 4):
        return None
    claims = zip((*flat[1][1:], *restored[1]), (2, 3, 0, 1, 3, 2), strict=True)
    return flat[0] if all(_is_length(entry, flat[0], axis) for entry, axis in claims) else None


@dataclass(frozen=True)
class RecognizeTransformers(RulePass):
    """Runs after `Recognize`, for a backend that keeps the composites in `kept`."""

    kept: tuple[type[Op], ...] = ()

    def rules(self) -> Sequence[Rule]:
        rules = [
            Rule(self.regroup_attention, Attention, exact=False),
            Rule(self.recognize_guarded_attention, MatMul, exact=False),
            Rule(self.recognize_rotary_embedding, Add, exact=False),
        ]
        if RMSNorm in self.kept:
            rules += recognize_rms_norm, fold_scale_into_rms_norm
        return rules

    def recognize_rotary_embedding(self, op: Add, node: Node, build: Rewriter) -> Replacement:
        """Even its decomposition is better than the pieces, since it copies no half of x."""
        match = Match(node, build)
        if not (match.is_eligible and (found := _match_rotation(node, match))):
            return None
        x, *tables = found
        half = Slice(starts=(0,), ends=(x.tensor.dims(1)[-1] // 2,), axes=(-1,))  # type: ignore[operator]
        operands = [x, *(build(half, each) for each in tables)]
        build.absorbing(*reversed(match.nodes))
        if RotaryEmbedding in self.kept:
            return build(RotaryEmbedding(), *operands)
        return expand(RotaryEmbedding(), build, operands)

    def regroup_attention(self, op: Attention, node: Node, build: Rewriter) -> Replacement:
        """Query heads that attend to copies of one key head can share that head."""
        query, key, value = node.operands[:3]
        swap = produced_by(key, Transpose)
        if swap and swap[0].order == (0, 1, 3, 2):
            key = _before_flat_transpose(swap[1].input(0)) or key
        shared_key, shared_value = _before_repeating(key), _before_repeating(value)
        if not (shared_key and shared_value):
            return None
        whole = MultiHeadAttention(scale=op.scale, blind_queries="nan")
        return self._attend(whole, build, query, shared_key, shared_value, node.optional(3))

    def recognize_guarded_attention(self, op: MatMul, node: Node, build: Rewriter) -> Replacement:
        """Attention as torch exports it, with zeros in place of any weights that are NaN."""
        match = Match(node, build)
        weights = match.is_eligible and _without_nan_guard(match, node.input(0))
        # The test and the choice read the weights three times. Nothing else may need them.
        scores = weights and build.uses(weights) == 3 and match_scores(match, weights)
        if not scores or scores.columns.rank != 4:
            return None
        key = _before_flat_transpose(scores.columns) or as_rows(match, scores.columns)
        value = node.input(1)
        shared_key, shared_value = _before_repeating(key), _before_repeating(value)
        if shared_key and shared_value:
            key, value = shared_key, shared_value
        whole = MultiHeadAttention(scale=scores.scale, blind_queries="nan_to_zero")
        build.absorbing(*reversed(match.nodes))
        return self._attend(whole, build, scores.query, key, value, scores.mask)

    def _attend(
        self, op: MultiHeadAttention, build: Rewriter, *operands: Value | None
    ) -> Replacement:
        key, value = (each.tensor.dims(4) for each in filter(None, operands[1:3]))
        if any(each.rank is None for each in filter(None, operands)) or key[1:2] != value[1:2]:
            return None
        if not isinstance(key[1], int):  # the heads of the pieces may be ones that broadcast
            return None
        try:
            if MultiHeadAttention in self.kept:
                return build(op, *operands)
            return expand(op, build, operands)
        except ShapeError:  # the pieces broadcast in a way that heads do not
            return None
