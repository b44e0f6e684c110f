"""Gives a graph the sizes of its inputs, which may be free, and so settles its shape arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..framework import Builder, Constant, Deferred, Graph, Kind, Node, Trait, Type, Value
from ..framework.builder import describe_operands
from ..framework.errors import AnyopError
from ..framework.evaluate import is_static, run_node
from ..framework.graph import is_pure
from ..framework.lengths import Call, Length, example, fixed
from ..framework.limits import Limit
from ..framework.namespace import HOST
from ..framework.types import require_shape
from ..ops.elementwise import Cast
from ..ops.shape import Identity
from ..ops.structure import If
from .folding import folded
from .shape_arithmetic import Lengths, entries_of, is_free, is_small, result_entries

_EXACT_IN_FLOAT32 = 2**24


def specialize(graph: Graph, types: Sequence[Type], known: Mapping[int, np.ndarray]) -> Graph:
    """`graph` for inputs of `types`, of which those at the indices of `known` have these elements.

    Host operands that follow from those become attributes, and an If whose condition does becomes
    one branch. A length in `types` may be free, and so may an element of an object array.
    """
    build = _Specializer()
    inputs = [build.input(old.name, new) for old, new in zip(graph.inputs, types, strict=True)]
    for index, elements in known.items():
        inputs[index] = build.holding(elements, inputs[index])
    outputs = build.inline(graph, inputs)
    return build.finish(dict(zip(graph.outputs, outputs, strict=True)), graph.name)


def require_room(graph: Graph) -> None:
    """Refuse the largest result of a specialised graph, before anything of its size is made."""

    def nbytes(value: Value, sizes: Iterable[int]) -> int:
        # An empty array's other axes still have to be addressable.
        return math.prod(filter(None, sizes)) * value.dtype.numpy.itemsize

    computed = (node for node in graph.nodes if not isinstance(node.op, Constant))
    results = [(v, node) for node in computed for v in node.outputs if is_static(v.type)]
    if results:
        value, node = max(results, key=lambda r: nbytes(r[0], map(example, r[0].tensor.sizes)))
        what = f"the {value.type} that {node.label} makes"
        Limit.arena_bytes.require(nbytes(value, value.tensor.sizes), what)


class _Specializer(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[Value, np.ndarray] = {}  # of small values that depend on free lengths
        self._determined: set[Value] = set()  # by sizes alone, whether worked out yet or not
        self._folded_bytes = 0

    def inline(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        renamed = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            if isinstance(node.op, Constant):
                results: Sequence[Value] = self.append(node).outputs
                self._determined.update(results)
            else:
                results = self._specialized(node, [v and renamed[v] for v in node.inputs])
            renamed.update(zip(node.outputs, results, strict=True))
        return [renamed[value] for value in graph.outputs.values()]

    def holding(self, elements: np.ndarray, like: Value) -> Value:
        """A value with `elements`, to use instead of `like`."""
        if elements.dtype != object or not is_free(elements):
            value = self.constant(elements.astype(like.dtype.numpy, copy=False), name=like.name)
        else:
            value = like
            if like.dtype.kind in Kind.INTEGER | Kind.BOOL:
                values = tuple(n + 0 for n in elements.flat)  # + 0 makes a bool an int
                value = self(Lengths(values=values, shape=elements.shape, dtype=like.dtype))
            self._entries[value] = elements
        self._determined.add(value)
        return value

    def _specialized(self, old: Node, inputs: Sequence[Value | None]) -> Sequence[Value]:
        op, self.sources = old.op, old.sources
        try:
            if isinstance(op, If) and inputs[0] in self._determined:
                return self._taken_branch(op, inputs)
            if isinstance(op, Deferred) and self._determined.issuperset(op.split(inputs)[1]):
                inputs, host = op.split(inputs)
                op = op.resolve(list(map(self._host_operand, host)))
            node = self.node(op, inputs)
            for before, after in zip(old.outputs, node.outputs, strict=True):
                after.name = before.name
            if isinstance(op, Identity) and is_static(node.input(0).type):
                return node.operands
            return self._worked_out(node)
        except AnyopError as error:
            raise error.at(old.label, describe_operands(op, inputs)) from None

    def _taken_branch(self, op: If, inputs: Sequence[Any]) -> list[Value]:
        condition, *captured = inputs
        op.infer(*(value.type for value in inputs))
        branch = op.then_branch if self._host_operand(condition).item() else op.else_branch
        for inner, outer in zip(branch.inputs, captured, strict=True):
            if is_static(outer.type):
                require_shape("an input of its body", outer.tensor, inner.shape)
        return self.inline(branch, captured)

    def _worked_out(self, node: Node) -> Sequence[Value]:
        """The node's results, as constants if they can be computed now."""
        reads_shape = Trait.READS_SHAPE in node.op.traits
        if not (reads_shape or self._determined.issuperset(node.operands)):
            return node.outputs
        is_sized = all(is_static(value.type) for value in (*node.operands, *node.outputs))
        results: Sequence[np.ndarray] | None = None
        if reads_shape or (is_sized and any(v in self._entries for v in node.operands)):
            results = result_entries(node, self._known_entries)
        elif is_sized and _is_fixed(node):
            results = folded(node)
            self._folded_bytes += sum(array.nbytes for array in results or ())
            Limit.constant_bytes.require(self._folded_bytes, "the constants that follow from sizes")
        if results is not None:
            return list(map(self.holding, results, node.outputs))
        if is_sized and is_pure(node.op) and Trait.DYNAMIC not in node.op.traits:
            self._determined.update(node.outputs)
        return node.outputs

    def _known_entries(self, value: Value) -> np.ndarray | None:
        if value.constant is not None and is_small(value):
            return entries_of(value.constant.ravel().tolist(), value.constant.shape)
        return self._entries.get(value)

    def _host_operand(self, value: Any) -> np.ndarray:
        """The elements of a determined value, with free lengths among them where that can be."""
        if value in self._entries:
            entries = [_as_length(entry) for entry in self._entries[value].flat]
            if all(type(entry) is not Call for entry in entries):
                return entries_of(entries, self._entries[value].shape)
        return self._pinned(value, {})

    def _pinned(self, value: Value, found: dict[Value, np.ndarray]) -> np.ndarray:
        """The elements of a determined value, by the definitions. This pins its free lengths."""
        if value.constant is not None:
            return value.constant
        if value not in found:
            node = value.producer
            assert node, "an input is never determined"
            operands = [each and self._pinned(each, found) for each in node.inputs]
            found.update(zip(node.outputs, run_node(node, HOST, operands), strict=True))
        return found[value]


def _is_fixed(node: Node) -> bool:
    """Whether neither the shapes of the node's results nor its attributes have a free length."""
    attributes = (each if type(each) is tuple else (each,) for each in vars(node.op).values())
    numbers = [n for group in (*attributes, *(v.tensor.sizes for v in node.outputs)) for n in group]
    return all(type(n) is not Length or fixed(n) is not None for n in numbers)  # type: ignore[arg-type]


def _as_length(entry: Any) -> Any:
    """A length that was only cast to a float, as the limit of a float Range is, is that length."""
    if type(entry) is Call:
        op, (number, *_), _, dtype = entry.arguments
        is_cast = isinstance(op, Cast) and type(number) is Length and dtype.bits >= 32
        if is_cast and abs(number) <= _EXACT_IN_FLOAT32:
            return number
    return entry
