"""Blocks that dequantise codes, compute, and quantise again.

Every scale is a power of two, and every sum is small enough for float32 to hold it exactly. So the
codes are the same whether a runtime sums them as integers or as floats.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...framework import DType
from ...ops.activation import Relu
from ...ops.convolution import Conv
from ...ops.elementwise import Add, Multiply
from ...ops.linear import MatMul
from ...ops.quantization import Dequantize, Quantize
from . import arithmetic, moves, windows
from .draft import Draft, Tensor, require
from .views import VIEWS

_STEP = 2.0**-5  # the scale of the codes that a layer reads
_WEIGHT_STEP = 2.0**-9
_MOST_TERMS = 500  # in a sum of products of up to 255 and 128, which has to stay below 2**24


def _zero_point(g: Draft, dtype: DType) -> Tensor:
    signed = g.pick(0, 0, g.between(-40, 40), -128)
    return g.constant(signed + 128 * (dtype is DType.uint8), dtype)


def quantize(g: Draft, x: Tensor, axis: int) -> Tensor:
    require(x.peak)
    dtype = g.pick(DType.uint8, DType.int8)
    scale = g.constant(2.0 ** round(math.log2(x.peak / g.pick(60, 120, 200))))
    zero_point = [_zero_point(g, dtype)] if g.chance(0.8) else []
    return g.rounded(Quantize(dtype=dtype), x, scale, *zero_point)


def dequantize(g: Draft, codes: Tensor, axis: int) -> Tensor:
    return g(Dequantize(), codes, _STEP, _zero_point(g, codes.value.dtype))


def _weight(g: Draft, shape: Sequence[int], axis: int) -> tuple[Tensor, np.ndarray]:
    """A dequantised weight whose output channels lie along `axis`, and their scales."""
    require(0 < math.prod(shape) <= _MOST_TERMS * shape[axis])
    scales = _WEIGHT_STEP * 2.0 ** g.integers(g.pick([], [shape[axis]]), 0, 1)
    along = scales.reshape(
        [-1 if i == axis else 1 for i in range(len(shape))] if scales.ndim else []
    )
    dtype, zero = g.pick((DType.int8, 0), (DType.int8, 0), (DType.uint8, 128), (DType.int8, 1))
    codes = g.constant(g.integers(shape, -126, 126) + zero, dtype)
    zero_points = g.constant(np.full(along.shape, zero), dtype)
    return g(Dequantize(), codes, g.constant(along), zero_points), scales


def _requantized(g: Draft, y: Tensor) -> Tensor:
    return quantize(g, g(Relu(), y) if g.chance(0.3) else y, 0)


def integer_convolution(g: Draft, codes: Tensor, axis: int) -> Tensor:
    window = windows.draw_window(g, codes)
    channels = codes.length(window.channel_axis)
    outputs, groups = windows.draw_groups(g, channels)
    weight, scales = _weight(g, (outputs, channels // groups, *window.kernel), 0)
    bias = None
    if g.chance(0.6):
        counts = g.constant(g.integers([outputs], -999, 999), DType.int32)
        bias = g(Dequantize(), counts, g.constant(scales * _STEP))
    op = Conv(groups=groups, **window.attributes)
    return _requantized(g, g(op, dequantize(g, codes, axis), weight, bias, exact=True))


def integer_product(g: Draft, codes: Tensor, axis: int) -> Tensor:
    weight, _ = _weight(g, (codes.length(-1), g.pick(*arithmetic.CHANNELS)), 1)
    return _requantized(g, g(MatMul(), dequantize(g, codes, axis), weight, exact=True))


def integer_pair(g: Draft, codes: Tensor, axis: int) -> Tensor:
    alike = [y for y in g.tensors if y.value.dtype.bits == 8 and y.shapes == codes.shapes]
    other = g.pick(*(y for y in alike if y.value.dtype is not DType.bool))
    a, b = dequantize(g, codes, axis), dequantize(g, other, axis)
    return _requantized(g, g(g.pick(Add(), Multiply()), a, b, exact=True))


def between_quantizers(g: Draft, codes: Tensor, axis: int) -> Tensor:
    """An op on floats, which a pass may turn into one on codes, or into a table."""
    block = g.pick(
        *(windows.max_pool, windows.average_pool, windows.resample),
        *(moves.concat, moves.pad, moves.transpose, moves.reshape, moves.gather),
        *(arithmetic.activation, arithmetic.total),
    )
    return _requantized(g, block(g, dequantize(g, codes, axis), axis))


#: The blocks that read codes and make codes.
LAYERS = (integer_convolution, integer_product, integer_pair, between_quantizers)


def quantized_layers(g: Draft, x: Tensor, axis: int) -> Tensor:
    """A few layers in a row, with views of the codes between them."""
    codes = quantize(g, x if x.is_exact else g.earlier(lambda y: y.is_exact), axis)
    for _ in range(g.between(1, 3)):
        require(codes.rank)
        if g.chance(0.3):
            codes = g.pick(*VIEWS)(g, codes, g.between(0, codes.rank - 1))
        codes = g.pick(integer_convolution, *LAYERS)(g, codes, g.between(0, codes.rank - 1))
        if codes.slack:
            return codes
    return dequantize(g, codes, axis)
