"""Integer sums of products, their requantisation, and the QDQ groups that become them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...framework import DType
from ...ops.convolution import Conv, ConvTranspose
from ...ops.elementwise import Add
from ...ops.integer import IntegerConv, IntegerConvTranspose, IntegerMatMul, Requantize
from ...ops.linear import MatMul
from ...ops.quantization import Dequantize, Quantize
from . import Call, Data, Draw, Fixed, Same, Sized, cases, edges, large, oracle, sized
from ._window import relaid
from .convolution import (
    NETWORK_LAYERS,
    UPSAMPLING_LAYERS,
    Layer,
    convolve,
    draw_convolution,
    draw_layer,
    network_layer,
    sized_convolution,
)
from .linear import NETWORK_PRODUCTS, sized_factors
from .quantization import BYTES, fixed

_ROUNDINGS = ("fp32", "double", "double-up", "single", "f64")


def _steps(codes: np.ndarray, zp: np.ndarray | None) -> np.ndarray:
    return codes.astype(np.int64) - (0 if zp is None else zp)


@oracle(IntegerConv, IntegerConvTranspose)
def integer_sums(
    op: Any, x: Any, weight: Any, bias: Any = None, x_zp: Any = None, weight_zp: Any = None
) -> np.ndarray:
    def total(weight: np.ndarray) -> np.ndarray:
        """In float64, which is quick, and exact for sums below 2**53."""
        operands = _steps(x, x_zp).astype(float), weight.astype(float)
        y = convolve(op, *operands, transposed=isinstance(op, IntegerConvTranspose))
        return relaid(y.astype(np.int64), "NCX", "NXC")

    y = total(weight) + (0 if bias is None else bias)
    y = y if weight_zp is None else y - total(np.ones(weight.shape)) * weight_zp
    return relaid(y, "NXC", op.data_format)


@oracle(IntegerMatMul)
def integer_product(op: IntegerMatMul, a: Any, b: Any, a_zp: Any = None, b_zp: Any = None) -> Any:
    return np.asarray(_steps(a, a_zp).astype(float) @ _steps(b, b_zp).astype(float), np.int64)


def nearest(numerator: int, denominator: int, *, away: bool = False) -> int:
    """The quotient, with ties up or else away from zero."""
    if away and numerator < 0:
        return -nearest(-numerator, denominator)
    return (2 * numerator + denominator) // (2 * denominator)


def _rescaled(rounding: str, a: int, multiplier: int, shift: int, tail: int) -> int:
    """The scaled sum, in exact integers. Only "f64" is defined by a float product."""
    if rounding == "f64":
        product = a * math.ldexp(multiplier * 2**22 + tail, shift - 53)
        return nearest(*product.as_integer_ratio(), away=True)
    left, right = 1 << max(shift, 0), 1 << max(-shift, 0)
    a = min(max(a, -(2**31) // left), (2**31 - 1) // left) * left
    if rounding == "single":
        return nearest(a * multiplier, right << 31)
    return nearest(nearest(a * multiplier, 2**31), right, away=rounding == "double")


@oracle(Requantize)
def rescaled_code(
    op: Requantize, sums: Any, multiplier: Any, shift: Any = None, zp: Any = None, tail: Any = None
) -> np.ndarray:
    shift, zp, tail = (0 if each is None else each for each in (shift, zp, tail))
    if op.rounding == "fp32":
        y = np.rint(sums.astype(np.float32) * multiplier.astype(np.float32))
    else:
        y = np.frompyfunc(_rescaled, 5, 1)(op.rounding, sums, multiplier, shift, tail)
    y = np.asarray(y, np.float64) + zp
    ends = -np.inf if op.low is None else op.low, np.inf if op.high is None else op.high
    return np.asarray(np.clip(np.clip(y, *ends), *op.dtype.limits), np.int64)


def _zero_point(draw: Draw) -> np.ndarray:
    """Neither 0 nor 128, so that padding with the wrong code shows in either signedness."""
    return draw.uniform((), 3, 120)


def _on_codes(draw: Draw, real: Call, *, has_zero_point: bool = False) -> Call:
    """The integer twin of a convolution, with operands of the same shapes."""
    op: Any = real.op
    x, weight = (np.shape(each) for each in real.operands[:2])  # type: ignore[arg-type]
    is_transposed, kind = isinstance(op, ConvTranspose), draw.choice(BYTES[::-1])
    outputs = relaid(np.empty(weight), op.weights_format, "OIX").shape[:1]
    outputs = (outputs[0] * op.groups,) if is_transposed else outputs
    return Call(
        (IntegerConvTranspose if is_transposed else IntegerConv)(**op.attributes),
        draw.array(x),
        draw.array(weight, kind),
        draw.maybe(draw.uniform(outputs, -1e5, 1e5, DType.int32)),
        _zero_point(draw) if has_zero_point else draw.maybe(draw.weights(())),
        draw.maybe(
            draw.weights(
                draw.stretchable(outputs) if has_zero_point else draw.choice([(), outputs]), kind
            )
        ),
    )


@cases(IntegerConv, BYTES, share=2)
def small(draw: Draw) -> Call:
    return _on_codes(draw, draw_convolution(draw, Conv))


@cases(IntegerConvTranspose, BYTES, name="small")
def small_transposed(draw: Draw) -> Call:
    return _on_codes(draw, draw_convolution(draw, ConvTranspose))


@cases(IntegerConv, BYTES)
def tiled(draw: Draw) -> Call:
    """With a requantisation after it, as in a real network."""
    draw.style = "normal"
    conv = _on_codes(draw, draw_layer(draw, Conv))
    return _requantized(draw, conv, (), draw.choice(_ROUNDINGS), -11) if draw.one_in(2) else conv


@sized(IntegerConv, BYTES, between=4, elements=600_000)
def any_size(draw: Sized) -> Call:
    return _on_codes(draw, sized_convolution(draw, Conv, widest=1024), has_zero_point=True)


@sized(IntegerConvTranspose, BYTES, elements=100_000)
def any_size_transposed(draw: Sized) -> Call:
    return _on_codes(draw, sized_convolution(draw, ConvTranspose, widest=32), has_zero_point=True)


def _quantized_layer(draw: Sized, kind: type[Conv | ConvTranspose], layer: Layer) -> Call:
    draw.dtype = draw.choice(BYTES)
    return _on_codes(draw, network_layer(draw, kind, layer), has_zero_point=True)


@large(IntegerConv, NETWORK_LAYERS)
def layer(draw: Sized, row: Layer) -> Call:
    return _quantized_layer(draw, Conv, row)


@large(IntegerConvTranspose, UPSAMPLING_LAYERS)
def upsampling(draw: Sized, row: Layer) -> Call:
    return _quantized_layer(draw, ConvTranspose, row)


_DEPTHWISE = {
    f"{channels}_channels_{kernel}x{kernel}_by_{stride}_{dtype}": (
        Layer(1, 1, (9, 11), (kernel, kernel), stride, groups=channels),
        dtype,
    )
    for channels, kernel, stride in ((64, 3, 2), (269, 3, 1), (1051, 3, 2), (512, 5, 1))
    for dtype in BYTES
}


@large(IntegerConv, _DEPTHWISE)
def depthwise(draw: Sized, row: tuple[Layer, DType]) -> Call:
    """Padded, with a zero point, and for signed codes requantised as TFLite's are."""
    layer, draw.dtype = row
    conv = _on_codes(draw, network_layer(draw, Conv, layer), has_zero_point=True)
    return _requantized(draw, conv, (), "double", -11) if draw.dtype is DType.int8 else conv


