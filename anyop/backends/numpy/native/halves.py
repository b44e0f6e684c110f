"""Conversions between float32 and the half types, which a register holds only as their bits."""

from __future__ import annotations

import math

from ....framework import DType
from .ir import Register, type_name
from .target import Target

_SIGN, _EXPONENT = 0x80000000, 0x7F800000  # of a float32
_DROPPED_BITS = 13  # by which float16's fraction is shorter than float32's
_REBIAS = 2.0 ** (127 - 15)  # moves a float16's exponent field to float32's


def widened(x: Register, target: Target) -> Register:
    """Half values as float32, which holds them exactly."""
    if x.dtype is DType.float16 and target.converts_float16:
        half = _half_type(x)
        as_half = x.f.pure(f"bitcast {x} to {half}")
        wide = type_name(DType.float32, x.lanes)
        return x.f.value(f"fpext {half} {as_half} to {wide}", DType.float32, x.lanes)
    upper = x.bits_as(DType.uint16).to(DType.uint32) << 16
    if x.dtype is DType.bfloat16:
        return upper.bits_as(DType.float32)
    fields = (upper & ~_SIGN) >> (16 - _DROPPED_BITS)
    magnitude = fields.bits_as(DType.float32) * _REBIAS
    bits = magnitude.bits_as(DType.uint32) | (upper & _SIGN)
    is_finite = magnitude <= DType.float16.limits[1]
    return is_finite.where(bits, bits | _EXPONENT).bits_as(DType.float32)


def narrowed(x: Register, dtype: DType, target: Target) -> Register:
    """The nearest value of `dtype` to a float32, with ties to even."""
    if dtype is DType.float16 and target.converts_float16:
        half = _half_type(x)
        as_half = x.f.pure(f"fptrunc {x} to {half}")
        return x.f.value(f"bitcast {half} {as_half} to {type_name(dtype, x.lanes)}", dtype, x.lanes)
    bits = x.bits_as(DType.uint32)
    if dtype is DType.bfloat16:
        # Adding just under half a step, or half after an odd last bit, carries when it should.
        upper = x.equals(x).where(bits + (((bits >> 16) & 1) + 0x7FFF), bits | 0x400000) >> 16
    else:
        magnitude = _rounded_to_float16(x.f.math("fabs", x)) * (1 / _REBIAS)
        fields = (magnitude.bits_as(DType.uint32) >> _DROPPED_BITS) & 0x7FFF
        upper = fields | ((bits & _SIGN) >> 16)
    return upper.to(DType.uint16).bits_as(dtype)


def _rounded_to_float16(magnitude: Register) -> Register:
    """Adding a power of two whose last place is the float16's does the rounding."""
    power = (magnitude.bits_as(DType.uint32) & _EXPONENT).bits_as(DType.float32)
    large = power.greater(2.0**-14).lesser(2.0**16) * 2.0**_DROPPED_BITS
    rounded = (magnitude + large) - large
    return (rounded > DType.float16.limits[1]).where(math.inf, rounded)


def _half_type(x: Register) -> str:
    return f"<{x.lanes} x half>" if x.lanes else "half"
