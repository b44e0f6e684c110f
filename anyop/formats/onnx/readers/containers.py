"""Sequences and optionals."""

from __future__ import annotations

from ....framework import DType, Op, OptionalType, SequenceType, Value
from ....framework.errors import FormatError
from ....ops import containers as ops
from ....ops.shape import Expand
from ..source import SourceNode, reads
from ..tensors import read_dtype, read_type

#: Ops that ONNX and anyop name and define alike.
SAME: dict[str, type[Op]] = {
    kind.__name__: kind
    for kind in (ops.SequenceAt, ops.SequenceErase, ops.SequenceInsert, ops.SequenceLength)
}


@reads(*SAME, since=11)
def same(node: SourceNode) -> Value:
    return node.build(SAME[node.op_type](), *node.optionals())


@reads("SequenceEmpty", since=11)
def sequence_empty(node: SourceNode) -> Value:
    return node.build(ops.SequenceOf(dtype=read_dtype(node.attribute("dtype", 1))))


@reads("SequenceConstruct", since=11)
def sequence_construct(node: SourceNode) -> Value:
    return node.build(ops.SequenceOf(dtype=node.input(0).dtype), *node.inputs())


@reads("SplitToSequence", since=11)
def split_to_sequence(node: SourceNode) -> Value:
    op = ops.SplitToSequence(
        axis=node.attribute("axis", 0), keep_dims=node.attribute("keepdims", 1)
    )
    return node.build(op, *node.optionals())


@reads("ConcatFromSequence", since=11)
def concat_from_sequence(node: SourceNode) -> Value:
    op = ops.ConcatFromSequence(axis=node.attribute("axis"), new_axis=node.attribute("new_axis", 0))
    return node.build(op, node.input(0))


@reads("Optional", since=15)
def optional(node: SourceNode) -> Value:
    if x := node.optional(0):
        node.ignore("type")  # the input has it
        return node.build(ops.OptionalOf(), x)
    type = read_type(node.attribute("type"))
    if isinstance(type, OptionalType):
        raise FormatError("an optional cannot hold an optional")
    # An empty optional gets its type from an operand, so build a value of that type.
    tensor = type.element if isinstance(type, SequenceType) else type
    sizes = (dim if isinstance(dim, int) else 0 for dim in tensor.shape or ())
    example = node.build(Expand(shape=tuple(sizes)), node.constant(0, tensor.dtype))
    if isinstance(type, SequenceType):
        example = node.build(ops.SequenceOf(dtype=tensor.dtype), example)
    return node.build(ops.OptionalOf(is_empty=True), example)


@reads("OptionalHasElement", since=15)
def has_element(node: SourceNode) -> Value:
    x = node.optional(0)
    if x and isinstance(x.type, OptionalType):
        return node.build(ops.HasElement(), x)
    return node.constant(x is not None, DType.bool)


@reads("OptionalGetElement", since=15)
def get_element(node: SourceNode) -> Value:
    x = node.input(0)
    return node.build(ops.GetElement(), x) if isinstance(x.type, OptionalType) else x
