"""Where casts go. A strategy only chooses the nodes that run in half; the casts then follow.

A *narrow* is a cast from float32 to the half type, and a *widen* is the reverse.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from ...framework import Deferred, DType, Graph, Node, Trait, Value
from ...framework.errors import InvalidAttributeError
from ...ops.elementwise import Cast
from ..journal import permits
from ..rebuild import Rebuilder

WIDE = DType.float32
HALVES = (DType.float16, DType.bfloat16)


def half_type(spec: object) -> DType:
    if (dtype := DType.of(spec)) not in HALVES:
        raise InvalidAttributeError(f"the half type must be float16 or bfloat16, not {dtype}")
    return dtype


def is_cast(node: Node, half: DType) -> bool:
    """Whether `node` is a narrow, a widen, or a cast of either type to itself."""
    op = node.op
    is_plain = isinstance(op, Cast) and not op.saturate
    return is_plain and {node.input(0).dtype, node.output.dtype} <= {half, WIDE}


def is_wide(value: Value | None) -> bool:
    return value is not None and getattr(value.type, "dtype", None) is WIDE


def counted(node: Node) -> dict[int, Value]:
    """The operands that change type with the node, by position: float32 data, never a host one."""
    data = node.op.split(node.inputs)[0] if isinstance(node.op, Deferred) else node.inputs
    return {i: value for i, value in enumerate(data) if value and is_wide(value)}


@dataclass(eq=False)
class Tensor:
    """A value together with its widened copy. None among its readers is a graph output."""

    source: Value
    is_half: bool
    wide_readers: dict[Node | None, None] = field(default_factory=dict)  # an ordered set
    half_readers: list[Node | None] = field(default_factory=list)

    @property
    def has_widen(self) -> bool:
        return self.is_half and bool(self.wide_readers)

    @property
    def has_narrow(self) -> bool:
        return not self.is_half and bool(self.half_readers)


class Placement:
    """A graph seen without its casts, in which nodes are switched to half one by one.

    A narrow stays as a reader in half, so that the rounding it asks for survives.
    """

    def __init__(self, graph: Graph, half: DType, movable: Collection[Node]) -> None:
        self.graph, self.half = graph, half
        self.movable = dict.fromkeys(node for node in graph.nodes if node in movable)
        self.narrowed: set[Node] = set()
        self.tensors: dict[Value, Tensor] = {}
        self._rounded: dict[Tensor, Tensor] = {}
        self._define(graph.inputs)
        for node in graph.nodes:
            if is_cast(node, half):
                self.tensors[node.output] = self._see_through(node)
                continue
            if Trait.READS_SHAPE not in node.op.traits:
                for value in node.operands:
                    self._read(value, node)
            self._define(node.outputs)
        for value in graph.outputs.values():
            self._read(value, None)

    def operands(self, node: Node) -> list[Tensor]:
        return list(dict.fromkeys(self.tensors[value] for value in counted(node).values()))

    def results(self, node: Node) -> list[Tensor]:
        return [self.tensors[value] for value in node.outputs if is_wide(value)]

    def narrow(self, node: Node) -> None:
        """Run a movable node in half."""
        del self.movable[node]
        self.narrowed.add(node)
        for tensor in self.operands(node):
            del tensor.wide_readers[node]
            tensor.half_readers.append(node)
        for tensor in self.results(node):
            tensor.is_half = True

    def finish(self) -> Graph:
        """The graph with at most one cast of each value, and none of a float32 constant."""
        build = _CastingBuilder(self)
        for node in self.graph.nodes:
            build.add(node, node in self.narrowed and permits(f"run_in_{self.half}", node))
        return build.rebuilt()

    def _define(self, values: Iterable[Value]) -> None:
        for value in values:
            if (dtype := getattr(value.type, "dtype", None)) in (WIDE, self.half):
                self.tensors[value] = Tensor(value, is_half=dtype is self.half)

    def _read(self, value: Value, reader: Node | None) -> None:
        if tensor := self.tensors.get(value):
            if is_wide(value):
                tensor.wide_readers[reader] = None
            else:
                tensor.half_readers.append(reader)

    def _see_through(self, cast: Node) -> Tensor:
        tensor = self.tensors[cast.input(0)]
        if tensor.is_half or is_wide(cast.output):
            return tensor
        tensor.half_readers.append(cast)
        return self._rounded.setdefault(tensor, Tensor(cast.output, is_half=True))


class _CastingBuilder(Rebuilder):
    """Copies a graph, and casts a value when a reader first wants it in the other type."""

    def __init__(self, placement: Placement) -> None:
        super().__init__(placement.graph)
        self.placement = placement
        self._casts: dict[Value, Value] = {}
        self._old_casts: dict[Value, Node] = {}  # a cast that stays in place keeps its names

    def add(self, node: Node, in_half: bool) -> None:
        half = self.placement.half
        if is_cast(node, half):
            source = self.renamed[node.input(0)]
            if source.dtype is not node.output.dtype:
                self._old_casts.setdefault(source, node)
            self.renamed[node.output] = source if is_wide(node.output) else self._cast(source, half)
            return
        moved = counted(node) if in_half else ()
        inputs = self.inputs_of(node)
        for i, value in enumerate(node.inputs):
            if value and is_wide(value) and Trait.READS_SHAPE not in node.op.traits:
                inputs[i] = self._cast(self.renamed[value], half if i in moved else WIDE)
        is_same = tuple(inputs) == node.inputs
        copy = self.append(node) if is_same else self.node(node.op, inputs, node.sources)
        self.substitute(node, copy.outputs)

    def output(self, old: Value) -> Value:
        """`old` in the type that it had."""
        return self._cast(self.renamed[old], WIDE) if is_wide(old) else self.renamed[old]

    def _cast(self, value: Value, dtype: DType) -> Value:
        if value.dtype is dtype:
            return value
        if value not in self._casts:
            old = self._old_casts.get(value)
            self.sources = old.sources if old else ()
            if value.constant is not None and dtype is not WIDE:
                name = "" if self.placement.tensors[value].wide_readers else value.name
                with np.errstate(over="ignore"):
                    self._casts[value] = self.constant(value.constant, dtype, name)
            else:
                self._casts[value] = self(Cast(dtype=dtype), value)
                self._casts[value].name = old.output.name if old else ""
        return self._casts[value]
