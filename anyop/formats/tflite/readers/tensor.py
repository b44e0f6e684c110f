"""Ops that make, report or change a shape. They move codes as they move any other elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....framework import DType, Value
from ....framework.errors import FormatError
from ....framework.op import normalize_axis
from ....framework.types import require_rank
from ....ops import elementwise as ew
from ....ops import shape as ops
from ....ops.creation import Range
from ....ops.indexing import Concat, Pad
from ..source import SourceNode, reads


@reads("DENSIFY")
def densify(node: SourceNode) -> Value:
    return node.input(0)  # a constant is dense once it is read


@reads("RESHAPE", takes_complex=True)
def reshape(node: SourceNode) -> Value:
    sizes = node.option("new_shape", ())
    if node.has(1) and node.rank(1) == 1:
        shape = node.input(1)
    else:  # early converters wrote the shape of a scalar as [0]
        shape = node.constant(() if sizes == (0,) else sizes, DType.int32)
    if node.result.is_complex:
        shape = node(Concat(), shape, node.constant([2], shape.dtype))
    return node.hosted(ops.Reshape, node.input(0), shape=shape)


@reads("SQUEEZE", takes_complex=True)
def squeeze(node: SourceNode) -> Value:
    rank = node.rank(0) - node.result.is_complex
    axes = {normalize_axis(axis, rank) for axis in node.option("squeeze_dims", ())}
    axes = axes or {axis for axis in range(rank) if node.size(0, axis) == 1}
    return node(ops.Squeeze.of(axes=sorted(axes)), node.input(0))


@reads("EXPAND_DIMS")
def expand_dims(node: SourceNode) -> Value:
    return node.hosted(ops.Unsqueeze, node.input(0), axes=node.input(1))


@reads("TRANSPOSE")
def transpose(node: SourceNode) -> Value:
    return node(ops.Transpose.of(order=node.ints(1)), node.input(0))


@reads("TILE")
def tile(node: SourceNode) -> Value:
    return node.hosted(ops.Tile, node.input(0), repeats=node.input(1))


@reads("BROADCAST_TO")
def broadcast_to(node: SourceNode) -> Value:
    return node.hosted(ops.Expand, node.input(0), shape=node.input(1))


@reads("FILL")
def fill(node: SourceNode) -> Value:
    return node.hosted(ops.Expand, node.input(1), shape=node.input(0))


@reads("ZEROS_LIKE")
def zeros_like(node: SourceNode) -> Value:
    zero = node.constant(0, node.result.dtype)
    return node.hosted(ops.Expand, zero, shape=shape_of(node, node.input(0)))


@reads("RANGE")
def arange(node: SourceNode) -> Value:
    numbers = {name: node.input(i) for i, name in enumerate(("start", "limit", "delta"))}
    return node.hosted(Range, dtype=node.result.dtype, **numbers)


@reads("ONE_HOT")
def one_hot(node: SourceNode) -> Value:
    axis = node.option("axis") % (node.rank(0) + 1)
    classes = node.hosted(Range, limit=node.input(1), dtype=node.input(0).dtype)
    classes = node(ops.Reshape(shape=(-1, *[1] * (node.rank(0) - axis))), classes)
    is_hot = node(ew.Equal(), node(ops.Unsqueeze(axes=(axis,)), node.input(0)), classes)
    return node(ew.Select(), is_hot, node.input(2), node.input(3))


def shape_of(node: SourceNode, x: Value) -> Value:
    if x.tensor.is_static:
        return node.constant(x.tensor.sizes, DType.int64)
    return node(ops.ShapeOf(), x)


@reads("SHAPE")
def shape(node: SourceNode) -> Value:
    node.ignore("out_type")  # the result says it too
    return node.cast(shape_of(node, node.input(0)), node.result.dtype)


@reads("RANK")
def rank(node: SourceNode) -> Value:
    return node.constant(node.rank(0), node.result.dtype)


@reads("BROADCAST_ARGS")
def broadcast_args(node: SourceNode) -> Value:
    lengths = [node.size(i, 0) for i in (0, 1)]
    require_rank(max(lengths))
    a, b = (
        node(Concat(), node.constant(np.ones(max(lengths) - length), shape.dtype), shape)
        for shape, length in zip(node.inputs(), lengths, strict=True)
    )
    return node(ew.Select(), node(ew.Equal(), a, 1), b, a)


def _regrouped(
    node: SourceNode, x: Value, split: Sequence[int], order: Sequence[int], merged: Sequence[int]
) -> Value:
    """`x` with its axes split, put in another order and merged again."""
    moved = node(ops.Transpose.of(order=order), node(ops.Reshape.of(shape=split), x))
    return node(ops.Reshape.of(shape=merged), moved)


@reads("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def blocks_of_channels(node: SourceNode) -> Value:
    block = node.option("block_size")
    if block < 1:
        raise FormatError(f"block_size must be positive, not {block}")
    h, w, c = (node.size(0, axis) for axis in (1, 2, 3))
    if node.op_type == "DEPTH_TO_SPACE":
        split = (-1, h, w, block, block, c // block**2)
        merged = (-1, h * block, w * block, c // block**2)
    else:
        split = (-1, h // block, block, w // block, block, c)
        merged = (-1, h // block, w // block, c * block**2)
    return _regrouped(node, node.input(0), split, (0, 1, 3, 2, 4, 5), merged)


def _batch_blocks(node: SourceNode) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[int]]:
    """The block's lengths, the amounts at both ends, and the input's spatial and later lengths."""
    block, amounts = np.array(node.ints(1)), np.array(node.ints(2))
    if not 0 < block.size < node.rank(0) or block.min() < 1 or amounts.size != 2 * block.size:
        raise FormatError(f"a block of {block} and amounts of {amounts} do not fit its input")
    sizes = [node.size(0, axis) for axis in range(1, node.rank(0))]
    return block, amounts.reshape(-1, 2).T, np.array(sizes[: block.size]), sizes[block.size :]


@reads("SPACE_TO_BATCH_ND")
def space_to_batch(node: SourceNode) -> Value:
    block, (before, after), sizes, rest = _batch_blocks(node)
    count, sizes = len(block), (sizes + before + after) // block
    pad = Pad.of(pads_begin=before, pads_end=after, axes=range(1, count + 1))
    padded = node(pad, node.input(0), real_zero(node))
    split = (-1, *np.stack([sizes, block], axis=1).flat, int(np.prod(rest)))
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2))
    return _regrouped(node, padded, split, order, (-1, *sizes, *rest))


@reads("BATCH_TO_SPACE_ND")
def batch_to_space(node: SourceNode) -> Value:
    block, (before, after), sizes, rest = _batch_blocks(node)
    count = len(block)
    split = (*block, -1, *sizes, int(np.prod(rest)))
    order = (count, *(axis for i in range(count) for axis in (count + 1 + i, i)), -1)
    whole = _regrouped(node, node.input(0), split, order, (-1, *sizes * block, *rest))
    return node(Pad.of(pads_begin=-before, pads_end=-after, axes=range(1, count + 1)), whole)


def real_zero(node: SourceNode) -> Value | None:
    """What to pad the result with."""
    return node.constant(node.result.zps[0], node.result.dtype) if node.is_quantized else None
