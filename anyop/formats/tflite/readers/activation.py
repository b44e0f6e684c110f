"""Functions of one tensor: activations, elementary functions and normalisation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ....framework import DType, Op, Value
from ....ops import activation as act
from ....ops import elementwise as ew
from ....ops.normalization import LocalResponseNorm, LogSoftmax
from ....ops.reduction import ReduceSum
from ....ops.support import tables8, tables16
from .. import codes
from ..rounding import Kernels
from ..source import SourceNode, reads
from .arithmetic import divided_by

_ON_REALS: dict[str, Op] = {
    "CEIL": ew.Ceil(),
    "COS": ew.Elementary(function="cos"),
    "ELU": act.Elu(),
    "EXP": ew.Exp(),
    "FLOOR": ew.Floor(),
    "HARD_SWISH": act.HardSwish(),
    "LOG": ew.Log(),
    "LOGISTIC": act.Sigmoid(),
    "LOG_SOFTMAX": LogSoftmax(),
    "NEG": ew.Negative(),
    "ROUND": ew.Round(),
    "SIGN": ew.Sign(),
    "SIN": ew.Elementary(function="sin"),
    "SQRT": ew.Sqrt(),
    "TANH": act.Tanh(),
}

_ON_CODES: dict[str, tables8.Tabulator] = {
    "ELU": tables8.elu,
    "EXP": tables8.exp,
    "HARD_SWISH": tables8.hard_swish,
    "LOG": tables8.log,
    "LOGISTIC": tables8.sigmoid,
    "SQRT": tables8.sqrt,
    "TANH": tables8.tanh,
}
_ON_MICRO = {"LOGISTIC": tables8.fixed_point_sigmoid, "TANH": tables8.fixed_point_tanh}

_SQUASHING = {"LOGISTIC": tables16.sigmoid, "TANH": tables16.tanh}
#: Functions of (the result's coding, x). Where one is undefined, it gives an end of that coding.
_INTERPOLATED: dict[str, Callable[[tables8.Coding, np.ndarray], np.ndarray]] = {
    "EXP": lambda y, x: tables8.exp.function(x),
    "LOG": lambda y, x: np.where(x > 0, tables8.log.function(x), y.ends[0]),
    "RSQRT": lambda y, x: np.where(x > 0, 1 / np.sqrt(x), y.ends[1]),
    "gelu_erf": lambda y, x: tables8.gelu_erf.function(x),
    "gelu_tanh": lambda y, x: tables8.gelu_tanh.function(x),
}

_RANGES = {name: codes.ACTIVATIONS[name] for name in ("RELU", "RELU6", "RELU_N1_TO_1")}
_RANGES["RELU_0_TO_1"] = (0, 1)


@reads(*_ON_REALS)
def function(node: SourceNode) -> Value:
    known = _ON_CODES | _ON_MICRO if node.kernels is Kernels.MICRO else _ON_CODES
    if node.result.dtype is DType.int16 and node.is_quantized:
        return _of_int16(node, node.op_type)
    if node.is_quantized and node.op_type in known:
        return _looked_up(node, known[node.op_type])
    node.refuse_codes()
    return node(_ON_REALS[node.op_type], node.input(0))


def _looked_up(node: SourceNode, table: tables8.Tabulator) -> Value:
    dtypes = DType.int8, DType.uint8
    x, y = (codes.coding_of(node, each, dtypes) for each in (node.tensor(0), node.result))
    return node(table(x, y), node.input(0))


def _of_int16(node: SourceNode, function: str) -> Value:
    x, y = (codes.coding_of(node, each, [DType.int16]) for each in (node.tensor(0), node.result))
    if function in _SQUASHING:
        if x.zp or y.zp or tables16.power_of_two(y.scale) != -15:
            raise node.unsupported("with zero points or an output scale that its kernel refuses")
        table = _SQUASHING[function](float(x.scale))
    elif function in _INTERPOLATED:
        table = tables16.interpolated(partial(_INTERPOLATED[function], y), x[1:], y[1:])
    elif function == "SQRT":
        steps = tables8.sqrt_steps(x.scale, tables16.every_code() - x.zp, y)
        table = y.codes(steps).astype(np.int16)
    else:
        raise node.unsupported("on int16 in a quantised model")
    return codes.looked_up(node, table, node.input(0))


@reads("GELU")
def gelu(node: SourceNode) -> Value:
    approximates = node.option("approximate")
    if node.is_quantized and node.result.dtype is DType.int16:
        return _of_int16(node, "gelu_tanh" if approximates else "gelu_erf")
    if node.is_quantized:
        return _looked_up(node, tables8.gelu_tanh if approximates else tables8.gelu_erf)
    return node(act.Gelu(mode="gelu_tanh" if approximates else "gelu_erf"), node.input(0))


@reads("RSQRT")
def inverse_sqrt(node: SourceNode) -> Value:
    if node.is_quantized and node.result.dtype is DType.int16:
        return _of_int16(node, "RSQRT")
    if node.is_quantized:
        return _looked_up(node, tables8.inverse_sqrt)
    return node(ew.Divide(), 1, node(ew.Sqrt(), node.input(0)))


@reads("SQUARE")
def square(node: SourceNode) -> Value:
    node.refuse_codes()
    return node(ew.Multiply(), node.input(0), node.input(0))


@reads("ABS")
def absolute(node: SourceNode) -> Value:
    if node.is_quantized:
        return codes.requantized(node, node(ew.Abs(), codes.centred(node, 0)), codes.ratio(node))
    return node(ew.Abs(), node.input(0))


@reads(*_RANGES)
def relu(node: SourceNode) -> Value:
    limits = _RANGES[node.op_type]
    if not node.is_quantized:
        return codes.activated(node, node.input(0), limits)
    if node.kernels is Kernels.MICRO and node.op_type == "RELU6":  # that kernel only clips
        return node(act.Clip(), node.input(0), *codes.code_range(codes.coding(node, 0), limits))
    return codes.requantized(node, codes.centred(node, 0), codes.ratio(node), limits=limits)


@reads("LEAKY_RELU")
def leaky_relu(node: SourceNode) -> Value:
    alpha = node.option("alpha", 0.0)
    if not node.is_quantized:
        return node(act.PRelu(), node.input(0), alpha)
    return _by_sign(node, codes.recoded(node, alpha), codes.recoded(node))


@reads("PRELU")
def prelu(node: SourceNode) -> Value:
    if not node.is_quantized:
        return node(act.PRelu(), *node.inputs())
    steps = codes.centred(node, 0)
    products = node(ew.Multiply(), steps, codes.centred(node, 1))
    below = codes.requantized(node, products, codes.ratio(node, codes.coding(node, 1).scale))
    return _by_sign(node, below, codes.requantized(node, steps, codes.ratio(node)))


def _by_sign(node: SourceNode, below: Value, above: Value) -> Value:
    is_below = node(ew.Less(), node.input(0), codes.zero_point(node, 0))
    return node(ew.Select(), is_below, below, above)


@reads("L2_NORMALIZATION")
def l2_normalization(node: SourceNode) -> Value:
    x = codes.centred(node, 0) if node.is_quantized else node.input(0)
    squares = node(ReduceSum(axes=(-1,), keep_dims=True), node(ew.Multiply(), x, x))
    if node.is_quantized:
        codes.coding_of(node, node.result, (DType.int8, DType.uint8))
        # The result's scale is 2**-7. The uint8 kernel applies it before dividing, int8 after.
        bits = 7 if node.result.dtype is DType.uint8 else 0
        y = divided_by(node, node(ew.Multiply(), x, 1 << bits), squares, 7 - bits, root=True)
        return codes.activated(node, y)
    return node(ew.Divide(), x, node(act.Clip(), node(ew.Sqrt(), squares), 1e-6))


@reads("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(node: SourceNode) -> Value:
    size = 2 * node.option("radius") + 1
    op = LocalResponseNorm(
        size=size,
        alpha=node.option("alpha") * size,  # TFLite scales the sum of the squares, not their mean
        beta=node.option("beta"),
        bias=node.option("bias"),
        data_format="NXC",
    )
    return node(op, node.input(0))
