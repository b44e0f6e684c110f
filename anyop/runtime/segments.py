"""Cuts a graph into segments whose shapes all follow from their inputs.

Shape arithmetic stays inside a segment, since it folds once the sizes are known. A segment ends
where a host operand depends on elements, and round each op that is DYNAMIC.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..framework import Constant, Deferred, Graph, Node, TensorType, Trait, Value
from ..framework.builder import extract
from ..framework.deferred import kind_of


@dataclass(frozen=True, eq=False)
class Segment:
    """A part of a graph, and the values of the whole that it reads and writes."""

    graph: Graph
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    host: tuple[int, ...]  # the inputs whose elements decide shapes, by index
    is_static: bool


def split(graph: Graph) -> list[Segment]:
    runs, fetched = _cut(graph)
    last_read = {v: i for i, run in enumerate(runs) for node in run for v in node.operands}
    last_read |= dict.fromkeys(graph.outputs.values(), len(runs))
    segments = []
    for i, run in enumerate(runs):
        made = dict.fromkeys(value for node in run for value in node.outputs)
        read = dict.fromkeys(v for node in run for v in node.operands if v not in made)
        inputs = tuple(value for value in read if value.constant is None)
        constants = [v.producer for v in read if v.producer and v.constant is not None]
        outputs = tuple(value for value in made if last_read.get(value, i) > i)
        host = tuple(k for k, value in enumerate(inputs) if value in fetched)
        body = extract([*constants, *run], inputs, outputs)
        segments.append(Segment(body, inputs, outputs, host, not _is_dynamic(run[0])))
    return segments


def decides_shapes(graph: Graph) -> set[Value]:
    """The host operands, and the values that they are computed from."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, Deferred):
            found.update(node.op.split(node.operands)[1])
        if Trait.READS_SHAPE not in node.op.traits and not found.isdisjoint(node.outputs):
            found.update(node.operands)
    return found


def _cut(graph: Graph) -> tuple[list[list[Node]], set[Value]]:
    """The nodes of each segment, and the values that a later segment needs on the host."""
    runs: list[list[Node]] = [[]]
    current: set[Value] = set()  # made in the last run
    known: set[Value] = set()  # on the host by the time that their readers are bound
    for node in graph.nodes:
        if isinstance(node.op, Constant):
            known.add(node.output)
            continue
        host = node.op.split(node.operands)[1] if isinstance(node.op, Deferred) else ()
        waits = any(value in current and value not in known for value in host)
        if runs[-1] and (waits or _is_dynamic(node) or _is_dynamic(runs[-1][-1])):
            runs.append([])
            current.clear()
        known.update(host)
        runs[-1].append(node)
        current.update(node.outputs)
        folds = Trait.READS_SHAPE in node.op.traits or known.issuperset(node.operands)
        if folds and not _is_dynamic(node) and Trait.IMPURE not in node.op.traits:
            known.update(node.outputs)
    return [run for run in runs if run], known & decides_shapes(graph)


def _is_dynamic(node: Node) -> bool:
    traits = kind_of(node.op).traits
    values = (*node.operands, *node.outputs)
    return Trait.DYNAMIC in traits or not all(isinstance(v.type, TensorType) for v in values)
