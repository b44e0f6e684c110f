"""Ops that select, join and pad."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....framework import DType, Value
from ....framework.op import normalize_axis
from ....ops import elementwise as ew
from ....ops import tables
from ....ops.addressing import GatherND, ScatterND
from ....ops.indexing import Concat, Gather, Pad, Slice, Split
from ....ops.shape import Expand, Squeeze, Unsqueeze
from .. import codes
from ..source import SourceNode, reads
from .tensor import real_zero

_END = 2**31 - 1  # past the end of any axis


@reads("CONCATENATION")
def concatenation(node: SourceNode) -> Value:
    parts = node.inputs()
    if node.is_quantized and node.result.dtype.bits == 8:
        for i, part in enumerate(parts):
            source, target = codes.coding(node, i), codes.coding(node)
            parts[i] = part if source == target else node(tables.recoding(source, target), part)
    return codes.activated(node, node(Concat(axis=node.option("axis")), *parts))


@reads("PACK")
def pack(node: SourceNode) -> Value:
    node.ignore("values_count")  # the inputs say it too
    axis = node.option("axis")
    return node(Concat(axis=axis), *(node(Unsqueeze(axes=(axis,)), x) for x in node.inputs()))


@reads("UNPACK")
def unpack(node: SourceNode) -> list[Value]:
    axis = node.option("axis")
    parts = node.build.node(Split(parts=node.option("num"), axis=axis), [node.input(0)])
    return [node(Squeeze(axes=(axis,)), part) for part in parts.outputs]


@reads("SPLIT")
def split(node: SourceNode) -> Sequence[Value]:
    op = Split(parts=node.option("num_splits"), axis=node.integer(0))
    return node.build.node(op, [node.input(1)]).outputs


@reads("SPLIT_V")
def split_by_sizes(node: SourceNode) -> Sequence[Value]:
    x, axis = node.input(0), node.integer(2)
    sizes: Value | list[int] = node.input(1)
    if node.input(1).constant is not None:
        given = node.ints(1)
        sizes = [node.size(0, axis) - sum(given) - 1 if size == -1 else size for size in given]
    parts = node.option("num_splits")
    return node.build.hosted(Split, x, sizes=sizes, parts=parts, axis=axis).outputs


@reads("PAD", "PADV2", "MIRROR_PAD")
def pad(node: SourceNode) -> Value:
    before, after = (node(Gather(axis=1), node.input(1), end) for end in (0, 1))
    if node.op_type == "MIRROR_PAD":
        fill, mode = None, node.choice("mode", ("reflect", "symmetric"))
    else:
        fill, mode = node.optional(2) or real_zero(node), "constant"
    return node.hosted(Pad, node.input(0), fill, pads_begin=before, pads_end=after, mode=mode)


@reads("SLICE")
def slice_by_sizes(node: SourceNode) -> Value:
    starts, sizes = node.input(1), node.input(2)
    ends = node(ew.Select(), node(ew.Less(), sizes, 0), _END, node(ew.Add(), starts, sizes))
    return node.hosted(Slice, node.input(0), starts=starts, ends=ends)


@reads("STRIDED_SLICE")
def strided_slice(node: SourceNode) -> Value:
    """NumPy's basic indexing: each entry is a range, an index, a new axis or an ellipsis."""
    steps = np.array(node.ints(3))
    open_start, open_end, is_ellipsis, is_new, is_index = (
        (node.option(f"{name}_mask") >> np.arange(len(steps)) & 1).astype(bool)
        for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    is_new &= ~is_ellipsis
    is_slice = ~(is_new | is_ellipsis)
    is_index &= is_slice
    # The axis of each entry, once the new axes are in.
    widths = np.where(is_ellipsis, node.rank(0) - is_slice.sum(), 1)
    axes = np.cumsum(widths) - widths

    def unless(mask: np.ndarray, given: Value, others: Value | np.ndarray) -> Value:
        others = others if isinstance(others, Value) else node.constant(others, given.dtype)
        return node(ew.Select(), node.constant(mask, DType.bool), others, given)

    x, starts, ends = node.input(0), node.input(1), node.input(2)
    if node.option("offset"):
        ends = node(ew.Add(), starts, ends)
    steps = np.where(is_index, 1, steps)
    starts = unless(open_start, starts, np.where(steps > 0, 0, _END))
    ends = unless(open_end, ends, np.where(steps > 0, _END, -_END))
    after = node(ew.Select(), node(ew.Equal(), starts, -1), _END, node(ew.Add(), starts, 1))
    ends = unless(is_index, ends, after)

    if is_new.any():
        x = node(Unsqueeze.of(axes=axes[is_new]), x)
    # A whole axis is left out, so that its length stays known where the others' are computed.
    chosen = np.flatnonzero(is_slice & (is_index | ~(open_start & open_end & (steps == 1))))
    if chosen.size:
        starts, ends = (
            node(Gather(), v, node.constant(chosen, DType.int32)) for v in (starts, ends)
        )
        x = node.hosted(Slice, x, starts=starts, ends=ends, steps=steps[chosen], axes=axes[chosen])
    return node(Squeeze.of(axes=axes[is_index]), x) if is_index.any() else x


@reads("REVERSE_V2")
def reverse(node: SourceNode) -> Value:
    axes = node.ints(1)
    starts, ends, steps = ([each] * len(axes) for each in (-1, -_END, -1))
    return node(Slice.of(starts=starts, ends=ends, steps=steps, axes=axes), node.input(0))


@reads("GATHER")
def gather(node: SourceNode) -> Value:
    x, indices = node.input(0), node.input(1)
    axis, batch_dims = normalize_axis(node.option("axis"), node.rank(0)), node.option("batch_dims")
    batch_dims += node.rank(1) if batch_dims < 0 else 0
    if not batch_dims:
        return node(Gather(axis=axis), x, indices)
    if axis != batch_dims:
        raise node.unsupported("along an axis other than the first after its batch_dims")
    return node(GatherND(batch_dims=batch_dims), x, node(Unsqueeze(axes=(-1,)), indices))


@reads("EMBEDDING_LOOKUP")
def embedding_lookup(node: SourceNode) -> Value:
    table = node.input(1) if node.input(1).dtype is node.result.dtype else codes.real(node, 1)
    return node(Gather(), table, node.input(0))


@reads("GATHER_ND")
def gather_nd(node: SourceNode) -> Value:
    return node(GatherND(), *node.inputs())


@reads("SCATTER_ND")
def scatter_nd(node: SourceNode) -> Value:
    zeros = node.hosted(Expand, node.constant(0, node.result.dtype), shape=node.input(2))
    return node(ScatterND(reduction="add"), zeros, node.input(0), node.input(1))
