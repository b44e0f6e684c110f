"""Arithmetic, conversions, and functions of one tensor."""

from functools import partial

import numpy as np

from tests.formats.tflite.cases.draw import (
    ALL,
    CODES,
    FLOAT,
    NONE,
    NUMBERS,
    RELU6,
    SIGNED,
    Draw,
    case,
    like,
)
from tests.formats.tflite.models import Tensor, constant, fed, options


def binary(draw, kind, activation=NONE, ties=False):
    a, b = draw.x(64, 1, 4), draw.x(64, 4)
    if ties and draw.is_codes:
        b.scale = np.float32(a.scale * 3)
    y = draw.tying(*([a, b] if kind == "Mul" else [a]), ratio=1 / 64 if kind == "Mul" else 0.5)
    y = y if ties else draw.y(0.06)
    return [a, b], y, options(kind, fusedActivationFunction=activation)


for kind in "Add", "Sub", "Mul":
    variants = {"plain": {}, "relu6": {"activation": RELU6}, "ties": {"ties": True}}
    case(kind.upper(), (*ALL, "int32"), **variants)(partial(binary, kind=kind))


@case("MUL", CODES, small_ties={})
@case("SQUARED_DIFFERENCE", ("int8",), small_ties={})
def small_products(draw):
    a, b = draw.x(20, 1), draw.x(20)
    b.scale = a.scale
    for x in a, b:
        x.data[...] = np.arange(-10, 10).reshape(x.shape) + x.zp
    return [a, b], draw.tying(a, b)


@case("DIV", (*ALL, "int32"), plain={}, ties={"ties": True})
def divide(draw, ties=False):
    a, b = draw.x(256, 1), draw.x(256)
    b.data[b.data == b.zp] += 1
    y = draw.y(float(a.scale) / float(b.scale) / 96) if ties and draw.is_codes else draw.y(0.01)
    return [a, b], y, options("Div", fusedActivationFunction=RELU6 * (not ties))


@case("SQUARED_DIFFERENCE", (*SIGNED, "int32"))
@case("FLOOR_DIV", NUMBERS)
@case("FLOOR_MOD", NUMBERS)
@case("LOGICAL_AND", ("bool",))
@case("LOGICAL_OR", ("bool",))
@case("BITWISE_XOR", ("int32",))
def two_operands(draw):
    a, b = draw.x(64, 1, 4), draw.x(64, 4)
    if draw.dtype == "int32":
        b.data[b.data == 0] = 7
    return [a, b], draw.y(0.2)


@case("POW", FLOAT)
def power(draw):
    return [draw.x(5, 4, positive=True), constant([-1, 0.5, 2, 3], "float32")], draw.y()


@case("ATAN2", FLOAT)
def angle(draw):
    y, x = draw.x(5, 4), draw.x(5, 4)
    y.data[:2], x.data[0] = 0, 0
    return [y, x], draw.y()


@case("RIGHT_SHIFT", ("int32",))
def right_shift(draw):
    return [draw.x(5, 4), constant([0, 1, 3, 31])], draw.y()


@case("ADD_N", NUMBERS)
def add_n(draw):
    return [draw.x(3, 4) for _ in range(3)], draw.y()


@case("MAXIMUM")
@case("MINIMUM")
def extreme(draw):
    a = draw.x(5, 4)
    return [a, draw.x(4, like=a)], like(a)


def compare(draw):
    a, b = draw.x(256, 1), draw.x(256)
    if not draw.is_codes:
        b.data[:9] = a.data[:9, 0]
    return [a, b], Tensor("bool")


for name in "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL":
    case(name, (*ALL, "int32"))(compare)


@case("SELECT", rows={"shape": (3,)}, elements={"shape": (3, 3)})
@case("SELECT_V2", columns={"shape": (3,)})
def select(draw, shape):
    a = draw.x(3, 3)
    return [fed(np.resize([1, 0], shape), "bool"), a, draw.x(3, 3, like=a)], like(a)


@case(
    "CAST",
    (*ALL, "int32", "bool"),
    **{to: {"to": to} for to in ("float32", "int32", "int8", "bool")},
)
def cast(draw, to):
    return [fed(draw.x(4, 5).data, draw.dtype)], Tensor(to)


