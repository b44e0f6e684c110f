"""Constants, shapes, indexing, reductions and control flow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....framework import DType, Value
from ....framework.errors import FormatError, UnsupportedError
from ....ops.indexing import Concat, Gather, Pad, Slice, Split
from ....ops.reduction import ArgMax, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from ....ops.shape import (
    Expand,
    Flatten,
    Identity,
    Reshape,
    ShapeOf,
    Squeeze,
    Transpose,
    Unsqueeze,
    vector_length,
)
from ....ops.structure import If
from ..source import SourceNode, reads

REDUCTIONS = {kind.__name__: kind for kind in (ReduceMax, ReduceMean, ReduceMin, ReduceSum)}

_CONSTANT_FORMS = {
    "value": None,
    "value_float": DType.float32,
    "value_floats": DType.float32,
    "value_int": DType.int64,
    "value_ints": DType.int64,
}


def _either(node: SourceNode, name: str, index: int, since: int) -> Value | tuple[int, ...] | None:
    """What was an attribute until it became an input at opset `since`."""
    return node.optional(index) if node.opset >= since else node.attribute(name, None)


@reads("Constant")
def constant(node: SourceNode) -> Value:
    for name, dtype in _CONSTANT_FORMS.items():
        if node.has(name):
            return node.build.constant(node.attribute(name), dtype)
    raise UnsupportedError("a Constant that is sparse or holds strings")


@reads("ConstantOfShape", since=9)
def constant_of_shape(node: SourceNode) -> Value:
    fill = node.attribute("value", np.zeros(1, np.float32))
    if fill.size != 1:
        raise FormatError("its value must be a single element")
    return node.hosted(Expand, node.build.constant(fill.reshape(())), shape=node.input(0))


@reads("Identity")
def identity(node: SourceNode) -> Value:
    return node.build(Identity(), node.input(0))


@reads("Shape")
def shape(node: SourceNode) -> Value:
    start, end = node.attribute("start", 0), node.attribute("end", None)
    axes = range(node.rank())[start:end] if start or end is not None else None
    return node.build(ShapeOf.of(axes=axes), node.input(0))


@reads("Reshape", since=5)
def reshape(node: SourceNode) -> Value:
    special_zero = not node.attribute("allowzero", 0)
    return node.hosted(Reshape, node.input(0), shape=node.input(1), special_zero=special_zero)


@reads("Flatten")
def flatten(node: SourceNode) -> Value:
    return node.build(Flatten(axis=node.attribute("axis", 1)), node.input(0))


@reads("Squeeze")
def squeeze(node: SourceNode) -> Value:
    return node.hosted(Squeeze, node.input(0), axes=_either(node, "axes", 1, since=13))


@reads("Unsqueeze")
def unsqueeze(node: SourceNode) -> Value:
    return node.hosted(Unsqueeze, node.input(0), axes=_either(node, "axes", 1, since=13))


@reads("Transpose")
def transpose(node: SourceNode) -> Value:
    return node.build(Transpose(order=node.attribute("perm", None)), node.input(0))


@reads("Expand", since=8)
def expand(node: SourceNode) -> Value:
    return node.hosted(Expand, node.input(0), shape=node.input(1))


@reads("Concat", since=4)
def concat(node: SourceNode) -> Value:
    return node.build(Concat(axis=node.attribute("axis")), *node.inputs())


@reads("Gather")
def gather(node: SourceNode) -> Value:
    return node.build(Gather(axis=node.attribute("axis", 0)), *node.inputs())


@reads("Slice")
def slice_(node: SourceNode) -> Value:
    names = ("starts", "ends", "axes", "steps")
    given = {name: _either(node, name, i, since=10) for i, name in enumerate(names, start=1)}
    return node.hosted(Slice, node.input(0), **given | {"steps": given["steps"] or ()})


@reads("Split", since=2)
def split(node: SourceNode) -> Sequence[Value]:
    parts = len(node.proto.output)
    if node.attribute("num_outputs", parts) != parts:
        raise FormatError(f"num_outputs does not match its {parts} outputs")
    sizes, axis = _either(node, "split", 1, since=13) or (), node.attribute("axis", 0)
    return node.build.hosted(Split, node.input(0), parts=parts, sizes=sizes, axis=axis).outputs


@reads("Pad", since=2)
def pad(node: SourceNode) -> Value:
    x, mode = (
        node.input(0),
        node.choice("mode", "constant", ["constant", "reflect", "edge", "wrap"]),
    )
    if node.opset < 11:
        pads = node.constant(node.attribute("pads"), DType.int64)
        fill: Value | None = node.constant(node.attribute("value", 0.0), x.dtype)
    else:
        pads, fill = node.input(1), node.optional(2)
    halves = (
        node.build.node(Split(parts=2), [pads]).outputs
        if pads.constant is None
        else np.array_split(pads.constant, 2)
    )
    axes = node.optional(3) or (None if x.rank is None else range(x.rank))
    fill = fill if mode == "constant" else None  # the specification says that it is then unused
    return node.hosted(Pad, x, fill, pads_begin=halves[0], pads_end=halves[1], axes=axes, mode=mode)


@reads(*REDUCTIONS)
def reduction(node: SourceNode) -> Value:
    axes = _either(node, "axes", 1, since=13 if node.op_type == "ReduceSum" else 18)
    is_noop = node.attribute("noop_with_empty_axes", 0)
    count = vector_length(axes.tensor) if isinstance(axes, Value) else len(axes or ())
    if count is None and not is_noop:
        raise UnsupportedError(f"{node.op_type} over an unknown number of axes")
    if count == 0:
        axes = () if is_noop else None
    keep_dims = node.attribute("keepdims", 1)
    return node.hosted(REDUCTIONS[node.op_type], node.input(0), axes=axes, keep_dims=keep_dims)


@reads("ArgMax")
def arg_max(node: SourceNode) -> Value:
    op = ArgMax(
        axis=node.attribute("axis", 0),
        keep_dims=node.attribute("keepdims", 1),
        last=node.attribute("select_last_index", 0),
    )
    return node.build(op, node.input(0))


@reads("If")
def if_(node: SourceNode) -> Sequence[Value]:
    (then_branch, else_branch), captured = node.branches("then_branch", "else_branch")
    op = If(then_branch=then_branch, else_branch=else_branch)
    return node.build.node(op, [node.input(0), *captured]).outputs
