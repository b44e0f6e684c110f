"""The error function and the normal distribution in float32, each from one exponential.

The portable forms have two branches, which keeps gradients finite. A formula needs no gradient, and
would have to evaluate both. Coefficients are minimax fits, lowest power first.
"""

from __future__ import annotations

from ..framework import Array, Namespace
from ..framework.emulation import polynomial

# log(erfc(x)) / x for x up to 4, from where erf rounds to 1. It leaves erf within 2 last places.
_LOG_ERFC_OVER_X = (
    -1.12837921, -0.63661649, -0.102814453, 0.0193218316, -0.000205872915, -0.00125163697,
    0.000380962976, -4.07029211e-05,
)  # fmt: skip
# log2(normal_cdf(-x)) for x up to 5.75, and it falls on beyond that. The power is within 4e-8.
_LOG2_NORMAL_TAIL = (
    -0.999999905, -1.15111024, -0.459161511, -0.0526554008, 0.00731839126, -0.000348616523,
    -9.32282461e-05, 1.90846745e-05, -1.11742798e-06,
)  # fmt: skip


def erf(xp: Namespace, x: Array) -> Array:
    size = xp.minimum(xp.abs(x), 4.0)
    return xp.copysign(xp.expm1(size * polynomial(xp, size, _LOG_ERFC_OVER_X)), x)


def normal_cdf(xp: Namespace, x: Array) -> Array:
    tail = xp.exp2_of_negative(polynomial(xp, xp.abs(x), _LOG2_NORMAL_TAIL))
    return xp.where(x < 0.0, tail, 1.0 - tail)
