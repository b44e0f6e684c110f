"""Walks a static graph and gives each node a kernel, a view, or failing those its portable body."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ..framework import Constant, Graph, Namespace, Node, Trait, Value
from ..framework.evaluate import run_node
from ..framework.op import operands_of
from ..ops.indexing import Concat
from ..ops.shape import Reshaping, Transpose, inverse
from ..ops.structure import Fused
from . import joining
from .moves import copy, dense, elementwise, inside, surround
from .schedule import Callback, Schedule
from .tail import Tail
from .tracing import Stage
from .views import View


class _NoCopies(Namespace):
    """The namespace in which a VIEW op's own body works out its view."""

    def reshape(self, x: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        return x.reshape(shape, copy=False)


_GEOMETRY = _NoCopies(np)


class Planner:
    """After construction, `schedule` has the steps, and `spans` says which are each node's."""

    def __init__(
        self, schedule: Schedule, graph: Graph, view_of: Callable[[Constant], View]
    ) -> None:
        self.schedule = schedule
        self.inputs = [_external(value) for value in graph.inputs]
        self.outputs = [_external(value) for value in graph.outputs.values()]
        self.spans: dict[Node, range] = {}
        self._views = dict(zip(graph.inputs, self.inputs, strict=True))
        self._destinations = dict(zip(graph.outputs.values(), self.outputs, strict=True))
        nodes = []
        for node in graph.nodes:
            if isinstance(node.op, Constant):
                self._views[node.output] = view_of(node.op)
            else:
                nodes.append(node)
        for node in reversed(nodes):
            self._make_room(node)
        steps = self.schedule.steps
        for node in nodes:
            first = len(steps)
            self._lower(node)
            self.spans[node] = range(first, len(steps))
        self._deliver(graph)
        if nodes:
            self.spans[nodes[-1]] = range(self.spans[nodes[-1]].start, len(steps))

    def _deliver(self, graph: Graph) -> None:
        """Copy the outputs that no kernel wrote in place."""
        for value, output in zip(graph.outputs.values(), self.outputs, strict=True):
            copy(self.schedule, self._views[value], output)

    def _make_room(self, node: Node) -> None:
        """Have the producers of a node's operands write where it would otherwise copy them."""
        match node.op:
            case Concat() as op:
                shapes = [value.tensor.sizes for value in node.operands]
                slots = joining.slots(op, self._result(node.output), shapes)
                for value, slot in zip(node.operands, slots, strict=True):
                    self._destinations.setdefault(value, slot)
            case Reshaping():
                with suppress(ValueError):
                    view = self._result(node.output).reshape(node.input(0).tensor.sizes)
                    self._offer(node.input(0), view)
            case Transpose(order=tuple(order)) if node.output in self._destinations:
                self._offer(node.input(0), self._result(node.output).transpose(inverse(order)))
            case _:
                self._leave_margins(node)

    def _offer(self, value: Value, view: View) -> None:
        if view.strides[-1:] in ((0,), (1,)):  # scattered stores would cost more than the copy
            self._destinations.setdefault(value, view)

    def _leave_margins(self, node: Node) -> None:
        op, operands = node.op, node.operands
        if isinstance(op, Fused):
            outer, first = dict(zip(op.body.inputs, operands, strict=True)), op.body.nodes[0]
            op, operands = first.op, [outer[value] for value in first.operands]
        lowering = self.schedule.lowerings.get(type(op))
        if not (lowering and lowering.margins) or (x := operands[0]) in self._destinations:
            return
        if any(0 in value.tensor.sizes for value in (*operands, node.output)):
            return
        inputs = [self._views.get(v) or View.new(v.tensor.sizes, v.dtype) for v in operands]
        pads = lowering.margins(self.schedule, op, inputs)
        if any(map(any, pads)) and getattr(op, "data_format", "") == "NXC":
            whole = surround(x.tensor.sizes, pads, x.dtype)
            self._destinations[x] = view = inside(whole, pads)
            self.schedule.surroundings[view.key, tuple(pads)] = whole

    def _result(self, value: Value) -> View:
        if value not in self._destinations:
            self._destinations[value] = View.new(value.tensor.sizes, value.dtype)
        return self._destinations[value]

    def _lower(self, node: Node) -> None:
        if not isinstance(node.op, Fused):
            if not (self._as_view(node) or self._natively([node])):
                self._portably(node)
            return
        body = node.op.body
        last = body.nodes[-1].output
        self._views.update(zip(body.inputs, [self._views[v] for v in node.operands], strict=True))
        self._destinations[last] = self._result(node.output)
        first, *chain = body.nodes
        if not self._natively(body.nodes):
            self._lower(first)
            if chain and not self._natively(chain):
                for inner in chain:
                    self._lower(inner)
        self._views[node.output] = self._views[last]
        for value in body.values():  # another node may have the same body
            self._destinations.pop(value, None)

    def _natively(self, nodes: Sequence[Node]) -> bool:
        """Launch one kernel for `nodes`, all but the first of which are elementwise."""
        first, last = nodes[0], nodes[-1].output
        if any(0 in value.tensor.sizes for value in (*first.operands, last)):
            return False
        lowering = self.schedule.lowerings.get(type(first.op))
        if Trait.ELEMENTWISE in first.op.traits:
            head, chain = first.input(0), nodes
        elif lowering and first.output.shape == last.shape:
            head, chain = first.output, nodes[1:]
        else:
            return False
        inputs = self._operands(first)
        made = {head, *(node.output for node in chain)}
        others = list(dict.fromkeys(v for node in chain for v in node.operands if v not in made))
        tail = Tail(self._result(last))
        if chain:
            stage = Stage.of_nodes(chain, head, others)
            if not self.schedule.can_trace(stage, [value.dtype for value in (head, *others)]):
                return False
            tail = tail.after_stage(stage, [self._views[value] for value in others])
        if not lowering:
            elementwise(self.schedule, self._views[head], tail)
        elif lowering.takes(first.op, inputs):
            lowering.emit(self.schedule, first.op, inputs, tail)
        else:
            return False
        self._views[last] = tail.result
        return True

    def _operands(self, node: Node) -> list[View | None]:
        """A view or None for each operand that the op declares."""
        views = [self._views[value] if value else None for value in node.inputs]
        return views + [None] * (len(operands_of(type(node.op))) - len(views))

    def _as_view(self, node: Node) -> bool:
        if Trait.VIEW not in node.op.traits or len(node.inputs) > 1:
            return False
        x = self._views[node.input(0)]
        try:
            arrays = node.op.compute(_GEOMETRY, x.array)
        except ValueError:
            x = dense(self.schedule, x)
            arrays = node.op.compute(_GEOMETRY, x.array)
        arrays = arrays if isinstance(arrays, tuple) else (arrays,)
        if not all(np.may_share_memory(array, x.array) for array in arrays):
            return False
        self._views.update(zip(node.outputs, [View(x.buffer, a) for a in arrays], strict=True))
        return True

    def _portably(self, node: Node) -> None:
        results = [self._result(value) for value in node.outputs]
        inputs = self._operands(node)[: len(node.inputs)]
        self.schedule.steps.append(
            Callback(partial(run_node, node, self.schedule.xp), inputs, results)
        )
        self._views.update(zip(node.outputs, results, strict=True))


def _external(value: Value) -> View:
    view = View.new(value.tensor.sizes, value.dtype)
    view.buffer.is_external = True
    return view
