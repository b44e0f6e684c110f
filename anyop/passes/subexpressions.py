"""Merges nodes that repeat another."""

from __future__ import annotations

from collections.abc import Hashable

from ..framework import Constant, Graph, Node
from ..framework.graph import is_pure, subgraphs
from ..framework.lengths import expression
from ..ops.structure import Fused
from .rebuild import Rebuilder
from .rewrite import Pass

_LARGEST_COMPARED = 1024  # bytes; larger constants are seldom repeated, and slow to compare


class EliminateCommonSubexpressions(Pass):
    """Keeps the first of any nodes that apply one pure op to the same operands."""

    def run(self, graph: Graph) -> Graph:
        build = Rebuilder(graph)
        seen: dict[Hashable, Node] = {}
        for node in graph.nodes:
            key = (_identity(node), *build.inputs_of(node))
            if key not in seen:
                seen[key] = build.copy(node, build.renamed)
            build.renamed.update(zip(node.outputs, seen[key].outputs, strict=True))
        return build.rebuilt()


def _identity(node: Node) -> Hashable:
    """Equal for nodes that compute the same function of their operands."""
    op = node.op
    if isinstance(op, Constant) and op.value.nbytes <= _LARGEST_COMPARED:
        return node.output.type, op.value.tobytes()
    if isinstance(op, Fused) and is_pure(op):
        numbers = {value: i for i, value in enumerate(op.body.values())}
        return tuple((_identity(n), *(v and numbers[v] for v in n.inputs)) for n in op.body.nodes)
    # Attributes may hold free lengths, which hashing would pin.
    return expression(op) if is_pure(op) and not subgraphs(op) else node
