"""Evens out the ranges of a tensor's channels, which all have to share one scale.

A channel that is divided by some factor gives the same results if the weights that read it are
multiplied by that factor. The division is free where the layers that compute the channel can take
it into their own weights, and all nodes in between pass it on.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from networkx.utils import UnionFind

from ..framework import Graph, Node, Trait, Value
from ..ops.activation import Clip, HardSigmoid, PRelu, Relu, Sigmoid
from ..ops.elementwise import Add, Multiply, Subtract
from ..ops.pooling import AvgPool, MaxPool
from ..ops.reduction import ReduceMean
from ..ops.resampling import Resample
from ..ops.shape import Reshaping
from ..ops.support.slicing import along
from ..passes.rebuild import Rebuilder
from .layers import Layer
from .placement import Placement
from .running import Runner
from .samples import Sample

#: Other inputs wake other channels, so a channel is widened to at most this share of the widest.
_WIDEST_SHARE = 1 / 4
#: It is divided by the factor that would take it there, raised to the best of these powers.
_POWERS = (0.5, 0.75, 1)
#: A channel that is all but dead on the samples counts as this share of the median one.
_LEAST_SHARE_OF_MEDIAN = 0.5
#: Channels stay as they are unless evening them out leaves less than this share of the noise.
_WORTHWHILE = 0.7
#: The share of the error of rounding weights that is left after error feedback.
_LEFT_BY_FEEDBACK = 0.25


@dataclass(eq=False)
class _Region:
    """Tensors whose channels must all be divided by the same factors."""

    values: list[Value]
    readers: list[Layer]
    #: Whether no layer can take the division, so that a Multiply is put before the readers.
    is_explicit: bool = False
    factors: np.ndarray = field(default_factory=lambda: np.ones(1, np.float32))


class _Channels:
    """The extent and the mean square of each channel of one tensor."""

    def __init__(self, axis: int) -> None:
        self._axis, self._count = axis, 0
        self.peaks = self._squares = np.zeros(1)

    def add(self, x: np.ndarray) -> None:
        rows = np.moveaxis(x, self._axis, 0).reshape(x.shape[self._axis], -1)
        self.peaks = np.maximum(self.peaks, np.maximum(rows.max(1), -rows.min(1)))
        with np.errstate(over="ignore"):
            self._squares = self._squares + np.vecdot(rows, rows)
        self._count += rows.shape[1]

    @property
    def mean_squares(self) -> np.ndarray:
        return self._squares / max(self._count, 1)


def equalized(placement: Placement, samples: Sequence[Sample], runner: Runner) -> Graph:
    """The graph of `placement`, with the same results but more even channels."""
    graph, regions = placement.graph, _regions(placement)
    channels = {
        layer.x: _Channels(layer.channel_axis) for region in regions for layer in region.readers
    }
    for value, x in runner.observer(graph, channels)(samples, "Measuring channels"):
        channels[value].add(x)
    results = {layer.nodes[-1].output: layer for layer in placement.layers}
    for region in regions:
        writers = [layer for value in region.values if (layer := _writer_of(value, results))]
        region.factors = _best_factors(region.readers, writers, channels)
    return _rescaled(graph, placement.layers, [r for r in regions if np.any(r.factors != 1)])


def _regions(placement: Placement) -> list[_Region]:
    sharers = Counter(layer.weight_key for layer in placement.layers)
    layers = [layer for layer in placement.layers if sharers[layer.weight_key] == 1]
    on_axis_1 = {layer.node: layer for layer in layers if layer.channel_axis == 1}
    results = {layer.nodes[-1].output for layer in on_axis_1.values()}
    passed_on = {node: _passed_on(node) for node in placement.graph.nodes}
    joined = UnionFind(results)
    for node, operands in passed_on.items():
        joined.union(node.output, *operands)

    def is_free(value: Value) -> bool:
        can_be_made = value in results or bool(value.producer and passed_on[value.producer])
        return can_be_made and all(
            node and (node in on_axis_1 or value in passed_on[node])
            for node in placement.users(value)
        )

    free = [list(values) for values in joined.to_sets() if all(map(is_free, values))]
    regions = {
        value: region for region in (_Region(each, []) for each in free) for value in region.values
    }
    for layer in layers:
        # A Multiply costs little where the tensor is a float one anyway.
        if layer.x not in regions and layer.x not in placement.exact:
            regions[layer.x] = _Region([layer.x], [], is_explicit=True)
        region = regions.get(layer.x)
        if region and all(layer.channel_axis == each.channel_axis for each in region.readers):
            region.readers.append(layer)
    return [region for region in dict.fromkeys(regions.values()) if region.readers]


def _passed_on(node: Node) -> list[Value]:
    """The operands whose factors along axis 1 become those of the result, if there are any."""
    op, variable = node.op, [value for value in node.operands if value.constant is None]
    if isinstance(op, Multiply):  # by a constant, or by the gate of a squeeze-and-excite block
        variable = [value for value in variable if not _is_gate(value)]
        passes = len(variable) == 1
    elif isinstance(op, Add | Subtract):
        passes = len(variable) == 2
    elif isinstance(op, Relu | Clip | PRelu | MaxPool | AvgPool | Resample):
        passes = variable == node.operands[:1]
    elif isinstance(op, ReduceMean):
        passes = bool(op.axes) and min(op.axes or ()) > 1
    elif isinstance(op, Reshaping):  # as after a global pool
        shapes = node.input(0).shape, node.output.shape
        passes = all(shape and set(shape[2:]) <= {1} for shape in shapes)
    else:
        return []
    counts = {(value.shape or ())[1:2] for value in (*variable, node.output)}
    is_aligned = len(counts) == 1 and all(count and isinstance(count[0], int) for count in counts)
    if Trait.ELEMENTWISE in op.traits:
        is_aligned = is_aligned and all(value.rank == node.output.rank for value in variable)
    return variable if passes and is_aligned else []


def _is_gate(value: Value) -> bool:
    return bool(value.producer and isinstance(value.producer.op, Sigmoid | HardSigmoid))


def _writer_of(value: Value, results: Mapping[Value, Layer]) -> Layer | None:
    """The layer whose result `value` is, or is an elementwise function of."""
    while value not in results:
        node = value.producer
        if not node or Trait.ELEMENTWISE not in node.op.traits:
            return None
        data = (each for each in node.operands if each.constant is None and not _is_gate(each))
        if (source := next(data, None)) is None:
            return None
        value = source
    return results[value]


def _possible_shares(writer: Layer) -> np.ndarray:
    """How large each channel can get, beside the largest, on inputs that suit its weights."""
    norms = np.linalg.norm(writer.matrices(), axis=2).reshape(-1)
    return np.asarray(norms / (norms.max() or 1))


def _best_factors(
    readers: Sequence[Layer], writers: Sequence[Layer], channels: Mapping[Value, _Channels]
) -> np.ndarray:
    """Factors of at most 1, so that no tensor's range grows."""
    seen = [channels[layer.x] for layer in readers]
    if not all(each.peaks.any() and np.isfinite(each.mean_squares).all() for each in seen):
        return np.ones(1, np.float32)
    shares = np.max([each.peaks / each.peaks.max() for each in seen], axis=0)
    shares = np.maximum(shares, _LEAST_SHARE_OF_MEDIAN * np.median(shares[shares > 0]))
    # A channel for cats is quiet on samples of dogs. Only its weights show that it can be loud.
    for possible in map(_possible_shares, writers):
        shares = np.maximum(shares, possible) if possible.shape == shares.shape else shares
    full = np.minimum(shares / _WIDEST_SHARE, 1)
    candidates = np.array([full**power for power in (0, *_POWERS)], np.float32)
    noises = np.sum([_noises(layer, channels[layer.x], candidates) for layer in readers], axis=0)
    return np.asarray(candidates[noises.argmin() if noises.min() < _WORTHWHILE * noises[0] else 0])


