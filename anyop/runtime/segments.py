"""Cuts a graph into segments whose shapes all follow from their inputs.

Shape arithmetic stays inside a segment, since it folds once the sizes are known. A segment ends
where a host operand depends on elements, and round each op that is DYNAMIC. An If is not, if its
condition follows from sizes: a plan then holds just the branch that is taken, under a guard.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TypeAlias

from ..framework import Constant, Deferred, Graph, Kind, Node, TensorType, Trait, Value
from ..framework.builder import extract
from ..framework.deferred import kind_of
from ..framework.graph import is_pure
from ..ops.elementwise import Equal
from ..ops.structure import If

#: The Ifs that sizes decide, each with the operands that it needs on the host.
_Settled: TypeAlias = Mapping[Node, Sequence[Value]]
_NONE_SETTLED: _Settled = MappingProxyType({})


@dataclass(frozen=True, eq=False)
class Segment:
    """A part of a graph, and the values of the whole that it reads and writes."""

    graph: Graph
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    host: tuple[int, ...]  # the inputs whose elements decide shapes, by index
    is_static: bool


def split(graph: Graph, *, reads_switches: bool = False) -> list[Segment]:
    """With `reads_switches`, an If on an input such as a sample rate is settled as by a size."""
    runs, dynamic, settled = _cut(graph, _switches(graph) if reads_switches else set())
    last_read = {v: i for i, run in enumerate(runs) for node in run for v in node.operands}
    last_read |= dict.fromkeys(graph.outputs.values(), len(runs))
    segments = []
    for i, run in enumerate(runs):
        made = dict.fromkeys(value for node in run for value in node.outputs)
        read = dict.fromkeys(v for node in run for v in node.operands if v not in made)
        inputs = tuple(value for value in read if value.constant is None)
        constants = [v.producer for v in read if v.producer and v.constant is not None]
        outputs = tuple(value for value in made if last_read.get(value, i) > i)
        deciding = set() if run[0] in dynamic else decides_shapes(run, settled)
        host = tuple(k for k, value in enumerate(inputs) if value in deciding)
        body = extract([*constants, *run], inputs, outputs)
        segments.append(Segment(body, inputs, outputs, host, run[0] not in dynamic))
    return segments


def decides_shapes(nodes: Sequence[Node], settled: _Settled = _NONE_SETTLED) -> set[Value]:
    """The host operands, and the values that they are computed from."""
    found: set[Value] = set()
    for node in reversed(nodes):
        found.update(settled.get(node) or _host_operands(node))
        if Trait.READS_SHAPE not in node.op.traits and not found.isdisjoint(node.outputs):
            found.update(node.operands)
    return found


def _switches(graph: Graph) -> set[Value]:
    """The conditions that are an input, or that compare an integer input with a constant."""

    def is_switch(value: Value) -> bool:
        if (node := value.producer) and isinstance(node.op, Equal):
            variables = [each for each in node.operands if each.constant is None]
            return all(not each.producer and each.dtype.kind in Kind.INTEGER for each in variables)
        return not node

    conditions = (node.input(0) for node in graph.nodes if isinstance(node.op, If))
    return set(filter(is_switch, conditions))


def _cut(graph: Graph, switches: set[Value]) -> tuple[list[list[Node]], set[Node], _Settled]:
    """The nodes of each segment, the dynamic nodes, and the Ifs that sizes decide."""
    runs: list[list[Node]] = [[]]
    dynamic: set[Node] = set()
    settled: dict[Node, Sequence[Value]] = {}
    current: set[Value] = set()  # made in the last run
    known = set(switches)  # on the host by the time that their readers are bound
    for node in graph.nodes:
        if isinstance(node.op, Constant):
            known.add(node.output)
            continue
        needs = _needs_of_branches(node) if node.inputs[:1] and node.inputs[0] in known else None
        if needs and known.issuperset(needs):
            settled[node] = needs
        elif _is_dynamic(node):
            dynamic.add(node)
        host = _host_operands(node)
        waits = any(value in current and value not in known for value in host)
        if runs[-1] and (waits or node in dynamic or runs[-1][-1] in dynamic):
            runs.append([])
            current.clear()
        known.update(host)
        runs[-1].append(node)
        current.update(node.outputs)
        folds = Trait.READS_SHAPE in node.op.traits or known.issuperset(node.operands)
        if folds and node not in dynamic and is_pure(node.op):
            known.update(node.outputs)
    return [run for run in runs if run], dynamic, settled


def _host_operands(node: Node) -> Sequence[Value]:
    return node.op.split(node.operands)[1] if isinstance(node.op, Deferred) else ()


def _needs_of_branches(node: Node) -> list[Value] | None:
    """For an If whose branches are one static segment each, what it needs on the host."""
    if not isinstance(node.op, If) or _has_containers(node):
        return None
    condition, *captured = node.operands
    needs = [condition]
    for branch in node.op.then_branch, node.op.else_branch:
        segments, outer = split(branch), dict(zip(branch.inputs, captured, strict=True))
        if len(segments) > 1 or not all(segment.is_static for segment in segments):
            return None
        needs += [outer[segment.inputs[i]] for segment in segments for i in segment.host]
    return needs


def _is_dynamic(node: Node) -> bool:
    return Trait.DYNAMIC in kind_of(node.op).traits or _has_containers(node)


def _has_containers(node: Node) -> bool:
    return not all(isinstance(v.type, TensorType) for v in (*node.operands, *node.outputs))
