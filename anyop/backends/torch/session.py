"""Runs a graph on torch, with about as little Python between operators as a torch module has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...framework import Array, Constant, DType, Executable, Graph, Node, Override, Session, Value
from ...framework.backend import own
from ...framework.bridges.torch import autocast_type
from ...framework.evaluate import run_node
from ...framework.opaque import is_tracing
from ...ops.convolution import Conv
from ...ops.elementwise import Add
from ...ops.normalization import BatchNorm
from .layers import IN_PLACE

#: Ops whose result may be overwritten: it is a new tensor, and autograd does not need it later.
_MAKE_SPARE_TENSORS = (Add, BatchNorm, Conv)


class _Step(NamedTuple):
    node: Node
    #: An override to call directly, if the node has one and needs no widening or rounding.
    direct: Override | None
    #: The operands that no later step reads, which can be freed.
    last_reads: list[Value]


class TorchSession(Session):
    def prepare(self, graph: Graph) -> Executable:
        return TorchExecutable(self, graph)


class TorchExecutable(Executable):
    def __init__(self, session: Session, graph: Graph) -> None:
        super().__init__(session, graph)
        self._uses = graph.uses()
        last_reader = {value: node for node in graph.nodes for value in node.operands}
        kept = set(graph.outputs.values())
        self._uploaded: dict[Value | None, Array] | None = None
        self._steps = []
        for node in graph.nodes:
            if not isinstance(node.op, Constant):
                last_reads = [v for v in set(node.operands) - kept if last_reader[v] is node]
                self._steps.append(_Step(node, self._direct(node), last_reads))

    def _direct(self, node: Node) -> Override | None:
        if any(value.dtype is not DType.float32 for value in (*node.operands, *node.outputs)):
            return None
        kind = type(node.op)
        if kind in IN_PLACE and self._is_spare(node.input(0)):
            return IN_PLACE[kind]
        return self.session.backend.overrides.get(kind)

    def _is_spare(self, value: Value) -> bool:
        is_new = value.producer is not None and isinstance(value.producer.op, _MAKE_SPARE_TENSORS)
        return is_new and self._uses[value] == 1

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        xp, run = self.session.xp, self.session.run
        if autocast_type(xp.device):  # the general path widens autocast's half results
            return super().__call__(inputs)
        arrays: dict[Value | None, Array] = dict(zip(self.graph.inputs, inputs, strict=True))
        arrays |= self._constants() | {None: None}
        for node, direct, last_reads in self._steps:
            operands = [arrays[value] for value in node.inputs]
            if direct and (not direct.takes or direct.takes(node.op, xp, *operands)):
                arrays[node.output] = direct.compute(node.op, xp, *operands)
            else:
                arrays.update(zip(node.outputs, run_node(node, xp, operands, run), strict=True))
            for value in last_reads:
                del arrays[value]
        return [own(xp, arrays[value]) for value in self.graph.outputs.values()]

    def _constants(self) -> dict[Value | None, Array]:
        """The graph's constants as tensors. They are cached, except while torch is tracing."""
        if self._uploaded is not None and not is_tracing():
            return self._uploaded
        constants = ((node.output, node.op) for node in self.graph.nodes)
        found: dict[Value | None, Array] = {
            value: self.session.upload(op) for value, op in constants if isinstance(op, Constant)
        }
        self._uploaded = self._uploaded if is_tracing() else found
        return found