@cases(IntegerMatMul, BYTES, name="small")
def small_product(draw: Draw) -> Call:
    batch, depth = draw.shape(0, 2), draw.length()
    a = (depth,) if draw.one_in(8) else (*draw.stretchable(batch), draw.length(), depth)
    b = (depth,) if draw.one_in(8) else (*draw.stretchable(batch), depth, draw.length())
    return _product(draw, a, b)


@cases(IntegerMatMul, BYTES, share=0.5, name="tiled")
def tiled_product(draw: Draw) -> Call:
    rows, depth, columns = (draw.choice((1, 13, 64, 67, 130, 259)) for _ in range(3))
    return _product(draw, (*draw.choice([(), (2,)]), rows, depth), (depth, columns))


@sized(IntegerMatMul, BYTES, between=4, elements=600_000)
def any_size_of_product(draw: Sized) -> Call:
    terms = draw.long("zero_points_along_depth")
    a, b = sized_factors(draw)
    kind = draw.choice(BYTES)
    if terms:
        a, b = (3, terms), (terms, 2)
        per_zero_point: Any = a, b
    elif draw.stretch.is_longest:
        per_zero_point = (*a[:-1], 1), (*b[:-2], 1, b[-1])
    else:
        return _product(draw, a, b)
    a_zp, b_zp = per_zero_point
    operands = draw.array(a), draw.array(b, kind), draw.weights(a_zp), draw.weights(b_zp, kind)
    return Call(IntegerMatMul(), *operands)


