"""Multiplying int32 by a real scale, as integer kernels do it. The arithmetic stays in int32.

A scale is split into `multiplier * 2**(shift - 31)`. The multiplier is a fraction from 1/2 to 1
with 31 fraction bits, and the shift is the exponent. Applying it takes a multiplication and a right
shift, and runtimes differ in how they round those two steps.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...framework import Array, DType, Namespace
from ...framework.errors import InputError, UnsupportedError
from ..elementwise import clamp

#: How the product of a sum and a scale is rounded, and which runtimes do it that way.
#: double     Twice: the multiplication with ties up, then the right shift with ties away from
#:            zero (gemmlowp, LiteRT's reference kernels, tflite-micro).
#: double-up  Twice, both times with ties up (ruy on x86).
#: single     Once, with ties up (TFLITE_SINGLE_ROUNDING, ruy on ARM64).
#: f64        A float64 product, with ties away from zero (LiteRT's reference FULLY_CONNECTED).
#: fp32       A float32 product, with ties to even (ONNX Runtime, XNNPACK).
Rounding: TypeAlias = Literal["double", "double-up", "single", "f64", "fp32"]

#: exp(-2**k) with 31 fraction bits, for k from -2 up.
EXP_OF_BITS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)

_INT32_MAX = 2**31 - 1
_TAIL_BITS = 22  # float64 has 53 significant bits, and the multiplier holds 31


class Scale(NamedTuple):
    """A real scale as the operands of Requantize."""

    multiplier: np.ndarray
    shift: np.ndarray | None = None
    tail: np.ndarray | None = None


def split_scale(scale: ArrayLike, rounding: Rounding) -> Scale:
    """Split a real scale into the operands that Requantize takes for `rounding`.

    "fp32" keeps the scale as a float32. "f64" keeps all 53 bits of its fraction, 31 in the
    multiplier and 22 in the tail. The others round the fraction to 31 bits. Except with "fp32", a
    scale below 2**-32 becomes zero.
    """
    real = np.asarray(scale, np.float64)
    if rounding == "fp32":
        return Scale(real.astype(np.float32))
    if not np.all(np.abs(real) < 2.0**30) or (rounding == "f64" and np.any(real < 0)):
        least = "0" if rounding == "f64" else "-2**30"
        raise InputError(f"rounding={rounding!r} needs scales from {least} to 2**30, not {real}")
    fraction, shift = np.frexp(real)
    if rounding == "f64":
        multiplier, tail = np.divmod(np.ldexp(fraction, 53), 2.0**_TAIL_BITS)
        parts = [multiplier, shift, tail]
    else:
        multiplier = np.trunc(np.ldexp(fraction, 31) + np.copysign(0.5, fraction))
        carries = multiplier == 2.0**31  # the fraction rounded up to 1, which int32 cannot hold
        parts = [np.where(carries, 2.0**30, multiplier), shift + carries]
    return Scale(*(np.where(parts[1] < -31, 0, part).astype(np.int32) for part in parts))


def rescale(
    xp: Namespace, rounding: Rounding, a: Array, multiplier: Array, shift: Array, tail: Array = None
) -> Array:
    """a * multiplier * 2**(shift - 31), rounded. A left shift that overflows saturates."""
    multiplier = xp.where(shift < -31, 0, multiplier)
    if rounding == "f64":
        return _round_as_float64(xp, a, multiplier, shift, tail)
    right = clamp(xp, -shift, 0, 31)
    high = xp.multiply_q31(_shift_left(xp, a, shift), multiplier, rounds=True)
    if rounding == "single":
        floor = xp.multiply_q31(a, multiplier, rounds=False)
        return xp.where(shift < 0, shift_right(xp, floor, right, ties_away=False), high)
    return shift_right(xp, high, right, ties_away=rounding == "double")


def shift_right(xp: Namespace, a: Array, count: Array, *, ties_away: bool) -> Array:
    """a / 2**count to the nearest integer, with ties up or away from zero.

    The result is the floor, plus 1 if the bits that are shifted out reach a half. For ties away
    from zero, those of a negative number must exceed a half, so its threshold is 1 higher.
    """
    mask = xp.bitwise_right_shift(xp.filled((), _INT32_MAX, a), 31 - count)
    sign = xp.bitwise_right_shift(a, DType.of(a.dtype).bits - 1) if ties_away else None  # 0 or -1
    threshold = mask >> 1 if sign is None else (mask >> 1) - sign
    floor = xp.bitwise_right_shift(a, count)
    return xp.where((a & mask) > threshold, floor + 1, floor)


def require_int64(xp: Namespace, what: str) -> None:
    """Raise if the device stores int64 in 32 bits. That is enough for indices, but not `what`."""
    if xp.stored_as(DType.int64) is not DType.int64:
        raise UnsupportedError(f"{what} need int64, and this device has no int64")


def _shift_left(xp: Namespace, a: Array, count: Array) -> Array:
    """a << count, saturating. A negative count leaves `a` as it is."""
    count = clamp(xp, count, 0, 31)
    most = xp.bitwise_right_shift(xp.filled((), _INT32_MAX, a), count)
    return clamp(xp, a, ~most, most) << count


def _round_as_float64(xp: Namespace, a: Array, head: Array, shift: Array, tail: Array) -> Array:
    """round(a * scale) exactly as float64 would give it, but computed in int32.

    The scale is m * 2**shift, where the 53-bit fraction m is split into `head` and `tail`. Once the
    tail is shifted up to 31 bits, m = head / 2**31 + tail / 2**62. With n = -|a|, write each
    product as its high part and its low 31 bits:

        n * head = H * 2**31 + L
        n * tail = T * 2**31 + R
        n * m    = H + (L + T) / 2**31 + R / 2**62

    L + T is `middle`. If it is negative it borrows 1 from H, and what remains is the fractional
    part of n * m. Call that gap / 2**53, so that |a| * m = whole + 1 - gap / 2**53.

    The final right shift drops at least one bit, so it needs only the whole part of the float64
    product. That is whole + 1 if rounding to 53 bits closes the gap, and `whole` otherwise.
    """
    a = _shift_left(xp, a, shift + 1)  # so that the final right shift is at least 1
    negative = xp.minimum(a, -a)  # -|a| always fits int32, while |a| may not
    tail = tail << (31 - _TAIL_BITS)
    middle = ((negative * head) & _INT32_MAX) + xp.multiply_q31(negative, tail, rounds=False)
    borrow = xp.bitwise_right_shift(middle, 31)
    whole = ~(xp.multiply_q31(negative, head, rounds=False) + borrow)
    # A gap above 2**30 is never closed, so it is capped to fit int32.
    gap = xp.minimum(middle & _INT32_MAX, 511) << _TAIL_BITS
    gap = gap + (((negative * tail) & _INT32_MAX) >> (31 - _TAIL_BITS))
    # Rounding closes a gap of up to half an ulp, which is 2**(bits of whole - 1) in these units. So
    # it closes when gap - 1 has fewer bits than whole, which the two comparisons test.
    below = gap - 1
    is_closed = (gap == 0) | ((below < whole) & (below < (below ^ whole)))
    whole = whole + xp.astype(is_closed, a.dtype)
    magnitude = shift_right(xp, whole, clamp(xp, -shift, 1, 31), ties_away=False)
    return xp.where(a < 0, -magnitude, magnitude)
