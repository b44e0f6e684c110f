"""Plans for ops that are DYNAMIC, and so are segments of their own.

A static op stands in for each. Where the data decides the length of a result, it leaves room for
the longest. Where a result is random, it takes a key.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..framework import Array, Builder, DType, Executable, Graph, NodeReport, TensorType
from ..framework.deferred import kind_of
from ..ops.creation import KeyedRandom, Random
from ..ops.selection import NonMaxSuppression, NonZero, NonZeroWithRoom, Survivors
from ..ops.warping import RoiAlign


class StandIn(NamedTuple):
    graph: Graph
    finish: Callable[..., Array] = lambda result: result  # makes the op's result of the graph's
    host: tuple[int, ...] = ()
    takes_key: bool = False  # as its last input

    def operands(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [*inputs, np.array(secrets.randbits(63))] if self.takes_key else inputs


def stand_in_for(graph: Graph) -> StandIn | None:
    """The static stand-in for a graph of one DYNAMIC node and its constants, if there is one."""
    *constants, node = graph.nodes
    kind, attributes = kind_of(node.op), node.op.attributes
    if kind is RoiAlign:  # only its portable body has to look at the data
        return StandIn(graph)
    build = Builder()
    build.inputs, build.nodes, build.sources = list(graph.inputs), constants, node.sources

    def finished() -> Graph:
        return build.finish({str(i): value for i, value in enumerate(build.nodes[-1].outputs)})

    if kind is NonZero:
        build.node(NonZeroWithRoom(), node.inputs)
        return StandIn(finished(), NonZeroWithRoom.trimmed)
    if kind is NonMaxSuppression:
        build.node(Survivors(**attributes), node.inputs)
        return StandIn(finished(), Survivors.rows)
    if kind is Random and attributes.get("seed") is None and node.output.dtype is DType.float32:
        key = build.input("key", TensorType(DType.int64, ()))
        shape = node.operands[0] if node.operands else attributes["shape"]
        distribution = attributes.get("distribution", Random.distribution)
        build.hosted(KeyedRandom, key, shape=shape, distribution=distribution)
        return StandIn(finished(), host=tuple(range(len(graph.inputs))), takes_key=True)
    return None


class StandingIn(Executable):
    """Runs `planned`, which is the stand-in's graph, as if it were the node of `graph`."""

    def __init__(self, graph: Graph, stand_in: StandIn, planned: Executable) -> None:
        super().__init__(planned.session, graph)
        self._stand_in, self._planned = stand_in, planned

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self._stand_in.finish(*self._planned(self._stand_in.operands(inputs)))]

    def reports(self) -> list[NodeReport]:
        return self._as_own(self._planned.reports())

    def profile(self, inputs: Sequence[Array]) -> list[NodeReport]:
        return self._as_own(self._planned.profile(self._stand_in.operands(inputs)))

    def _as_own(self, reports: list[NodeReport]) -> list[NodeReport]:
        return [report._replace(node=self.graph.nodes[-1]) for report in reports]
