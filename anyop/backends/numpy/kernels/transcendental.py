"""Exponentials, logarithms and what is made of them, to about two units in the last place.

They take vectors of float32 or float64. LLVM's own would call the C library once for each lane.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from ....framework import DType
from ..native.ir import Register


class _Format(NamedTuple):
    """A float type, and the approximations that are good enough for it. Lowest powers are first."""

    word: DType  # the integer of its width
    fraction_bits: int
    bias: int
    exp_range: tuple[float, float]  # beyond it the exponential is 0 or infinite
    exp: Sequence[float]  # (exp(r) - 1 - r) / r^2, for |r| <= log(2) / 2
    atanh: Sequence[float]  # (atanh(s) / s - 1) / s^2 in s^2, for |s| <= 0.172


_FORMATS = {
    DType.float32: _Format(
        DType.int32,
        fraction_bits=23,
        bias=127,
        exp_range=(-104, 89),
        exp=(0.500000009, 0.166665196, 0.041666209, 0.00836882044, 0.00139503321),  # minimax
        atanh=[1 / n for n in range(3, 11, 2)],
    ),
    DType.float64: _Format(
        DType.int64,
        fraction_bits=52,
        bias=1023,
        exp_range=(-746, 710),
        exp=[1 / math.factorial(n) for n in range(2, 14)],
        atanh=[1 / n for n in range(3, 23, 2)],
    ),
}

# A minimax fit of (tanh(x) / x - 1) / x^2 in x^2, for float32 and |x| <= 5 / 8.
_TANH = (-0.333332851, 0.133315152, -0.0537451446, 0.0206552184, -0.00572162988)

# A minimax fit of 2^x, for float32 and |x| <= 1 / 2.
_EXP2 = (1, 0.693147203, 0.240226479, 0.0555033247, 0.00961843736, 0.00133988744, 0.000153533618)

# log(2) in two parts, the first so short that its product with an exponent is exact.
_LOG2_HIGH, _LOG2_LOW = 355 / 512, -2.1219444005469058e-4
#: From here on 1 + x rounds to x in either type, and x * x does not yet overflow.
_LARGE = 2.0**60


def polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    total = x.f.constant(coefficients[-1], x.dtype, x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        total = x.f.math("fmuladd", total, x, coefficient)
    return total


def _one(like: Register) -> Register:
    return like.f.constant(1, like.dtype, like.lanes)


def _reduced_exp(x: Register, dtype: DType) -> tuple[Register, Register]:
    """n and e in `dtype`, such that exp(x) = 2^n * (1 + e). x may be wider."""
    f, (low, high) = x.f, _FORMATS[dtype].exp_range
    x = (x < low).where(low, (x > high).where(high, x))
    n = f.math("roundeven", x * (1 / math.log(2)))
    r = f.math("fmuladd", n, -_LOG2_LOW, f.math("fmuladd", n, -_LOG2_HIGH, x)).to(dtype)
    return n.to(dtype), f.math("fmuladd", r * r, polynomial(r, _FORMATS[dtype].exp), r)


def _restored_exp(n: Register, e: Register) -> Register:
    """2^n * (1 + e). It is scaled in two halves, since it may overflow or be subnormal."""
    f, dtype = e.f, e.dtype
    if e.lanes == 16 and dtype is DType.float32:  # AVX-512 has an instruction for it
        every_lane, current_rounding = "i16 -1", "i32 4"
        name, operands = "llvm.x86.avx512.mask.scalef.ps.512", (e + 1, n, e, every_lane)
        return f.call(name, dtype, e.lanes, *operands, current_rounding, suffix=None)
    word, fraction_bits, bias, *_ = _FORMATS[dtype]
    # A float this large holds a whole number in its lowest bits: here, both halves' exponents.
    both = (n + (1.5 * (1 << fraction_bits) + 2 * bias)).bits_as(word)
    first = both >> 1 << fraction_bits
    second = (both << fraction_bits) - first
    return f.math("fmuladd", e, first.bits_as(dtype), first.bits_as(dtype)) * second.bits_as(dtype)


def exp(x: Register) -> Register:
    return _restored_exp(*_reduced_exp(x, x.dtype))


def exp2_of_negative(x: Register) -> Register:
    """2^x for float32 that is not positive, in fewer steps than `exp`. It flushes tiny results."""
    word, fraction_bits, bias, *_ = _FORMATS[x.dtype]
    x = (x < -bias).where(-bias, x)
    # A float this large holds a whole number in its lowest bits: here, the result's exponent.
    offset = 1.5 * (1 << fraction_bits) + bias
    rounded = x + offset
    scale = (rounded.bits_as(word) << fraction_bits).bits_as(x.dtype)
    return polynomial(x - (rounded - offset), _EXP2) * scale


def expm1(x: Register) -> Register:
    n, e = _reduced_exp(x, x.dtype)
    return n.equals(0).where(e, _restored_exp(n, e) - 1)


def log(x: Register, precision: DType | None = None) -> Register:
    """With x = 2^n * m and m near 1, log(m) = 2 * atanh((m - 1) / (m + 1)).

    That series is taken as far as `precision` needs, which by default is the type of x.
    """
    f, (word, fraction_bits, bias, *_) = x.f, _FORMATS[x.dtype]
    is_subnormal = x < 2.0 ** (1 - bias)
    bits = is_subnormal.where(x * 2.0**fraction_bits, x).bits_as(word)
    exponent = (bits - f.constant(0.5**0.5, x.dtype, x.lanes).bits_as(word)) >> fraction_bits
    m = (bits - (exponent << fraction_bits)).bits_as(x.dtype)
    n = is_subnormal.where(exponent - fraction_bits, exponent).to(DType.int32).to(x.dtype)
    s = (m - 1) / (m + 1)
    series = polynomial(s * s, _FORMATS[precision or x.dtype].atanh)
    log_m = f.math("fmuladd", s * (s * s), series, s) * 2
    result = f.math("fmuladd", n, _LOG2_HIGH, f.math("fmuladd", n, _LOG2_LOW, log_m))
    special = x.equals(0).where(-math.inf, (x < 0).where(math.nan, x))
    return ((x > 0) & (x < math.inf)).where(result, special)


def log1p(x: Register) -> Register:
    """The quotient makes up for what rounding 1 + x loses."""
    rounded = x + 1
    corrected = log(rounded) * (x / (rounded - 1))
    return (rounded.equals(1) | x.equals(math.inf)).where(x, corrected)


def power(a: Register, b: Register) -> Register:
    """For float32. The exponential magnifies the rounding of b * log|a|, so that is float64."""
    f, base = a.f, a.f.math("fabs", a)
    for count in range(2, 7):  # such an exponent is built into the code
        if b.name == f.constant(count, b.dtype, b.lanes).name:
            return reduce(operator.mul, [a] * count)
    n, e = _reduced_exp(b.to(DType.float64) * log(base.to(DType.float64), a.dtype), a.dtype)
    magnitude = (b.equals(0) | base.equals(1)).where(1, _restored_exp(n, e))
    is_whole = f.math("trunc", b).equals(b)
    is_odd = is_whole & f.math("trunc", b * 0.5).differs(b * 0.5)
    has_no_real_value = (a < 0) & (a > -math.inf) & ~is_whole
    signed = is_odd.where(f.math("copysign", magnitude, a), magnitude)
    return has_no_real_value.where(math.nan, signed)


# Hyperbolic functions


def tanh(x: Register) -> Register:
    f, magnitude = x.f, x.f.math("fabs", x)
    if x.dtype is DType.float64:
        decay = expm1(magnitude * -2)
        return f.math("copysign", decay / (decay + 2), x)
    near = f.math("fmuladd", magnitude * (x * x), polynomial(x * x, _TANH), magnitude)
    far = _one(x) - f.constant(2, x.dtype, x.lanes) / (exp(magnitude * 2) + 1)
    return f.math("copysign", (magnitude < 0.625).where(near, far), x)


def cosh(x: Register) -> Register:
    """exp|x| overflows a little sooner than half of it does, so its root is taken."""
    root = exp(x.f.math("fabs", x) * 0.5)
    half = root * 0.5 * root
    return half + x.f.constant(0.25, x.dtype, x.lanes) / half


def sinh(x: Register) -> Register:
    return tanh(x) * cosh(x)


def asinh(x: Register) -> Register:
    f, magnitude = x.f, x.f.math("fabs", x)
    excess = magnitude + x * x / (f.math("sqrt", x * x + 1) + 1)
    return f.math("copysign", _log1p_or_log_of_twice(excess, magnitude), x)


def acosh(x: Register) -> Register:
    excess = x - 1 + x.f.math("sqrt", (x - 1) * (x + 1))
    return (x < 1).where(math.nan, _log1p_or_log_of_twice(excess, x))


def _log1p_or_log_of_twice(excess: Register, x: Register) -> Register:
    """log(1 + excess), where that sum tends to 2x and would overflow on the way."""
    is_large = x > _LARGE
    return log1p(is_large.where(x, excess)) + is_large.where(_one(x) * math.log(2), 0)


def atanh(x: Register) -> Register:
    magnitude = x.f.math("fabs", x)
    return x.f.math("copysign", log1p(magnitude * 2 / (_one(x) - magnitude)) * 0.5, x)
