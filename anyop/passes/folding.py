"""Constant folding."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..framework import Deferred, Node, Op
from ..framework.evaluate import can_fold, run_node
from ..framework.limits import Limit
from ..framework.namespace import HOST
from ..ops.shape import Identity, ShapeOf
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule

# Folding may shrink or keep the size of a model, but may grow it only by this many elements a node.
_MAX_GROWTH = 1 << 16


@rule(Deferred, exact=True)
def resolve_host_operands(op: Deferred, node: Node, build: Rewriter) -> Replacement:
    """Host operands that are constant are attributes."""
    data, host = op.split(node.inputs)
    values = [value.constant for value in host if value and value.constant is not None]
    if len(values) < len(host):
        return None
    resolved = build.node(op.resolve(values), data)
    return fold_constant_operands.function(resolved.op, resolved, build) or resolved.outputs


@rule(ShapeOf, exact=True)
def fold_known_sizes(op: ShapeOf, node: Node, build: Rewriter) -> Replacement:
    """Sizes that the type gives need no array."""
    shape = node.input(0).shape
    if shape is None or op.axes is None:
        return None
    sizes = [shape[axis] for axis in op.axes]
    is_known = all(isinstance(size, int) for size in sizes)
    return build.constant(np.array(sizes, np.int64)) if is_known else None


@rule(Op, exact=True)
def fold_constant_operands(op: Op, node: Node, build: Rewriter) -> Replacement:
    """A pure op on constants is a constant. The definition computes it, alike for every backend."""
    results = folded(node)
    if results is None:
        return None
    freed = sum(value.tensor.nbytes for value in node.operands if build.is_sole_use(value))
    build.growth += sum(value.tensor.nbytes for value in node.outputs) - freed
    Limit.constant_bytes.require(build.growth, f"the constants folded up to {node.label}")
    return [build.constant(array) for array in results]


def folded(node: Node) -> Sequence[np.ndarray] | None:
    """The results of a node on constants, unless they are much larger than its operands."""
    operands = node.operands
    if any(value.constant is None for value in operands) or not can_fold(node):
        return None
    made, read = (sum(math.prod(v.tensor.sizes) for v in each) for each in (node.outputs, operands))
    if made > read + _MAX_GROWTH:
        return None
    return run_node(node, HOST, [value and value.constant for value in node.inputs])


@rule(Identity, exact=True)
def drop_spent_identity(op: Identity, node: Node, build: Rewriter) -> Replacement:
    """An Identity does nothing, once it has no dimension left to name."""
    return node.input(0) if node.input(0).type == node.output.type else None


FOLDING = (resolve_host_operands, fold_known_sizes, drop_spent_identity, fold_constant_operands)


class FoldConstants(RulePass):
    """Computes whatever does not depend on the inputs' elements."""

    def rules(self) -> Sequence[Rule]:
        return FOLDING
