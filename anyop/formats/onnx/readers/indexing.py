"""Gathers, scatters and selections, and the ops that are built from an array of positions."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import DType, Value
from ....framework.errors import FormatError
from ....framework.op import normalize_axis
from ....framework.types import require_rank
from ....ops.addressing import GatherElements, GatherND, ScatterElements, ScatterND
from ....ops.creation import Range
from ....ops.elementwise import Add, Equal, Less, LessEqual, Remainder, Select, Subtract
from ....ops.indexing import Gather
from ....ops.selection import NonMaxSuppression, NonZero, Unique
from ....ops.shape import Expand, Reshape, ShapeOf, Unsqueeze
from ..source import SourceNode, reads
from ..tensors import read_dtype
from .elementwise import cast_to

SCATTER_REDUCTIONS = {
    "none": "none",
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
    "mean": "mean",
}


def length_of(node: SourceNode, x: Value, axis: int) -> Value:
    return node.build(Reshape(shape=()), node.build(ShapeOf(axes=(axis,)), x))


def along(node: SourceNode, vector: Value, axis: int) -> Value:
    """`vector` shaped to broadcast along an axis of an array of the first input's rank."""
    trailing = -1 - axis if axis < 0 else node.rank() - 1 - normalize_axis(axis, node.rank())
    require_rank(1 + trailing)
    return node.build(Unsqueeze.of(axes=range(1, 1 + trailing)), vector)


def positions(node: SourceNode, x: Value, axis: int) -> Value:
    """Each element's index along `axis` of x, in a shape that broadcasts with x."""
    return along(node, node.hosted(Range, limit=length_of(node, x, axis)), axis)


@reads("Gather", "GatherElements")
def gather(node: SourceNode) -> Value:
    kind = Gather if node.op_type == "Gather" else GatherElements
    return node.build(kind(axis=node.attribute("axis", 0)), *node.inputs())


@reads("GatherND", since=11)
def gather_nd(node: SourceNode) -> Value:
    return node.build(GatherND(batch_dims=node.attribute("batch_dims", 0)), *node.inputs())


@reads("Scatter", "ScatterElements", since=9)
def scatter_elements(node: SourceNode) -> Value:
    reduction = node.choice("reduction", "none", SCATTER_REDUCTIONS)
    op = ScatterElements(axis=node.attribute("axis", 0), reduction=reduction)
    return node.build(op, *node.inputs())


@reads("ScatterND", since=11)
def scatter_nd(node: SourceNode) -> Value:
    op = ScatterND(reduction=node.choice("reduction", "none", SCATTER_REDUCTIONS))
    return node.build(op, *node.inputs())


@reads("TensorScatter", since=24)
def tensor_scatter(node: SourceNode) -> Value:
    cache, update, axis = node.input(0), node.input(1), node.attribute("axis", -2)
    places = positions(node, update, axis)
    if first := node.optional(2):
        places = node.build(Add(), places, along(node, first, 0))
    if node.choice("mode", "linear", ["linear", "circular"]) == "circular":
        places = node.build(Remainder(), places, length_of(node, cache, axis))
    places = node.hosted(Expand, places, shape=node.build(ShapeOf(), update))
    return node.build(ScatterElements(axis=axis), cache, places, update)


@reads("ReverseSequence", since=10)
def reverse_sequence(node: SourceNode) -> Value:
    x, time = node.input(0), node.choice("time_axis", 0, [0, 1])
    if node.attribute("batch_axis", 1) != 1 - time:
        raise FormatError("of batch_axis and time_axis, one must be 0 and the other 1")
    places, lengths = positions(node, x, time), along(node, node.input(1), 1 - time)
    mirrored = node.build(Subtract(), node.apply(Subtract(), lengths, 1), places)
    sources = node.build(Select(), node.build(Less(), places, lengths), mirrored, places)
    sources = node.hosted(Expand, sources, shape=node.build(ShapeOf(), x))
    return node.build(GatherElements(axis=time), x, sources)


def _diagonals(node: SourceNode, x: Value) -> Value:
    """Which diagonal each element of the matrices in x lies on. The main one is 0."""
    return node.build(Subtract(), positions(node, x, -1), positions(node, x, -2))


@reads("Trilu", since=14)
def trilu(node: SourceNode) -> Value:
    x = node.input(0)
    k, diagonals = node.optional(1) or 0, _diagonals(node, x)
    if node.attribute("upper", 1):
        is_kept = node.apply(LessEqual(), k, diagonals)
    else:
        is_kept = node.apply(LessEqual(), diagonals, k)
    return node.apply(Select(), is_kept, x, 0)


@reads("EyeLike", since=9)
def eye_like(node: SourceNode) -> Value:
    x = node.input(0)
    dtype = read_dtype(node.attribute("dtype")) if node.has("dtype") else x.dtype
    return cast_to(node, node.apply(Equal(), _diagonals(node, x), node.attribute("k", 0)), dtype)


@reads("OneHot", since=9)
def one_hot(node: SourceNode) -> Value:
    indices, depth = (cast_to(node, node.input(i), DType.int64) for i in (0, 1))
    depth, axis = node.build(Reshape(shape=()), depth), node.attribute("axis", -1)
    wrapped = node.build(Add(), indices, depth)
    indices = node.build(Select(), node.apply(Less(), indices, 0), wrapped, indices)
    classes = node.hosted(Range, limit=depth)
    classes = along(node, classes, axis if axis < 0 else axis - node.rank() - 1)
    is_hot = node.build(Equal(), node.build(Unsqueeze(axes=(axis,)), indices), classes)
    off, on = (node.build(Gather(), node.input(2), node.constant(i, DType.int64)) for i in (0, 1))
    return node.build(Select(), is_hot, on, off)


@reads("NonZero", since=9)
def non_zero(node: SourceNode) -> Value:
    return node.build(NonZero(), node.input(0))


def _flat_unless_axis(node: SourceNode) -> tuple[Value, int]:
    x = node.input(0)
    if node.has("axis"):
        return x, node.attribute("axis")
    return node.build(Reshape(shape=(-1,)), x), 0


@reads("Compress", since=9)
def compress(node: SourceNode) -> Value:
    x, axis = _flat_unless_axis(node)
    kept = node.build(Reshape(shape=(-1,)), node.build(NonZero(), node.input(1)))
    return node.build(Gather(axis=axis), x, kept)


@reads("Unique", since=11)
def unique(node: SourceNode) -> Sequence[Value]:
    x, axis = _flat_unless_axis(node)
    return node.build.node(Unique(axis=axis, ascending=node.attribute("sorted", 1)), [x]).outputs


@reads("NonMaxSuppression", since=10)
def non_max_suppression(node: SourceNode) -> Value:
    op = NonMaxSuppression(centered=node.choice("center_point_box", 0, [0, 1]))
    limit = node.optional(2) or node.constant(0, DType.int64)
    overlap = node.optional(3) or node.constant(0, DType.float32)
    return node.build(op, node.input(0), node.input(1), limit, overlap, node.optional(4))
