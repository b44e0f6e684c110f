"""A *layer* is a convolution or a matrix product with constant weights, together with its bias.

Whatever its kind, it is seen as one matrix for each group of channels. A matrix has a row for each
output channel, and a column for each input that an output sums: its *depth*.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..framework import Builder, DType, Graph, Node, Value
from ..ops.convolution import Conv, ConvTranspose
from ..ops.elementwise import Add
from ..ops.linear import MatMul

#: The nodes that read each value. None stands for the caller, who reads the graph's outputs.
Readers: TypeAlias = dict[Value, list[Node | None]]


def readers_of(graph: Graph) -> Readers:
    readers: Readers = defaultdict(list)
    for node in graph.nodes:
        for value in node.operands:
            readers[value].append(node)
    for value in graph.outputs.values():
        readers[value].append(None)
    return readers


@dataclass(frozen=True, eq=False)
class Layer:
    """`nodes` is the convolution or product, and then the Add of a product's bias if it has one."""

    nodes: tuple[Node, ...]
    weight: np.ndarray
    bias: np.ndarray | None

    @property
    def node(self) -> Node:
        return self.nodes[0]

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for node in self.nodes for name in node.sources))

    @property
    def x(self) -> Value:
        return self.node.input(0)

    @property
    def is_product(self) -> bool:
        return isinstance(self.node.op, MatMul)

    @property
    def is_transposed(self) -> bool:
        return isinstance(self.node.op, ConvTranspose)

    @property
    def groups(self) -> int:
        return int(self.node.op.attributes.get("groups", 1))

    @property
    def channel_axis(self) -> int:
        """Of its input and its result."""
        return -1 if self.is_product and self.x.rank != 2 else 1

    @property
    def weight_key(self) -> Hashable:
        """Equal for the layers that share one weight, and so must share its codes."""
        return self.node.input(1), self.node.op.name, self.groups

    def by_channel(self) -> np.ndarray:
        """The weight as [groups, output channels, input channels, taps]."""
        taps = math.prod(self.weight.shape[2:])
        grouped = self.weight.reshape(self.groups, -1, self.weight.shape[1], taps)
        return grouped.swapaxes(1, 2) if self._leads_with_inputs else grouped

    def matrices(self) -> np.ndarray:
        """The weight as [groups, output channels, depth]."""
        by_channel = self.by_channel()
        return by_channel.reshape(*by_channel.shape[:2], -1)

    def as_weight(self, matrices: np.ndarray) -> np.ndarray:
        """The reverse of `matrices`, and of `by_channel`."""
        grouped = matrices.reshape(*matrices.shape[:2], -1, math.prod(self.weight.shape[2:]))
        grouped = grouped.swapaxes(1, 2) if self._leads_with_inputs else grouped
        return np.ascontiguousarray(grouped).reshape(self.weight.shape)

    def along_outputs(self, vector: np.ndarray) -> np.ndarray:
        """A number for each entry of the weight's output axis, shaped to broadcast with it."""
        after = self.weight.ndim - (2 if self._leads_with_inputs else 1)
        return vector.reshape(-1, *[1] * after)

    def patches(self, x: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
        """What up to `limit` results of this layer sum over, as [groups, results, depth]."""
        op, kernel = self.node.op, self.weight.shape[2:]
        if isinstance(op, Conv):
            slides = op.slides(x.shape, kernel)
            pads = [(0, 0), (0, 0), *((each.before, max(each.reach, 0)) for each in slides)]
            padded = np.pad(x, pads) if np.any(pads) else x
            extents, axes = [each.extent for each in slides], range(2, x.ndim)
            places = (slice(0, each.places * each.stride, each.stride) for each in slides)
            taps = (slice(None, None, each.dilation) for each in slides)
            windows = sliding_window_view(padded, extents, tuple(axes))[:, :, *places, *taps]
            windows = np.moveaxis(windows, 1, x.ndim - 1)  # [batch, *places, channels, *taps]
            counts = windows.shape[: x.ndim - 1]
        else:
            windows = x.reshape(-1, x.shape[-1])
            counts = windows.shape[:1]
        chosen = np.sort(rng.permutation(math.prod(counts))[:limit])
        rows = windows[np.unravel_index(chosen, counts)]
        return np.asarray(rows.reshape(len(chosen), self.groups, -1).swapaxes(0, 1))

    def build(self, build: Builder, x: Value, weight: Value, bias: Value | None) -> Value:
        """The same layer on other operands."""
        if not self.is_product:
            return build(self.node.op, x, weight, bias)
        y = build(self.node.op, x, weight)
        return build(Add(), y, bias) if bias else y

    @property
    def _leads_with_inputs(self) -> bool:
        return not isinstance(self.node.op, Conv)


def find_layers(graph: Graph) -> list[Layer]:
    readers = readers_of(graph)
    return [layer for node in graph.nodes if (layer := _layer_at(node, readers))]


def _layer_at(node: Node, readers: Readers) -> Layer | None:
    if not isinstance(node.op, Conv | ConvTranspose | MatMul):
        return None
    x, (weight, *biases) = node.input(0), (value.constant for value in node.operands[1:])
    if x.dtype is not DType.float32 or x.constant is not None:
        return None
    if weight is None or not all(_is_usable(each) for each in (weight, *biases)):
        return None
    if not isinstance(node.op, MatMul):
        is_usual = node.op.data_format == "NCX" and x.rank is not None
        return Layer((node,), weight, biases[0] if biases else None) if is_usual else None
    if weight.ndim != 2:
        return None
    match readers[node.output]:
        case [Node(op=Add()) as add]:
            bias = next(value for value in add.operands if value is not node.output).constant
            if bias is not None and _is_usable(bias) and _is_bias(bias, node.output, weight):
                return Layer((node, add), weight, bias.reshape(-1))
    return Layer((node,), weight, None)


def _is_usable(constant: np.ndarray | None) -> bool:
    return constant is not None and constant.size > 0 and bool(np.isfinite(constant).all())


def _is_bias(term: np.ndarray, product: Value, weight: np.ndarray) -> bool:
    is_vector = term.shape[-1:] == (term.size,) == weight.shape[1:]
    return is_vector and term.ndim <= (product.rank or 1)
