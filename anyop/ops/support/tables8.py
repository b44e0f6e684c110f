"""TFLite's functions of one 8-bit code, each as a Lookup of all 256 results.

The tables are made on the host, with the arithmetic of TFLite's kernels, so all backends agree.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ...framework import Array, DType
from ...framework.namespace import HOST
from ..inverse import INT32_MAX, doubled, inverse_root, invert_fraction, times
from ..tables import Lookup
from .fixed_point import EXP_OF_BITS, rescale, shift_right, split_scale


class Coding(NamedTuple):
    """How codes stand for real numbers: real = scale * (code - zp)."""

    dtype: DType
    scale: np.float32
    zp: int

    @property
    def steps(self) -> Array:
        """code - zp for every 8-bit code, from the lowest up. A *step* is one unit of `scale`."""
        return np.arange(256, dtype=np.int32) + (int(self.dtype.limits[0]) - self.zp)

    @property
    def ends(self) -> Array:
        """The real values of the lowest and the highest code."""
        return self.scale * (np.array(self.dtype.limits, np.float32) - self.zp)

    def codes(self, steps: Array) -> Array:
        """The codes for whole numbers of `steps`, saturated."""
        return np.clip(steps.astype(np.float64) + self.zp, *self.dtype.limits).astype(np.int64)

    def table(self, steps: Array) -> Lookup:
        """The table that gives the codes for `steps`."""
        return Lookup.of(table=self.codes(steps), dtype=self.dtype)


#: Makes a function's table, given the codings of its input and of its output.
Tabulator: TypeAlias = Callable[[Coding, Coding], Lookup]


def round_away(x: Array) -> Array:
    """Round float32 values on the host to whole numbers, with ties away from zero."""
    return np.copysign(np.floor(np.abs(x, dtype=np.float64) + 0.5), x)


def _in_float32(function: Callable[[float], float], x: Array) -> Array:
    """`function` correctly rounded to float32. NumPy's own float32 forms vary with the CPU."""
    return np.array([function(each) for each in x.tolist()]).astype(np.float32)


def _exp_float32(x: Array) -> Array:
    return _in_float32(math.exp, np.minimum(x, 100))  # still overflows float32, but not math.exp


@dataclass(frozen=True)
class _Tabulated:
    """A decorator that turns a function of float32 values into a Tabulator."""

    function: Callable[[Array], Array]

    def __call__(self, x: Coding, y: Coding) -> Lookup:
        with np.errstate(all="ignore"):
            steps = self.function(x.scale * x.steps.astype(np.float32)) * (np.float32(1) / y.scale)
        return y.table(round_away(steps))


@_Tabulated
def sigmoid(x: Array) -> Array:
    return 1 / (1 + _exp_float32(-x))


@_Tabulated
def tanh(x: Array) -> Array:
    return _in_float32(math.tanh, x)


@_Tabulated
def elu(x: Array) -> Array:
    return np.where(x < 0, _in_float32(math.expm1, np.minimum(x, 0)), x)


@_Tabulated
def gelu_erf(x: Array) -> Array:
    return 0.5 * x * _in_float32(math.erfc, x * -math.sqrt(0.5))


@_Tabulated
def gelu_tanh(x: Array) -> Array:
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    return 0.5 * x * (1 + _in_float32(math.tanh, inner))


@_Tabulated
def log(x: Array) -> Array:
    return _in_float32(lambda each: math.log(each) if each > 0 else -math.inf, x)


exp = _Tabulated(_exp_float32)


def sqrt(x: Coding, y: Coding) -> Lookup:
    return y.table(sqrt_steps(x.scale, x.steps, y))


def sqrt_steps(scale: np.float32, steps: Array, y: Coding) -> Array:
    """TFLite's square root, which truncates."""
    return np.trunc(np.sqrt(scale * np.maximum(steps, 0).astype(np.float32)) / y.scale)


def recoding(x: Coding, y: Coding) -> Lookup:
    """The table that changes only the coding, as TFLite does when it concatenates uint8 tensors."""
    ratio = x.scale * (np.float32(1) / y.scale)
    return y.table(round_away((x.steps + x.zp).astype(np.float32) * ratio + -x.zp * ratio))


