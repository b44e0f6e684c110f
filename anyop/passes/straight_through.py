"""Lets gradients through the Quantize-Dequantize pairs of a model that is being fine-tuned."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..framework import Node, Trait, Value
from ..framework.graph import is_pure
from ..ops.elementwise import Add, Cast, Divide, Multiply, Subtract
from ..ops.quantization import Dequantize, FakeQuantize, Quantize
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule


@rule(Dequantize, exact=True)
def fake_quantize_pair(op: Dequantize, node: Node, build: Rewriter) -> Replacement:
    """FakeQuantize is defined as a Quantize and a Dequantize with the same parameters."""
    source = node.input(0).producer
    if not (source and isinstance(source.op, Quantize)) or source.op.group_shape != op.group_shape:
        return None
    if not all(_are_same(source.optional(i), node.optional(i)) for i in (1, 2)):
        return None
    return build.absorbing(source)(FakeQuantize(**source.op.attributes), *source.inputs)


@rule(Dequantize, exact=True)
def keep_codes_real(op: Dequantize, node: Node, build: Rewriter) -> Replacement:
    """Floats hold short codes exactly, whatever parameters they are then read with."""
    codes, scales, zps = node.input(0), node.input(1), node.optional(2)
    real = None if op.group_shape or codes.dtype.bits > 16 else _as_floats(codes, build)
    if real is None or real.dtype is not scales.dtype:
        return None
    centred = build(Subtract(), real, build(Cast(dtype=real.dtype), zps)) if zps else real
    return build(Multiply(), centred, scales)


def _as_floats(codes: Value, build: Rewriter) -> Value | None:
    """`codes` as floats, if they come from a Quantize by way of ops that only pick elements."""
    node = codes.producer
    if node and node.op.traits & (Trait.PICKS | Trait.VIEW) and len(node.outputs) == 1:
        real = _as_floats(node.input(0), build)
        return real and build(node.op, real, *node.inputs[1:])
    if not (node and isinstance(op := node.op, Quantize)):
        return None
    x, scales, zps = node.input(0), node.input(1), node.optional(2)
    if op.group_shape or op.arithmetic != "quotient" or x.dtype.is_narrow:
        return None
    steps, one = build(Divide(), x, scales), build.constant(1, x.dtype)
    centred = build(FakeQuantize(**op.attributes), steps, one, zps)
    return build(Add(), centred, build(Cast(dtype=x.dtype), zps)) if zps else centred


def _are_same(a: Value | None, b: Value | None) -> bool:
    """A loader reshapes a parameter once for each node that reads it."""
    if a is b or a is None or b is None or not (a.producer and b.producer) or a.type != b.type:
        return a is b
    if a.constant is not None and b.constant is not None:
        return np.array_equal(a.constant, b.constant)
    first, second = a.producer, b.producer
    is_alike = first.op == second.op and len(first.inputs) == len(second.inputs)
    is_single = len(first.outputs) == 1 and is_pure(first.op)
    return is_alike and is_single and all(map(_are_same, first.inputs, second.inputs))


class StraightThrough(RulePass):
    """Replaces each pair by ops that give the same values, and that have derivatives."""

    def rules(self) -> Sequence[Rule]:
        return (fake_quantize_pair, keep_codes_real)
