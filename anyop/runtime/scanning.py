"""A Scan whose body is one plan of kernels runs all its turns without coming back to Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..codegen.linking import Ring
from ..codegen.session import PlanningSession
from ..framework import Array, Executable, Graph, Namespace, Op, Session, Type
from ..framework.backend import own
from ..framework.evaluate import evaluate
from ..framework.namespace import HOST
from ..framework.types import TensorType, differ
from ..ops.structure import Scan
from .reporting import reporter


class Scanning(Executable):
    """A graph of one Scan, with a compiled body. A body that does not suit runs turn by turn."""

    @staticmethod
    def of(session: Session, graph: Graph) -> Scanning | None:
        is_planned_on_host = isinstance(session, PlanningSession) and session.xp is HOST
        is_scan = isinstance(graph.nodes[-1].op, Scan)
        return Scanning(session, graph) if is_planned_on_host and is_scan else None

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [own(HOST, y) for y in evaluate(self.graph, HOST, inputs, self._run)]

    def _run(
        self, op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
    ) -> tuple[Array, ...]:
        is_watched = reporter.get() is not None
        results = _all_turns(op, inputs) if isinstance(op, Scan) and not is_watched else None
        return results or self.session.run(op, xp, inputs, types)


def _all_turns(op: Scan, operands: Sequence[Array]) -> tuple[Array, ...] | None:
    scanned = range(op.carried, op.carried + op.scanned)
    if not (turns := len(operands[op.carried])):
        return None
    first = [x[0, ...] if i in scanned else x for i, x in enumerate(operands)]
    if not all(_fits(value.type, x) for value, x in zip(op.body.inputs, first, strict=True)):
        return None
    compiled: Any = op.body.nodes[0].op
    if not (plan := compiled.run.as_one_plan(HOST, first)):
        return None
    types = plan.executable.output_types
    states, stacked = plan.results[: op.carried], plan.results[op.carried :]
    keeps_shapes = all(types[i].sizes == x.shape for i, x in zip(states, first, strict=False))
    if not keeps_shapes or len(set(states)) < len(states):
        return None

    # Turn t writes item t + 1 of each output, and reads item t of one that is a state.
    outputs = [
        np.empty((turns + 1 if i in stacked else 2, *each.sizes), each.dtype.numpy)
        for i, each in enumerate(types)
    ]
    for i, initial in zip(states, operands, strict=False):
        outputs[i][0] = initial
    inputs = [outputs[i] for i in states]
    inputs += [x if i in scanned else x[None] for i, x in enumerate(operands) if i >= op.carried]
    ports = [Ring(np.require(inputs[i], requirements=["C", "A"])) for i in plan.reads]
    plan.executable.repeat(turns, [*ports, *(Ring(each, first=1) for each in outputs)])
    last = (outputs[i][turns % len(outputs[i]), ...] for i in states)
    return (*last, *(outputs[i][1:] for i in stacked))


def _fits(declared: Type, x: Array) -> bool:
    if not (isinstance(declared, TensorType) and isinstance(x, np.ndarray)):
        return False
    dims = declared.dims(x.ndim)
    return len(dims) == x.ndim and not any(map(differ, dims, x.shape))
