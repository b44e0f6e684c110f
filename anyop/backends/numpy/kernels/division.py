"""Floor division and remainders, with NumPy's bits."""

from __future__ import annotations

import math

from ....framework import DType, Kind
from ..native.ir import Register

#: A quotient of two float32 that is below 2 to this power has an exact floor in float64.
_QUOTIENT_BITS = 24
_LARGEST_SHIFT = 11 * _QUOTIENT_BITS  # the whole range of float32 is 277 bits


def floor_divide(a: Register, b: Register) -> Register:
    """For integers; 0 where b is 0. Vector units divide only floats, which do if they are wide."""
    f, divisor = a.f, b.equals(0).where(1, b)
    if a.dtype.kind is Kind.SIGNED:
        is_negation = b.equals(-1)  # which may overflow, and then has to wrap
        a, divisor = is_negation.where(~a + 1, a), is_negation.where(1, divisor)
    if a.dtype.bits <= 32:
        real = DType.float32 if a.dtype.bits <= 16 else DType.float64
        quotient = f.math("floor", a.to(real) / divisor.to(real)).to(a.dtype)
    elif a.dtype.kind is Kind.SIGNED:
        truncated = f.value(f"sdiv {a}, {divisor.name}", a.dtype, a.lanes)
        was_rounded_up = (truncated * divisor).differs(a) & ((a ^ divisor) < 0)
        quotient = truncated - was_rounded_up.to(a.dtype)
    else:
        quotient = a // divisor
    return b.equals(0).where(0, quotient)


def integer_remainder(a: Register, b: Register) -> Register:
    return b.equals(0).where(0, a - floor_divide(a, b) * b)


def float32_remainder(a: Register, b: Register) -> Register:
    """With the sign of b. It is long division of the magnitudes, and mostly takes one digit."""
    f = a.f
    left, divisor = (f.math("fabs", each).to(DType.float64) for each in (a, b))
    is_long = left >= divisor * 2.0**_QUOTIENT_BITS
    digits = is_long.any().where(f.constant(_LARGEST_SHIFT // _QUOTIENT_BITS + 1), 1)
    unit = divisor * is_long.any().where(f.constant(2.0**_LARGEST_SHIFT, divisor.dtype), 1)
    with f.loop(0, digits, carry=[left, unit]) as division:
        left, unit = division.carried
        left = (left < unit).where(left, left - f.math("floor", left / unit) * unit)
        division.carried = [left, unit * 2.0**-_QUOTIENT_BITS]
    left = division.carried[0].to(a.dtype)
    crosses = left.differs(0) & ((a < 0) ^ (b < 0))
    magnitude = crosses.where(f.math("fabs", b) - left, left)
    return b.equals(0).where(math.nan, f.math("copysign", magnitude, b))
