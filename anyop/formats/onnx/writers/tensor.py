"""Shapes, indexing, reductions and the ops that hold graphs."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import DType
from ....framework.errors import UnsupportedError
from ....ops.indexing import Concat, Gather, Pad, Slice, Split
from ....ops.reduction import ArgMax
from ....ops.shape import Expand, Flatten, Identity, Reshape, ShapeOf, Squeeze, Transpose, Unsqueeze
from ....ops.structure import Fused, If
from ....ops.vocabulary import per_axis
from ..readers.tensor import REDUCTIONS
from ..target import TargetNode, writes


@writes(Identity, Flatten, Concat)
def same(node: TargetNode) -> str:
    return node(node.op.name, *node.inputs, **node.op.attributes)


@writes(Gather)
def gather(node: TargetNode) -> str:
    x, indices = node.inputs
    if node.node.input(1).dtype not in (DType.int32, DType.int64):
        indices = node.cast(indices, DType.int64)
    return node("Gather", x, indices, axis=node.op.axis)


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
        proto = node.out.node("Split", [*node.inputs, node.operand("sizes")], parts, axis=axis)
    else:
        proto = node.out.node("Split", node.inputs, parts, axis=axis, num_outputs=parts)
    return list(proto.output)


@writes(Pad)
def pad(node: TargetNode) -> str:
    mode, names = node.attribute("mode"), ("pads_begin", "pads_end")
    if mode == "symmetric":
        return _pad_by_gathering(node)
    if node.hosted:
        pads = node("Concat", *map(node.operand, names), axis=0)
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
    return node("ArgMax", *node.inputs, axis=op.axis, **flags)


@writes(Fused)
def fused(node: TargetNode) -> Sequence[str]:
    return node.out.inline(node.op.body, node.inputs)


@writes(If)
def if_(node: TargetNode) -> Sequence[str]:
    condition, *captured = node.inputs
    branches = {name: node.out.branch(body, captured) for name, body in node.op.attributes.items()}
    return list(node.out.node("If", [condition], len(node.node.outputs), **branches).output)
