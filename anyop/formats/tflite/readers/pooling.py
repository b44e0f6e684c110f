"""Pools."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ....framework import DType, Value
from ....framework.limits import Limit
from ....ops import elementwise as ew
from ....ops.integer import IntegerConv
from ....ops.integer_wide import Codes, wide_sums
from ....ops.pooling import AvgPool, MaxPool
from ....ops.reduction import ReduceSum
from ....ops.shape import Expand, Squeeze, Unsqueeze
from ....ops.support.terms import Term
from .. import codes
from ..source import SourceNode, reads
from .network import window


def _pool(node: SourceNode) -> dict[str, Any]:
    return window(node) | {"kernel": (node.option("filter_height"), node.option("filter_width"))}


@reads("MAX_POOL_2D")
def max_pool(node: SourceNode) -> Value:
    return codes.activated(node, node(MaxPool.of(**_pool(node)), node.input(0)))


@reads("L2_POOL_2D")
def l2_pool(node: SourceNode) -> Value:
    squares = node(ew.Multiply(), node.input(0), node.input(0))
    return codes.activated(node, node(ew.Sqrt(), node(AvgPool.of(**_pool(node)), squares)))


@reads("AVERAGE_POOL_2D")
def average_pool(node: SourceNode) -> Value:
    x, pool = node.input(0), AvgPool.of(**_pool(node))
    if not node.is_quantized:
        return codes.activated(node, node(pool, x))
    if pool.auto_pad == "valid" and (x.shape or ())[1:3] == pool.kernel:
        sums = node(ReduceSum(axes=(1, 2), keep_dims=True), node.cast(x, DType.int32))
    else:
        sums = _window_sums(node, pool, x, node.known_size(0, -1))
    if pool.auto_pad == "valid":
        counts = node.constant(math.prod(pool.kernel), DType.int32)
    else:  # a window at the edge has fewer pixels
        shape = node.vector(1, node.length(0, 1), node.length(0, 2), 1)
        ones = node.hosted(Expand, node.constant(1, DType.int8), shape=shape)
        counts = _window_sums(node, pool, ones, 1)
    # The raw codes are averaged, with ties away from zero.
    half = node(ew.Multiply(), node(ew.Sign(), sums), node(ew.Divide(), counts, 2))
    means = node(ew.Divide(), node(ew.Add(), sums, half), counts)
    return codes.activated(node, node.cast(means, codes.coding(node).dtype))


def _window_sums(node: SourceNode, pool: AvgPool, x: Value, channels: int | None) -> Value:
    """The sum of the codes in each window: a depthwise convolution with ones."""
    attributes, kernel = window(node), pool.kernel
    if channels is None:  # an unknown number of channels is treated as a third spatial axis
        x, kernel = node(Unsqueeze(axes=(-1,)), x), (*kernel, 1)
        for name, last in {"strides": 1, "dilations": 1, "pads_begin": 0, "pads_end": 0}.items():
            attributes[name].append(last)
    groups = channels or 1
    Limit.constant_bytes.spend(8 * math.prod(kernel) * groups, "the windows of pools")
    ones = Codes(node.term(node.constant(np.ones((1, *kernel, groups)), DType.int8)))
    op = IntegerConv.of(**attributes, weights_format="IXO", groups=groups)

    def convolve(a: Codes, b: Codes) -> Term:
        return a.values.apply(op, b.values)

    image = Codes(node.term(x))
    total = wide_sums(convolve, image, ones) if x.dtype is DType.int16 else convolve(image, ones)
    sums: Value = total.cast(DType.int32).value
    return node(Squeeze(axes=(-1,)), sums) if channels is None else sums
