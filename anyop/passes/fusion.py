"""Groups elementwise ops with each other, and with the convolution or pool that feeds them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ..framework import Builder, Graph, Node, Op, Trait, Value
from ..framework.builder import extract
from ..ops.structure import Fused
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
    """Makes a Fused node of each chain of elementwise ops, led by at most one of `anchors`."""

    anchors: tuple[type[Op], ...] = ()

    def run(self, graph: Graph) -> Graph:
        groups = self._group(graph)
        build = Builder()
        build.inputs = list(graph.inputs)
        renamed: dict[Value, Value] = {value: value for value in graph.inputs}
        for node in graph.nodes:
            members = groups[node].nodes() if node in groups else [node]
            if len(members) == 1:
                build.extend(members, renamed)
            elif node is members[-1]:
                renamed[node.output] = _fuse(members, renamed, build)
        return build.finish({k: renamed[v] for k, v in graph.outputs.items()}, graph.name)

    def _group(self, graph: Graph) -> dict[Node, _Group]:
        """From the outputs back, a node joins the group that all of its readers are in."""
        groups: dict[Node, _Group] = {}
        readers: dict[Value, set[_Group | None]] = defaultdict(set)
        for value in graph.outputs.values():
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


def _joinable(node: Node, readers: set[_Group | None]) -> _Group | None:
    """The one group that reads `node`, unless it would compute each element many times over."""
    group = next(iter(readers)) if len(readers) == len(node.outputs) == 1 else None
    if group is None:
        return None
    own, whole = node.output.shape, group.last.output.shape
    if own is None or whole is None or len(own) != len(whole):
        return None
    return None if any(a == 1 != b for a, b in zip(own, whole, strict=True)) else group


def _fuse(members: list[Node], renamed: dict[Value, Value], build: Builder) -> Value:
    inner = {node.output for node in members}
    outer = list(dict.fromkeys(v for node in members for v in node.operands if v not in inner))
    body = extract(members, outer, [members[-1].output])
    build.sources = tuple(dict.fromkeys(name for node in members for name in node.sources))
    result = build(Fused(body=body), *(renamed[value] for value in outer))
    result.name = members[-1].output.name
    return result