@large(IntegerMatMul, NETWORK_PRODUCTS, DType.uint8)
def product_layer(draw: Sized, shapes: tuple[tuple[int, ...], ...]) -> Call:
    a, b = shapes
    return Call(IntegerMatMul(), draw.array(a), draw.array(b, DType.int8), _zero_point(draw))


def _product(draw: Draw, a: tuple[int, ...], b: tuple[int, ...]) -> Call:
    kind = draw.choice(BYTES[::-1])
    a_zp = draw.weights(draw.stretchable(a) if draw.one_in(4) else ())
    b_zp = draw.weights(draw.choice([(), b[-1:], draw.stretchable(b)]), kind)
    operands = draw.array(a), draw.array(b, kind), draw.maybe(a_zp), draw.maybe(b_zp)
    return Call(IntegerMatMul(), *operands)


def _extremes(shape: tuple[int, ...], *codes: int) -> np.ndarray:
    """An array in which each index of the first axis is filled with one of `codes`, in turn."""
    rows = np.resize(np.array(codes, np.int8 if min(codes) < 0 else np.uint8), shape[0])
    return np.broadcast_to(rows, shape[::-1]).T.copy()


@edges(IntegerConv)
def large_sums(data: Data) -> dict[str, Call]:
    """Pairs of products that overflow 16 bits, and odd sums that float32 cannot hold."""
    return {
        name: Call(IntegerConv(groups=groups), _extremes(x, 255), _extremes(weight, 127, -128))
        for name, x, weight, groups in (
            ("large_products", (1, 16, 4, 5), (4, 16, 1, 1), 1),
            ("deep", (1, 1031, 3, 3), (2, 1031, 3, 3), 1),
            ("wide_depthwise", (1, 2, 24, 24), (2, 1, 23, 23), 2),
        )
    }


@edges(IntegerMatMul)
def deep_products(data: Data) -> dict[str, Call]:
    a, b = _extremes((3, 4099), 255), _extremes((4, 4099), 127, -128).T.copy()
    return {
        "large_products": Call(IntegerMatMul(), a[:, :16].copy(), b[:16]),
        "deep": Call(IntegerMatMul(), a, b, None, np.array(-128, np.int8)),
    }


def _requantized(
    draw: Draw, sums: Any, shape: tuple[int, ...], rounding: Any, exponent: int
) -> Call:
    """`sums` times scales of `shape` that lie just below 2**exponent."""
    dtype = draw.choice((*BYTES, *BYTES, DType.int16, DType.int4, DType.int32))
    dtype = DType.int8 if dtype is DType.int32 and rounding in ("fp32", "f64") else dtype
    low, high = draw.maybe(draw.integer(-9, 2)), draw.maybe(draw.integer(3, 99))
    op = Requantize(rounding=rounding, dtype=dtype, low=low, high=high)
    zp = draw.maybe(draw.weights((), dtype)) if dtype is not DType.int32 else None
    is_round = draw.one_in(3)  # a power of two makes ties
    multiplier = draw.uniform(shape, 2**30, 2**30 if is_round else 2**31 - 1, DType.int32)
    if rounding == "fp32":
        return Call(op, sums, np.asarray(multiplier * 2.0 ** (exponent - 31), np.float32), None, zp)
    tail = draw.uniform(shape, 0, 0 if is_round else 2**22 - 1, DType.int32)
    shift = draw.uniform(shape, exponent - 1, exponent, DType.int32)
    return Call(op, sums, multiplier, shift, zp, tail if rounding == "f64" else None)


