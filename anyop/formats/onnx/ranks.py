"""Reads or writes a node whose translation depends on a rank that only a run will tell.

That happens after an If whose branches differ in rank, and for an input that declares no shape.
The node is translated once for each rank, and the rank of its input chooses among the results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...framework import Builder, DType, Graph, Node, Value
from ...framework.errors import AnyopError, FormatError, UnsupportedError
from ...ops.elementwise import Equal
from ...ops.shape import Identity, ShapeOf
from ...ops.structure import MISFITS, If, Require
from .frame import Frame, close

_RANKS = (4, 3, 5, 2, 1, 0, 6, 7, 8)  # the likeliest first


def read_for_each_rank(
    build: Frame, x: Value, read: Callable[[Frame, Value], Sequence[Value]]
) -> list[Value]:
    """The results of `read(frame, x)`, in which x has a rank, for the rank that x comes to have."""
    readings: dict[int, tuple[Frame, Sequence[Value]]] = {}
    faults: list[AnyopError] = []
    for rank in _RANKS:
        frame = Frame(build)
        frame.sources = build.sources
        ranked = frame(Identity(symbols=("",) * rank), frame.reach(x, build))
        try:
            readings[rank] = frame, read(frame, ranked)
        except (*MISFITS, FormatError, UnsupportedError) as fault:
            faults.append(fault)
    if not readings:
        raise faults[0]
    if any(frame.inputs for frame, _ in readings.values()):  # which stand in for unsupported nodes
        raise FormatError("a part of it cannot be read")
    graphs, captured = close([(f"rank_{rank}", *each) for rank, each in readings.items()])
    wanted = f"its input must have rank {' or '.join(map(str, sorted(readings)))}"
    chosen: Graph | None = None
    for rank, graph in reversed(list(zip(readings, graphs, strict=True))):
        choice = Builder()
        choice.sources = build.sources
        inputs = [choice.input(value.name, value.type) for value in captured]
        at = captured.index(x)
        own_rank = choice(ShapeOf(), choice(ShapeOf(), inputs[at]))
        is_this = choice(Equal(), own_rank, choice.constant(rank, DType.int64))
        results: Sequence[Value]
        if chosen:
            op = If(then_branch=graph, else_branch=chosen)
            results = choice.node(op, [is_this, *inputs]).outputs
        else:
            inputs[at] = choice(Require(fault=wanted), inputs[at], is_this)
            results = choice.inline(graph, inputs)
        chosen = choice.finish({str(i): value for i, value in enumerate(results)}, "other_ranks")
    assert chosen
    return build.inline(chosen, captured)


def node_for_each_rank(node: Node, x: Value) -> tuple[Graph, list[Value]]:
    """A graph in which copies of `node` know the rank of x, and the operands that it takes."""
    build, operands = Frame(), list(dict.fromkeys(node.operands))
    build.sources = node.sources
    inputs = {value: build.input("", value.type) for value in operands}

    def copy(frame: Frame, ranked: Value) -> Sequence[Value]:
        own = {value: frame.reach(each, build) for value, each in inputs.items()} | {x: ranked}
        return frame.node(node.op, [value and own[value] for value in node.inputs]).outputs

    results = read_for_each_rank(build, inputs[x], copy)
    return build.finish({str(i): value for i, value in enumerate(results)}), operands
