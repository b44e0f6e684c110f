"""Multiplying int32 by a real scale, as integer kernels do it. The arithmetic stays in int32."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...framework import Array, DType, Namespace
from ...framework.errors import InputError, UnsupportedError
from ..elementwise import clamp

#: double     gemmlowp, LiteRT's reference kernels, tflite-micro: to 31 bits with ties up, then
#:            the right shift with ties away from zero
#: double-up  ruy on x86: both steps with ties up
#: single     TFLITE_SINGLE_ROUNDING, ruy on ARM64: once, ties up
#: f64        LiteRT's reference FULLY_CONNECTED: a float64 product, ties away from zero
#: fp32       ONNX Runtime, XNNPACK: a float32 product, ties to even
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
    """The operands with which `rounding` multiplies by `scale`."""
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
        carries = multiplier == 2.0**31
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
    """a / 2**count to the nearest integer, with ties up or away from zero."""
    mask = xp.bitwise_right_shift(xp.filled((), _INT32_MAX, a), 31 - count)
    sign = xp.bitwise_right_shift(a, DType.of(a.dtype).bits - 1) if ties_away else None
    threshold = mask >> 1 if sign is None else (mask >> 1) - sign
    floor = xp.bitwise_right_shift(a, count)
    return xp.where((a & mask) > threshold, floor + 1, floor)


def require_int64(xp: Namespace, what: str) -> None:
    """Refuse a device that holds int64 in 32 bits, which does for indices but not for `what`."""
    if xp.stored_as(DType.int64) is not DType.int64:
        raise UnsupportedError(f"{what} need int64, and this device has no int64")


def _shift_left(xp: Namespace, a: Array, count: Array) -> Array:
    count = clamp(xp, count, 0, 31)
    most = xp.bitwise_right_shift(xp.filled((), _INT32_MAX, a), count)
    return clamp(xp, a, ~most, most) << count


def _round_as_float64(xp: Namespace, a: Array, head: Array, shift: Array, tail: Array) -> Array:
    """What float64 would give, on devices without it too: the 84-bit product is taken in parts."""
    a = _shift_left(xp, a, shift + 1)  # which leaves at least one bit to round away
    negative = xp.minimum(a, -a)  # unlike a magnitude, this always fits
    tail = tail << (31 - _TAIL_BITS)
    middle = ((negative * head) & _INT32_MAX) + xp.multiply_q31(negative, tail, rounds=False)
    borrow = xp.bitwise_right_shift(middle, 31)
    whole = ~(xp.multiply_q31(negative, head, rounds=False) + borrow)
    # The product's magnitude is whole + 1 - gap / 2**53. A gap above 2**30 need not be exact.
    gap = xp.minimum(middle & _INT32_MAX, 511) << _TAIL_BITS
    gap = gap + (((negative * tail) & _INT32_MAX) >> (31 - _TAIL_BITS))
    # Rounding to 53 bits closes a gap of up to half an ulp: when gap - 1 has fewer bits than whole.
    below = gap - 1
    is_closed = (gap == 0) | ((below < whole) & (below < (below ^ whole)))
    whole = whole + xp.astype(is_closed, a.dtype)
    magnitude = shift_right(xp, whole, clamp(xp, -shift, 1, 31), ties_away=False)
    return xp.where(a < 0, -magnitude, magnitude)
