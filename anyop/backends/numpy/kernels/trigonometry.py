"""Circular functions and their inverses on float32 vectors, to a few units in the last place."""

from __future__ import annotations

import math

from ....framework import DType
from ..native.ir import Register
from .transcendental import polynomial

# Taylor series in the square, lowest power first: of (sin(r) / r - 1) / r^2 and cos(r) for
# |r| <= 0.85, and of (atan(t) / t - 1) / t^2 for |t| <= tan(pi / 8).
_SIN = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 5)]
_COS = [(-1) ** n / math.factorial(2 * n) for n in range(6)]
_ATAN = [(-1) ** n / (2 * n + 1) for n in range(1, 9)]

#: The first 232 bits of 2 / pi, in pieces whose products with a float32 are exact in float64.
_DIGITS, _PIECE_BITS = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163ABDE, 29
_PIECES = [
    math.ldexp(_DIGITS >> (232 - end) & (2**_PIECE_BITS - 1), -end)
    for end in range(_PIECE_BITS, 233, _PIECE_BITS)
]
_HUGE = 2.0**24  # below this, one piece and the sum of the others are enough


def _quarter_turns(x: Register) -> tuple[Register, Register]:
    """n and a small r, such that x = n * pi / 2 + r but for whole turns."""
    f, wide = x.f, x.to(DType.float64)
    first = wide * _PIECES[0]
    whole = f.math("roundeven", first)
    part = f.math("fmuladd", wide, math.fsum(_PIECES[1:]), first - whole)
    is_huge = f.math("fabs", x) >= _HUGE
    with f.loop(0, is_huge.any().to(DType.int64), carry=[whole, part]) as at_most_once:
        pairs = zip(_quarter_turns_of_any(wide), at_most_once.carried, strict=True)
        at_most_once.carried = [is_huge.where(exact, quick) for exact, quick in pairs]
    whole, part = at_most_once.carried
    n = f.value(f"freeze {whole.to(DType.int32)}", DType.int32, x.lanes)  # it may be NaN
    return n, (part * (math.pi / 2)).to(x.dtype)


def _quarter_turns_of_any(x: Register) -> tuple[Register, Register]:
    """The whole number and the rest. Each piece's whole turns are dropped before it is added."""
    f = x.f
    whole = part = f.constant(0, x.dtype, x.lanes)
    for piece in _PIECES:
        product = x * piece
        part += product - f.math("roundeven", product * 0.25) * 4
        carried = f.math("roundeven", part)
        whole, part = whole + carried, part - carried
    return whole, part


def _sine(n: Register, r: Register) -> Register:
    """sin(n * pi / 2 + r)"""
    sine = r * r.f.math("fmuladd", r * r, polynomial(r * r, _SIN), 1)
    value = (n & 1).equals(0).where(sine, polynomial(r * r, _COS))
    return (n & 2).equals(0).where(value, value * -1)


def sin(x: Register) -> Register:
    return x.equals(0).where(x, _sine(*_quarter_turns(x)))


def cos(x: Register) -> Register:
    n, r = _quarter_turns(x)
    return _sine(n + 1, r)


def tan(x: Register) -> Register:
    n, r = _quarter_turns(x)
    return x.equals(0).where(x, _sine(n, r) / _sine(n + 1, r))


def atan2(y: Register, x: Register) -> Register:
    """The angle in the first eighth of the circle, mirrored to where the point lies."""
    f = x.f
    across, up = f.math("fabs", x), f.math("fabs", y)
    is_steep = up > across
    short, long = is_steep.where(across, up), is_steep.where(up, across)
    slope = short.equals(long).where(long.differs(0).to(x.dtype), short / long)  # 0/0 and inf/inf
    is_past_half = slope > math.tan(math.pi / 8)
    t = is_past_half.where((slope - 1) / (slope + 1), slope)
    angle = f.math("fmuladd", t * (t * t), polynomial(t * t, _ATAN), t)
    angle = is_past_half.where(angle + math.pi / 4, angle)
    angle = is_steep.where(angle * -1 + math.pi / 2, angle)
    angle = (x.bits_as(DType.int32) < 0).where(angle * -1 + math.pi, angle)
    return f.math("copysign", angle, y)


def atan(x: Register) -> Register:
    return atan2(x, x.f.constant(1, x.dtype, x.lanes))


def asin(x: Register) -> Register:
    return atan2(x, _other_side(x))


def acos(x: Register) -> Register:
    return atan2(_other_side(x), x)


def _other_side(x: Register) -> Register:
    """sqrt(1 - x^2), with its digits next to 1."""
    return x.f.math("sqrt", (x * -1 + 1) * (x + 1))
