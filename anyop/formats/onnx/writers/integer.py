"""Integer sums and their requantisation, in standard ops that give the same bits."""

from __future__ import annotations

import math

import numpy as np

from ....framework import Builder, DType, Value
from ....framework.errors import UnsupportedError
from ....framework.graph import produced_by
from ....framework.namespace import HOST
from ....ops.elementwise import Cast, Subtract
from ....ops.integer import (
    IntegerConv,
    IntegerConvTranspose,
    IntegerMatMul,
    Requantize,
    centred,
)
from ....ops.integer_wide import MOST_SUM, RequantizeWide
from ....ops.support.slicing import along
from ....ops.support.vocabulary import channel_axis, layout_order
from ....ops.tables import Lookup
from ..target import TargetNode, writes
from .network import window
from .quantization import as_vector, long_axes, require_codes, round_ties_away


@writes(IntegerConv)
def conv_integer(node: TargetNode) -> str:
    op, (x, weight) = node.op, _channels_first(node)
    zps = node.optional(3), node.optional(4)
    sums = node("ConvInteger", x, weight, *zps, group=op.groups, **window(node))
    return _add_bias(node, node.convert_layout(sums, "NCX", op.data_format))


def _channels_first(node: TargetNode) -> tuple[str, str]:
    x = node.convert_layout(node.inputs[0], node.op.data_format, "NCX")
    return x, node.convert_layout(node.inputs[1], node.op.weights_format, "OIX")


def _add_bias(node: TargetNode, sums: str) -> str:
    if not node.optional(2):
        return sums
    shape = along(channel_axis(node.op.data_format, node.rank()), node.rank())
    return node("Add", sums, node("Reshape", node.inputs[2], node.constant(shape)))


@writes(IntegerConvTranspose)
def conv_transpose(node: TargetNode) -> str:
    """ONNX has none for integers, so it is done in a float type in which every sum is exact."""
    op, build = node.op, Builder()
    x, weight, _, x_zp, weight_zp = (
        value and build.input("", value.type) for value in map(node.node.optional, range(5))
    )
    assert x and weight
    steps, dtype = _centred_weight(node), DType.float64

    def centre(codes: Value, zp: Value | None) -> Value:
        cast = Cast(dtype=dtype)
        return build(Subtract(), build(cast, codes), build(cast, zp)) if zp else build(cast, codes)

    if steps is not None:
        outputs = layout_order(op.weights_format, "OIX", steps.ndim)[0]
        totals = np.abs(steps).sum(tuple(set(range(steps.ndim)) - {outputs}))
        dtype = DType.float32 if 255 * totals.max(initial=0) <= 2**24 else dtype
        weight = build.constant(steps, dtype)
    elif weight_zp and weight_zp.rank != 0:
        raise UnsupportedError("it cannot be written with per-channel zero points that vary")
    else:
        weight = centre(weight, weight_zp)
    sums = build(Cast(dtype=DType.int32), build(op.real, centre(x, x_zp), weight))
    (name,) = node.out.inline(build.finish({"sums": sums}), [each for each in node.inputs if each])
    return _add_bias(node, name)


def _centred_weight(node: TargetNode) -> np.ndarray | None:
    """The weight less its zero points, if both are constant."""
    weight, given = node.node.input(1).constant, node.node.optional(4)
    zp = given.constant if given else np.zeros((), np.int8)
    if weight is None or zp is None:
        return None
    zp = node.op.align_with_weight(HOST, zp, weight.shape) if zp.ndim else zp
    return np.asarray(centred(HOST, weight, zp))


@writes(IntegerMatMul)
def matmul_integer(node: TargetNode) -> str:
    a_zp, b, b_zp = node.node.optional(2), node.node.input(1), node.node.optional(3)
    is_by_column = b_zp and b.rank == 2 and long_axes(b_zp, 2) == [1]
    if (not a_zp or a_zp.rank == 0) and (not b_zp or b_zp.rank == 0 or is_by_column):
        zps = node.optional(2), as_vector(node, b_zp) if b_zp and is_by_column else node.optional(3)
        return node("MatMulInteger", *node.inputs[:2], *zps)
    # Runtimes take no other zero points there.
    factors = [node.cast(name, DType.int32) for name in node.inputs[:2]]
    for i, zp in enumerate(node.inputs[2:]):
        factors[i] = node("Sub", factors[i], node.cast(zp, DType.int32)) if zp else factors[i]
    return node("MatMul", *factors)


@writes(Lookup)
def lookup(node: TargetNode) -> str:
    """A negative index counts from the end, so the entries for negative codes go there."""
    table = np.roll(node.op.table, int(node.node.input(0).dtype.limits[0]))
    indices = node.cast(node.inputs[0], DType.int32)
    return node("Gather", node.constant(table, node.op.dtype), indices)


@writes(Requantize)
def requantize(node: TargetNode) -> str:
    op: Requantize = node.op
    require_codes(node, op.dtype)
    if fused := _qlinear_conv(node):
        return fused
    if op.rounding == "fp32":
        dtype = DType.float32
        y = node("Round", node("Mul", node.cast(node.inputs[0], dtype), node.inputs[1]))
    else:
        dtype = DType.float64
        y = _in_float64(node) if op.rounding == "f64" else node.cast(_in_int64(node), dtype)
    y = node("Add", y, node.cast(node.inputs[3], dtype)) if node.optional(3) else y
    return node.cast(node("Clip", y, *(node.constant(end, dtype) for end in op.bounds)), op.dtype)


