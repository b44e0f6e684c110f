"""Arithmetic, activations and casts."""

from __future__ import annotations

from functools import partial, reduce

from ....framework import DType, Kind, Op, Value
from ....ops import activation as act
from ....ops import elementwise as ew
from ....ops.shape import Reshape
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
    "Mul": (ew.Multiply, 7),
    "Neg": (ew.Negative, 6),
    "PRelu": (act.PRelu, 7),
    "Relu": (act.Relu, 6),
    "Round": (ew.Round, 11),
    "Sigmoid": (act.Sigmoid, 6),
    "Softplus": (act.SoftPlus, 1),
    "Sqrt": (ew.Sqrt, 6),
    "Sub": (ew.Subtract, 7),
    "Tanh": (act.Tanh, 6),
    "Where": (ew.Select, 9),
}


def _same(kind: type[Op], node: SourceNode) -> Value:
    return node.build(kind(), *node.inputs())


for _op_type, (_kind, _since) in SAME.items():
    reads(_op_type, since=_since)(partial(_same, _kind))


def cast_to(node: SourceNode, x: Value, dtype: DType) -> Value:
    return x if x.dtype is dtype else node.build(ew.Cast(dtype=dtype), x)


@reads("Greater", "GreaterOrEqual", since=7)
def greater(node: SourceNode) -> Value:
    op = ew.Less() if node.op_type == "Greater" else ew.LessEqual()
    return node.build(op, node.input(1), node.input(0))


@reads("Max", "Min", "Sum", "Mean", since=6)
def variadic(node: SourceNode) -> Value:
    op = {"Max": ew.Maximum(), "Min": ew.Minimum()}.get(node.op_type, ew.Add())
    inputs = [node.input(0), *node.inputs()[1:]]
    result = reduce(partial(node.build, op), inputs)
    if node.op_type != "Mean":
        return result
    return node.build(ew.Divide(), result, node.constant(len(inputs), result.dtype))


@reads("Reciprocal", since=6)
def reciprocal(node: SourceNode) -> Value:
    x = node.input(0)
    return node.build(ew.Divide(), node.constant(1, x.dtype), x)


@reads("Pow", since=7)
def power(node: SourceNode) -> Value:
    x, exponent = node.input(0), node.input(1)
    if exponent.constant is not None and exponent.rank == 0 and exponent.constant == 2:
        return node.build(ew.Multiply(), x, x)
    dtype = x.dtype if x.dtype.kind is Kind.FLOAT else DType.float64
    result = node.build(ew.Pow(), cast_to(node, x, dtype), cast_to(node, exponent, dtype))
    return cast_to(node, result, x.dtype)


@reads("Clip", since=6)
def clip_by_attributes(node: SourceNode) -> Value:
    x = node.input(0)
    low, high = DType.float32.limits
    bounds = node.attribute("min", low), node.attribute("max", high)
    return node.build(act.Clip(), x, *(node.constant(bound, x.dtype) for bound in bounds))


@reads("Clip", since=11)
def clip(node: SourceNode) -> Value:
    bounds = (node.optional(i) for i in (1, 2))
    scalars = (node.build(Reshape(shape=()), b) if b and b.rank != 0 else b for b in bounds)
    return node.build(act.Clip(), node.input(0), *scalars)


@reads("LeakyRelu", since=6)
def leaky_relu(node: SourceNode) -> Value:
    x = node.input(0)
    return node.build(act.PRelu(), x, node.constant(node.attribute("alpha", 0.01), x.dtype))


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
    node.ignore("round_mode")  # it applies only to float8e8m0, which read_dtype refuses
    is_float8 = dtype.kind is Kind.FLOAT and dtype.bits == 8
    saturate = bool(node.attribute("saturate", 1)) and is_float8
    return node.build(ew.Cast(dtype=dtype, saturate=saturate), node.input(0))
