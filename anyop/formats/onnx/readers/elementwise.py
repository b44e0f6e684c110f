"""Arithmetic, activations and casts."""

from __future__ import annotations

import math
from functools import partial, reduce

from ....framework import DType, Kind, Op, Value
from ....framework.attributes import attributes_of
from ....ops import activation as act
from ....ops import elementwise as ew
from ....ops.logic import BitCast, Logical, Not, Shift
from ....ops.reduction import Mean, Sum
from ....ops.shape import Reshape
from ....ops.support.terms import Term
from ..source import SourceNode, reads
from ..tensors import read_dtype

#: Ops that ONNX and anyop define alike, and the opset from which they broadcast as NumPy does.
SAME: dict[str, tuple[type[Op], int]] = {
    "Abs": (ew.Abs, 6),
    "Add": (ew.Add, 7),
    "Ceil": (ew.Ceil, 6),
    "Div": (ew.Divide, 7),
    "Equal": (ew.Equal, 7),
    "Erf": (ew.Erf, 9),
    "Exp": (ew.Exp, 6),
    "Floor": (ew.Floor, 6),
    "HardSwish": (act.HardSwish, 14),
    "Less": (ew.Less, 7),
    "LessOrEqual": (ew.LessEqual, 12),
    "Log": (ew.Log, 6),
    "Mean": (Mean, 6),
    "Mul": (ew.Multiply, 7),
    "Neg": (ew.Negative, 6),
    "PRelu": (act.PRelu, 7),
    "Relu": (act.Relu, 6),
    "Round": (ew.Round, 11),
    "Sigmoid": (act.Sigmoid, 6),
    "Sign": (ew.Sign, 9),
    "Softplus": (act.SoftPlus, 1),
    "Sqrt": (ew.Sqrt, 6),
    "Sub": (ew.Subtract, 7),
    "Sum": (Sum, 6),
    "Tanh": (act.Tanh, 6),
}


def _same(kind: type[Op], node: SourceNode) -> Value:
    return node.build(kind(), *node.inputs())


for _op_type, (_kind, _since) in SAME.items():
    reads(_op_type, since=_since)(partial(_same, _kind))


def cast_to(node: SourceNode, x: Value, dtype: DType) -> Value:
    return x if x.dtype is dtype else node.build(ew.Cast(dtype=dtype), x)


@reads(*(name.capitalize() for name in attributes_of(ew.Elementary)["function"].choices))
def elementary(node: SourceNode) -> Value:
    return node.build(ew.Elementary.of(function=node.op_type), *node.inputs())


@reads("Not", "BitwiseNot")
def not_(node: SourceNode) -> Value:
    return node.build(Not(), *node.inputs())


@reads("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor", since=7)
def logical(node: SourceNode) -> Value:
    return node.build(Logical.of(function=node.op_type.removeprefix("Bitwise")), *node.inputs())


@reads("BitShift", since=11)
def shift(node: SourceNode) -> Value:
    return node.build(Shift.of(direction=node.attribute("direction")), *node.inputs())


@reads("BitCast", since=26)
def bit_cast(node: SourceNode) -> Value:
    return node.build(BitCast(dtype=read_dtype(node.attribute("to"))), node.input(0))


@reads("Mod", since=10)
def mod(node: SourceNode) -> Value:
    return node.build(ew.Remainder(truncate=node.choice("fmod", 0, [0, 1])), *node.inputs())


@reads("IsNaN", since=9)
def is_nan(node: SourceNode) -> Value:
    x = cast_to(node, node.input(0), node.input(0).dtype.carrier)
    return node.build(Not(), node.build(ew.Equal(), x, x))


@reads("IsInf", since=10)
def is_inf(node: SourceNode) -> Value:
    x = cast_to(node, node.input(0), node.input(0).dtype.carrier)
    negative, positive = node.attribute("detect_negative", 1), node.attribute("detect_positive", 1)
    if negative and positive:
        x = node.build(ew.Abs(), x)
    if not (negative or positive):
        return node.apply(ew.Equal(), x, math.nan)  # false everywhere
    return node.apply(ew.Equal(), x, math.inf if positive else -math.inf)


@reads("Greater", "GreaterOrEqual", since=7)
def greater(node: SourceNode) -> Value:
    op = ew.Less() if node.op_type == "Greater" else ew.LessEqual()
    return node.build(op, node.input(1), node.input(0))


@reads("Max", "Min", since=6)
def extreme(node: SourceNode) -> Value:
    op = ew.Maximum() if node.op_type == "Max" else ew.Minimum()
    return reduce(partial(node.build, op), node.inputs(1), node.input(0))


