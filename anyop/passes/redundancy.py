"""Removes steps that change nothing, and shortens chains of reshapes and casts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..framework import Kind, Node, Op, Value
from ..framework.graph import produced_by
from ..ops.elementwise import Add, Cast, Divide, Multiply, Pow, Subtract
from ..ops.indexing import Slice, Split
from ..ops.shape import Expand, Reshape, Reshaping, Tile
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule
from .simplify import drop_identity, keeps_shape

_NEUTRAL: dict[type[Op], int] = {Add: 0, Subtract: 0, Multiply: 1, Divide: 1, Pow: 1}


@rule(tuple(_NEUTRAL), exact=False)
def drop_neutral_operand(op: Op, node: Node, build: Rewriter) -> Replacement:
    """x + 0 and x * 1 are x, unless the constant stretches it. Only -0 + 0 differs, in its sign."""
    a, b = node.operands
    for x, other in [(a, b), (b, a)] if isinstance(op, Add | Multiply) else [(a, b)]:
        if other.constant is None or x.dtype.kind is Kind.COMPLEX or x.type != node.output.type:
            continue
        may_stretch = x.shape is None and other.rank != 0
        if not may_stretch and np.all(other.constant == _NEUTRAL[type(op)]):
            return x
    return None


@rule((Expand, Slice, Split, Tile), exact=True)
def drop_whole_selection(op: Op, node: Node, build: Rewriter) -> Replacement:
    """An op that takes every element once, and in order."""
    is_reversed = isinstance(op, Slice) and any(step < 0 for step in op.steps)
    is_whole = len(node.outputs) == 1 and keeps_shape(node)
    return node.input(0) if is_whole and not is_reversed else None


@rule(Reshaping, exact=True)
def merge_reshapes(op: Reshaping, node: Node, build: Rewriter) -> Replacement:
    """Elements keep their order throughout, so only the last shape matters."""
    found = produced_by(node.input(0), Reshaping)
    merged = found and _reshape_to(op, node.output, found[1].input(0))
    return build.absorbing(found[1])(merged, found[1].input(0)) if found and merged else None


def _reshape_to(op: Reshaping, result: Value, x: Value) -> Reshape | None:
    """The Reshape that makes `result` from `x`, if it can be said without `op`'s own operand."""
    if isinstance(op, Reshape) and not (op.special_zero and 0 in op.shape):
        return op
    if result.shape is None or 0 in result.shape:
        return None
    kept = {i for i, dim in enumerate(x.shape or ()) if dim and result.shape[i : i + 1] == (dim,)}
    shape = [
        d if isinstance(d, int) else 0 if i in kept else -1 for i, d in enumerate(result.shape)
    ]
    # Beside a kept size that turns out to be 0, a -1 would have no meaning.
    if shape.count(-1) + (0 in shape) > 1:
        return None
    return Reshape.of(shape=shape, special_zero=0 in shape)


@rule(Cast, exact=True)
def skip_lossless_cast(op: Cast, node: Node, build: Rewriter) -> Replacement:
    """A cast to a wider type of the same kind changes no value, so the next one need not wait."""
    found = produced_by(node.input(0), Cast)
    if not found or found[0].saturate:
        return None
    x, middle = found[1].input(0), found[0].dtype
    is_standard = not middle.is_narrow and middle.bits > x.dtype.bits
    if not (is_standard and middle.kind is x.dtype.kind):
        return None
    return build.absorbing(found[1])(op, x)


class RemoveRedundancy(RulePass):
    """Drops arithmetic and selections that change nothing, and merges reshapes and casts."""

    def rules(self) -> Sequence[Rule]:
        return (
            drop_identity,
            drop_neutral_operand,
            drop_whole_selection,
            merge_reshapes,
            skip_lossless_cast,
        )
