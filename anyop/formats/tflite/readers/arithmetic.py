"""Ops of two operands, and conversions between types."""

from __future__ import annotations

import math
from functools import reduce

from ....framework import DType, Kind, Op, Value
from ....ops import elementwise as ew
from ....ops.integer import Requantize
from ....ops.inverse import FixedPointInverse
from ....ops.logic import Logical, Not, Shift
from ....ops.quantization import Quantize
from ....ops.shape import Unsqueeze
from ....ops.support.tables16 import power_of_two
from .. import codes
from ..rounding import Kernels
from ..source import SourceNode, reads

#: Ops that map to one of ours directly. On quantised tensors they work on the raw codes.
_SAME: dict[str, Op] = {
    "MAXIMUM": ew.Maximum(),
    "MINIMUM": ew.Minimum(),
    "ATAN2": ew.Atan2(),
    "POW": ew.Pow(),
    "FLOOR_DIV": ew.FloorDivide(),
    "FLOOR_MOD": ew.Remainder(),
    "LOGICAL_AND": Logical(function="and"),
    "LOGICAL_OR": Logical(function="or"),
    "LOGICAL_NOT": Not(),
    "BITWISE_XOR": Logical(function="xor"),
    "RIGHT_SHIFT": Shift(direction="right"),
    "SELECT_V2": ew.Select(),
}

#: For each comparison: our op, whether to swap the operands, and whether to negate the result.
_COMPARISONS: dict[str, tuple[Op, bool, bool]] = {
    "EQUAL": (ew.Equal(), False, False),
    "NOT_EQUAL": (ew.Equal(), False, True),
    "LESS": (ew.Less(), False, False),
    "LESS_EQUAL": (ew.LessEqual(), False, False),
    "GREATER": (ew.Less(), True, False),
    "GREATER_EQUAL": (ew.LessEqual(), True, False),
}


@reads(*_SAME)
def same(node: SourceNode) -> Value:
    return node(_SAME[node.op_type], *node.inputs())


@reads("SELECT")
def select(node: SourceNode) -> Value:
    condition = node.input(0)
    if node.rank(0) == 1 and node.rank(1) > 1:  # a vector chooses along the first axis
        condition = node(Unsqueeze(axes=tuple(range(1, node.rank(1)))), condition)
    return node(ew.Select(), condition, node.input(1), node.input(2))


@reads(*_COMPARISONS)
def compare(node: SourceNode) -> Value:
    op, swaps, negates = _COMPARISONS[node.op_type]
    operands = node.inputs()
    # LiteRT orders int16 codes as they are, whatever their scales.
    if node.tensor(0).is_quantized and (operands[0].dtype.bits == 8 or isinstance(op, ew.Equal)):
        operands = [codes.rescaled(node, i, 8, codes.coding(node, i).scale) for i in (0, 1)]
    y = node(op, *(operands[::-1] if swaps else operands))
    return node(Not(), y) if negates else y


@reads("ADD_N")
def add_n(node: SourceNode) -> Value:
    node.refuse_codes()
    return reduce(lambda a, b: node(ew.Add(), a, b), node.inputs()[1:], node.input(0))


@reads("ADD", "SUB")
def add(node: SourceNode) -> Value:
    may_shift = node.option("pot_scale_int16", True)
    op = ew.Add() if node.op_type == "ADD" else ew.Subtract()
    if not node.is_quantized:
        return codes.activated(node, node(op, *node.inputs()))
    if node.kernels is Kernels.XNNPACK:
        return _add_as_xnnpack(node, op)
    is_int16 = node.result.dtype is DType.int16
    if is_int16 and may_shift and (shifted := _add_by_shifting(node, op)):
        return shifted
    a, b, scale = _on_one_scale(node, 15 if is_int16 else 20)
    return codes.requantized(node, node(op, a, b), scale / float(codes.coding(node).scale))


def _on_one_scale(node: SourceNode, bits: int) -> tuple[Value, Value, float]:
    """Bring both inputs to a common scale in int32, with `bits` more bits, and return that scale.

    The common scale is twice the larger one, divided by 2**bits.
    """
    scales = [float(codes.coding(node, i).scale) for i in (0, 1)]
    a, b = (codes.rescaled(node, i, bits, scales[i] / (2 * max(scales))) for i in (0, 1))
    return a, b, math.ldexp(2 * max(scales), -bits)


def _add_by_shifting(node: SourceNode, op: Op) -> Value | None:
    """The int16 sum for scales that are all powers of two. None for any other scales.

    Each input is rounded to the result's scale before the two are added.
    """
    exponents = [power_of_two(codes.coding(node, i).scale) for i in (0, 1, None)]
    if None in exponents:
        return None
    factors = (2.0 ** (int(each or 0) - int(exponents[-1] or 0)) for each in exponents[:2])
    # Two more bits make the first of the two roundings exact.
    a, b = (codes.rescaled(node, i, 2, factor / 4) for i, factor in enumerate(factors))
    return codes.requantized(node, node(op, a, b), 1)


