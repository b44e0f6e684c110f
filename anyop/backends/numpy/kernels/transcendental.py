"""exp, log and tanh on float32 vectors, to about two units in the last place.

LLVM's own would call the C library once for each lane.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....framework import DType
from ..native.ir import Register

# Lowest power first. Minimax fits of (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2, and of
# (tanh(x) / x - 1) / x^2 in x^2 for |x| <= 5 / 8; then the series of (atanh(s) / s - 1) / s^2.
_EXP = (0.500000009, 0.166665196, 0.041666209, 0.00836882044, 0.00139503321)
_TANH = (-0.333332851, 0.133315152, -0.0537451446, 0.0206552184, -0.00572162988)
_ATANH = (1 / 3, 1 / 5, 1 / 7, 1 / 9)

# log(2) in two parts, the first so short that its product with an exponent is exact.
_LOG2_HIGH = 355 / 512
_LOG2_LOW = math.log(2) - _LOG2_HIGH
_FRACTION_BITS, _BIAS = 23, 127


def _polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    total = x.f.constant(coefficients[-1], x.dtype, x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        total = x.f.math("fmuladd", total, x, coefficient)
    return total


def _reduced_exp(x: Register) -> tuple[Register, Register]:
    """n and e, such that exp(x) = 2^n * (1 + e)."""
    f = x.f
    x = (x < -104).where(-104, (x > 89).where(89, x))  # beyond these it is 0 and inf anyway
    n = f.math("roundeven", x * (1 / math.log(2)))
    r = f.math("fmuladd", n, -_LOG2_LOW, f.math("fmuladd", n, -_LOG2_HIGH, x))
    return n, f.math("fmuladd", r * r, _polynomial(r, _EXP), r)


def _times_power_of_two(x: Register, n: Register) -> Register:
    """Rounded once, even where the result overflows or is subnormal."""
    if x.lanes == 16:  # AVX-512 has an instruction for it
        every_lane, current_rounding = "i16 -1", "i32 4"
        name, operands = "llvm.x86.avx512.mask.scalef.ps.512", (x, n, x, every_lane)
        return x.f.call(name, x.dtype, x.lanes, *operands, current_rounding, suffix=None)
    whole = x.f.value(f"freeze {n.to(DType.int32)}", DType.int32, n.lanes)  # n may be NaN
    for part in (whole >> 1, whole - (whole >> 1)):
        x = x * ((part + _BIAS) << _FRACTION_BITS).bits_as(DType.float32)
    return x


def exp(x: Register) -> Register:
    n, e = _reduced_exp(x)
    return _times_power_of_two(e + 1, n)


def expm1(x: Register) -> Register:
    n, e = _reduced_exp(x)
    return n.equals(0).where(e, _times_power_of_two(e + 1, n) - 1)


def tanh(x: Register) -> Register:
    f = x.f
    magnitude = f.math("fabs", x)
    near = f.math("fmuladd", magnitude * (x * x), _polynomial(x * x, _TANH), magnitude)
    one, two = (f.constant(value, x.dtype, x.lanes) for value in (1, 2))
    far = one - two / (exp(magnitude * 2) + 1)
    return f.math("copysign", (magnitude < 0.625).where(near, far), x)


def log(x: Register) -> Register:
    """With x = 2^n * m and m near 1, log(m) = 2 * atanh((m - 1) / (m + 1))."""
    f = x.f
    is_subnormal = x < 2.0 ** (1 - _BIAS)
    bits = is_subnormal.where(x * 2.0**_FRACTION_BITS, x).bits_as(DType.int32)
    exponent = (
        bits - f.constant(0.5**0.5, x.dtype, x.lanes).bits_as(DType.int32)
    ) >> _FRACTION_BITS
    m = (bits - (exponent << _FRACTION_BITS)).bits_as(x.dtype)
    n = is_subnormal.where(exponent - _FRACTION_BITS, exponent).to(x.dtype)
    s = (m - 1) / (m + 1)
    log_m = f.math("fmuladd", s * (s * s), _polynomial(s * s, _ATANH), s) * 2
    result = f.math("fmuladd", n, _LOG2_HIGH, f.math("fmuladd", n, _LOG2_LOW, log_m))
    special = x.equals(0).where(-math.inf, (x < 0).where(math.nan, x))
    return ((x > 0) & (x < math.inf)).where(result, special)


def log1p(x: Register) -> Register:
    """The quotient makes up for what rounding 1 + x loses."""
    rounded = x + 1
    corrected = log(rounded) * (x / (rounded - 1))
    return (rounded.equals(1) | x.equals(math.inf)).where(x, corrected)