@cases(Requantize, [DType.int32], share=2)
def any_rounding(draw: Draw) -> Call:
    shape, exponent = draw.shape(), draw.choice((-3, -1, -8, 0, 3, -24, -31))
    reach = min(2.0 ** (8 - exponent), 2**31 - 1)
    sums = draw.array(shape) if draw.one_in(4) else draw.uniform(shape, -reach, reach)
    return _requantized(draw, sums, draw.stretchable(shape), draw.choice(_ROUNDINGS), exponent)


def _many_sums(
    draw: Sized, shape: tuple[int, ...], per_scale: tuple[int, ...], rounding: str
) -> Call:
    """Byte codes that cover their range, with a zero point for each scale."""
    call = _requantized(draw, draw.uniform(shape, -(2**15), 2**15), per_scale, rounding, -8)
    op = Requantize.of(rounding=rounding, dtype=draw.choice(BYTES))
    return Call(op, *call.operands[:3], draw.weights(per_scale, op.dtype), *call.operands[4:])


@sized(Requantize, [DType.int32], between=3)
def many_sums(draw: Sized) -> Call:
    """The longest cases use "f64", the only rounding that takes every operand."""
    shape = draw.shape()
    rounding = "f64" if draw.stretch.is_longest else draw.in_turn(_ROUNDINGS, "rounding")
    return _many_sums(draw, shape, draw.stretchable(shape), rounding)


@large(Requantize, {name: name for name in _ROUNDINGS[:-1]}, DType.int32)
def per_channel(draw: Sized, rounding: str) -> Call:
    return _many_sums(draw, (1, 16, 15, 275), (275,), rounding)


@edges(Requantize)
def ties(data: Data) -> dict[str, Call]:
    sums = np.array([*range(-600, 600), -(2**31), 2**31 - 1], np.int32)
    quarter, zp = (Fixed(np.array(n, np.int32)) for n in (2**30, -1)), Fixed(np.array(7, np.int8))
    operands: dict[str, Any] = dict.fromkeys(_ROUNDINGS, (*quarter, zp))
    operands["f64"] += (Fixed(np.array(0, np.int32)),)
    operands["fp32"] = Fixed(np.array(0.25, np.float32)), None, zp
    return {k: Call(Requantize.of(rounding=k), sums, *each) for k, each in operands.items()}


@cases(Requantize, BYTES, share=0.5)
def qdq_group(draw: Draw) -> Same:
    """A model's Dequantize, sum and Quantize give just what the integer ops give."""
    draw.style, is_conv, channels = "normal", draw.one_in(2), draw.choice((5, 16, 70))
    x = draw.array((2, 19, 6, 7) if is_conv else (9, 67))
    weight = Fixed(draw.array((channels, 19, 3, 3) if is_conv else (67, channels), DType.int8))
    bias = Fixed(draw.uniform((channels,), -9999, 9999, DType.int32))
    scales = draw.uniform((channels,), 0.001, 0.003, DType.float32)
    x_coding, y_coding = fixed(0.02, 101, draw.dtype), fixed(0.07, 77, draw.dtype)
    products = x_coding[0].array * scales
    shape = (-1, 1, 1) if is_conv else (-1,)
    real_x = Call(Dequantize(), x, *x_coding)
    real_weight = Call(Dequantize(), weight, Fixed(scales.reshape(*shape, *[1] * is_conv)))
    real_bias = Call(Dequantize(), bias, Fixed(products))
    if is_conv:
        real = Call(Conv(pads_begin=(1,)), real_x, real_weight, real_bias)
        sums = Call(IntegerConv(pads_begin=(1,)), x, weight, bias, x_coding[1])
    else:
        real = Call(Add(), Call(MatMul(), real_x, real_weight), real_bias)
        sums = Call(Add(), Call(IntegerMatMul(), x, weight, x_coding[1]), bias)
    multiplier = Fixed((products / y_coding[0].array).reshape(shape))
    return Same(
        Call(Quantize(dtype=draw.dtype), real, *y_coding),
        Call(Requantize(dtype=draw.dtype), sums, multiplier, None, y_coding[1]),
    )
