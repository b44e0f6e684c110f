"""Constants and shapes, and cutting, joining and padding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....framework import DType, Value
from ....framework.errors import FormatError, UnsupportedError
from ....framework.op import normalize_axis
from ....ops.creation import Range
from ....ops.indexing import Concat, Pad, Slice, Split
from ....ops.reduction import ReduceProd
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
from ..functions import NEWEST_OPSET
from ..refusals import NO_STRINGS
from ..source import Results, SourceNode, reads

_CONSTANT_FORMS = {
    "value": None,
    "sparse_value": None,
    "value_float": DType.float32,
    "value_floats": DType.float32,
    "value_int": DType.int64,
    "value_ints": DType.int64,
}


def attribute_or_input(
    node: SourceNode, name: str, index: int, since: int
) -> Value | tuple[int, ...] | None:
    """The attribute `name`, or from opset `since` on, the input that replaced it."""
    return node.optional(index) if node.opset >= since else node.attribute(name, None)


@reads("Constant")
def constant(node: SourceNode) -> Value:
    for name, dtype in _CONSTANT_FORMS.items():
        if node.has(name):
            return node.build.constant(node.attribute(name), dtype)
    raise UnsupportedError(f"a Constant that holds strings ({NO_STRINGS})")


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
    x = node.input(0)
    if x.rank is not None:
        return node.build(ShapeOf.of(axes=range(x.rank)[start:end]), x)
    part = Slice(starts=(start,), ends=(int(DType.int64.limits[1]) if end is None else end,))
    return node.build(part, node.build(ShapeOf(), x))


@reads("Reshape", since=5)
def reshape(node: SourceNode) -> Value:
    special_zero = not node.attribute("allowzero", 0)
    return node.hosted(Reshape, node.input(0), shape=node.input(1), special_zero=special_zero)


@reads("Flatten")
def flatten(node: SourceNode) -> Value:
    return node.build(Flatten(axis=node.attribute("axis", 1)), node.input(0))


@reads("Squeeze")
def squeeze(node: SourceNode) -> Value:
    axes = attribute_or_input(node, "axes", 1, since=13)
    is_empty = axes.shape == (0,) if isinstance(axes, Value) else not axes  # empty means all
    listed = node.build.known(axes) if isinstance(axes, Value) else axes
    if listed is not None and np.size(listed) > 1:  # an axis may be named twice
        unique = dict.fromkeys(np.ravel(listed).tolist())
        if min(unique) < 0 <= max(unique) and (rank := node.input(0).rank):
            unique = dict.fromkeys(normalize_axis(axis, rank) for axis in unique)
        axes = tuple(unique)
    return node.hosted(Squeeze, node.input(0), axes=None if is_empty else axes)


@reads("Unsqueeze")
def unsqueeze(node: SourceNode) -> Value:
    return node.hosted(Unsqueeze, node.input(0), axes=attribute_or_input(node, "axes", 1, since=13))


@reads("Transpose")
def transpose(node: SourceNode) -> Value:
    return node.build(Transpose(order=node.attribute("perm", None)), node.input(0))


@reads("Expand", since=8)
def expand(node: SourceNode) -> Value:
    return node.hosted(Expand, node.input(0), shape=node.input(1))


@reads("Concat", since=4)
def concat(node: SourceNode) -> Value:
    op, parts = Concat(axis=node.attribute("axis")), node.inputs()
    return node.build(op, *(parts[i] for i in op.joined([part.shape for part in parts])))


@reads("Slice")
def slice_(node: SourceNode) -> Value:
    names = ("starts", "ends", "axes", "steps")
    given = {
        name: attribute_or_input(node, name, i, since=10) for i, name in enumerate(names, start=1)
    }
    return node.hosted(Slice, node.input(0), **given | {"steps": given["steps"] or ()})


@reads("Split", since=2)
def split(node: SourceNode) -> Sequence[Value]:
    parts = len(node.proto.output)
    if node.attribute("num_outputs", parts) != parts:
        raise FormatError(f"num_outputs does not match its {parts} outputs")
    sizes, axis = attribute_or_input(node, "split", 1, since=13) or (), node.attribute("axis", 0)
    return node.build.hosted(Split, node.input(0), parts=parts, sizes=sizes, axis=axis).outputs


@reads("Pad", since=2)
def pad(node: SourceNode) -> Value:
    x = node.input(0)
    mode = node.choice("mode", "constant", ["constant", "reflect", "edge", "wrap"])
    if node.opset < 11:
        pads = node.constant(node.attribute("pads"), DType.int64)
        fill: Value | None = node.constant(node.attribute("value", 0.0), x.dtype)
    else:
        pads, fill = node.input(1), node.optional(2)
    halves = node.build.node(Split(parts=2), [pads]).outputs
    axes = node.optional(3) or (None if x.rank is None else range(x.rank))
    fill = fill if mode == "constant" else None  # the specification says that it is then unused
    return node.hosted(Pad, x, fill, pads_begin=halves[0], pads_end=halves[1], axes=axes, mode=mode)


@reads("Tile", since=6)
def tile(node: SourceNode) -> Value:
    return node.hosted(Tile, node.input(0), repeats=node.input(1))


@reads("Range", since=11)
def range_(node: SourceNode) -> Value:
    node.ignore("stash_type")  # we compute in float64, which is at least as precise
    start, limit, delta = (node.input(i) for i in range(3))
    return node.hosted(Range, start=start, limit=limit, delta=delta, dtype=start.dtype)


@reads("Size")
def size(node: SourceNode) -> Value:
    return node.build(ReduceProd(), node.build(ShapeOf(), node.input(0)))


@reads("DepthToSpace", "SpaceToDepth")
def rearrange_blocks(node: SourceNode) -> Results:
    """Expand the newest function body, also for old opsets, which have none but mean the same."""
    node.choice("mode", "DCR", ["DCR", "CRD"])
    return node.scope.expand(node, NEWEST_OPSET)
