"""The least and the greatest value that each line of a formula can take."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...framework import DType, Kind


class Bounds(NamedTuple):
    """A value with finite bounds is never NaN."""

    low: float = -math.inf
    high: float = math.inf

    @staticmethod
    def of_dtype(dtype: DType) -> Bounds:
        return Bounds(*dtype.limits) if dtype.kind in Kind.INTEGER else Bounds()

    @staticmethod
    def of_values(values: np.ndarray) -> Bounds:
        is_known = values.size and np.isfinite(values).all()
        return Bounds(values.min().item(), values.max().item()) if is_known else Bounds()

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def fits(self, dtype: DType) -> bool:
        least, most = dtype.limits
        return least <= self.low and self.high <= most


#: Each rises or falls with each of its arguments, so its extremes lie at their ends.
_MONOTONIC: Mapping[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "maximum": max,
    "minimum": min,
    "round": round,
    "round_to_int32": round,
    "astype": lambda x: x,
}


def bounds_of(function: str, dtype: DType, arguments: Sequence[Bounds]) -> Bounds:
    """Of a result of `dtype`. Only float32 and the integer types are followed."""
    unknown = Bounds.of_dtype(dtype)
    if function not in _MONOTONIC or any(each.magnitude == math.inf for each in arguments):
        return unknown
    if function == "divide" and arguments[1].low <= 0 <= arguments[1].high:
        return unknown
    ends = [_MONOTONIC[function](*corner) for corner in product(*arguments)]
    exact = Bounds(min(ends), max(ends))
    if dtype.kind in Kind.INTEGER:  # which a conversion truncates to, and which may wrap
        return Bounds(*map(int, exact)) if exact.fits(dtype) else unknown
    if dtype is DType.float32 and exact.magnitude <= float(np.finfo(np.float32).max):
        return Bounds(*(float(np.float32(end)) for end in exact))  # rounding keeps the order
    return unknown
