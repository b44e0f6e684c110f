"""Ops that make, report or change a shape. They move codes as they move any other elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ....framework import DType, Value
from ....framework.errors import FormatError
from ....framework.op import normalize_axis
from ....framework.types import differ, require_rank
from ....ops import elementwise as ew
from ....ops import shape as ops
from ....ops.creation import Range
from ....ops.indexing import Concat, Gather, Pad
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
    sizes = [node.known_size(0, axis) for axis in range(rank)]
    if not axes and None in sizes:  # each call drops the axes that happen to have length 1
        return node(ops.Squeeze(), node.input(0))
    axes = axes or {axis for axis, size in enumerate(sizes) if size == 1}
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
    lengths = [node.length(i, 0) for i in (0, 1)]
    rank = node(ew.Maximum(), *lengths)
    if rank.constant is not None:
        require_rank(int(rank.constant[0]))
    a, b = (
        node.hosted(
            Pad, shape, node.constant(1, shape.dtype), pads_begin=node(ew.Subtract(), rank, length)
        )
        for shape, length in zip((node.input(0), node.input(1)), lengths, strict=True)
    )
    return node(ew.Select(), node(ew.Equal(), a, 1), b, a)


def _regrouped(
    node: SourceNode, x: Value, split: Value, order: Sequence[int], merged: Value
) -> Value:
    """`x` with its axes split, put in another order and merged again."""
    moved = node(ops.Transpose.of(order=order), node.hosted(ops.Reshape, x, shape=split))
    return node.hosted(ops.Reshape, moved, shape=merged)


@reads("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def blocks_of_channels(node: SourceNode) -> Value:
    block = node.option("block_size")
    if block < 1:
        raise FormatError(f"block_size must be positive, not {block}")
    h, w, c = (node.length(0, axis) for axis in (1, 2, 3))
    if node.op_type == "DEPTH_TO_SPACE":
        c = node(ew.Divide(), c, block**2)
        split = node.vector(node.length(0, 0), h, w, block, block, c)
        h, w = (node(ew.Multiply(), each, block) for each in (h, w))
    else:
        h, w = (node(ew.Divide(), each, block) for each in (h, w))
        split = node.vector(node.length(0, 0), h, block, w, block, c)
        c = node(ew.Multiply(), c, block**2)
    return _regrouped(node, node.input(0), split, (0, 1, 3, 2, 4, 5), node.vector(-1, h, w, c))


class _BatchBlocks(NamedTuple):
    """The operands of SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND. Each Value is an int64 vector."""

    block: list[int]
    before: Value  # what is padded or cropped at the start of each spatial axis
    after: Value
    spatial: list[Value]  # the lengths of the input's spatial axes
    rest: list[Value]  # and of those after them

    @staticmethod
    def of(node: SourceNode) -> _BatchBlocks:
        block, amounts = node.ints(1), node.input(2).tensor
        count = len(block)
        if (
            not 0 < count < node.rank(0)
            or min(block) < 1
            or differ(ops.vector_length(amounts), 2 * count)
        ):
            raise FormatError(f"a block of {block} and amounts of {amounts} do not fit its input")
        pairs = node(ops.Reshape(shape=(count, 2)), node.cast(node.input(2), DType.int64))
        before, after = (node(Gather(axis=1), pairs, end) for end in (0, 1))
        lengths = [node.length(0, axis) for axis in range(1, node.rank(0))]
        return _BatchBlocks(block, before, after, lengths[:count], lengths[count:])


@reads("SPACE_TO_BATCH_ND")
def space_to_batch(node: SourceNode) -> Value:
    block, before, after, spatial, rest = _BatchBlocks.of(node)
    count = len(block)
    amounts = {"pads_begin": before, "pads_end": after, "axes": range(1, count + 1)}
    padded = node.hosted(Pad, node.input(0), real_zero(node), **amounts)
    lengths = node(ew.Add(), node.vector(*spatial), node(ew.Add(), before, after))
    places = node(ew.Divide(), lengths, node.vector(*block))
    pairs = [part for i in range(count) for part in (node(Gather(), places, i), block[i])]
    # The positions within a block go in front of the batch.
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 1, 2))
    order += tuple(range(len(order), len(order) + len(rest)))
    split, merged = node.vector(-1, *pairs, *rest), node.vector(-1, places, *rest)
    return _regrouped(node, padded, split, order, merged)


@reads("BATCH_TO_SPACE_ND")
def batch_to_space(node: SourceNode) -> Value:
    block, before, after, spatial, rest = _BatchBlocks.of(node)
    count = len(block)
    order = (count, *(axis for i in range(count) for axis in (count + 1 + i, i)))
    order += tuple(range(len(order), len(order) + len(rest)))
    lengths = node(ew.Multiply(), node.vector(*spatial), node.vector(*block))
    split, merged = node.vector(*block, -1, *spatial, *rest), node.vector(-1, lengths, *rest)
    whole = _regrouped(node, node.input(0), split, order, merged)
    before, after = (node(ew.Negative(), each) for each in (before, after))
    return node.hosted(Pad, whole, pads_begin=before, pads_end=after, axes=range(1, count + 1))


def real_zero(node: SourceNode) -> Value | None:
    """What to pad the result with."""
    return node.constant(node.result.zps[0], node.result.dtype) if node.is_quantized else None
