"""Decides which nodes of a statically quantised model read codes.

Rounding belongs to the node that reads the rounded tensor. So a node that is kept in float reads
unrounded values, and a tensor is rounded only if some reader wants codes. Layers always do. The
nodes between two layers do too if they can, so that the tensors there are bytes as well.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum, auto

from networkx.utils import UnionFind

from ..framework import DType, Graph, Node, TensorType, Trait, Value
from ..framework.deferred import kind_of, traits_of
from ..framework.graph import is_pure
from ..ops.activation import Clip, Relu
from ..ops.convolution import Conv, ConvTranspose
from ..ops.elementwise import Add, Maximum, Minimum, Multiply, Subtract
from ..ops.indexing import Concat, Pad
from ..ops.linear import MatMul
from ..ops.pooling import AvgPool
from ..ops.reduction import ReduceMean
from ..ops.resampling import Resample
from .layers import find_layers, readers_of


class Role(Enum):
    """What a node does with codes."""

    #: A convolution or a product, whose sums are taken in integers.
    SUMS = auto()
    #: A product's bias, or a Relu or Clip straight after arithmetic. It precedes the rounding.
    FINISHES = auto()
    #: Copies or picks elements, so its operands and results share one scale.
    MOVES = auto()
    #: One of the elementwise nodes that depend on a single tensor. Together they become a table.
    MAPS = auto()
    #: Elementwise arithmetic on two tensors, such as the sum at the end of a residual block.
    JOINS = auto()
    #: A mean, an average pool or an interpolation.
    AVERAGES = auto()


class Placement:
    """The role of each node of `graph` that can work on codes and is not `excluded`."""

    def __init__(self, graph: Graph, excluded: Collection[str] = ()) -> None:
        self.graph, self.readers = graph, readers_of(graph)
        self._excluded = frozenset(excluded)
        self.layers = [
            each for each in find_layers(graph) if self._excluded.isdisjoint(each.sources)
        ]
        self.roles: dict[Node, Role] = {}
        #: For the result of each node that MAPS, the one tensor that it is a function of.
        self.argument_of: dict[Value, Value] = {}
        #: The tensors that no float node has touched, as far as the roles tell.
        self.exact: set[Value] = set(graph.inputs)
        self._assign_roles()

    def reads(self, kept: Collection[Node] = ()) -> dict[Node, list[Value]]:
        """The operands that each node reads as codes, if the nodes in `kept` stay in float."""
        active: dict[Node, Role] = {}
        for node, role in self.roles.items():
            is_fed = any(value.producer in active for value in self._data(node))
            if node not in kept and (role is Role.SUMS or is_fed):
                active[node] = role
        # Codes are of no use to a node unless a later one goes on with them.
        reads: dict[Node, list[Value]] = {}
        for node, role in reversed(active.items()):
            readers = [(each, value) for value in node.outputs for each in self.users(value)]
            if role is Role.MOVES:
                is_wanted = all(each in reads and v in reads[each] for each, v in readers)
            else:
                is_wanted = any(each in reads for each, _ in readers)
            if is_wanted or role in (Role.SUMS, Role.AVERAGES):
                reads[node] = self._rounded_operands(node, role)
        return dict(reversed(reads.items()))

    def users(self, value: Value) -> Iterator[Node | None]:
        """The readers of `value`, but for those that only ask for its shape."""
        return (node for node in self.readers[value] if not (node and reads_shape(node)))

    def sharing_a_scale(self) -> UnionFind:
        shared = UnionFind()
        for node, operands in self.reads().items():
            if self.roles[node] is Role.MOVES:
                shared.union(*operands, *node.outputs)
        return shared

    def _rounded_operands(self, node: Node, role: Role) -> list[Value]:
        if role is Role.FINISHES:
            return []
        if role is Role.MAPS:
            return [value for value in self._data(node) if value not in self.argument_of]
        return self._data(node)

    def _data(self, node: Node) -> list[Value]:
        """Its operands without constants, sizes, indices, and a bias that is computed."""
        is_single = kind_of(node.op) in (Resample, Pad) or Trait.PICKS in traits_of(node.op)
        count = 1 if is_single else 2 if isinstance(node.op, Conv | ConvTranspose) else None
        return [value for value in node.operands[:count] if value.constant is None]

    def _assign_roles(self) -> None:
        fixed = {layer.node: Role.SUMS for layer in self.layers}
        fixed |= {node: Role.FINISHES for layer in self.layers for node in layer.nodes[1:]}
        has_weights = bool(find_layers(self.graph))
        coded: set[Value] = set()  # the results of nodes that have a role
        for node in self.graph.nodes:
            data = self._data(node)
            if not data or not all(map(_is_float32, (*data, *node.outputs))):
                continue
            is_exact = self.exact.issuperset(data)
            if not self._excluded.isdisjoint(node.sources):
                role = None
            elif not has_weights and isinstance(node.op, Conv | ConvTranspose | MatMul):
                role = Role.SUMS  # a oneDNN graph has its weights as inputs
            else:
                role = fixed.get(node) or (self._passive_role(node) if coded >= {*data} else None)
            if role:
                self.roles[node] = role
            if role is Role.MAPS:
                self.argument_of[node.output] = self.argument_of.get(data[0], data[0])
            # The products of a transformer lie between float nodes, so rounding their results for
            # an activation would gain nothing.
            is_product = isinstance(node.op, MatMul) or (node in fixed and role is Role.FINISHES)
            if role and (is_exact or not is_product):
                coded.update(node.outputs)
            if node.output in coded or (is_exact and _keeps_bits(node)):
                self.exact.update(node.outputs)

    def _passive_role(self, node: Node) -> Role | None:
        op, data = node.op, self._data(node)
        if _moves(node):
            return Role.MOVES
        if kind_of(op) in (ReduceMean, AvgPool, Resample):
            return Role.AVERAGES
        if Trait.ELEMENTWISE not in op.traits or not is_pure(op):
            return None
        if isinstance(op, Relu | Clip) and data == node.operands[:1] and self._can_finish(data[0]):
            return Role.FINISHES
        if len({self.argument_of.get(value, value) for value in data}) == 1:
            return Role.MAPS
        return Role.JOINS if isinstance(op, Add | Subtract | Multiply | Maximum | Minimum) else None

    def _can_finish(self, value: Value) -> bool:
        role = self.roles.get(value.producer) if value.producer else None
        return role not in (Role.MOVES, Role.MAPS) and len(list(self.users(value))) == 1


def reads_shape(node: Node) -> bool:
    return Trait.READS_SHAPE in kind_of(node.op).traits


def _is_float32(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.dtype is DType.float32


def _moves(node: Node) -> bool:
    if isinstance(node.op, Pad):
        fill = node.optional(1)
        return not fill or (fill.constant is not None and not fill.constant.any())
    if isinstance(node.op, Concat):
        return all(value.constant is None for value in node.operands)
    return Trait.PICKS in traits_of(node.op)


def _keeps_bits(node: Node) -> bool:
    """Whether every backend gives the same result, as for what a model does to its input first."""
    return _moves(node) or isinstance(node.op, Add | Subtract | Multiply | Relu | Clip)
