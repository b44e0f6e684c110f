"""The precisions that need no samples: codes for weights alone, and dynamic int8."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ..framework import DType, Graph, Node, Value
from ..ops.elementwise import Abs, Add, Cast, Divide, Maximum, Multiply
from ..ops.indexing import Gather
from ..ops.integer import IntegerMatMul
from ..ops.quantization import Dequantize, Quantize
from ..ops.reduction import ReduceMax
from ..passes.rewrite import branches
from .layers import Layer, find_layers, readers_of
from .recipe import Assembler, Part, Recipe
from .running import Runner
from .samples import Sample
from .weights import LARGEST_CODE, LayerInputs, Rounded, by_row, by_weight, in_blocks, per_channel

SHORTEST_BLOCK = 16
_MIDDLE_CODE = np.uint8(128)  # integer kernels are fastest on uint8 times int8
_LEAST_TABLE, _LEAST_TABLE_ROW = 4096, 16  # elements; smaller tables are anchors and the like


@dataclass(frozen=True)
class Products:
    """How matrix products store their weights. Without blocks, their inputs become codes too."""

    bits: int = 8
    block_size: int | None = None


#: For the products in the body of control flow, where calibration does not see.
_UNCALIBRATED = Products(8, 128)


def weights_recipe(
    graph: Graph,
    samples: Sequence[Sample],
    excluded: Collection[str],
    runner: Runner,
    products: Products,
) -> Recipe:
    """Samples are optional. With them, weights are rounded with error feedback."""
    layers = [layer for layer in find_layers(graph) if {*excluded}.isdisjoint(layer.sources)]
    inputs = LayerInputs(layers, len(samples))
    for value, x in runner.observer(graph, inputs.readers)(samples, "Calibrating"):
        inputs.add(value, x)
    parts = other_parts(graph, excluded, products)
    for sharers in runner.track(by_weight(layers), "Rounding weights"):
        first = sharers[0]
        block_size = products.block_size and _whole_blocks(len(first.weight), products.block_size)
        if first.is_product and block_size:
            weight = in_blocks(first, inputs.take(first), products.bits, block_size)
        else:
            weight = per_channel(first, inputs.take(first))
        parts += [_layer_part(layer, weight, block_size) for layer in sharers]
    return Recipe(graph, parts)


def _whole_blocks(depth: int, longest: int) -> int:
    """An even size that divides `depth`, as OpenVINO needs. Kernels prefer a power of two."""
    sizes = [size for size in range(SHORTEST_BLOCK, longest + 1, 2) if depth % size == 0]
    return max(sizes, key=lambda size: (size.bit_count() == 1, size), default=depth)


def other_parts(
    graph: Graph, excluded: Collection[str], products: Products = _UNCALIBRATED
) -> list[Part]:
    """The parts that are the same in every precision: embeddings, and control flow."""
    nodes = [node for node in graph.nodes if {*excluded}.isdisjoint(node.sources)]
    readers, lookups = readers_of(graph), set(filter(_is_embedding, nodes))

    @cache
    def table(value: Value) -> Rounded:
        return by_row(np.asarray(value.constant))

    # A table that has another kind of reader would be stored twice.
    parts = [
        _embedding_part(node, table(node.input(0)))
        for node in nodes
        if node in lookups and lookups.issuperset(readers[node.input(0)])
    ]
    return parts + [part for node in nodes if (part := _control_part(node, excluded, products))]


def _layer_part(layer: Layer, weight: Rounded, block_size: int | None) -> Part:
    def form(build: Assembler, operands: Sequence[Value | None]) -> Sequence[Value]:
        x, corrected = operands[0], weight.corrected(layer.bias)
        bias = None if corrected is None else build.constant(corrected)
        assert x
        if not layer.is_product:
            return [layer.build(build, x, build.dequantized(weight.codes, weight.scales), bias)]
        if weight.zero_points is None or block_size is None:
            y = _dynamic_product(build, x, weight)
            return [build(Add(), y, bias) if bias else y]
        stored = map(build.shared, (weight.codes, weight.scales, weight.zero_points))
        return [
            layer.build(build, x, build(Dequantize(group_shape=(block_size, 1)), *stored), bias)
        ]

    return Part(layer.nodes, form, weight.error)


def _dynamic_product(build: Assembler, x: Value, weight: Rounded) -> Value:
    """Each row of x gets its own scale, so that no token's result depends on another's range."""

    def number(value: float) -> Value:
        return build.constant(value, DType.float32)

    peaks = build(ReduceMax(axes=(-1,), keep_dims=True), build(Abs(), x))
    steps = build(Divide(), peaks, number(LARGEST_CODE))
    steps = build(Maximum(), steps, number(float(np.finfo(np.float32).tiny)))
    middle = build.constant(_MIDDLE_CODE)
    codes = build(Quantize(dtype=DType.uint8), build(Divide(), x, steps), number(1), middle)
    sums = build(IntegerMatMul(), codes, build.shared(weight.codes), middle)
    y = build(Multiply(), build(Cast(dtype=DType.float32), sums), build.shared(weight.scales))
    return build(Multiply(), y, steps)


def _is_embedding(node: Node) -> bool:
    table = node.input(0).constant if isinstance(node.op, Gather) and node.op.axis == 0 else None
    if table is None or table.dtype != np.float32 or table.ndim != 2:
        return False
    is_large = table.size >= _LEAST_TABLE and table.shape[1] >= _LEAST_TABLE_ROW
    return is_large and bool(np.isfinite(table).all())


def _embedding_part(node: Node, table: Rounded) -> Part:
    """Only the rows that are looked up are dequantised."""

    def form(build: Assembler, operands: Sequence[Value | None]) -> Sequence[Value]:
        codes, scales = (
            build(node.op, build.shared(each), operands[1]) for each in (table.codes, table.scales)
        )
        return [build(Multiply(), build(Cast(dtype=DType.float32), codes), scales)]

    return Part((node,), form, table.error)


def _control_part(node: Node, excluded: Collection[str], products: Products) -> Part | None:
    recipes = {
        name: weights_recipe(body, (), excluded, Runner(), products)
        for name, body in branches(node.op).items()
    }
    errors = [part.weight_error for recipe in recipes.values() for part in recipe.parts]
    if not errors:
        return None
    bodies: dict[str, Any] = {name: recipe.build() for name, recipe in recipes.items()}
    op = replace(node.op, **bodies)
    return Part((node,), lambda build, operands: build.node(op, operands).outputs, max(errors))
