"""A recipe says how each part of a float graph is quantised. Any choice of parts makes a graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..framework import DType, Graph, Node, TensorType, Value
from ..framework.variables import unused_name
from ..ops.activation import Clip, Relu
from ..ops.elementwise import Select
from ..ops.quantization import Dequantize, Quantize
from ..passes import EliminateCommonSubexpressions
from ..passes.rebuild import Rebuilder
from .placement import Placement, Role, reads_shape
from .ranges import Grid

#: Builds the quantised form of a part, from the operands of its first node.
Form: TypeAlias = Callable[["Assembler", Sequence[Value | None]], Sequence[Value]]


@dataclass(frozen=True, eq=False)
class Part:
    """Nodes that are quantised, or kept in float, together. Reports call each part a node."""

    nodes: tuple[Node, ...]
    #: What replaces the nodes. Without it they stay, and only their operands are rounded.
    form: Form | None = None
    #: The relative L2 error of its rounded weights.
    weight_error: float = 0.0

    @property
    def name(self) -> str:
        return next(iter(self.nodes[0].sources), self.nodes[0].output.name)

    @property
    def op(self) -> str:
        return "+".join(node.op.name for node in self.nodes)


class Assembler(Rebuilder):
    """Copies a float graph, and rounds each tensor at most once."""

    def __init__(self, graph: Graph, grids: Mapping[Value, Grid]) -> None:
        super().__init__(graph)
        self.grids = grids
        self.codes: dict[Value, Value] = {}
        self._rounded: dict[Value, Value] = {}
        self._constants: dict[int, Value] = {}

    def shared(self, array: np.ndarray) -> Value:
        """A constant, which is the same one for all the layers that share a weight."""
        if id(array) not in self._constants:
            self._constants[id(array)] = self.constant(array)
        return self._constants[id(array)]

    def dequantized(self, codes: np.ndarray, scales: ArrayLike) -> Value:
        """A constant whose zero points are 0. Runtimes look for them even so."""
        zeros = self.constant(np.zeros(np.shape(scales), codes.dtype))
        return self(Dequantize(), self.shared(codes), self.constant(scales, DType.float32), zeros)

    def rounded(self, old: Value) -> Value:
        """What stands for `old`, quantised and dequantised."""
        if old not in self._rounded:
            stem = old.name or "tensor"
            grid = [self.constant(each) for each in self.grids[old]]
            sources = old.producer.sources if old.producer else (stem,)
            codes = self.node(
                Quantize(dtype=DType.uint8), [self.renamed[old], *grid], sources
            ).output
            real = self.node(Dequantize(), [codes, *grid], sources).output
            codes.name, real.name = f"{stem}/codes", f"{stem}/rounded"
            self.codes[old], self._rounded[old] = codes, real
        return self._rounded[old]

    def keep_on(self, old: Node, operands: Sequence[Value | None]) -> None:
        """Copy a node, with other operands."""
        changed = {a: b for a, b in zip(old.inputs, operands, strict=True) if a and b}
        self.renamed.update(zip(old.outputs, self.copy(old, changed).outputs, strict=True))

    def formed(self, part: Part, operands: Sequence[Value | None]) -> Sequence[Value]:
        assert part.form
        self.sources = tuple(dict.fromkeys(name for node in part.nodes for name in node.sources))
        return part.form(self, operands)


@dataclass(frozen=True)
class Recipe:
    """`placement` and `grids` say which activations are rounded, and how, if any are."""

    graph: Graph
    parts: Sequence[Part]
    placement: Placement | None = None
    grids: Mapping[Value, Grid] = field(default_factory=dict)

    def build(self, kept: Collection[Part] = ()) -> Graph:
        """The quantised graph, in which the parts in `kept` stay in float."""
        build, reads = Assembler(self.graph, self.grids), self._reads(kept)
        formed = {part.nodes[-1]: part for part in self.parts if part.form and part not in kept}

        def operands(node: Node) -> list[Value | None]:
            if reads_shape(node) and self._is_always_rounded(node.input(0), reads):
                build.rounded(node.input(0))  # so that the real tensor need never be stored
                return [build.codes[node.input(0)]]
            rounded = {value: build.rounded(value) for value in reads.get(node, ())}
            return [value and rounded.get(value, build.renamed[value]) for value in node.inputs]

        for node in self.graph.nodes:
            if part := formed.get(node):
                build.substitute(node, build.formed(part, operands(part.nodes[0])))
            elif self._is_clipped_by_rounding(node, reads):
                build.renamed[node.output] = build.renamed[node.input(0)]
            else:
                build.keep_on(node, operands(node))
        return EliminateCommonSubexpressions()(build.rebuilt())

    def with_switches(self, parts: Collection[Part]) -> tuple[Graph, dict[Part, str]]:
        """A float graph with a boolean input for each of `parts`, which quantises that one.

        With it, trying each part alone takes one compilation rather than one for each.
        """
        build, reads = Assembler(self.graph, self.grids), self._reads()
        taken = {value.name for value in self.graph.inputs}
        names = {part: unused_name(f"switch {i}", taken) for i, part in enumerate(parts)}
        switches = {part: build.input(names[part], TensorType(DType.bool, ())) for part in parts}
        owners = {node: part for part in parts for node in part.nodes}
        for node in self.graph.nodes:
            part = owners.get(node)
            if part and not part.form:
                switched = {
                    x: build(Select(), switches[part], build.rounded(x), build.renamed[x])
                    for x in reads.get(node, ())
                }
                build.keep_on(node, [x and switched.get(x, build.renamed[x]) for x in node.inputs])
                continue
            build.keep(node)
            if part and node is part.nodes[-1]:
                first = part.nodes[0]
                rounded = {x: build.rounded(x) for x in reads.get(first, ())}
                (y,) = build.formed(
                    part, [x and rounded.get(x, build.renamed[x]) for x in first.inputs]
                )
                build.renamed[node.output] = build(
                    Select(), switches[part], y, build.renamed[node.output]
                )
        return build.rebuilt(), names

    def quantized_parts(self, kept: Collection[Part]) -> list[Part]:
        """A part without weights also stays in float if the layers around it do."""
        reads = self._reads(kept)
        parts = (part for part in self.parts if part not in kept)
        return [part for part in parts if part.form or any(node in reads for node in part.nodes)]

    def _reads(self, kept: Collection[Part] = ()) -> dict[Node, list[Value]]:
        nodes = {node for part in kept for node in part.nodes}
        return self.placement.reads(nodes) if self.placement else {}

    def _is_always_rounded(self, value: Value, reads: Mapping[Node, list[Value]]) -> bool:
        if not self.placement or value not in self.grids:
            return False
        return all(node and value in reads.get(node, ()) for node in self.placement.users(value))

    def _is_clipped_by_rounding(self, node: Node, reads: Mapping[Node, list[Value]]) -> bool:
        """Whether `node` is a Relu or a Clip whose bounds lie at or beyond the last codes."""
        if not (self.placement and self.placement.roles.get(node) is Role.FINISHES):
            return False
        if not (isinstance(node.op, Relu | Clip) and self._is_always_rounded(node.output, reads)):
            return False
        low, high = (bound.constant if bound else None for bound in map(node.optional, (1, 2)))
        lowest = 0 if isinstance(node.op, Relu) else -np.inf if low is None else np.max(low)
        highest = np.inf if high is None else np.min(high)
        return self.grids[node.output].saturates_within(lowest, highest)
