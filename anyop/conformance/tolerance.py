"""How far a result may lie from its oracle. No other file states a tolerance.

An oracle returns a plain array where the result is exact, and `Near` where rounding may differ.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from ..framework import DType, Kind

#: Steps that a library's exp, log, tanh or erf may be off, with the few operations round it.
FUNCTION_STEPS = 8.0
_KERNEL_STEPS = 256
#: In a whole graph: the steps of a tensor's largest element that regrouping may add at each node,
REGROUPING_STEPS = 4
#: and how many times the effect of noise as large as each node's tolerance a result may be off.
NOISE_MARGIN = 4


@dataclass(frozen=True)
class Near:
    """`value`, give or take `steps` epsilons of `magnitude`, `slack`, and one last rounding.

    The epsilon is that of the type in which the op computes: float32 for the half types.
    """

    value: ArrayLike
    steps: ArrayLike = FUNCTION_STEPS  # 0 is "correctly rounded"
    magnitude: ArrayLike | None = None  # of the terms that make up the value; by default its own
    slack: ArrayLike = 0.0  # infinite where any result is right
    exact_if_whole: bool = False  # nothing but sums of products, which small integers survive


def summed(
    value: ArrayLike, magnitude: ArrayLike, depth: ArrayLike, *, exact_if_whole: bool = False
) -> Near:
    """A sum, in any order, of `depth` terms whose absolute values add up to `magnitude`.

    Rounding errors of random data grow as the root of the depth. The worst case, which grows as
    the depth itself, would let TF32 through.
    """
    return Near(value, 4 + np.sqrt(depth), magnitude, exact_if_whole=exact_if_whole)


def sampled(chance: np.ndarray, trials: int) -> Near:
    """The share of `trials` in which an event of this `chance` comes about.

    By Bernstein's inequality a right generator is further off less than once in 10**10 times.
    """
    exponent = 24
    spread = np.sqrt(2 * exponent * chance * (1 - chance) / trials) + 2 * exponent / (3 * trials)
    return Near(chance, 0, slack=np.where(chance * (1 - chance) == 0, 0.0, spread))


class Expected(NamedTuple):
    """One result tensor: its dtype, its elements in a wide type, and how far each may be off."""

    dtype: DType
    value: np.ndarray
    tolerance: np.ndarray


def widen(x: np.ndarray) -> np.ndarray:
    """Floats in 64 bits, and integers in the standard type that holds them."""
    dtype = DType.of(x.dtype)
    wide = {Kind.FLOAT: DType.float64, Kind.COMPLEX: DType.complex128}
    return x.astype(wide.get(dtype.kind, dtype.carrier).numpy)


def precision(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]


def spacing(x: np.ndarray, dtype: DType) -> np.ndarray:
    """The gap between neighbouring values of `dtype` at `x`."""
    info = precision(dtype)
    size = np.fmin(np.fmax(np.abs(x), float(info.smallest_normal)), float(info.max))
    return np.asarray(np.ldexp(1.0, np.frexp(size)[1] - 1 - int(info.nmant)))


def round_to(x: ArrayLike, dtype: DType) -> np.ndarray:
    """`x` as `dtype` holds it, rounded once with ties to even, or wrapped, and widened again."""
    array = np.asarray(x)
    if dtype in (DType.float32, DType.float64):  # NumPy itself rounds to these just once
        array = array.astype(np.float64, copy=False)
    elif dtype.kind is Kind.FLOAT:
        gap = spacing(array := array.astype(np.float64), dtype)
        array = np.rint(array / gap) * gap
    elif array.dtype == object:  # Python's integers
        array = np.asarray(array % 2**64, np.uint64)
    return widen(np.asarray(array).astype(dtype.numpy))


@np.errstate(all="ignore")
def expect(
    result: Near | ArrayLike, dtype: DType, *, whole: bool = False, inherited: ArrayLike = 0.0
) -> Expected:
    """What an oracle's `result` allows.

    `whole` says that the operands are whole numbers; `inherited` is what their errors can add.
    """
    error = np.asarray(inherited)
    if dtype.kind not in Kind.INEXACT:
        value, slack = (result.value, result.slack) if isinstance(result, Near) else (result, 0.0)
        value = round_to(value, dtype)
        return Expected(dtype, value, np.broadcast_to(error + slack, value.shape))
    if not isinstance(result, Near):
        value = round_to(result, dtype)
        if error.any():
            error = np.where(error > 0, error + spacing(value, dtype), 0.0)
        return Expected(dtype, value, np.broadcast_to(error, value.shape))
    value = np.asarray(result.value).astype(widen(np.zeros(0, dtype.numpy)).dtype)
    error = error + _computing_error(result, dtype, whole) + result.slack
    tolerance = error + spacing(np.abs(value) + error, dtype) / 2
    overflows = np.abs(value) - tolerance > _overflow(dtype)
    if overflows.any():
        value = np.where(overflows, round_to(value, dtype), value)
    is_free = np.isinf(np.asarray(result.slack) + inherited)
    if not np.isfinite(tolerance + value).all():
        tolerance = np.where(np.isfinite(value), np.nan_to_num(tolerance), 0.0)
    return Expected(dtype, value, np.where(is_free, np.inf, tolerance))


def _computing_error(result: Near, dtype: DType, whole: bool) -> np.ndarray:
    info = precision(dtype.carrier)
    magnitude = np.abs(result.value if result.magnitude is None else result.magnitude)
    # The oracle computes in float64 itself, so there it errs as much as what it judges.
    steps = np.multiply(result.steps, 2 if info.bits == 64 else 1)
    if whole and result.exact_if_whole:
        steps = np.where(magnitude * float(info.eps) < 2, 0.0, steps)
    underflow = float(info.smallest_normal)
    return np.where(steps > 0, steps * (float(info.eps) * magnitude) + underflow, 0.0)


def _overflow(dtype: DType) -> float:
    """The value that infinity takes the place of: one step beyond the largest."""
    largest = float(precision(dtype).max)
    return min(largest + float(spacing(np.asarray(largest), dtype)), np.finfo(float).max)


@np.errstate(all="ignore")
def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """|a - b|, which is 0 between two NaNs, and infinite between a NaN and a number."""
    gap = np.asarray(np.abs(a * 1.0 - b))
    if a.dtype.kind in "fc" and np.isfinite(gap).all():
        return gap
    gap = np.fmin(gap, np.inf)  # which takes the place of NaN
    # The difference of 64-bit integers may vanish in float64.
    gap = gap if a.dtype.kind in "fc" else np.maximum(gap, 1.0)
    return np.where((a == b) | ((a != a) & (b != b)), 0.0, gap)


def divergence_limit(dtype: DType) -> float:
    """The error, relative to a tensor's largest element, that one kernel of a model may make.

    No oracle tells the size of the terms here, so this leaves room for deep sums, but not TF32.
    """
    if dtype.kind not in Kind.INEXACT:
        return 0.0
    return max(_KERNEL_STEPS * float(precision(dtype.carrier).eps), 2 * float(precision(dtype).eps))


@np.errstate(all="ignore")
def excess(actual: np.ndarray, expected: Expected) -> np.ndarray:
    """Each element's error as a multiple of its tolerance, so at most 1 passes.

    Both leave out the distance to the nearest value that the dtype has, which no result can
    avoid. NaN equals NaN, and the sign of a zero does not count.
    """
    dtype, value, tolerance = expected
    actual = widen(actual)
    if np.array_equal(actual, value):
        return np.zeros(value.shape)
    if dtype.kind is Kind.FLOAT:
        limit = _overflow(dtype)
        actual = np.where(np.isfinite(value), np.clip(actual, -limit, limit), actual)
    unavoidable = distance(round_to(value, dtype), value)
    unavoidable = np.where(np.isinf(unavoidable), 0.0, unavoidable)
    error = distance(actual, value) - unavoidable
    ratio = error / np.maximum(tolerance - unavoidable, 0.0)
    return np.where((error <= 0) | np.isinf(tolerance), 0.0, ratio)
