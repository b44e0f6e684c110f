"""Removes nodes that do nothing, and works out what is known before the inputs are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..framework import Deferred, Node, Op
from ..ops.elementwise import Cast
from ..ops.indexing import Concat, Gather, Pad, Slice
from ..ops.shape import Reshape, Reshaping
from ..ops.structure import If
from ..ops.support.sizes import Size, entries, numbers
from .folding import FOLDING
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule


def keeps_shape(node: Node) -> bool:
    """Whether the result is sure to have the type of the first operand."""
    x = node.input(0)
    return x.type == node.output.type and x.shape is not None and None not in x.shape


@rule((Cast, Concat, Pad, Reshaping), exact=True)
def drop_identity(op: Op, node: Node, build: Rewriter) -> Replacement:
    """An op that leaves its operand as it is."""
    x = node.input(0)
    match op:
        case Cast():
            is_identity = x.dtype is op.dtype and not op.saturate
        case Concat():
            is_identity = len(node.inputs) == 1
        case Pad():
            is_identity = op.axes is not None and not op.amounts()
        case _:
            is_identity = keeps_shape(node)
    return x if is_identity else None


@rule((Gather, Slice), exact=True)
def read_sizes_directly(op: Op, node: Node, build: Rewriter) -> Replacement:
    """Entries of a shape are the lengths of some axes, which may be known when others are not."""
    sizes = numbers(node.output)
    return build.constant(np.reshape(sizes, node.output.tensor.sizes)) if sizes else None


@rule(Deferred, exact=True)
def keep_sizes_in_place(op: Deferred, node: Node, build: Rewriter) -> Replacement:
    """A Reshape to numbers and to x's own sizes needs no shape arithmetic: 0 keeps a size."""
    if op.kind is not Reshape or not (wanted := entries(node.input(1))):
        return None
    x, shape = node.input(0), []
    for axis, entry in enumerate(wanted):
        if isinstance(entry, Size) and entry.equals(x, axis):
            shape.append(0)
        elif isinstance(entry, int) and (entry != 0 or op.attributes.get("special_zero")):
            shape.append(entry)
        else:
            return None
    return build(Reshape.of(shape=shape, special_zero=True), x)


@rule(If, exact=True)
def take_known_branch(op: If, node: Node, build: Rewriter) -> Replacement:
    """With a constant condition, the other branch never runs."""
    condition, *captured = node.operands
    if condition.constant is None:
        return None
    return build.inline(op.then_branch if condition.constant.item() else op.else_branch, captured)


class Simplify(RulePass):
    """Folds constants and drops what does nothing; each opens chances for the other."""

    def rules(self) -> Sequence[Rule]:
        return (
            drop_identity,
            *FOLDING,
            read_sizes_directly,
            keep_sizes_in_place,
            take_known_branch,
        )
