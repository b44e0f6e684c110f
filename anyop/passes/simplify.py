"""Removes nodes that do nothing, and nodes that repeat another."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from ..framework import Builder, Constant, Deferred, Graph, Node, Op, Value
from ..framework.graph import is_pure, subgraphs
from ..ops.elementwise import Cast
from ..ops.indexing import Concat, Gather, Pad, Slice
from ..ops.shape import Reshape, Reshaping
from ..ops.sizes import Size, entries, numbers
from ..ops.structure import If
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
