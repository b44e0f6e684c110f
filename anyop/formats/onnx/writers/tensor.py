"""Shapes, indexing and reductions."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import DType, Kind
from ....framework.errors import UnsupportedError
from ....ops.addressing import GatherElements, GatherND, ScatterElements, ScatterND
from ....ops.creation import Random, Range
from ....ops.indexing import Concat, Gather, Pad, Slice, Split
from ....ops.reduction import ArgMax, Cumulative, TopK
from ....ops.selection import NonMaxSuppression, NonZero, Unique
from ....ops.shape import (
    Expand,
    Flatten,
    Identity,
    Reshape,
    ShapeOf,
    Squeeze,
    Tile,
    Transpose,
    Unsqueeze,
)
from ....ops.support.vocabulary import per_axis
from ..readers.indexing import SCATTER_REDUCTIONS
from ..readers.reduction import REDUCTIONS
from ..target import TargetNode, writes
from ..tensors import write_dtype

_SCATTER_REDUCTIONS = {ours: theirs for theirs, ours in SCATTER_REDUCTIONS.items()}


@writes(Flatten, Concat, NonZero)
def same(node: TargetNode) -> str:
    return node(node.op.name, *node.inputs, **node.op.attributes)


@writes(Identity)
def identity(node: TargetNode) -> str:
    return node("Identity", *node.inputs)  # its symbols reach the file in the outputs' types


@writes(Gather, GatherElements, GatherND)
def gather(node: TargetNode) -> str:
    return node(node.op.name, node.inputs[0], node.input_as(1, DType.int64), **node.op.attributes)


@writes(ScatterElements, ScatterND)
def scatter(node: TargetNode) -> str:
    (x, _, updates), reduction = node.inputs, _SCATTER_REDUCTIONS[node.op.reduction]
    if reduction == "mean":
        node.out.require_opset(29)
    attributes = node.op.attributes | {"reduction": reduction}
    return node(node.op.name, x, node.input_as(1, DType.int64), updates, **attributes)


@writes(Unique)
def unique(node: TargetNode) -> Sequence[str]:
    return node.several("Unique", *node.inputs, axis=node.op.axis, sorted=int(node.op.ascending))


@writes(NonMaxSuppression)
def non_max_suppression(node: TargetNode) -> str:
    dtypes = (DType.float32, DType.float32, DType.int64, DType.float32, DType.float32)
    inputs = map(node.input_as, range(len(node.inputs)), dtypes)
    return node("NonMaxSuppression", *inputs, center_point_box=int(node.op.centered))


@writes(Range)
def range_(node: TargetNode) -> str:
    dtype = node.attribute("dtype")
    wide = DType.float64 if dtype.kind is Kind.FLOAT else DType.int64
    y = node("Range", *(node.operand(name, wide) for name in ("start", "limit", "delta")))
    return y if dtype is wide else node.cast(y, dtype)


@writes(Random)
def random(node: TargetNode) -> str:
    seed, dtype = node.attribute("seed"), write_dtype(node.attribute("dtype"))
    like = node("ConstantOfShape", node.operand("shape"))
    op_type = f"Random{node.attribute('distribution').capitalize()}Like"
    return node(op_type, like, dtype=dtype, seed=None if seed is None else float(seed))


@writes(Tile)
def tile(node: TargetNode) -> str:
    return node("Tile", *node.inputs, node.operand("repeats"))


@writes(ShapeOf)
def shape(node: TargetNode) -> str:
    sizes, axes = node("Shape", *node.inputs), node.op.axes
    is_whole = axes is None or axes == tuple(range(node.node.input(0).rank or -1))
    return sizes if is_whole else node("Gather", sizes, node.constant(axes))


@writes(Reshape)
def reshape(node: TargetNode) -> str:
    allowzero = int(not node.attribute("special_zero"))
    return node("Reshape", *node.inputs, node.operand("shape"), allowzero=allowzero)


@writes(Squeeze, Unsqueeze)
def squeeze(node: TargetNode) -> str:
    if "axes" not in node.hosted and node.attribute("axes") == ():
        return node.inputs[0]
    return node(node.op.name, *node.inputs, node.operand("axes"))


@writes(Transpose)
def transpose(node: TargetNode) -> str:
    return node("Transpose", *node.inputs, perm=node.op.order or None)


@writes(Expand)
def expand(node: TargetNode) -> str:
    return node("Expand", *node.inputs, node.operand("shape"))


@writes(Slice)
def slice_(node: TargetNode) -> str:
    has_steps = "steps" in node.hosted or node.attribute("steps")
    names = ("starts", "ends", "axes", *(["steps"] if has_steps else []))
    return node("Slice", *node.inputs, *map(node.operand, names))


@writes(Split)
def split(node: TargetNode) -> Sequence[str]:
    parts, axis = node.attribute("parts"), node.attribute("axis")
    if "sizes" in node.hosted or node.attribute("sizes"):
        return node.several("Split", *node.inputs, node.operand("sizes"), axis=axis)
    return node.several("Split", *node.inputs, axis=axis, num_outputs=parts)


@writes(Pad)
def pad(node: TargetNode) -> str:
    mode, names = node.attribute("mode"), ("pads_begin", "pads_end")
    if mode == "symmetric":
        return _pad_by_gathering(node)
    if node.hosted:
        given = {k: node.operand(k) for k in names if k in node.hosted or node.attribute(k)}
        zeros = node("Mul", *given.values(), node.constant(0)) if len(given) == 1 else ""
        pads = node("Concat", *(given.get(k, zeros) for k in names), axis=0)
    else:
        count = node.rank() if node.op.axes is None else len(node.op.axes)
        pads = node.constant([n for k in names for n in per_axis(k, node.attribute(k), count, 0)])
    return node("Pad", node.inputs[0], pads, node.optional(1), node.operand("axes"), mode=mode)


def _pad_by_gathering(node: TargetNode) -> str:
    x, shape = node.inputs[0], node.node.input(0).shape
    if node.hosted or shape is None:
        raise UnsupportedError("ONNX has no symmetric padding for amounts that are not fixed")
    for axis in node.op.amounts():
        if not isinstance(shape[axis], int):
            raise UnsupportedError("ONNX has no symmetric padding for an axis that is not fixed")
        x = node("Gather", x, node.constant(node.op.sources(axis, shape[axis])), axis=axis)
    return x


@writes(*REDUCTIONS.values())
def reduction(node: TargetNode) -> str:
    axes, keepdims = node.operand("axes"), int(node.attribute("keep_dims"))
    is_noop = int(bool(axes))  # an empty list is then no axis, as it is for us
    return node(node.op.name, *node.inputs, axes, keepdims=keepdims, noop_with_empty_axes=is_noop)


@writes(ArgMax)
def arg_max(node: TargetNode) -> str:
    op = node.op
    flags = {"keepdims": int(op.keep_dims), "select_last_index": int(op.last)}
    return node("ArgMin" if op.smallest else "ArgMax", *node.inputs, axis=op.axis, **flags)


@writes(Cumulative)
def cumulative(node: TargetNode) -> str:
    op_type = f"Cum{node.attribute('function').capitalize()}"
    if op_type == "CumProd":
        node.out.require_opset(26)
    flags = {name: int(node.attribute(name)) for name in ("exclusive", "reverse")}
    return node(op_type, *node.inputs, node.operand("axis"), **flags)


@writes(TopK)
def top_k(node: TargetNode) -> Sequence[str]:
    k = node("Unsqueeze", node.operand("k"), node.constant([0]))
    largest = int(not node.attribute("smallest"))
    return node.several("TopK", *node.inputs, k, axis=node.attribute("axis"), largest=largest)
