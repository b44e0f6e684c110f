"""Gives each node of a specialised graph a view, kernels, or failing those its portable body."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..framework import Constant, Graph, Kind, Node, Op, Trait, Value
from ..framework.graph import produced_by
from ..framework.op import operands_of
from ..ops.addressing import Scatter
from ..ops.convolution import Convolution
from ..ops.indexing import Concat, Pad
from ..ops.pooling import Pool
from ..ops.shape import Reshaping, Transpose, inverse
from ..ops.structure import Fused
from .emitter import DeclinedError, Emitter, Fallback
from .epilogue import Epilogue
from .lowering import Lowering, Site, has_lowering, lowerings_of
from .lowering.caches import Filled, Refill
from .lowering.geometry import as_views
from .lowering.joining import borders, slots
from .lowering.products import joined_as_attention
from .lowering.windows import pads_of, phases_of
from .moves import copy, elementwise, new_in_order
from .narrow_reads import needless_casts
from .padding import has_border, inside, leave_room, widest
from .tasks import Pads
from .tracing import OpChain
from .views import NeedsCopyError, View

_TAKE_EMPTY = Concat, Scatter, Filled, Refill  # the ops whose lowerings take empty operands


class Treatment(NamedTuple):
    """What became of one node."""

    node: Node
    steps: range
    reason: str  # why it, or a part of it, has no kernel


class Planner:
    """After construction, `emitter` has the steps, and `treatments` say which are each node's."""

    def __init__(self, emitter: Emitter, graph: Graph, view_of: Callable[[Constant], View]) -> None:
        self.emitter = emitter
        self.inputs = [View.port(v.tensor.sizes, v.dtype) for v in graph.inputs]
        self.outputs = [View.port(v.tensor.sizes, v.dtype) for v in graph.outputs.values()]
        self.treatments: list[Treatment] = []
        self._views = dict(zip(graph.inputs, self.inputs, strict=True))
        self._destinations = dict(zip(graph.outputs.values(), self.outputs, strict=True))
        self._uses, self._needless_casts = graph.uses(), needless_casts(graph)
        self._transposed_to: dict[Value, tuple[int, ...]] = {}  # by their only readers
        self._rooms: dict[Value, Pads] = {}  # enough for the padding of all their readers
        nodes = []
        for node in graph.nodes:
            if isinstance(node.op, Constant):
                self._views[node.output] = view_of(node.op)
            else:
                nodes.append(node)
        for node in reversed(nodes):
            self._make_room(node)
        for node in nodes:
            first = len(emitter.steps)
            reason = self._lower(node)
            if node is nodes[-1]:
                self._deliver(graph)
            self.treatments.append(Treatment(node, range(first, len(emitter.steps)), reason))
        if not nodes:
            self._deliver(graph)

    def _deliver(self, graph: Graph) -> None:
        """Copy the outputs that no kernel wrote in place."""
        for value, output in zip(graph.outputs.values(), self.outputs, strict=True):
            copy(self.emitter, self._views[value], output)

    # Where results go

    def _make_room(self, node: Node) -> None:
        """Have the producers of a node's operands write where it would otherwise copy them."""
        if _has_nothing_to_do(node):
            return
        match node.op:
            case Refill() as op:
                for axis, buffer, cache in op.triples(node.operands[1:]):
                    start = self._views[buffer].narrow(axis, 0, cache.tensor.sizes[axis])
                    self._destinations.setdefault(cache, start)
            case Scatter() if self._is_only_read_by(node, Pad):  # it updates that in place
                self._destinations.setdefault(node.input(0), self._result(node.output))
            case Pad() as op if produced_by(node.input(0), Filled):
                place = inside(self._result(node.output), borders(op, node.input(0).rank or 0))
                self._destinations.setdefault(node.input(0), place)
            case Concat() as op:
                parts = [value for value in node.operands if not _is_empty(value)]
                places = slots(op, self._result(node.output), [v.tensor.sizes for v in parts])
                for value, place in zip(parts, places, strict=True):
                    self._destinations.setdefault(value, place)
            case Reshaping():
                with suppress(NeedsCopyError):
                    view = self._result(node.output).reshape(node.input(0).tensor.sizes)
                    self._offer(node.input(0), view)
            case Transpose(order=tuple(order)) if node.output in self._destinations:
                self._offer(node.input(0), self._result(node.output).transpose(inverse(order)))
            case Transpose(order=tuple(order)) if self._uses[node.input(0)] == 1:
                self._transposed_to[node.input(0)] = order
            case _ if self.emitter.stores_padding:
                self._leave_room_for_padding(node)

    def _is_only_read_by(self, node: Node, producer: type[Op]) -> bool:
        """Whether the first operand comes from such a producer, and nothing else reads it."""
        return self._uses[node.input(0)] == 1 and bool(produced_by(node.input(0), producer))

    def _offer(self, value: Value, view: View) -> None:
        if view.ndim and view.is_adjacent():  # scattered stores would cost more than the copy
            self._destinations.setdefault(value, view)

    def _leave_room_for_padding(self, node: Node) -> None:
        op, operands = node.op, node.operands
        if isinstance(op, Fused):
            outer, first = dict(zip(op.body.inputs, operands, strict=True)), op.body.nodes[0]
            op, operands = first.op, [outer[value] for value in first.operands]
        if not (
            isinstance(op, Convolution | Pool) and op.data_format == "NXC" and has_lowering(op)
        ):
            return
        x = operands[0]
        if (x in self._destinations and x not in self._rooms) or any(map(_is_empty, operands)):
            return
        pads = pads_of(phases_of(op, [value.tensor.sizes for value in operands]))
        if has_border(pads):
            self._rooms[x] = room = widest(pads, self._rooms.get(x, pads))
            self._destinations[x] = leave_room(self.emitter, x.tensor.sizes, room, x.dtype)

    def _keep_order(self, node: Node) -> None:
        """Elementwise ops between two transposes that undo each other need move nothing."""
        inner = node.op.body.nodes if isinstance(node.op, Fused) else [node]
        order = self._transposed_to.get(node.outputs[0])
        if order and all(Trait.ELEMENTWISE in each.op.traits for each in inner):
            y, views = node.output, [self._views[value] for value in node.operands]
            whole = [view for view in views if view.ndim == len(order)]
            if all(view.transpose(order).is_dense for view in whole):
                self._destinations.setdefault(y, new_in_order(y.tensor.sizes, y.dtype, order))

    def _result(self, value: Value) -> View:
        if value not in self._destinations:
            self._destinations[value] = View.new(value.tensor.sizes, value.dtype)
        return self._destinations[value]

    # Steps. Each of these methods returns why there is no kernel, or "".

    def _lower(self, node: Node) -> str:
        if _has_nothing_to_do(node):
            self._views.update({value: self._result(value) for value in node.outputs})
            return ""
        if node in self._needless_casts:
            self._views[node.output] = self._views[node.input(0)]
            return ""
        self._keep_order(node)
        if isinstance(node.op, Fused):
            return self._lower_fused(node, node.op)
        views = as_views(self.emitter, node.op, self._operands(node))
        reason = "" if views else self._launch([node])
        if reason:
            views = [self._result(value) for value in node.outputs]
            operands = self._operands(node)[: len(node.inputs)]
            self.emitter.steps.append(Fallback(node.op, node.sources, operands, views))
        if views:
            self._views.update(zip(node.outputs, views, strict=True))
        return reason

    def _lower_fused(self, node: Node, op: Fused) -> str:
        body, chains = op.body, op.chains
        last = body.nodes[-1].output
        self._views.update(zip(body.inputs, [self._views[v] for v in node.operands], strict=True))
        self._destinations[last] = self._result(node.output)
        is_done = len(chains) > 1 and not self._launch_attention(chains)
        reasons = [] if is_done else list(map(self._lower_chain, chains))
        self._views[node.output] = self._views[last]
        for value in body.values():  # another node may have the same body
            self._destinations.pop(value, None)
        return next(filter(None, reasons), "")

    def _lower_chain(self, nodes: Sequence[Node]) -> str:
        """In one kernel, else with the elementwise ops in a second, else one by one."""
        first, *rest = nodes
        reasons = []
        if self._launch(nodes):
            reasons.append(self._lower(first))
            if rest and self._launch(rest):
                reasons += map(self._lower, rest)
        return next(filter(None, reasons), "")

    def _launch_attention(self, chains: Sequence[Sequence[Node]]) -> str:
        try:
            with self.emitter.attempt():
                with self.emitter.holding() as tasks:
                    for chain in chains:
                        if reason := self._launch(chain):
                            raise DeclinedError(reason)
                self.emitter.add(joined_as_attention(tasks))
        except DeclinedError as declined:
            return str(declined)
        return ""

    def _launch(self, nodes: Sequence[Node]) -> str:
        """Kernels for `nodes`, all but the first of which are elementwise."""
        first = nodes[0]
        if not has_lowering(first.op):
            return f"{first.op.name} has no kernel"
        if any(map(_is_empty, first.operands)) and not isinstance(first.op, _TAKE_EMPTY):
            return "an operand is empty"
        attempts: Sequence[Lowering] = lowerings_of(first.op)
        if Trait.ELEMENTWISE in first.op.traits:
            head = first.input(0)
            epilogues = [self._epilogue(head, nodes)]
            attempts = [lambda _, site: elementwise(site.emitter, self._views[head], site.epilogue)]
        elif len(nodes) == 1:
            epilogues = [Epilogue(self._result(value)) for value in first.outputs]
        elif first.output.shape == nodes[-1].output.shape:
            epilogues = [self._epilogue(first.output, nodes[1:])]
        else:
            return "the ops after it stretch its result"
        site = Site(self.emitter, self._operands(first), epilogues, first.label)
        for lowering in attempts:
            try:
                with self.emitter.attempt():
                    lowering(first.op, site)
            except DeclinedError as declined:
                reason = str(declined)
            else:
                results = (epilogue.result for epilogue in epilogues)
                self._views.update(zip(nodes[-1].outputs, results, strict=True))
                return ""
        return reason

    def _epilogue(self, head: Value, nodes: Sequence[Node]) -> Epilogue:
        made = {head, *(node.output for node in nodes)}
        others = list(dict.fromkeys(v for node in nodes for v in node.operands if v not in made))
        chain, views = OpChain.of_nodes(nodes, head, others), [self._views[v] for v in others]
        return Epilogue(self._result(nodes[-1].output)).preceded_by_chain(chain, views)

    def _operands(self, node: Node) -> list[View | None]:
        """A view or None for each operand that the op declares."""
        views = [self._views[value] if value else None for value in node.inputs]
        return views + [None] * (len(operands_of(type(node.op))) - len(views))


def _is_empty(value: Value) -> bool:
    return 0 in value.tensor.sizes


def _has_nothing_to_do(node: Node) -> bool:
    """Whether the results are empty, and there are no indices that it would have to check."""
    if isinstance(node.op, Refill) or not all(map(_is_empty, node.outputs)):
        return False
    takes_indices = Trait.ELEMENTWISE not in node.op.traits and Trait.VIEW not in node.op.traits
    integers = (value for value in node.operands if value.dtype.kind in Kind.INTEGER)
    return not takes_indices or all(map(_is_empty, integers))
