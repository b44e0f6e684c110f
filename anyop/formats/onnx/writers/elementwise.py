"""Arithmetic, activations and casts."""

from __future__ import annotations

import math

from ....framework import DType, Kind
from ....ops import activation as act
from ....ops import elementwise as ew
from ....ops.logic import BitCast, Logical, Not, Shift
from ..readers.elementwise import SAME
from ..target import TargetNode, writes
from ..tensors import write_dtype

_OP_TYPES = {kind: op_type for op_type, (kind, _) in SAME.items()} | {
    ew.Maximum: "Max",
    ew.Minimum: "Min",
    ew.Pow: "Pow",
    act.Elu: "Elu",
    act.HardSigmoid: "HardSigmoid",
}


@writes(*_OP_TYPES)
def same(node: TargetNode) -> str:
    return node(_OP_TYPES[node.kind], *node.inputs, **node.op.attributes)


@writes(ew.Select)
def select(node: TargetNode) -> str:
    """ONNX Runtime has no Where for booleans or 16-bit integers, as in a mask made by Trilu."""
    dtype = node.node.output.dtype
    if dtype not in (DType.bool, DType.int16, DType.uint16):
        return node("Where", *node.inputs)
    choices = (node.input_as(i, DType.int32) for i in (1, 2))
    return node.cast(node("Where", node.inputs[0], *choices), dtype)


@writes(act.HardSwish)
def hard_swish(node: TargetNode) -> str:
    """ONNX Runtime runs its pieces in float64, but not the op that they are recognised as."""
    (x,), dtype = node.inputs, node.node.output.dtype
    if dtype is not DType.float64:
        return node("HardSwish", x)
    zero, three, six = (node.constant(number, dtype) for number in (0, 3, 6))
    return node("Mul", x, node("Div", node("Clip", node("Add", x, three), zero, six), six))


@writes(ew.Elementary)
def elementary(node: TargetNode) -> str:
    """ONNX has expm1 and log1p only in an opset that runtimes lack, so they are spelt out."""
    (x,), dtype = node.inputs, node.node.output.dtype
    half, one, two = (node.constant(number, dtype) for number in (0.5, 1, 2))
    if node.op.function == "expm1":
        return node("Mul", node("Tanh", node("Mul", x, half)), node("Add", node("Exp", x), one))
    if node.op.function == "log1p":
        near = node("Mul", node("Atanh", node("Div", x, node("Add", x, two))), two)
        is_near = node("Less", node("Abs", x), half)
        return node("Where", is_near, near, node("Log", node("Add", x, one)))
    return node(node.op.function.capitalize(), *node.inputs)


@writes(ew.Atan2)
def atan2(node: TargetNode) -> str:
    """The angle in the first quadrant, mirrored into the quadrant that the two signs name."""
    dtype = node.node.output.dtype  # a half type is rounded once, at the end
    y, x = (node.input_as(i, dtype.carrier) for i in range(2))
    zero, one, pi = (node.constant(number, dtype.carrier) for number in (0, 1, math.pi))

    def has_minus_sign(value: str) -> str:  # the reciprocal of -0 is -inf
        return node("Less", node("Add", value, node("Div", one, value)), zero)

    height, width = node("Abs", y), node("Abs", x)
    # Equal sides would give 0 / 0 or inf / inf, where the slopes are 0 and 1.
    is_diagonal = node("Equal", height, width)
    slope = node("Where", is_diagonal, node("Sign", height), node("Div", height, width))
    angle = node("Atan", slope)
    angle = node("Where", has_minus_sign(x), node("Sub", pi, angle), angle)
    angle = node("Where", has_minus_sign(y), node("Neg", angle), angle)
    return node.cast(angle, dtype) if dtype.is_narrow else angle


@writes(ew.Remainder)
def remainder(node: TargetNode) -> str:
    if node.node.output.dtype.kind is Kind.FLOAT and not node.op.truncate:
        node.out.require_opset(28)
    return node("Mod", *node.inputs, fmod=int(node.op.truncate))


@writes(ew.FloorDivide)
def floor_divide(node: TargetNode) -> str:
    (a, b), dtype = node.inputs, node.node.output.dtype
    quotient = node("Div", a, b)
    if dtype.kind is Kind.FLOAT:
        return node("Floor", quotient)
    # The two kinds of remainder differ just where truncation has rounded up.
    is_exact = node("Equal", node("Mod", a, b), node("Sub", a, node("Mul", quotient, b)))
    is_right = node("Or", is_exact, node("Equal", b, node.constant(0, dtype)))
    return node("Sub", quotient, node.cast(node("Not", is_right), dtype))


@writes(Not, Logical)
def logical(node: TargetNode) -> str:
    name = node.op.function.capitalize() if node.kind is Logical else "Not"
    return node(
        name if node.node.output.dtype.kind is Kind.BOOL else f"Bitwise{name}", *node.inputs
    )


@writes(Shift)
def shift(node: TargetNode) -> str:
    return node("BitShift", *node.inputs, direction=node.op.direction.upper())


@writes(BitCast)
def bit_cast(node: TargetNode) -> str:
    node.out.require_opset(26)
    return node("BitCast", *node.inputs, to=write_dtype(node.op.dtype))


@writes(act.PRelu)
def prelu(node: TargetNode) -> str:
    x, slope = node.inputs
    result = node.node.output
    if node.node.input(0).type == result.type and result.dtype is not DType.float64:
        return node("PRelu", x, slope)
    # ONNX lets only the slope broadcast, and ONNX Runtime has no PRelu in float64.
    is_negative = node("Less", x, node.constant(0, node.node.output.dtype))
    return node("Where", is_negative, node("Mul", x, slope), x)


@writes(act.Clip)
def clip(node: TargetNode) -> str:
    if all(bound.rank == 0 for bound in node.node.operands[1:]):
        return node("Clip", *node.inputs)
    x, low, high = node.inputs[0], node.optional(1), node.optional(2)
    x = node("Max", x, low) if low else x
    return node("Min", x, high) if high else x


@writes(act.Gelu)
def gelu(node: TargetNode) -> str:
    return node("Gelu", *node.inputs, approximate="tanh" if node.op.mode == "gelu_tanh" else "none")


@writes(ew.Cast)
def cast(node: TargetNode) -> str:
    (x,), dtype = node.inputs, node.op.dtype
    if dtype is DType.float8_e8m0fnu:
        return _to_power_of_two(node)
    if dtype.kind is Kind.FLOAT and dtype.bits == 8:
        return node("Cast", x, to=write_dtype(dtype), saturate=int(node.op.saturate))
    x = node.cast(x, dtype)
    if node.op.saturate and dtype.kind is Kind.FLOAT and dtype.bits > 8:
        return node("Clip", x, *(node.constant(limit, dtype) for limit in dtype.limits))
    return x


def _to_power_of_two(node: TargetNode) -> str:
    """ONNX leaves negative numbers open, and differs on those next to the type's limits."""
    node.out.require_opset(24)
    dtype = DType.float8_e8m0fnu
    real = DType.float64 if node.node.input(0).dtype is DType.float64 else DType.float32
    x = node.input_as(0, real)
    least, most = (node.constant(limit, real) for limit in dtype.limits)
    inside = node("Clip", x, least, most)
    if not node.op.saturate:
        overflows_at = node.constant(1.5 * dtype.limits[1], real)
        fits = node("And", node("Less", node.constant(0, real), x), node("Less", x, overflows_at))
        inside = node("Where", fits, inside, node.constant(math.nan, real))
    return node("Cast", inside, to=write_dtype(dtype), round_mode="nearest")
