"""Groups elementwise ops with each other, and with the convolution or pool that feeds them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ..framework import Graph, Node, Op, Trait, Value
from ..framework.builder import extract
from ..ops.linear import MatMul
from ..ops.normalization import Softmax
from ..ops.structure import Fused
from .rebuild import Rebuilder
from .rewrite import Pass

_MAX_CHAIN = 24  # nodes in a group: an epilogue is repeated for each register of a tile


@dataclass(eq=False)
class _Group:
    """Nodes whose results are read only by one another, but for the result of `last`."""

    last: Node
    chain: list[Node] = field(default_factory=list)  # elementwise, latest first
    anchor: Node | None = None

    def nodes(self) -> list[Node]:
        return [*([self.anchor] if self.anchor else []), *reversed(self.chain)]


@dataclass(frozen=True)
class Fuse(Pass):
    """Makes a Fused node of each chain of elementwise ops, led by at most one of `anchors`.

    If Softmax is an anchor, one between two products also makes a single node of all three chains.
    """

    anchors: tuple[type[Op], ...] = ()

    def run(self, graph: Graph) -> Graph:
        ends = set(graph.outputs.values())
        groups = self._group(graph, ends)
        if own_ends := self._ends_for_spare_anchors(graph, groups):
            groups = self._group(graph, ends | own_ends)
        members_of = {n: groups[n].nodes() if n in groups else [n] for n in graph.nodes}
        if Softmax in self.anchors:
            _join_attention(graph, members_of)
        build = Rebuilder(graph)
        for node in graph.nodes:
            members = members_of[node]
            if len(members) == 1:
                build.keep(node)
            elif node is members[-1]:
                build.substitute(node, [_fuse(members, build)])
        return build.rebuilt()

    def _ends_for_spare_anchors(self, graph: Graph, groups: dict[Node, _Group]) -> set[Value]:
        """Where two anchors meet, only one can lead the group. The other keeps the ops that need
        nothing but it, as far as their narrowest result, since that has to go through memory."""
        uses = graph.uses()
        reader = {value: node for node in graph.nodes for value in node.operands}
        ends = set()
        for node in graph.nodes:
            if isinstance(node.op, self.anchors) and node not in groups:
                best = value = node.output
                while uses[value] == 1 and _needs_only(reader.get(value), value):
                    value = reader[value].output
                    best = value if value.dtype.bits <= best.dtype.bits else best
                ends |= {best} - {node.output}
        return ends

    def _group(self, graph: Graph, ends: set[Value]) -> dict[Node, _Group]:
        """From the last node back, each joins the group that all of its readers are in."""
        groups: dict[Node, _Group] = {}
        readers: dict[Value, set[_Group | None]] = defaultdict(set)
        for value in ends:
            readers[value].add(None)
        for node in reversed(graph.nodes):
            group = _joinable(node, readers[node.output])
            if Trait.ELEMENTWISE in node.op.traits:
                group = group if group and len(group.chain) < _MAX_CHAIN else _Group(node)
                group.chain.append(node)
                groups[node] = group
            else:
                if group and not group.anchor and isinstance(node.op, self.anchors):
                    group.anchor, groups[node] = node, group
                group = None  # an anchor reads its operands from memory
            for value in node.operands:
                readers[value].add(group)
        return groups


def _join_attention(graph: Graph, members_of: dict[Node, list[Node]]) -> None:
    """Attention in whatever pieces, and with whatever roundings, an exporter has left."""
    uses = graph.uses()

    def feeding(reader: Node, kind: type[Op]) -> list[Node]:
        """The chain that an op of `kind` leads, if only `reader` needs its result."""
        x = reader.input(0)
        members = members_of[x.producer] if x.producer and uses[x] == 1 else []
        kinds = [type(node.op) for node in members if Trait.ELEMENTWISE not in node.op.traits]
        return members if kinds == [kind] else []

    for node in graph.nodes:
        weights = feeding(node, Softmax) if isinstance(node.op, MatMul) else []
        if weights and (scores := feeding(weights[0], MatMul)):
            members = [*scores, *weights, *members_of[node]]
            members_of.update(dict.fromkeys(members, members))


def _needs_only(node: Node | None, value: Value) -> bool:
    if node is None or Trait.ELEMENTWISE not in node.op.traits:
        return False
    return all(each is value or each.constant is not None for each in node.operands)


def _joinable(node: Node, readers: set[_Group | None]) -> _Group | None:
    """The one group that reads `node`, unless it would compute each element many times over."""
    group = next(iter(readers)) if len(readers) == len(node.outputs) == 1 else None
    if group is None:
        return None
    own, whole = node.output.shape, group.last.output.shape
    if own is None or whole is None or len(own) != len(whole):
        return None
    return None if any(a == 1 != b for a, b in zip(own, whole, strict=True)) else group


def _fuse(members: list[Node], build: Rebuilder) -> Value:
    inner = {node.output for node in members}
    outer = list(dict.fromkeys(v for node in members for v in node.operands if v not in inner))
    body = extract(members, outer, [members[-1].output])
    build.sources = tuple(dict.fromkeys(name for node in members for name in node.sources))
    return build(Fused(body=body), *(build.renamed[value] for value in outer))