@writes(RequantizeWide)
def requantize_wide(node: TargetNode) -> str:
    op: RequantizeWide = node.op
    sums, multiplier = node.inputs[:2]
    if op.rounding == "f64":
        product = node("Mul", node.cast(sums, DType.float64), multiplier)
        y = round_ties_away(node, product, DType.float64)
    else:
        ends = (node.constant(end, DType.float64) for end in (-MOST_SUM, MOST_SUM))
        sums = node.cast(node("Clip", node.cast(sums, DType.float64), *ends), DType.int64)
        short = _divide(node, node.cast(multiplier, DType.int64), node.constant(2**16))
        is_full = node.cast(node("Equal", short, node.constant(2**15)), DType.int64)
        product = node("Mul", sums, node("Sub", short, is_full))
        exponent = node("Sub", node.constant(15, DType.int32), node.inputs[2])
        y = node.cast(_divide(node, product, _power_of_two(node, exponent, 1, 46)), DType.float64)
    y = node("Add", y, node.cast(node.inputs[3], DType.float64)) if node.optional(3) else y
    bounds = (node.constant(end, DType.float64) for end in op.bounds)
    return node.cast(node("Clip", y, *bounds), op.dtype)


def _qlinear_conv(node: TargetNode) -> str | None:
    """With scales of 1 for x and y, the weight's scale is the multiplier."""
    op, multiplier, zp = node.op, node.node.input(1), node.node.optional(3)
    found = produced_by(node.node.input(0), IntegerConv)
    if not found or op.rounding != "fp32" or (zp and zp.rank != 0):
        return None
    conv, (x, weight) = TargetNode(found[1], node.out), found[1].operands[:2]
    channels = channel_axis(conv.op.data_format, conv.rank())
    is_usual = x.dtype is op.dtype and weight.dtype in (x.dtype, DType.int8)
    if not is_usual or long_axes(multiplier, conv.rank()) not in ([], [channels]):
        return None
    given = found[1].optional(4)
    zps = given.constant if given else np.zeros((), weight.dtype.numpy)
    if zps is None or zps.ndim or not multiplier.tensor.is_static:
        return None
    one, zero = node.constant(1, DType.float32), node.constant(0, x.dtype)
    x_zp, y_zp = conv.optional(3) or zero, node.optional(3) or zero
    count = math.prod(multiplier.tensor.sizes)
    weight_zp = node.constant(np.broadcast_to(zps, count), weight.dtype)
    scales = as_vector(node, multiplier)
    codes, filters = _channels_first(conv)
    operands = codes, one, x_zp, filters, scales, weight_zp, one, y_zp, conv.optional(2)
    y = node("QLinearConv", *operands, group=conv.op.groups, **window(conv))
    if op.bounds != op.dtype.limits:
        y = node("Clip", y, *(node.constant(end, op.dtype) for end in op.bounds))
    return conv.convert_layout(y, "NCX", conv.op.data_format)


def _power_of_two(node: TargetNode, exponent: str, least: int, most: int) -> str:
    """2 ** clip(exponent, least, most) in int64, for an int32 exponent."""
    clipped = node("Clip", exponent, *(node.constant(end, DType.int32) for end in (least, most)))
    one, count = node.constant(1, DType.uint64), node.cast(clipped, DType.uint64)
    return node.cast(node("BitShift", one, count, direction="LEFT"), DType.int64)


def _multiplier(node: TargetNode) -> str:
    """Below a shift of -31 every result is 0."""
    is_tiny = node("Less", node.inputs[2], node.constant(-31, DType.int32))
    return node("Where", is_tiny, node.constant(0, DType.int32), node.inputs[1])


def _in_float64(node: TargetNode) -> str:
    sums, head, tail = (
        node.cast(name, DType.float64)
        for name in (node.inputs[0], _multiplier(node), node.inputs[4])
    )
    bits = node("Add", head, node("Mul", tail, node.constant(2.0**-22, DType.float64)))
    exponent = node("Sub", node.constant(31, DType.int32), node.inputs[2])
    scale = node("Div", bits, node.cast(_power_of_two(node, exponent, 0, 62), DType.float64))
    return round_ties_away(node, node("Mul", sums, scale), DType.float64)


def _divide(node: TargetNode, a: str, divisor: str, bias: str = "") -> str:
    """To the nearest, with ties up. Div truncates, but Mod has the sign of the divisor."""
    half = node("Div", node("Sub", divisor, bias) if bias else divisor, node.constant(2))
    a = node("Add", a, half)
    return node("Div", node("Sub", a, node("Mod", a, divisor)), divisor)


def _in_int64(node: TargetNode) -> str:
    sums, shift, word = node.inputs[0], node.inputs[2], node.constant(2**31)
    left, right = (_power_of_two(node, each, 0, 31) for each in (shift, node("Neg", shift)))
    room = node("Div", word, left)
    low, high = node("Neg", room), node("Sub", room, node.constant(1))
    sums = node("Min", node("Max", sums, node.cast(low, DType.int32)), node.cast(high, DType.int32))
    sums = node("Mul", node.cast(sums, DType.int64), left)
    product = node("Mul", sums, node.cast(_multiplier(node), DType.int64))
    if node.op.rounding == "single":
        return _divide(node, product, node("Mul", word, right))
    high_word = _divide(node, product, word)
    is_negative = node.cast(node("Less", high_word, node.constant(0)), DType.int64)
    return _divide(node, high_word, right, is_negative if node.op.rounding == "double" else "")
