"""Mixed precision: runs a float32 model in half, but for the nodes that would come to harm."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...framework import (
    Array,
    Deferred,
    DType,
    Graph,
    Kind,
    Namespace,
    Node,
    Op,
    Trait,
    Type,
    Value,
)
from ...framework.deferred import kind_of
from ...framework.evaluate import apply, evaluate
from ...framework.namespace import HOST
from ...framework.variables import expose_variables, hide_variables
from ...ops.creation import Range
from ...ops.elementwise import Cast, Divide
from ...ops.quantization import Dequantize, FakeQuantize, Quantize
from ...ops.selection import NonMaxSuppression
from ...ops.warping import DeformConv, GridSample, RegionPool
from ..rewrite import branches
from ..sensitivity import Reach, Sensitivity
from ..trial import Feeds, arguments, relative_error, results
from .movable import can_run_in, misfit, peak, smallest
from .placement import Placement, counted, half_type, is_wide
from .strategies import min_cut, size

_HEADROOM = 2  # other inputs will reach a little further than the samples do
_LIGHT = Trait.ELEMENTWISE | Trait.MOVES_DATA
#: Ops whose operands are positions, from this one on.
_POSITIONS = {Range: 0, NonMaxSuppression: 0, GridSample: 1, RegionPool: 1, DeformConv: 2}


class Conversion(NamedTuple):
    """A graph in mixed precision."""

    graph: Graph
    #: The nodes that were kept in float32, each with the reason.
    kept: list[tuple[str, str]]
    #: The largest relative L2 error of each output on the samples.
    errors: dict[str, float]


@dataclass(frozen=True, eq=False)
class MixedPrecision:
    """Converts weights and arithmetic to `dtype`. Inputs and outputs keep their types.

    `samples` are inputs by name, one set or several, on which no value may overflow.
    """

    dtype: object = "float16"
    samples: Feeds | Sequence[Feeds] = ()

    def __post_init__(self) -> None:
        half_type(self.dtype)

    @property
    def feeds(self) -> Sequence[Feeds]:
        return [self.samples] if isinstance(self.samples, Mapping) else self.samples

    def __call__(self, graph: Graph) -> Graph:
        if graph.variables:
            return self.convert(graph).graph
        return self._placed(graph, self._hazards(graph))

    def convert(self, graph: Graph) -> Conversion:
        """The converted graph, with what was kept in float32 and what that leaves of the error."""
        if graph.variables:  # they stay float32, as inputs and outputs do
            exposed, ports = expose_variables(graph)
            initial = {name: port.initial for name, port in ports.items()}
            done = replace(self, samples=[{**x, **initial} for x in self.feeds]).convert(exposed)
            errors = {name: error for name, error in done.errors.items() if name in graph.outputs}
            return Conversion(hide_variables(done.graph, ports), done.kept, errors)
        kept = self._hazards(graph)
        converted, errors = self._placed(graph, kept), dict[str, float]()
        for feeds in self.feeds:
            expected = results(graph, feeds)
            for name, y in results(converted, feeds).items():
                errors[name] = max(errors.get(name, 0.0), relative_error(y, expected[name]))
        return Conversion(converted, [(n.label, kept[n]) for n in graph.nodes if n in kept], errors)

    def _hazards(self, graph: Graph) -> dict[Node, str]:
        half = half_type(self.dtype)
        kept = dict(_extreme_constants(graph, half))
        kept |= dict.fromkeys(_positional(graph), "it works on sizes or positions")
        peaks = _peaks(graph, self.feeds)
        for node in graph.nodes:
            met = [peaks[value] for value in (*counted(node).values(), *node.outputs)]
            if max(met) * _HEADROOM > half.limits[1]:
                kept[node] = f"its values reach {max(met):.3g}"
            elif faint := [reach for reach in met if 0 < reach < smallest(half)]:
                kept[node] = f"its values reach only {min(faint):.3g}"
            elif branches(node.op):
                kept[node] = "control flow is not converted"
            elif issubclass(kind_of(node.op), Quantize | Dequantize | FakeQuantize):
                kept[node] = "the codes depend on its scale"
        return {n: why for n, why in kept.items() if counted(n) and not _reads_shape(n)}

    def _placed(self, graph: Graph, kept: Mapping[Node, str]) -> Graph:
        """Whatever computes or holds weights runs in half; what only moves data saves casts."""
        half = half_type(self.dtype)
        movable = {node for node in graph.nodes if node not in kept and can_run_in(node, half)}
        placement = Placement(graph, half, movable)
        for node in list(placement.movable):
            has_weights = any(value.constant is not None for value in counted(node).values())
            if has_weights or Trait.MOVES_DATA not in kind_of(node.op).traits:
                placement.narrow(node)
        if placement.movable:
            min_cut(placement, size)
        return placement.finish()


def _reads_shape(node: Node) -> bool:
    return Trait.READS_SHAPE in node.op.traits


def _extreme_constants(graph: Graph, half: DType) -> Iterator[tuple[Node, str]]:
    """A mask's -3e38 or an epsilon's 1e-12 lives on until a softmax or a division absorbs it."""
    carried: dict[Value, float] = {}
    for node in graph.nodes:
        inherited = (carried[value] for value in counted(node).values() if value in carried)
        if magnitude := misfit(node, half) or next(inherited, 0.0):
            yield node, f"it meets a constant of magnitude {magnitude:.3g}"
            if kind_of(node.op).traits & _LIGHT and not isinstance(node.op, Divide):
                carried.update(dict.fromkeys(node.outputs, magnitude))


def _positional(graph: Graph) -> Iterator[Node]:
    """The arithmetic behind sizes, indices and coordinates. Half has no odd number past 2048."""
    precise: set[Value | None] = set()
    sensitivity = Sensitivity(graph, farthest=Reach.TO_SUMS)
    for node in reversed(graph.nodes):
        op, kind = node.op, kind_of(node.op)
        if isinstance(op, Deferred):
            precise.update(op.split(node.inputs)[1])
        first = next((i for each, i in _POSITIONS.items() if issubclass(kind, each)), None)
        is_cast = isinstance(op, Cast) and op.dtype.kind in Kind.INTEGER
        is_index = is_cast or Trait.JUMPS in kind.traits
        is_behind = kind.traits & _LIGHT and any(is_wide(v) and v in precise for v in node.outputs)
        if first is not None or is_index or is_behind:
            precise.update(node.inputs[first:])
            yield node
        elif sensitivity.protects(node):
            yield node


def _peaks(graph: Graph, samples: Sequence[Feeds]) -> dict[Value, float]:
    """The largest finite magnitude that each float32 value takes on the samples."""
    peaks: dict[Value, float] = defaultdict(float)
    pending: Iterator[Node]

    def observe(op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]) -> Any:
        node, outputs = next(pending), apply(op, xp, inputs, types)  # `evaluate` goes in order
        given = [(v, x) for v, x in zip(node.inputs, inputs, strict=False) if v and not v.producer]
        for value, x in (*given, *zip(node.outputs, outputs, strict=True)):
            if is_wide(value) and value.constant is None:
                peaks[value] = max(peaks[value], peak(x))
        return outputs

    for feeds in samples:
        pending = iter(graph.nodes)
        evaluate(graph, HOST, arguments(graph, feeds), observe)
    return peaks
