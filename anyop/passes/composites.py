"""Replaces composite ops by their decompositions, so that later passes see the pieces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..framework import Graph, Node, Op, Trait
from ..framework.evaluate import run_node
from ..framework.limits import Limit
from ..framework.namespace import HOST
from ..ops.blocked import UnpackCodes
from ..ops.support.composite import expand
from ..ops.support.terms import UnknownRankError
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule


@rule(Trait.COMPOSITE, exact=True)
def expand_composite(op: Op, node: Node, build: Rewriter) -> Replacement:
    """The decomposition is the definition. One that needs a rank waits until that is known."""
    if isinstance(op, UnpackCodes) and (packed := node.input(0).constant) is not None:
        # Folding would refuse a result that is larger, and every call would unpack the weight.
        build.growth += node.output.tensor.nbytes - packed.nbytes
        Limit.constant_bytes.require(build.growth, f"the constants unpacked up to {node.label}")
        return build.constant(run_node(node, HOST, [packed])[0])
    try:
        return expand(op, build, node.inputs)
    except UnknownRankError:
        return None


@dataclass(frozen=True)
class ExpandComposites(RulePass):
    """Expands every composite op but those in `keep`.

    Half types are widened to float32 round an expansion, weights included. Without `widen`, the
    nodes that would need that stay whole.
    """

    keep: tuple[type[Op], ...] = ()
    widen: bool = True

    def run(self, graph: Graph) -> Graph:
        return super().run(graph) if any(map(self.expands, graph.nodes)) else graph

    def rules(self) -> Sequence[Rule]:
        return [Rule(self.expand_declined, Trait.COMPOSITE, exact=True)]

    def expands(self, node: Node) -> bool:
        if Trait.COMPOSITE not in node.op.traits or type(node.op) in self.keep:
            return False
        return self.widen or not node.output.dtype.is_narrow

    def expand_declined(self, op: Op, node: Node, build: Rewriter) -> Replacement:
        """The decomposition is the definition."""
        return expand_composite.function(op, node, build) if self.expands(node) else None
