"""The way from int64 sums back to codes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...framework import DType
from ...ops.integer_wide import RequantizeWide
from . import Call, Data, Draw, Fixed, Sized, cases, edges, oracle, sized
from .integer import nearest


def _rescaled(rounding: str, total: int, multiplier: Any, shift: int) -> int:
    if rounding == "f64":
        return nearest(*(float(total) * float(multiplier)).as_integer_ratio(), away=True)
    short = min(nearest(int(multiplier), 2**16), 2**15 - 1)
    divisor = 2 ** (15 - min(max(int(shift), -31), 14))
    return nearest(min(max(int(total), -(2**47)), 2**47) * short, divisor)


@oracle(RequantizeWide)
def rescaled_code(
    op: RequantizeWide, sums: Any, multiplier: Any, shift: Any = None, zp: Any = None
) -> np.ndarray:
    y = np.frompyfunc(_rescaled, 4, 1)(op.rounding, sums, multiplier, 0 if shift is None else shift)
    y = np.asarray(y, np.float64) + (0 if zp is None else zp)
    ends = -np.inf if op.low is None else op.low, np.inf if op.high is None else op.high
    return np.asarray(np.clip(np.clip(y, *ends), *op.dtype.limits), np.int64)


@cases(RequantizeWide, [DType.int64])
def either_rounding(draw: Draw) -> Call:
    shape, exponent = draw.shape(), draw.choice((-8, -1, 0, 3, -20, -31))
    dtype, scales = draw.choice((DType.int16, DType.int16, DType.int8)), draw.stretchable(shape)
    reach = 2.0 ** (dtype.bits - exponent)
    sums = draw.uniform(shape, -reach, reach)
    low, high = draw.maybe(draw.integer(-99, 2)), draw.maybe(draw.integer(3, 99))
    zp = draw.maybe(draw.uniform((), -99, 99, dtype))
    multiplier = draw.uniform(scales, 2**30, 2**30 if draw.one_in(3) else 2**31 - 1, DType.int32)
    if draw.one_in(2):
        op = RequantizeWide(rounding="f64", dtype=dtype, low=low, high=high)
        return Call(op, sums, np.asarray(multiplier * 2.0 ** (exponent - 31)), None, zp)
    shift = draw.uniform(scales, exponent - 1, exponent, DType.int32)
    return Call(RequantizeWide(dtype=dtype, low=low, high=high), sums, multiplier, shift, zp)


@sized(RequantizeWide, [DType.int64])
def many_sums(draw: Sized) -> Call:
    shape = draw.shape()
    per_scale = draw.stretchable(shape)
    return Call(
        RequantizeWide(dtype=DType.int16),
        draw.uniform(shape, -(2**34), 2**34),
        draw.uniform(per_scale, 2**30, 2**31 - 1, DType.int32),
        draw.uniform(per_scale, -21, -20, DType.int32),
        draw.maybe(draw.uniform(per_scale, -99, 99, DType.int16)),
    )


@edges(RequantizeWide)
def ties(data: Data) -> dict[str, Call]:
    sums = np.array([*range(-20, 20), -(2**62), 2**62], np.int64)
    quarter, largest, shift = (Fixed(np.array(n, np.int32)) for n in (2**30, 2**31 - 1, -1))
    return {
        "single": Call(RequantizeWide(), sums, quarter, shift),
        "largest multiplier": Call(RequantizeWide(), sums + 20_000, largest, shift),
        "f64": Call(RequantizeWide(rounding="f64"), sums, Fixed(np.array(0.25))),
    }