@case("QUANTIZE", CODES, plain={}, ties={"ties": True})
def quantize(draw, ties=False):
    y = draw.y()
    steps = np.arange(-200, 200) + 0.5 if ties else draw.rng.uniform(-200, 200, 400)
    return [fed(steps * y.scale, "float32")], y


@case("QUANTIZE", CODES, **{f"from_{each}": {"source": each} for each in CODES})
def requantize(draw, source):
    x = Draw(source, draw.rng).x(256)
    return [x], draw.tying(x, ratio=draw.rng.choice([0.25, 1.5]))


@case("DEQUANTIZE", CODES, plain={}, per_channel={"per_channel": True})
def dequantize(draw, per_channel=False):
    x = draw.x(16, 16)
    if per_channel:
        x.scale, x.axis = draw.rng.uniform(0.1, 1, 16), 1
    return [x], Tensor("float32")


@case("DEQUANTIZE", FLOAT, from_float16={})
def from_half(draw):
    return [constant(draw.x(9).data, "float16")], draw.y()


# Functions of one tensor


def function(draw, positive=False, scale=None, step=None, table=None):
    return [draw.x(4, 64, positive=positive)], draw.y(scale, step), table


for name in "CEIL", "FLOOR", "ROUND", "SIN", "COS", "SQUARE":
    case(name, FLOAT)(function)
for name in "NEG", "SIGN":
    case(name, NUMBERS)(function)
for name in "SQRT", "RSQRT", "LOG":
    case(name, SIGNED)(partial(function, positive=True, scale=0.02))
case("LOGICAL_NOT", ("bool",))(function)
case("LOG_SOFTMAX", FLOAT)(function)
case("ELU", SIGNED)(function)
case("EXP", SIGNED)(partial(function, scale=0.1, step=0))
case("LOGISTIC")(partial(function, scale=1 / 256, step=0))
case("TANH")(partial(function, scale=1 / 128, step=128))
case("L2_NORMALIZATION")(partial(function, scale=1 / 128, step=128, table=options("L2Norm")))
case("GELU", erf={}, tanh={"table": options("Gelu", approximate=True)})(
    partial(function, table=options("Gelu"))
)


@case("HARD_SWISH", fine={"about": 0.004}, plain={"about": 0.03}, coarse={"about": 0.4})
def hard_swish(draw, about):
    return [draw.x(256, about=about)], draw.y(draw.scale(about))


def rescaling(draw, table=None):
    x = draw.x(256)
    return [x], draw.tying(x), table


for name in "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1":
    case(name)(rescaling)
case("ABS", (*SIGNED, "int32"))(rescaling)
case(
    "LEAKY_RELU",
    **{str(alpha): {"table": options("LeakyRelu", alpha=alpha)} for alpha in (0.1, 1 / 3, -1.0)},
)(rescaling)


@case("PRELU")
def prelu(draw):
    x, slopes = draw.x(1, 64, 4, 8), draw.x(1, 1, 8, is_fed=False)
    if draw.is_codes:
        slopes.data[...], slopes.scale = np.arange(-3, 5) + slopes.zp, np.float32(1 / 3)
    return [x, slopes], draw.tying(x)


@case("SOFTMAX", plain={}, sharp={"beta": 2.5, "about": 0.3}, flat={"about": 0.002})
def softmax(draw, beta=1.0, about=0.03):
    return [draw.x(3, 50, 12, about=about)], draw.y(1 / 256, 0), options("Softmax", beta=beta)


@case("LOCAL_RESPONSE_NORMALIZATION", FLOAT)
def local_response_normalization(draw):
    table = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.1, beta=0.75)
    return [draw.x(2, 3, 4, 7)], draw.y(), table


@case("RFFT2D", FLOAT, cut={"lengths": (4, 8)}, padded={"lengths": (1, 16)})
def real_fourier(draw, lengths):
    return [draw.x(2, 5, 12), constant(lengths)], Tensor("complex64")


@case("COMPLEX_ABS", FLOAT)
@case("REAL", FLOAT)
@case("IMAG", FLOAT)
def complex_part(draw):
    return [constant(draw.x(9).data + 1j * draw.x(9).data, "complex64")], draw.y()
