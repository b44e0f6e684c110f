"""TFLite's functions of one int16 code, each as a table of all 65,536 results.

They are made on the host, so all backends agree. Entry i is for the code i - 32768.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ...framework import Array
from ...framework.namespace import HOST
from .fixed_point import EXP_OF_BITS, shift_right

LOWEST, HIGHEST = -32768, 32767
_SEGMENTS = 512  # of a function that is interpolated


def every_code() -> Array:
    return np.arange(LOWEST, HIGHEST + 1, dtype=np.int64)


def interpolated(
    function: Callable[[Array], Array],
    x: tuple[np.float32, int],
    y: tuple[np.float32, int],
    precision: type[np.floating] = np.float32,
) -> Array:
    """The table of `function`, interpolated linearly between 513 samples as TFLite does it.

    `x` and `y` are the (scale, zero point) of the input and of the output. Each sample is moved by
    half the error that interpolation would make in the middle of its segment.
    """
    (x_low, x_high), (y_low, y_high) = (
        precision(scale) * (np.array([LOWEST, HIGHEST], precision) - zp) for scale, zp in (x, y)
    )
    with np.errstate(all="ignore"):
        step, factor = (x_high - x_low) / _SEGMENTS, 65536 / (y_high - y_low)
        edges = x_low + np.arange(_SEGMENTS + 1, dtype=precision) * step
        values, middles = (function(each) * factor for each in (edges, edges[:-1] + step / 2))
        starts = _nearest(values[:-1])
        errors = _nearest((values[1:] + starts) / 2) - _nearest(middles)
        last = _nearest(function(np.array([x_high])) * factor)
        samples = np.concatenate([starts - _nearest(errors / 2), last])
    samples = _saturated(np.nan_to_num(samples, nan=0)).astype(np.int64)
    segment, offset = np.divmod(every_code() - LOWEST, 65536 // _SEGMENTS)
    slopes = np.diff(samples).astype(np.int16)  # this wraps, as it does in TFLite's kernel
    return (samples[segment] + ((slopes[segment] * offset + 64) >> 7)).astype(np.int16)


def _nearest(x: Array) -> Array:
    """Round to whole numbers, with ties away from zero."""
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _saturated(x: Array) -> Array:
    return np.clip(x, LOWEST, HIGHEST)


# LOGISTIC and TANH

#: The samples of 65536 * sigmoid(i / 24) between which both ops interpolate. They cannot be
#: computed by rounding that formula: each is moved by up to about 1, to reduce the error of the
#: interpolation.
_SIGMOID_SAMPLES = np.array(
    (
        32768, 33451, 34133, 34813, 35493, 36169, 36843, 37513, 38180, 38841, 39498, 40149, 40794,
        41432, 42064, 42688, 43304, 43912, 44511, 45102, 45683, 46255, 46817, 47369, 47911, 48443,
        48964, 49475, 49975, 50464, 50942, 51409, 51865, 52311, 52745, 53169, 53581, 53983, 54374,
        54755, 55125, 55485, 55834, 56174, 56503, 56823, 57133, 57433, 57724, 58007, 58280, 58544,
        58800, 59048, 59288, 59519, 59743, 59959, 60168, 60370, 60565, 60753, 60935, 61110, 61279,
        61441, 61599, 61750, 61896, 62036, 62172, 62302, 62428, 62549, 62666, 62778, 62886, 62990,
        63090, 63186, 63279, 63368, 63454, 63536, 63615, 63691, 63765, 63835, 63903, 63968, 64030,
        64090, 64148, 64204, 64257, 64308, 64357, 64405, 64450, 64494, 64536, 64576, 64614, 64652,
        64687, 64721, 64754, 64786, 64816, 64845, 64873, 64900, 64926, 64950, 64974, 64997, 65019,
        65039, 65060, 65079, 65097, 65115, 65132, 65149, 65164, 65179, 65194, 65208, 65221, 65234,
        65246, 65258, 65269, 65280, 65291, 65301, 65310, 65319, 65328, 65337, 65345, 65352, 65360,
        65367, 65374, 65381, 65387, 65393, 65399, 65404, 65410, 65415, 65420, 65425, 65429, 65433,
        65438, 65442, 65445, 65449, 65453, 65456, 65459, 65462, 65465, 65468, 65471, 65474, 65476,
        65479, 65481, 65483, 65485, 65488, 65489, 65491, 65493, 65495, 65497, 65498, 65500, 65501,
        65503, 65504, 65505, 65507, 65508, 65509, 65510, 65511, 65512, 65513, 65514, 65515, 65516,
        65517, 65517, 65518, 65519, 65520, 65520, 65521, 65522, 65522, 65523, 65523, 65524, 65524,
        65525, 65525, 65526, 65526, 65526, 65527, 65527, 65528, 65528, 65528, 65529, 65529, 65529,
        65529, 65530, 65530, 65530, 65530, 65531, 65531, 65531, 65531, 65531, 65532, 65532, 65532,
        65532, 65532, 65532, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65534, 65534,
        65534, 65534, 65534, 65534, 65534, 65534, 65534, 65534, 65535,
    )
)  # fmt: skip


def sigmoid(scale: float) -> Array:
    """The logistic function of codes of `scale`, with 15 fraction bits."""
    x = _rescaled_codes(scale, exact_shifts=(0,))
    upper = _sigmoid_of_magnitude(x, 9, limit=HIGHEST << 10)
    return (np.where(x >= 0, upper + 512, (1 << 25) - upper + 511) >> 10).astype(np.int16)


def tanh(scale: float) -> Array:
    """2 * sigmoid(2 * x) - 1 for codes of `scale`, with 15 fraction bits."""
    x = _rescaled_codes(scale, exact_shifts=(0, 1))
    upper = _sigmoid_of_magnitude(x, 8, limit=0xFFFF << 8) - (1 << 23)
    return (np.where(x >= 0, upper + 128, -upper + 127) >> 8).astype(np.int16)


def power_of_two(scale: float | np.float32) -> int | None:
    """log2(scale), if the scale is within TFLite's tolerance of a power of two. Otherwise None."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def _rescaled_codes(scale: float, exact_shifts: tuple[int, ...]) -> Array:
    """The real value of every code, in units of 1 / (3 * 4096).

    In those units the samples are 512 apart. If the scale is 2**(shift - 12) for one of
    `exact_shifts`, the conversion is exact. Any other scale is truncated to a 15-bit multiplier.
    """
    exponent = power_of_two(scale)
    if exponent is not None and 12 + exponent in exact_shifts:
        return every_code() * (3 << (12 + exponent))
    multiplier, shift = scale * 4096 * 3, 0
    while multiplier <= HIGHEST / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return (every_code() * int(min(multiplier, 2**31)) + ((1 << shift) >> 1)) >> shift


