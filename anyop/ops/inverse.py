"""Reciprocals and inverse square roots in fixed point, step for step as gemmlowp has them."""

from __future__ import annotations

from typing import Literal

from ..framework import Array, DType, Namespace, TensorType, op
from ..framework.errors import DTypeError
from .elementwise import Elementwise

INT32_MAX = 2**31 - 1


@op
class FixedPointInverse(Elementwise):
    """1 / x, or 1 / sqrt(x) with `root`, for int32 x. Values below 1 are taken as 1.

    The inverse is about multiplier * 2**(shift - 31), the form in which Requantize takes a scale,
    and `part` says which of the two numbers the op gives. Quantised softmax, division and L2
    normalisation use it for scales that depend on the data.
    """

    part: Literal["multiplier", "shift"] = "multiplier"
    root: bool = False

    def result_dtype(self, x: TensorType) -> DType:
        if x.dtype is not DType.int32:
            raise DTypeError(f"x must be int32, not {x.dtype}")
        return x.dtype

    def compute(self, xp: Namespace, x: Array) -> Array:
        multiplier, shift = (inverse_root if self.root else reciprocal)(xp, xp.maximum(x, 1))
        return multiplier if self.part == "multiplier" else shift


def times(xp: Namespace, a: Array, b: Array) -> Array:
    """The rounded product, with 31 fraction bits fewer than a and b have together."""
    b = xp.filled((), b, a) if isinstance(b, int) else b
    return xp.multiply_q31(a, b, rounds=True)


def headroom(xp: Namespace, x: Array) -> Array:
    """How far a positive int32 can be shifted left without overflow, found by binary search."""
    count = x * 0
    for step in 16, 8, 4, 2, 1:
        count = xp.where((x << count) < (1 << (31 - step)), count + step, count)
    return count


def invert_fraction(xp: Namespace, x: Array) -> Array:
    """1 / x with 29 fraction bits, for x in [1/2, 1] with 31.

    It takes three Newton steps, e += e * (1 - x * e). The product of two numbers with 29 fraction
    bits has 27, hence the factor of 4.
    """
    estimate = 1515870810 + times(xp, x, -1010580540)  # 48/17 - 32/17 x
    for _ in range(3):
        estimate = estimate + 4 * times(xp, estimate, (1 << 29) - times(xp, x, estimate))
    return estimate


def doubled(xp: Namespace, x: Array) -> Array:
    """2 x, saturating at the top."""
    return x + xp.minimum(x, INT32_MAX - xp.maximum(x, 0))


def reciprocal(xp: Namespace, x: Array) -> tuple[Array, Array]:
    """The multiplier and the shift of 1 / x."""
    room = headroom(xp, x)
    return doubled(xp, invert_fraction(xp, x << room)), room - 30


def inverse_root(xp: Namespace, x: Array) -> tuple[Array, Array]:
    """The multiplier and the shift of 1 / sqrt(x).

    x is scaled by a power of 4, whose root is a shift. Then come five Newton steps with 28 fraction
    bits, e = 3/2 * e - x/2 * e**3. Each product loses 3 fraction bits, which the left shifts
    restore.
    """
    pairs = (headroom(xp, x) >> 1) - 1  # x * 4**pairs lies in [2**27, 2**29)
    scaled = xp.where(pairs < 0, x >> 2, x << (2 * xp.maximum(pairs, 0)))
    half = ((scaled >> 1) + 1) >> 1
    estimate = x * 0 + (1 << 28)
    for _ in range(5):
        cube = times(xp, times(xp, estimate, estimate), estimate) << 6
        estimate = (times(xp, estimate, 3 << 27) - times(xp, half, cube)) << 3
    multiplier = times(xp, estimate, 1518500250) << xp.maximum(pairs - 11, 0)  # sqrt(1/2)
    return xp.where(x < 2, INT32_MAX, multiplier), xp.minimum(pairs - 11, 0)
