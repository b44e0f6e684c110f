"""Removes nodes that do nothing, and nodes that repeat another."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from ..framework import Builder, Constant, DType, Graph, Node, Op, Value
from ..framework.graph import is_pure, produced_by, subgraphs
from ..ops.elementwise import Cast
from ..ops.indexing import Concat, Gather, Pad
from ..ops.shape import Reshaping, ShapeOf
from .folding import FOLDING
from .rewrite import Pass, Replacement, Rewriter, Rule, RulePass, rule

_LARGEST_COMPARED = 1024  # bytes; larger constants are seldom repeated, and slow to compare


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
            is_identity = x.type == node.output.type and x.shape is not None and None not in x.shape
    return x if is_identity else None


@rule(Gather, exact=True)
def read_sizes_directly(op: Gather, node: Node, build: Rewriter) -> Replacement:
    """Entries of a shape are the lengths of some axes, which may be known when others are not."""
    found, indices = produced_by(node.input(0), ShapeOf), node.input(1).constant
    if not found or indices is None:
        return None
    shape_of, shape_node = found
    shape, axes = shape_node.input(0).shape, shape_of.axes or ()
    if shape is None or not all(-len(axes) <= i < len(axes) for i in indices.flat):
        return None
    sizes = [shape[axes[i]] for i in indices.flat]
    if not all(isinstance(size, int) for size in sizes):
        return None
    return build.constant(np.array(sizes, DType.int64.numpy).reshape(indices.shape))


class Simplify(RulePass):
    """Folds constants and drops what does nothing; each opens chances for the other."""

    def rules(self) -> Sequence[Rule]:
        return (drop_identity, *FOLDING, read_sizes_directly)


class EliminateCommonSubexpressions(Pass):
    """Keeps the first of any nodes that apply one pure op to the same operands."""

    def run(self, graph: Graph) -> Graph:
        build = Builder()
        build.inputs = list(graph.inputs)
        renamed: dict[Value, Value] = {value: value for value in graph.inputs}
        seen: dict[Hashable, Node] = {}
        for node in graph.nodes:
            key = (_identity(node), *(value and renamed[value] for value in node.inputs))
            if key not in seen:
                seen[key] = build.copy(node, renamed)
            renamed.update(zip(node.outputs, seen[key].outputs, strict=True))
        return build.finish({k: renamed[v] for k, v in graph.outputs.items()}, graph.name)


def _identity(node: Node) -> Hashable:
    """Equal for nodes that compute the same function of their operands."""
    op = node.op
    if isinstance(op, Constant) and op.value.nbytes <= _LARGEST_COMPARED:
        return node.output.type, op.value.tobytes()
    return op if is_pure(op) and not subgraphs(op) else node


class EliminateDeadNodes(Pass):
    """Drops the nodes that no output depends on. Every other pass does this too as it ends."""

    def run(self, graph: Graph) -> Graph:
        return graph.pruned()
