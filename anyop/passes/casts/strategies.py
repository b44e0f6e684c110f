"""The ways of choosing which movable nodes run in half."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

from ...framework import Node
from .placement import Placement, Tensor, is_cast

_UNKNOWN_LENGTH = 64  # what an axis of unknown length counts for, when casts are weighed by size


def narrow_all(placement: Placement) -> None:
    """Casts around every movable node, of which those between two such nodes cancel."""
    for node in list(placement.movable):
        placement.narrow(node)


class FloodFill:
    """Grows the half regions from the casts that exist, by four moves that weigh nothing.

    With `crosses`, a move also passes fan-in and fan-out, and leaves casts on the side branches.
    """

    def __init__(self, placement: Placement, crosses: bool) -> None:
        self.placement, self.crosses = placement, crosses
        last = {value.producer for value in placement.graph.outputs.values()}
        self._output_casts = {node for node in last if node and is_cast(node, placement.half)}
        self._touched: set[Tensor] = set()

    def run(self) -> None:
        """Rounds of the moves. Each round looks only beside what the last one changed."""
        place = {node: i for i, node in enumerate(self.placement.movable)}
        nodes = list(place)
        while nodes:
            self._touched = set()
            for move in (self._merge_narrows, self._merge_widens, self._push, self._pull):
                for node in nodes:
                    if node in self.placement.movable:
                        move(node)
            near = {n for t in self._touched for n in (t.source.producer, *t.wide_readers)}
            nodes = sorted((n for n in near if n in self.placement.movable), key=place.__getitem__)

    def _merge_narrows(self, node: Node) -> None:
        """Two or more narrows of a node's results become narrows of its operands."""
        results = self.placement.results(node)
        others = (reader for tensor in results for reader in tensor.wide_readers)
        if sum(map(self._count_narrows, results)) > 1 and (self.crosses or not any(others)):
            self._narrow(node)

    def _count_narrows(self, tensor: Tensor) -> int:
        """Narrows of one tensor count as one, but for those that give graph outputs."""
        final = [r for r in tensor.half_readers if r in self._output_casts]
        return len(final) + (len(final) < len(tensor.half_readers))

    def _merge_widens(self, node: Node) -> None:
        """Two or more widens that only a node reads become widens of its results."""
        operands = self.placement.operands(node)
        own = sum(tensor.is_half and len(tensor.wide_readers) == 1 for tensor in operands)
        if own > 1 and (self.crosses or own == len(operands)):
            self._narrow(node)

    def _push(self, node: Node) -> None:
        """A widen that all of its readers let pass goes down as far as it can."""
        for tensor in self.placement.operands(node):
            if tensor.has_widen and all(map(self._lets_widen_pass, tensor.wide_readers)):
                self._flood([tensor], self._below, self.placement.results)

    def _lets_widen_pass(self, node: Node | None) -> bool:
        if node is None or node not in self.placement.movable:
            return False
        return self.crosses or len(self.placement.operands(node)) == 1

    def _below(self, tensor: Tensor) -> list[Node]:
        return [node for node in tensor.wide_readers if node and self._lets_widen_pass(node)]

    def _pull(self, node: Node) -> None:
        """A narrow goes up as far as it can."""
        narrowed = [tensor for tensor in self.placement.results(node) if tensor.has_narrow]
        self._flood(narrowed, self._above, self.placement.operands)

    def _above(self, tensor: Tensor) -> list[Node]:
        node = tensor.source.producer
        if node is None or node not in self.placement.movable:
            return []
        in_use = [t for t in self.placement.results(node) if t.wide_readers or t.half_readers]
        return [node] if len(in_use) == 1 and (self.crosses or not tensor.wide_readers) else []

    def _flood(
        self,
        pending: list[Tensor],
        passed: Callable[[Tensor], Iterable[Node]],
        beyond: Callable[[Node], Iterable[Tensor]],
    ) -> None:
        while pending:
            for node in passed(pending.pop()):
                self._narrow(node)
                pending += beyond(node)

    def _narrow(self, node: Node) -> None:
        self.placement.narrow(node)
        self._touched.update(self.placement.operands(node), self.placement.results(node))


def min_cut(placement: Placement, cost: Callable[[Tensor], int]) -> None:
    """The choice whose casts cost least, and of several such the one with most nodes in half.

    A tensor needs one cast unless its producer and readers all agree. That is a hypergraph cut:
    each tensor is an edge of its cost, which all of its nodes can enter and leave for free.
    """
    import networkx as nx  # slow to import, and only this strategy needs it

    network = nx.DiGraph()
    network.add_nodes_from(["half", "wide"])
    for tensor in dict.fromkeys(placement.tensors.values()):
        ends = dict.fromkeys(_ends(tensor, placement))
        is_free = tensor.source.constant is not None and not tensor.is_half
        if is_free or not any(isinstance(end, Node) for end in ends):
            continue
        network.add_edge((tensor, "in"), (tensor, "out"), capacity=cost(tensor))
        network.add_edges_from((end, (tensor, "in")) for end in ends if end != "wide")
        network.add_edges_from(((tensor, "out"), end) for end in ends if end != "half")
    _, (_, wide) = nx.minimum_cut(network, "half", "wide")  # `wide` is as small as can be
    for node in [node for node in placement.movable if node not in wide]:
        placement.narrow(node)


def _ends(tensor: Tensor, placement: Placement) -> Iterator[Node | str]:
    """The movable nodes that meet at `tensor`, and the type of each of the others."""
    if tensor.is_half or tensor.half_readers:
        yield "half"
    for node in (*(() if tensor.is_half else [tensor.source.producer]), *tensor.wide_readers):
        yield node if node and node in placement.movable else "wide"


def size(tensor: Tensor) -> int:
    """The elements of `tensor`, to which the bytes that its cast moves are proportional."""
    dims = tensor.source.tensor.dims(2)
    return max(1, math.prod(dim if isinstance(dim, int) else _UNKNOWN_LENGTH for dim in dims))
