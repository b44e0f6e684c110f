"""Portable forms of the primitives that take more than a line."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .deadline import check_deadline
from .dtypes import DType, FloatFormat, Kind
from .types import Array

#: One step of a scan: (state, one item of each sequence) to (new state, results).
ScanBody: TypeAlias = Callable[
    [Sequence[Array], Sequence[Array]], tuple[Sequence[Array], Sequence[Array]]
]

# Minimax fits, lowest power first: erf(x) / x in x^2 on [0, 1], and log(erfc(x)) on [1, 4].
_ERF_NEAR = (
    1.12837917, -0.376126271, 0.112836002, -0.0268544446, 0.00518953534, -0.000802084128,
    7.88911954e-05,
)  # fmt: skip
_LOG_ERFC = (
    0.000118052829, -1.12925678, -0.633840467, -0.107767788, 0.0248081551, -0.00406054922,
    0.000413275677, -1.94069951e-05,
)  # fmt: skip


def polynomial(xp: Any, x: Array, coefficients: Sequence[float]) -> Array:
    """Horner's rule, lowest power first."""
    *lower, highest = coefficients
    total: Array = highest
    for coefficient in reversed(lower):
        total = xp.multiply_add(total, x, coefficient)
    return total


def erf(xp: Any, x: Array) -> Array:
    """The error function, to a few units in the last place."""
    if DType.of(x.dtype) is DType.float64:
        return _erf_float64(xp, x)
    # Each branch sees only its own range, which keeps gradients finite.
    small = xp.minimum(xp.maximum(x, -1.0), 1.0)
    large = xp.minimum(xp.maximum(xp.abs(x), 1.0), 4.0)
    near = small * polynomial(xp, small * small, _ERF_NEAR)
    far = 1.0 - xp.exp(polynomial(xp, large, _LOG_ERFC))
    return xp.where(xp.abs(x) < 1.0, near, xp.where(x < 0.0, -far, far))


def _erf_float64(xp: Any, x: Array) -> Array:
    """A series of positive terms below 2.5, and erfc's continued fraction above."""
    small = xp.minimum(xp.maximum(x, -2.5), 2.5)
    terms = [2.0**n / math.prod(range(1, 2 * n + 2, 2)) for n in range(40)]
    near = 2.0 * small * xp.exp(-small * small) * polynomial(xp, small * small, terms)
    fraction = large = xp.minimum(xp.maximum(xp.abs(x), 2.5), 6.5)
    for n in range(40, 0, -1):
        fraction = large + (n / 2) / fraction
    far = 1.0 - xp.exp(-large * large) / (fraction * math.sqrt(math.pi))
    return xp.where(xp.abs(x) < 2.5, near / math.sqrt(math.pi), xp.where(x < 0.0, -far, far))


def round_float(xp: Any, x: Array, target: FloatFormat) -> Array:
    """The nearest value of a narrow float type, ties to even, held in the dtype of `x`."""
    magnitude = xp.minimum(xp.maximum(xp.abs(x), 2.0**target.min_exponent), target.largest)
    # log2 errs only next to a power of two, and either exponent then rounds to that power.
    power = 2.0 ** xp.floor(xp.log2(magnitude))
    # Their quotient, the step between values, may be subnormal, which some devices take for zero.
    steps = 2.0**target.fraction_bits
    rounded = xp.round(x / power * steps) / steps * power
    rounded = xp.where(rounded > target.largest, target.overflow, rounded)
    rounded = xp.where(rounded < -target.largest, -target.overflow, rounded)
    if target.is_positive:
        rounded = xp.where(x > 0, xp.maximum(rounded, 2.0**target.min_exponent), math.nan)
    if target.overflow == target.largest:  # a type that has no infinity or NaN
        rounded = xp.where(xp.isnan(rounded), -0.0, rounded)
    return rounded if target.signed_zero else rounded + 0.0


def wrap_integer(xp: Any, x: Array, target: DType) -> Array:
    """The low bits of 8-bit integers, read as the sub-byte type `target`."""
    low = x & ((1 << target.bits) - 1)
    sign = 1 << target.bits - 1
    return (low ^ sign) - sign if target.kind is Kind.SIGNED else low


def multiply_q31(a: Array, b: Array, rounds: bool) -> Array:
    """The high word of a doubled product, from 16-bit halves, so that no step leaves int32."""
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    carry = (a_low * (b_low >> 1) + ((a_low * (b_low & 1)) >> 1)) >> 15
    first = a_high * b_low + carry
    second = a_low * b_high + (first & 0xFFFF)
    return 2 * (a_high * b_high + (first >> 16)) + (((second >> 14) + int(rounds)) >> 1)


def scatter(xp: Any, x: Array, rows: Array, updates: Array, reduction: str) -> Array:
    """A scatter as a gather: sort the updates by row, and let each row look for its last one."""
    count = rows.shape[0]
    if count == 0:
        return xp.copy(x)
    order = xp.argsort(rows, stable=True)
    rows, updates = xp.take(rows, order), xp.take(updates, order, axis=0)
    column = (-1, *(1,) * (x.ndim - 1))
    combine = None if reduction == "none" else getattr(xp, reduction)
    span = 1
    while combine and span < count:  # each update absorbs the earlier ones of its row
        is_same = xp.reshape(rows[span:] == rows[:-span], column)
        earlier, later = updates[:-span, ...], updates[span:, ...]
        merged = xp.where(is_same, combine(earlier, later), later)
        updates = xp.concat([updates[:span, ...], merged], axis=0)
        span *= 2
    wanted = xp.arange(x.shape[0], dtype=rows.dtype, device=xp.device)
    last = xp.maximum(xp.searchsorted(rows, wanted, side="right") - 1, 0)
    found = xp.take(updates, last, axis=0)
    is_hit = xp.reshape(xp.take(rows, last) == wanted, column)
    return xp.where(is_hit, combine(x, found) if combine else found, x)


def scan(
    xp: Any, step: ScanBody, state: Sequence[Array], sequences: Sequence[Array]
) -> tuple[Sequence[Array], Sequence[Array]]:
    """A Python loop over the first axis."""
    rows = []
    for i in range(sequences[0].shape[0]):
        check_deadline()
        state, row = step(state, [sequence[i, ...] for sequence in sequences])
        rows.append(row)
    return state, [xp.stack(list(column)) for column in zip(*rows, strict=True)]
