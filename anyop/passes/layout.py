"""Sinks and cancels transposes, and thereby makes a graph channels-last.

For that, each windowed op is wrapped in a pair of transposes. The second of each pair then sinks
through the ops that do not care, until it meets and cancels the first of the next pair.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import wraps

from ..framework import Deferred, Node, Op, Trait, Value
from ..framework.graph import produced_by
from ..ops.indexing import Concat
from ..ops.reduction import ArgMax, Reduce
from ..ops.shape import Reshape, ShapeOf, Transpose, inverse
from ..ops.support.vocabulary import DataFormat, layout_order
from ..ops.support.window import Windowed
from .image_norms import normalize_groups_in_place, normalize_instances_in_place
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule

Order = tuple[int, ...]


@rule(Windowed, exact=True)
def to_channels_last(op: Windowed, node: Node, build: Rewriter) -> Replacement:
    """The data format only says which axis is which."""
    return in_data_format("NXC", op, node, build)


def in_data_format(wanted: DataFormat, op: Windowed, node: Node, build: Rewriter) -> Replacement:
    """The op in the `wanted` format, between a pair of transposes."""
    x = node.input(0)
    if op.data_format == wanted or x.rank is None or len(node.outputs) > 1:
        return None
    order = layout_order(op.data_format, wanted, x.rank)
    y = build(replace(op, data_format=wanted), build(Transpose(order=order), x), *node.inputs[1:])
    return build(Transpose(order=inverse(order)), y)


@rule(Transpose, exact=True)
def merge_transposes(op: Transpose, node: Node, build: Rewriter) -> Replacement:
    """Two permutations in a row are one permutation, or none at all."""
    if op.order is None:
        return None
    source, order = node.input(0), op.order
    if found := _transposed(source):
        source, order = found[0], tuple(found[1][axis] for axis in order)
    if order == tuple(sorted(order)):
        return source
    return build(Transpose(order=order), source) if found else None


@rule(Trait.ELEMENTWISE, exact=True)
def sink_through_elementwise(op: Op, node: Node, build: Rewriter) -> Replacement:
    """Transposing every operand alike transposes the result."""
    return _sink(op, node, build, len(node.inputs))


@rule(Op, exact=True)
def sink_through_axiswise(op: Op, node: Node, build: Rewriter) -> Replacement:
    """An op that names its axes can as well name where they were before the transpose."""
    if isinstance(op, Deferred):
        is_named = op.attributes.get("axes") is not None or "axis" in op.attributes
        is_axiswise = is_named and Trait.AXISWISE in op.kind.traits
    else:
        is_axiswise = Trait.AXISWISE in op.traits
    if not is_axiswise:
        return None
    return _sink(op, node, build, len(node.inputs) if isinstance(op, Concat) else 1)


@rule((Reduce, ArgMax), exact=False)
def sink_through_reduction(op: Reduce | ArgMax, node: Node, build: Rewriter) -> Replacement:
    """The same elements are combined, and the axes that remain are transposed afterwards."""
    found = _transposed(node.input(0))
    if not found:
        return None
    source, order = found
    moved = op.map_axes(order.__getitem__)
    gone = (moved.axis,) if isinstance(moved, ArgMax) else moved.axes or ()
    kept = [axis for axis in order if op.keep_dims or axis not in gone]
    remaining = tuple(sorted(kept).index(axis) for axis in kept)
    return build(Transpose(order=remaining), build(moved, source))


@rule(ShapeOf, exact=True)
def read_shape_before_transpose(op: ShapeOf, node: Node, build: Rewriter) -> Replacement:
    """A transpose only reorders the sizes."""
    found = _transposed(node.input(0))
    return build(op.map_axes(found[1].__getitem__), found[0]) if found else None


def _transposed(value: Value | None) -> tuple[Value, Order] | None:
    found = produced_by(value, Transpose)
    return (found[1].input(0), found[0].order) if found and found[0].order else None


def _sink(op: Op, node: Node, build: Rewriter, count: int) -> Replacement:
    """Apply `op` before a transpose, if undoing that on its first `count` operands is free."""
    transposes = (found for value in node.inputs[:count] if (found := _transposed(value)))
    order = next((order for _, order in transposes if len(order) == node.output.rank), None)
    if order is None:
        return None
    inputs = list(node.inputs)
    for i, value in enumerate(node.inputs[:count]):
        if value:
            inputs[i] = _untransposed(value, order, build)
            if inputs[i] is None:
                return None
    moved = build.node(op.map_axes(order.__getitem__), inputs)
    return [build(Transpose(order=order), value) for value in moved.outputs]


def _untransposed(value: Value, order: Order, build: Rewriter) -> Value | None:
    """What `order` would transpose into `value`, if that takes no copy at run time."""
    found = _transposed(value)
    if found and found[1] == order:
        return found[0]
    if value.shape is None or all(dim == 1 for dim in value.shape):
        return None if value.shape is None else value
    missing = len(order) - len(value.shape)
    if value.constant is not None:
        return build.constant(value.constant[(None,) * missing].transpose(inverse(order)))
    shape = (1,) * missing + value.shape
    long_axes = [axis for axis in inverse(order) if shape[axis] != 1]
    target = tuple(dim if isinstance(dim := shape[axis], int) else -1 for axis in inverse(order))
    is_reshape = long_axes == sorted(long_axes) and target.count(-1) <= 1 and 0 not in target
    return build(Reshape(shape=target), value) if is_reshape else None


_SINKING = (sink_through_elementwise, sink_through_reduction, sink_through_axiswise)


def _unless_shared(sinking: Rule) -> Rule:
    """The rule only for nodes that are the last readers of their transposes, so none is added."""

    @wraps(sinking.function)
    def guarded(op: Op, node: Node, build: Rewriter) -> Replacement:
        transposed = [value for value in node.operands if _transposed(value)]
        is_gain = len(node.outputs) == 1 and all(map(build.is_sole_use, transposed))
        return sinking.function(op, node, build) if is_gain else None

    return replace(sinking, function=guarded)


class SinkTransposes(RulePass):
    """Moves transposes towards the outputs, and merges or cancels those that meet."""

    def rules(self) -> Sequence[Rule]:
        return (merge_transposes, read_shape_before_transpose, *map(_unless_shared, _SINKING))


class ChannelsLast(RulePass):
    """Makes convolutions and pools NXC, with as few transposes between them as can be had."""

    def rules(self) -> Sequence[Rule]:
        norms = normalize_instances_in_place, normalize_groups_in_place
        return (to_channels_last, merge_transposes, read_shape_before_transpose, *norms, *_SINKING)