def _add_as_xnnpack(node: SourceNode, op: Op) -> Value:
    """Each input is multiplied by an integer of at most 21 bits, and the sum is rounded once."""
    ratios = [codes.coding(node, i).scale / codes.coding(node).scale for i in (0, 1)]
    bits = 21 - math.frexp(max(ratios))[1]
    terms = (codes.centred(node, i, round(math.ldexp(ratios[i], bits))) for i in (0, 1))
    return codes.requantized(node, node(op, *terms), 2.0**-bits, "single")


@reads("SQUARED_DIFFERENCE")
def squared_difference(node: SourceNode) -> Value:
    if not node.is_quantized:
        difference = node(ew.Subtract(), *node.inputs())
        return node(ew.Multiply(), difference, difference)
    a, b, scale = _on_one_scale(node, 0 if node.result.dtype is DType.int16 else 7)
    difference = node(ew.Subtract(), a, b)
    squares = node(ew.Multiply(), difference, difference)
    return codes.requantized(node, squares, scale**2 / float(codes.coding(node).scale))


@reads("MUL")
def multiply(node: SourceNode) -> Value:
    if not node.is_quantized:
        return codes.activated(node, node(ew.Multiply(), *node.inputs()))
    products = node(ew.Multiply(), codes.centred(node, 0), codes.centred(node, 1))
    return codes.requantized(node, products, codes.ratio(node, codes.coding(node, 1).scale))


@reads("DIV")
def divide(node: SourceNode) -> Value:
    if not node.is_quantized:
        return codes.activated(node, node(ew.Divide(), *node.inputs()))
    a, b = codes.centred(node, 0), codes.centred(node, 1)
    a, b = node(ew.Multiply(), a, node(ew.Sign(), b)), node(ew.Abs(), b)  # so that b is positive
    # Write 1 / b = inverse * 2**shift_of(b). If a can be shifted left by `room` bits, then
    #   a / b * scale = (a * 2**room * inverse) * scale * 2**(shift_of(b) - room)
    shift_of = FixedPointInverse(part="shift")  # of a positive number, this is its room - 30
    magnitude = node(ew.Maximum(), a, node(Not(), a))
    room = node(ew.Add(), node(shift_of, magnitude), 30)
    times = Requantize(rounding="double", dtype=DType.int32)
    quotient = node(times, a, node(FixedPointInverse(), b), room)
    a_scale, b_scale, y_scale = (float(codes.coding(node, i).scale) for i in (0, 1, None))
    multiplier, shift, _ = codes.scale_operands(node, a_scale / (b_scale * y_scale), "double")
    shift = node(ew.Subtract(), node(ew.Add(), node(shift_of, b), shift), room)
    return codes.requantized_by(node, quotient, [multiplier, shift])


def divided_by(
    node: SourceNode, x: Value, divisor: Value, bits: int, *, root: bool, zp: Value | None = None
) -> Value:
    """The result's codes for int32 `x` times 2**bits over `divisor`, or over its square root.

    `zp` replaces the result's own zero point.
    """
    multiplier = node(FixedPointInverse(part="multiplier", root=root), divisor)
    shift = node(ew.Add(), node(FixedPointInverse(part="shift", root=root), divisor), bits)
    op = Requantize(rounding="double", dtype=node.result.dtype)
    return node(op, x, multiplier, shift, zp or codes.zero_point(node))


@reads("CAST")
def cast(node: SourceNode) -> Value:
    node.ignore("in_data_type", "out_data_type")  # the tensors say them, and more reliably
    return node.cast(node.input(0), node.result.dtype)


@reads("DEQUANTIZE")
def dequantize(node: SourceNode) -> Value:
    return codes.real(node, 0)


@reads("QUANTIZE")
def quantize(node: SourceNode) -> Value:
    x, dtype = node.input(0), node.result.dtype
    if x.dtype.kind is not Kind.FLOAT:
        if x.dtype is dtype:
            return codes.recoded(node)
        if DType.int32 in (x.dtype, dtype):
            return _requantize_int32(node)
        return codes.requantized(node, codes.centred(node, 0), codes.ratio(node))
    scales, zps = codes.parameters(node, node.result)
    if node.kernels is not Kernels.XNNPACK:
        return node(Quantize(dtype=dtype, ties="away"), x, scales, zps)
    steps = node(ew.Multiply(), x, node(ew.Divide(), 1, scales))
    return node(Quantize(dtype=dtype), steps, node.constant(1, x.dtype), zps)


def _requantize_int32(node: SourceNode) -> Value:
    """QUANTIZE from or to int32. This is the only op for which an int32 tensor holds codes."""
    dtypes = (*codes.CODES, DType.int32)
    x, y = (codes.coding_of(node, each, dtypes) for each in (node.tensor(0), node.result))
    steps = node(ew.Subtract(), node.cast(node.input(0), DType.int32), x.zp)
    scale = float(x.scale) / float(y.scale)
    if y.dtype is DType.int32:
        return node(ew.Add(), codes.scaled(node, steps, scale), y.zp)
    return codes.requantized(node, steps, scale, "double")