def _noises(layer: Layer, x: _Channels, candidates: np.ndarray) -> np.ndarray:
    """For each candidate, the noise that rounding adds to the layer's results.

    The factors trade one noise for another: even channels leave the weights less even.
    """
    weight = layer.by_channel()
    largest, energies = np.abs(weight).max(3), np.square(weight, dtype=np.float64).sum((1, 3))
    peaks, squares = (each.reshape(energies.shape) for each in (x.peaks, x.mean_squares))
    noises = []
    for factors in candidates.reshape(-1, *energies.shape):
        input_step = (peaks / factors).max() / 255
        weight_steps = (largest * factors[:, None]).max(2) / 127
        of_inputs = input_step**2 * (energies * factors**2).sum()
        of_weights = (weight_steps**2).sum(1) @ (squares / factors**2).sum(1) * weight.shape[3]
        noises.append(of_inputs + _LEFT_BY_FEEDBACK * of_weights)
    return np.asarray(np.divide(noises, (energies * squares).sum() or 1))


def _rescaled(graph: Graph, layers: Sequence[Layer], regions: Sequence[_Region]) -> Graph:
    divided = {value: r.factors for r in regions if not r.is_explicit for value in r.values}
    read = {layer: region for region in regions for layer in region.readers}
    changed = [layer for layer in layers if layer in read or layer.nodes[-1].output in divided]
    ending_at = {layer.nodes[-1]: layer for layer in changed}
    build, multiplied = Rebuilder(graph), dict[_Region, Value]()

    def input_of(layer: Layer) -> Value:
        x, region = build.renamed[layer.x], read.get(layer)
        if not (region and region.is_explicit):
            return x
        if region not in multiplied:
            spatial = () if layer.is_product else (1,) * (layer.weight.ndim - 2)
            inverses = build.constant(1 / region.factors.reshape(-1, *spatial))
            multiplied[region] = build(Multiply(), x, inverses)
        return multiplied[region]

    for node in graph.nodes:
        factors = divided.get(node.output)
        if layer := ending_at.get(node):
            build.sources = layer.sources
            weight, bias = _scaled(layer, read[layer].factors if layer in read else None, factors)
            operands = build.constant(weight), None if bias is None else build.constant(bias)
            build.substitute(node, [layer.build(build, input_of(layer), *operands)])
        elif factors is not None and isinstance(node.op, Clip):
            build.sources = node.sources
            factors = factors.reshape(along(1, node.output.rank or 0))
            bounds = (_divided_bound(build, bound, factors) for bound in node.inputs[1:])
            build.substitute(node, [build(node.op, build.renamed[node.input(0)], *bounds)])
        else:
            build.keep(node)
    for value in divided:  # the old name would promise the old values
        build.renamed[value].name = value.name and f"{value.name}/equalized"
    return build.rebuilt()


def _scaled(
    layer: Layer, of_inputs: np.ndarray | None, of_outputs: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    weight, bias = layer.by_channel(), layer.bias
    if of_inputs is not None:
        weight = weight * of_inputs.reshape(layer.groups, 1, -1, 1)
    if of_outputs is not None:
        weight = weight / of_outputs.reshape(layer.groups, -1, 1, 1)
        bias = None if bias is None else bias / of_outputs
    return layer.as_weight(weight), bias


def _divided_bound(build: Rebuilder, bound: Value | None, factors: np.ndarray) -> Value | None:
    if bound is None or bound.constant is None or not bound.constant.any():
        return bound and build.renamed[bound]
    return build.constant(bound.constant / factors)