def hard_swish(x: Coding, y: Coding) -> Lookup:
    """TFLite's hard-swish, x * gate, in 16-bit fixed point.

    x / 3 is saturated to [-1, 1] with 15 fraction bits, and then mapped to a gate in [0, 1].
    """

    def split_to_int16(scale: np.float32) -> tuple[int, int]:
        multiplier, shift, _ = split_scale(scale, "double")
        return min((int(multiplier) + (1 << 15)) >> 16, 32767), int(np.asarray(shift))

    def product(a: Array, b: int) -> Array:
        return (a * b + (1 << 14)) >> 15

    def shifted(a: Array, left: int) -> Array:
        if left < 0:
            return _shift_right(a, -left)
        return np.clip(a.astype(np.int64) << left, -32768, 32767).astype(np.int32)

    fine, fine_scale = x.steps * 128, x.scale / np.float32(128)
    multiplier, shift = split_to_int16(fine_scale / np.float32(3 / 32768))
    gate = product(shifted(fine, max(shift - 1, 0)), multiplier)
    gate = (shifted(gate, min(shift, 1)) + (1 << 15)) >> 1
    multiplier, shift = split_to_int16(fine_scale / y.scale)
    gated = np.trunc(gate * product(fine, multiplier) / (1 << 15)).astype(np.int32)
    return y.table(shifted(gated, shift))


def inverse_sqrt(x: Coding, y: Coding) -> Lookup:
    """TFLite's 1 / sqrt(x), in fixed point. At and below zero it gives the highest code."""
    multiplier, shift = inverse_root(HOST, np.maximum(x.steps, 1))
    inverse = rescale(HOST, "double", np.ones_like(shift), multiplier, shift + 20)
    steps = _scaled(inverse, 2.0**-20 / float(np.sqrt(x.scale) * y.scale))
    return y.table(np.where(x.steps > 0, steps, INT32_MAX))


def softmax_weights(scale: float) -> Lookup:
    """exp(-scale * gap) with 31 fraction bits, where gap is a row's largest code minus a code."""
    multiplier, shift, _ = split_scale(min(scale * 2.0**26, INT32_MAX) / 4, "double")
    left, gaps = int(np.asarray(shift)) + 2, np.arange(256, dtype=np.int32)
    exponents = rescale(HOST, "double", -gaps, multiplier, np.int32(left))
    is_near = gaps <= math.ldexp(31, 26 - left)
    return Lookup.of(table=np.where(is_near, _exp(exponents, 26), 0), dtype=DType.int32)


def fixed_point_sigmoid(x: Coding, y: Coding) -> Lookup:
    """gemmlowp's logistic function, which tflite-micro has in place of a float32 table."""
    upper = doubled(HOST, _invert_one_plus(_exp(_negative_magnitudes(x), 27)))
    return y.table(_shift_right(np.where(x.steps < 0, INT32_MAX - upper, upper), 23))


def fixed_point_tanh(x: Coding, y: Coding) -> Lookup:
    """gemmlowp's tanh, which tflite-micro has in place of a float32 table."""
    quarter = _invert_one_plus(_exp(_negative_magnitudes(x), 26)) - (1 << 29)
    return y.table(np.sign(x.steps) * _shift_right(doubled(HOST, doubled(HOST, quarter)), 24))


def _negative_magnitudes(x: Coding) -> Array:
    """-|x| for each code, with 27 fraction bits."""
    return -np.abs(_scaled(x.steps, float(x.scale) * 2.0**27).clip(-INT32_MAX))


def _invert_one_plus(x: Array) -> Array:
    """2 / (1 + x) with 29 fraction bits, for x in [0, 1] with 31."""
    return invert_fraction(HOST, (x >> 1) + (1 << 30))


def _exp(x: Array, fraction_bits: int) -> Array:
    """gemmlowp's exp(x) with 31 fraction bits, for x <= 0 with `fraction_bits`.

    Write x = rest - q, where rest is in [-1/4, 0) and q is a multiple of 1/4. With t = rest + 1/8:

        exp(rest) = exp(-1/8) * (1 + t + t**2 / 2 + t**3 / 6 + t**4 / 24)

    exp(-q) is the product of one factor from EXP_OF_BITS for each bit that is set in q.
    """
    quarter = 1 << (fraction_bits - 2)
    rest = (x & (quarter - 1)) - quarter
    t = (rest << (31 - fraction_bits)) + (1 << 28)
    square = times(HOST, t, t)
    higher = _shift_right(times(HOST, square, square), 2) + times(HOST, square, t)
    series = t + _shift_right(times(HOST, higher, 715827883) + square, 1)  # 1/3
    result = 1895147668 + times(HOST, series, 1895147668)  # exp(-1/8)
    for bit, factor in enumerate(EXP_OF_BITS):
        is_set = ((rest - x) >> (fraction_bits - 2 + bit)) & 1
        result = np.where(is_set, times(HOST, result, factor), result)
    return np.where(x == 0, INT32_MAX, result)


def _scaled(x: Array, scale: float) -> Array:
    return rescale(HOST, "double", x, *split_scale(scale, "double")[:2])


def _shift_right(x: Array, count: int) -> Array:
    return shift_right(HOST, x, np.int32(count), ties_away=True)
