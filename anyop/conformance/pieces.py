"""Cuts a model where a backend's kernels end, into pieces that can each run by themselves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from ..framework import Builder, Constant, Graph, Node, Preferences, Trait, Value
from ..framework.builder import extract, retype
from ..framework.evaluate import actual_type
from ..passes.pipeline import default_pipeline
from ..passes.rebuild import Rebuilder

Arrays: TypeAlias = dict[Value, Any]


class Piece(NamedTuple):
    """Nodes of the source graph, with the constants that they read."""

    nodes: list[Node]
    inputs: list[Value]
    outputs: Sequence[Value]

    @property
    def computing(self) -> list[Node]:
        """The nodes that do more than prepare a weight; or the last, if none does."""
        varying = set(self.inputs)
        for node in self.nodes:
            varying.update(node.outputs if varying.intersection(node.operands) else ())
        return [node for node in self.nodes if node.output in varying] or self.nodes[-1:]

    @property
    def names(self) -> list[str]:
        """As in the source file, those of convolutions and the like first."""
        ordered = sorted(self.computing, key=lambda node: Trait.ELEMENTWISE in node.op.traits)
        found = (node.sources or [node.output.name] for node in ordered)
        return list(dict.fromkeys(name for names in found for name in names if name))

    def graph(self, arrays: Arrays) -> Graph:
        build = Builder()
        inputs = [build.input(f"x{i}", value.type) for i, value in enumerate(self.inputs)]
        results = build.inline(extract(self.nodes, self.inputs, self.outputs), inputs)
        graph = build.finish({f"y{i}": value for i, value in enumerate(results)}, "piece")
        return retype(graph, [actual_type(value.type, arrays[value]) for value in self.inputs])

    def feeds(self, arrays: Arrays) -> dict[str, Any]:
        return {f"x{i}": arrays[value] for i, value in enumerate(self.inputs)}


def kernel_ends(graph: Graph, fusion: Preferences) -> set[Node]:
    """The nodes whose results are still computed, and kept, after the passes."""
    build = Rebuilder(graph)
    for i, node in enumerate(graph.nodes):  # names in the source may be missing or repeated
        build.substitute(node, build.node(node.op, build.inputs_of(node), (str(i),)).outputs)
    passes = default_pipeline(replace(fusion, channels_last=False, weights_format=None))
    kernels = (node for node in passes(build.rebuilt()).nodes if node.operands and node.sources)
    ends = {graph.nodes[max(map(int, node.sources))] for node in kernels}
    return ends | {value.producer for value in graph.outputs.values() if value.producer}


def cut(nodes: Sequence[Node], inputs: Sequence[Value], ends: set[Node]) -> list[Piece]:
    """A piece for each of `ends`, which reaches back to the ends before it."""
    order = {node: i for i, node in enumerate(nodes)}
    pieces = []
    for end in (node for node in nodes if node in ends and not isinstance(node.op, Constant)):
        members, pending = {end}, list(end.operands)
        read: dict[Value, None] = {}
        while pending:
            node = (value := pending.pop(0)).producer
            if not node or value in inputs or (node in ends and value.constant is None):
                read[value] = None
            elif node not in members:
                members.add(node)
                pending += node.operands
        pieces.append(Piece(sorted(members, key=order.__getitem__), list(read), end.outputs))
    return pieces


def count_reads(pieces: Iterable[Piece]) -> Counter[Value]:
    return Counter(value for piece in pieces for value in piece.inputs)
