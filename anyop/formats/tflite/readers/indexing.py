"""Ops that select, join and pad."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....framework import DType, Value
from ....framework.op import normalize_axis
from ....ops import elementwise as ew
from ....ops.addressing import GatherND, ScatterND
from ....ops.indexing import Concat, Gather, Pad, Slice, Split
from ....ops.reduction import ReduceSum
from ....ops.shape import Expand, Squeeze, Unsqueeze
from ....ops.support import tables8
from .. import codes
from ..source import SourceNode, reads
from .tensor import real_zero

_END = 2**31 - 1  # past the end of any axis


@reads("CONCATENATION")
def concatenation(node: SourceNode) -> Value:
    parts = node.inputs()
    if node.is_quantized and node.result.dtype.bits == 8:  # LiteRT rescales only 8-bit codes
        for i, part in enumerate(parts):
            source, target = codes.coding(node, i), codes.coding(node)
            parts[i] = part if source == target else node(tables8.recoding(source, target), part)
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
    x, axis, sizes = node.input(0), node.integer(2), node.vector(node.input(1))
    if sizes.constant is None or -1 in sizes.constant:  # -1 stands for the rest of the axis
        listed = node(ew.Add(), node(ReduceSum(), sizes), 1)
        left = node(ew.Subtract(), node.length(0, axis), listed)
        sizes = node(ew.Select(), node(ew.Equal(), sizes, -1), left, sizes)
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
        ((node.option(f"{name}_mask") >> np.arange(len(steps))) & 1).astype(bool)
        for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    is_new &= ~is_ellipsis
    is_slice = ~(is_new | is_ellipsis)
    is_index &= is_slice
    # The axis of each entry, once the new axes are in.
    widths = np.where(is_ellipsis, node.rank(0) - is_slice.sum(), 1)
    axes = np.cumsum(widths) - widths

    steps = np.where(is_index, 1, steps)
    x = node(Unsqueeze.of(axes=axes[is_new]), node.input(0)) if is_new.any() else node.input(0)
    # Entries that take a whole axis are left out. That axis then keeps its known length, even if
    # the bounds of the others are computed.
    chosen = np.flatnonzero(is_slice & (is_index | ~(open_start & open_end & (steps == 1))))
    if chosen.size:
        entries = _Entries(
            axes=(axes - np.cumsum(is_new))[chosen],
            steps=steps[chosen],
            open_start=open_start[chosen],
            open_end=open_end[chosen],
            is_index=is_index[chosen],
        )
        picks = node.constant(chosen, DType.int32)
        bounds = (node(Gather(), node.cast(node.input(i), DType.int64), picks) for i in (1, 2))
        starts, ends = _slice_bounds(node, entries, *bounds)
        x = node.hosted(Slice, x, starts=starts, ends=ends, steps=entries.steps, axes=axes[chosen])
    return node(Squeeze.of(axes=axes[is_index]), x) if is_index.any() else x


class _Entries(NamedTuple):
    """The entries of a STRIDED_SLICE that cut an axis. Each field has one element for each."""

    axes: np.ndarray  # of the input
    steps: np.ndarray
    open_start: np.ndarray
    open_end: np.ndarray
    is_index: np.ndarray


def _slice_bounds(
    node: SourceNode, entries: _Entries, starts: Value, ends: Value
) -> tuple[Value, Value]:
    """The starts and ends with which Slice takes what TFLite's kernel takes.

    That kernel differs from Slice in two ways. It clamps a start into its axis before it adds an
    offset to it or takes a single element there. And a backward slice whose start lies before the
    axis is empty.
    """

    def where(mask: np.ndarray, chosen: Value | np.ndarray, others: Value) -> Value:
        chosen = chosen if isinstance(chosen, Value) else node.constant(chosen, DType.int64)
        return node(ew.Select(), node.constant(mask, DType.bool), chosen, others)

    is_backward, is_offset = entries.steps < 0, node.option("offset")
    starts = where(entries.open_start, np.where(is_backward, -1, 0), starts)
    may_lie_before = True if starts.constant is None else starts.constant < -1
    takes_nothing = None
    if is_offset or np.any(may_lie_before & (is_backward | entries.is_index)):
        lengths = node.vector(*(node.length(0, axis) for axis in entries.axes))
        is_from_end = node(ew.Less(), starts, 0)
        starts = node(ew.Select(), is_from_end, node(ew.Add(), starts, lengths), starts)
        lowest = node.constant(np.where(is_backward, -1, 0), DType.int64)
        starts = node(ew.Maximum(), starts, lowest)
        starts = node(ew.Minimum(), starts, node(ew.Add(), lengths, lowest))
        takes_nothing = node(ew.Less(), starts, 0)
    ends = node(ew.Add(), starts, ends) if is_offset else ends
    ends = where(entries.open_end, np.where(is_backward, -_END, _END), ends)
    after = node(ew.Select(), node(ew.Equal(), starts, -1), _END, node(ew.Add(), starts, 1))
    ends = where(entries.is_index, after, ends)
    return starts, node(ew.Select(), takes_nothing, starts, ends) if takes_nothing else ends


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
