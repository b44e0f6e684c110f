"""Static int8: weights and activations are both codes, with scales that are fixed beforehand."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..framework import DType, Graph, Node, TensorType, Value
from ..framework.builder import extract, retype
from ..framework.evaluate import evaluate
from ..framework.namespace import HOST
from ..ops.linear import Gemm
from .equalizing import equalized
from .layers import Layer
from .placement import Placement, Role
from .ranges import Grid, Histogram, Use, best_grid
from .recipe import Assembler, Part, Recipe
from .running import Runner
from .samples import Sample
from .weight_only import other_parts
from .weights import LayerInputs, Rounded, by_weight, per_channel

_LARGEST_BIAS = 2**30  # as a code, which leaves half of int32 for the sum of products


def static_recipe(
    graph: Graph, samples: Sequence[Sample], excluded: Collection[str], runner: Runner
) -> Recipe:
    graph = equalized(Placement(graph, excluded), samples, runner)
    placement = Placement(graph, excluded)
    reads = {
        node: operands
        for node, operands in placement.reads().items()
        if placement.roles[node] not in (Role.MOVES, Role.FINISHES)
    }
    tensors = [value for operands in reads.values() for value in operands]
    histograms, inputs = _calibrate(placement, tensors, samples, runner)
    grids = _grids(placement, reads, histograms)
    parts = _parts_without_weights(placement, reads) + other_parts(graph, excluded)
    for sharers in runner.track(by_weight(placement.layers), "Rounding weights"):
        least_scales = np.max([_least_scales(each, grids[each.x]) for each in sharers], axis=0)
        weight = per_channel(sharers[0], inputs.take(sharers[0]), least_scales)
        parts += [_layer_part(layer, weight, grids[layer.x]) for layer in sharers]
    return Recipe(graph, parts, placement, grids)


def _calibrate(
    placement: Placement, tensors: Sequence[Value], samples: Sequence[Sample], runner: Runner
) -> tuple[dict[Value, Histogram], LayerInputs]:
    """One pass finds the ends of the histograms, and a second fills them."""
    observer = runner.observer(placement.graph, tensors)
    ends = dict.fromkeys(tensors, (0.0, 0.0))
    for value, x in observer(samples, "Measuring ranges"):
        ends[value] = min(ends[value][0], float(x.min())), max(ends[value][1], float(x.max()))
    histograms = {value: Histogram(*each) for value, each in ends.items()}
    inputs = LayerInputs(placement.layers, len(samples))
    for value, x in observer(samples, "Calibrating"):
        histograms[value].add(x)
        inputs.add(value, x)
    return histograms, inputs


def _grids(
    placement: Placement, reads: Mapping[Node, list[Value]], histograms: Mapping[Value, Histogram]
) -> dict[Value, Grid]:
    """Tensors that share a scale get the one that is best for all of their readers."""
    shared, uses = placement.sharing_a_scale(), dict[Value, list[Use]]()
    functions = _functions(placement, reads)
    direct = (reads[node] for node in reads if placement.roles[node] is not Role.MAPS)
    for value in (value for operands in direct for value in operands):
        use = Use(histograms[value], histograms[value].points)
        uses.setdefault(shared[value], []).append(use)
    for argument, nodes in functions.items():
        histogram = histograms[argument]
        effects = _effects(placement, argument, nodes, histogram.points)
        uses.setdefault(shared[argument], []).extend(Use(histogram, each) for each in effects)
    best = {leader: best_grid(each) for leader, each in uses.items()}
    return {value: best[shared[value]] for value in shared if shared[value] in best}


def _functions(placement: Placement, reads: Collection[Node]) -> dict[Value, list[Node]]:
    """The elementwise nodes that depend on just one tensor, by that tensor."""
    functions: dict[Value, list[Node]] = {}
    for node in reads:
        if placement.roles[node] is Role.MAPS:
            functions.setdefault(placement.argument_of[node.output], []).append(node)
    return functions


def _effects(
    placement: Placement, argument: Value, nodes: Sequence[Node], points: np.ndarray
) -> list[np.ndarray]:
    """What the results of `nodes` are at each of `points`, or the points if that is not known."""
    operands = (x for node in nodes for x in node.operands)
    constants = {x.producer: x.constant for x in operands if x.constant is not None}
    if any(values.size > 1 for values in constants.values()):  # each channel has its own function
        return [points]
    results = [n.output for n in nodes if not set(placement.users(n.output)) <= set(nodes)]
    function = extract([*filter(None, constants), *nodes], [argument], results)
    function = retype(function, [TensorType(DType.float32, points.shape)])
    effects = evaluate(function, HOST, [points.astype(np.float32)])
    return [y.reshape(-1).astype(float) if np.isfinite(y).all() else points for y in effects]


def _parts_without_weights(placement: Placement, reads: Collection[Node]) -> list[Part]:
    layers = {layer.node for layer in placement.layers}
    single = (node for node in reads if placement.roles[node] is not Role.MAPS)
    groups = [[node] for node in single if node not in layers]
    return [Part(tuple(nodes)) for nodes in (*groups, *_functions(placement, reads).values())]


def _least_scales(layer: Layer, grid: Grid) -> np.ndarray:
    """A bias counts in the product of two scales, so tiny weights could make it overflow."""
    bias = np.zeros(layer.matrices().shape[:2]) if layer.bias is None else layer.bias
    return np.asarray(np.abs(bias, dtype=float).reshape(-1) / grid.scale / _LARGEST_BIAS)


def _layer_part(layer: Layer, weight: Rounded, grid: Grid) -> Part:
    bias = weight.corrected(layer.bias)
    bias_scales = grid.scale * np.tile(
        weight.scales.ravel(), layer.groups if layer.is_transposed else 1
    )

    def form(build: Assembler, operands: Sequence[Value | None]) -> Sequence[Value]:
        assert operands[0]
        x, real_bias = operands[0], None
        real_weight = build.dequantized(weight.codes, weight.scales)
        if bias is not None:
            counts = np.clip(np.rint(bias / bias_scales.astype(float)), *DType.int32.limits)
            real_bias = build.dequantized(counts.astype(np.int32), bias_scales)
        if layer.is_product and x.rank == 2 and real_bias:  # runtimes have an integer Gemm
            return [build(Gemm(), x, real_weight, real_bias)]
        return [layer.build(build, x, real_weight, real_bias)]

    return Part(layer.nodes, form, weight.error)