def _sigmoid_of_magnitude(x: Array, fraction_bits: int, limit: int) -> Array:
    """Interpolate the samples at |x| / 2**fraction_bits, and give `limit` beyond the last one.

    The result has `fraction_bits` more fraction bits than the samples.
    """
    index, fraction = np.divmod(np.abs(x), 1 << fraction_bits)
    last = len(_SIGMOID_SAMPLES) - 1
    before, after = (_SIGMOID_SAMPLES[np.minimum(i, last)] for i in (index, index + 1))
    return np.where(index < last, (before << fraction_bits) + fraction * (after - before), limit)


# The gates of an integer LSTM: gemmlowp's functions, with every step in 16 bits.


@cache
def gate_sigmoid() -> Array:
    """The logistic function, for inputs with 12 fraction bits and results with 15."""
    x = every_code()
    upper = _saturated(2 * _invert_one_plus(_exp(-np.abs(x), 12)))
    return np.select([x > 0, x < 0], [upper, HIGHEST - upper], 1 << 14).astype(np.int16)


@cache
def gate_tanh(fraction_bits: int) -> Array:
    """tanh, for inputs with `fraction_bits` and results with 15 fraction bits.

    tanh(|x|) = 2 / (1 + exp(-2 |x|)) - 1, and one fraction bit fewer reads x as 2 x.
    """
    x = every_code()
    doubled = _exp(-np.abs(x), fraction_bits - 1)  # exp(-2 |x|)
    return (np.sign(x) * _saturated(4 * (_invert_one_plus(doubled) - (1 << 13)))).astype(np.int16)


def _times(a: Array, b: Array) -> Array:
    """The rounded product, with 15 fraction bits fewer than a and b have together."""
    return (a * b + (1 << 14)) >> 15


def _shift_right(x: Array, count: int) -> Array:
    return shift_right(HOST, np.asarray(x, np.int32), np.int32(count), ties_away=True)


def _exp(x: Array, fraction_bits: int) -> Array:
    """exp(x) with 15 fraction bits, for x <= 0. It is `tables8._exp` in 16 bits, derived there."""
    quarter = 1 << (fraction_bits - 2)
    rest = (x & (quarter - 1)) - quarter
    t = (rest << (15 - fraction_bits)) + (1 << 12)
    square = _times(t, t)
    higher = _shift_right(_times(square, square), 2) + _times(square, t)
    series = t + _shift_right(_times(higher, 10923) + square, 1)  # 1/3
    result = _saturated(28918 + _times(series, 28918))  # exp(-1/8)
    for bit, factor in enumerate(EXP_OF_BITS):
        is_set = ((rest - x) >> (fraction_bits - 2 + bit)) & 1
        result = np.where(is_set, _times(result, _shift_right(factor, 16)), result)
    return np.select([x == 0, x < -32 << fraction_bits], [HIGHEST, 0], result)


def _invert_one_plus(x: Array) -> Array:
    """2 / (1 + x) with 13 fraction bits, for x in [0, 1] with 15, by three Newton steps."""
    half = (x + HIGHEST + 1) >> 1
    estimate = 23130 + _times(half, -15420)  # 48/17 - 32/17 x
    for _ in range(3):
        estimate = estimate + 4 * _times(estimate, (1 << 13) - _times(half, estimate))
    return estimate
