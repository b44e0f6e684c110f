"""int16 activations: the int8 cases again, and what only int16 kernels have."""

import re
from functools import partial

import numpy as np

from tests.formats.tflite.cases.draw import CASES, WIDE, Draw, case, like
from tests.formats.tflite.cases.layers import window
from tests.formats.tflite.models import Tensor, constant, fed, options

#: LiteRT has no int16 kernel for these, or they have their own cases below.
_LEFT_OUT = re.compile(
    "(ARG_M..|DEPTH_TO_SPACE|SPACE_TO_DEPTH|DEQUANTIZE-per_channel|ELU|EMBEDDING_LOOKUP|HARD_SWISH"
    "|L2_NORMALIZATION|RELU_N1_TO_1|RELU_0_TO_1|SQUARED_DIFFERENCE|.*LSTM|SVDF"
    "|DIV|EXP|GELU|LOG|LOGISTIC|PRELU|RSQRT|SOFTMAX|SQRT|TANH)-"
)

for name, make in list(CASES.items()):
    if name.endswith("-int8") and not _LEFT_OUT.match(name):
        CASES[f"{name.removesuffix('int8')}int16"] = partial(make, dtype="int16")


def of_every_code(draw, about=0.03, scale=None, result=2.0**-15, table=None, lowest=-32768):
    x = fed(np.arange(lowest, 32768), "int16", scale=scale or draw.scale(about))
    return [x], Tensor("int16", scale=result), table


SCALES = {"coarse": {"about": 0.2}, "fine": {"about": 0.002}}
SCALES |= {f"2**{exponent}": {"scale": 2.0**exponent} for exponent in (-10, -11, -12)}
for name in "LOGISTIC", "TANH":
    case(name, WIDE, **SCALES)(of_every_code)
for name in "LOG", "RSQRT", "SQRT":
    case(name, WIDE)(partial(of_every_code, result=4e-4, lowest=1))
case("EXP", WIDE)(partial(of_every_code, result=1e-3))
case("GELU", WIDE, erf={}, tanh={"table": options("Gelu", approximate=True)})(
    partial(of_every_code, result=1e-4, table=options("Gelu"))
)


@case("SOFTMAX", WIDE, plain={}, sharp={"beta": 2.5, "about": 0.3}, flat={"about": 0.002})
def softmax(draw, beta=1.0, about=0.03):
    y = Tensor("int16", scale=2.0**-15)
    return [draw.x(3, 50, 12, about=about)], y, options("Softmax", beta=beta)


@case("SOFTMAX", ("int8",), to_int16={})
def softmax_to_int16(draw):
    y = Tensor("int16", scale=2.0**-16, zp=-32768)
    return [draw.x(50, 12)], y, options("Softmax", beta=1.0)


@case("DIV", WIDE)
def divide(draw):
    """LiteRT shifts by more than 31 bits, which C leaves undefined, if a dividend is small."""
    a, b = draw.x(64, 1), draw.x(64)
    a.data[np.abs(a.data) < 512], b.data[b.data == 0] = 600, 1
    return [a, b], draw.y(0.25), options("Div")


@case("PRELU", WIDE)
def prelu(draw):
    x, slopes = draw.x(1, 64, 4, 8), Draw("int8", draw.rng).x(1, 1, 8, is_fed=False, about=0.005)
    return [x, slopes], draw.tying(x)


def powers_of_two(draw, kind, exponents, **fields):
    a, b, y = draw.x(1000), draw.x(1000), draw.y()
    a.scale, b.scale, y.scale = (2.0**each for each in exponents)
    return [a, b], y, options(kind, **fields)


for kind in "Add", "Sub":
    case(
        kind.upper(),
        WIDE,
        shifts_first={"exponents": (-13, -12, -12)},
        shifts_second={"exponents": (-12, -14, -12), "fusedActivationFunction": 1},
        does_not_shift={"exponents": (-13, -12, -12), "potScaleInt16": False},
    )(partial(powers_of_two, kind=kind))


def with_bias(tensors, dtype):
    x, weight, bias, y = tensors
    bias.dtype, bias.data = dtype or "int64", bias.data.astype(dtype or "int64")
    return [x, weight, bias if dtype else None], y


BIASES = {
    "int32_bias": {"bias": "int32", "quantizedBiasType": 2},
    "unstated_int32_bias": {"bias": "int32"},
    "stated_int64_bias": {"bias": "int64", "quantizedBiasType": 4},
}


@case("CONV_2D", WIDE, **BIASES)
def conv(draw, bias, **fields):
    layer = with_bias(draw.layer((2, 9, 8, 4), (6, 3, 2, 4)), bias)
    return *layer, options("Conv2D", **window(), **fields)


@case("TRANSPOSE_CONV", WIDE, **BIASES)
def transpose_conv(draw, bias, **fields):
    (x, weight, bias), y = with_bias(draw.layer((2, 9, 8, 4), (6, 3, 2, 4)), bias)
    table = options("TransposeConv", **window(), **fields)
    return [constant([2, 9, 8, 6]), weight, x, bias], y, table


@case("FULLY_CONNECTED", WIDE, **BIASES, int16_weights={"bias": "int64", "weights": "int16"})
def fully_connected(draw, bias, weights="int8", **fields):
    layer = draw.layer((40, 12), (30, 12), per_channel=False, weight_dtype=weights)
    return *with_bias(layer, bias), options("FullyConnected", **fields)


@case("FULLY_CONNECTED", WIDE, beyond_int32={})
def long_sums(draw):
    x, weight, bias, y = draw.layer((2, 3000), (3, 3000), per_channel=False)
    x.data, weight.data, y.scale = np.abs(x.data // 2), np.abs(weight.data), y.scale * 100
    return [x, weight, bias], y, options("FullyConnected")


@case("BATCH_MATMUL", WIDE, both_int16={})
def batch_matmul(draw):
    a, b, _, y = draw.layer((2, 20, 30), (30, 20), weight_dtype="int16")
    b.is_fed = True
    return [a, b], y, options("BatchMatMul")


@case("QUANTIZE", WIDE, to_int8={"to": "int8", "ratio": 1 / 200}, to_int32={"to": "int32"})
@case("QUANTIZE", WIDE, to_int16={"to": "int16"})
def requantize(draw, to, ratio=1.5):
    x = draw.x(1000)
    return [x], Tensor(to, scale=x.scale / ratio, zp=0 if to == "int16" else 7)


@case("QUANTIZE", ("int8", "int16"), from_int32={})
def from_int32(draw):
    x = fed(draw.rng.integers(-99999, 99999, 500), scale=1e-4, zp=3)
    return [x], like(draw.x(1))