@reads("Reciprocal", since=6)
def reciprocal(node: SourceNode) -> Value:
    return node.apply(ew.Divide(), 1, node.input(0))


@reads("Pow", since=7)
def power(node: SourceNode) -> Value:
    x, exponent = node.input(0), node.input(1)
    known = node.build.known(exponent)
    if known is not None and known.size == 1 and known.ndim <= (x.rank or 0) and known.item() == 2:
        return node.build(ew.Multiply(), x, x)
    dtype = x.dtype if x.dtype is exponent.dtype else x.dtype.carrier
    dtype = dtype if dtype.kind is Kind.FLOAT else DType.float64
    result = node.build(ew.Pow(), cast_to(node, x, dtype), cast_to(node, exponent, dtype))
    return cast_to(node, result, x.dtype)


@reads("Clip", since=6)
def clip_by_attributes(node: SourceNode) -> Value:
    low, high = DType.float32.limits
    bounds = node.attribute("min", low), node.attribute("max", high)
    return node.apply(act.Clip(), node.input(0), *bounds)


@reads("Clip", since=11)
def clip(node: SourceNode) -> Value:
    """An omitted bound is the largest finite value of the type, so infinities are still clipped."""
    x, bounds = node.input(0), [node.optional(1), node.optional(2)]
    for i, bound in enumerate(bounds):
        if bound and bound.rank != 0:
            bounds[i] = node.build(Reshape(shape=()), bound)
        elif not bound and x.dtype.kind is Kind.FLOAT:
            bounds[i] = node.constant(x.dtype.limits[i], x.dtype)
    return node.build(act.Clip(), x, *bounds)


@reads("PRelu", since=9)
def prelu(node: SourceNode) -> Term:
    x, slope = node.term(0), node.term(1)
    is_float = x.dtype.kind is Kind.FLOAT
    return x.apply(act.PRelu(), slope) if is_float else (x * slope).where(x < 0, x)


@reads("LeakyRelu", since=6)
def leaky_relu(node: SourceNode) -> Value:
    return node.apply(act.PRelu(), node.input(0), node.attribute("alpha", 0.01))


@reads("Elu", since=6)
def elu(node: SourceNode) -> Value:
    return node.build(act.Elu(alpha=node.attribute("alpha", 1.0)), node.input(0))


@reads("HardSigmoid", since=6)
def hard_sigmoid(node: SourceNode) -> Value:
    op = act.HardSigmoid(alpha=node.attribute("alpha", 0.2), beta=node.attribute("beta", 0.5))
    return node.build(op, node.input(0))


@reads("Gelu", since=20)
def gelu(node: SourceNode) -> Value:
    mode = node.choice("approximate", "none", {"none": "gelu_erf", "tanh": "gelu_tanh"})
    return node.build(act.Gelu(mode=mode), node.input(0))


@reads("Mish", since=18)
def mish(node: SourceNode) -> Value:
    x = node.input(0)
    return node.build(ew.Multiply(), x, node.build(act.Tanh(), node.build(act.SoftPlus(), x)))


@reads("Cast", "CastLike", since=6)
def cast(node: SourceNode) -> Value:
    dtype = read_dtype(node.attribute("to")) if node.op_type == "Cast" else node.input(1).dtype
    if dtype is DType.float8_e8m0fnu:
        return _to_power_of_two(node)
    node.ignore("round_mode")  # it applies to no other type
    is_float8 = dtype.kind is Kind.FLOAT and dtype.bits == 8
    saturate = bool(node.attribute("saturate", 1)) and is_float8
    return node.build(ew.Cast(dtype=dtype, saturate=saturate), node.input(0))


def _to_power_of_two(node: SourceNode) -> Value:
    """Cast to float8_e8m0fnu. ONNX rounds up and saturates by default; our Cast does neither."""
    dtype, x = DType.float8_e8m0fnu, node.term(0)
    x = (x if x.dtype is DType.float64 else x.cast(DType.float32)).apply(ew.Abs())
    inside = x.apply(act.Clip(), *dtype.limits)
    power = inside.cast(dtype).cast(x.dtype)
    match node.choice("round_mode", "up", ["up", "down", "nearest"]):
        case "up":
            power = (power * 2).where(power < inside, power)
        case "down":
            power = (power / 2).where(power > inside, power)
    if not node.attribute("saturate", 1):
        power = power.where(inside.apply(ew.Equal(), x), math.nan)
    return node.build(ew.Cast(dtype=dtype), power.value)
