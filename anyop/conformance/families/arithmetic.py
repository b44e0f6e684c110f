"""Arithmetic, comparisons and casts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops import elementwise as ops
from . import (
    Call,
    Data,
    Draw,
    Near,
    cases,
    dtypes_of,
    edges,
    elementwise,
    oracle,
    round_to,
    spacing,
    special_values,
)


def _arithmetic(y: np.ndarray) -> Near:
    """Real results are correctly rounded. Complex ones take several roundings."""
    return Near(y, 4 if y.dtype.kind == "c" else 0)


def _whole_quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


def _divide(op: ops.Divide, a: np.ndarray, b: np.ndarray) -> Near | np.ndarray:
    if a.dtype.kind in "iu":
        return np.asarray(np.frompyfunc(_whole_quotient, 2, 1)(a, b), object)
    slack = np.where(b == 0, np.inf, 0) if a.dtype.kind == "c" else 0  # no complex infinity
    return Near(a / b, _arithmetic(a).steps, slack=slack)


def _power(op: ops.Pow, a: np.ndarray, b: np.ndarray) -> Near:
    """As exp(b * log(a)), a power magnifies the error of its logarithm."""
    return Near(a**b, 4 + np.clip(np.nan_to_num(abs(b * np.log(abs(a)))), 0, 1000))


elementwise(ops.Add, lambda op, a, b: _arithmetic(a + b))
elementwise(ops.Subtract, lambda op, a, b: _arithmetic(a - b))
elementwise(ops.Multiply, lambda op, a, b: _arithmetic(a * b))
elementwise(ops.Divide, _divide)
elementwise(ops.Pow, _power)
elementwise(ops.Maximum, lambda op, a, b: np.where((a > b) | (a != a), a, b))
elementwise(ops.Minimum, lambda op, a, b: np.where((a < b) | (a != a), a, b))
elementwise(ops.Negative, lambda op, x: -x)
elementwise(ops.Abs, lambda op, x: abs(x))
elementwise(ops.Floor, lambda op, x: np.floor(x))
elementwise(ops.Ceil, lambda op, x: np.ceil(x))
elementwise(ops.Round, lambda op, x: np.rint(x))
elementwise(ops.Sqrt, lambda op, x: Near(np.sqrt(x), 0))
elementwise(ops.Exp, lambda op, x: Near(np.exp(x)))
elementwise(ops.Log, lambda op, x: Near(np.log(x)))
elementwise(ops.Erf, lambda op, x: Near(np.vectorize(math.erf, otypes=[float])(x)))
elementwise(ops.Equal, lambda op, a, b: a == b)
elementwise(ops.Less, lambda op, a, b: a < b)
elementwise(ops.LessEqual, lambda op, a, b: a <= b)


@oracle(ops.Select)
def choose(op: ops.Select, condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(condition, a, b)


@cases(ops.Select, Kind.ANY)
def broadcast(draw: Draw) -> Call:
    shape = draw.shape()
    condition = draw.array(draw.stretchable(shape), DType.bool)
    return Call(ops.Select(), condition, draw.array(draw.stretchable(shape)), draw.array(shape))


@oracle(ops.Cast)
def convert(op: ops.Cast, x: np.ndarray) -> Any:
    low, high = op.dtype.limits

    def truncate(element: float) -> int:
        return 0 if math.isnan(element) else int(min(max(element, low), high))

    if op.dtype.kind in Kind.INTEGER:
        return np.asarray(np.frompyfunc(truncate, 1, 1)(x), object) if x.dtype.kind == "f" else x
    if op.dtype.kind is Kind.BOOL:
        return x != 0
    y = np.clip(x * 1.0, low, high) if op.saturate and op.dtype.kind is Kind.FLOAT else x * 1.0
    if x.dtype.kind in "iu" and np.any(abs(y) > 2**24):  # may be rounded by way of float32
        return Near(y, 1)
    return y


_CASTABLE = (*dtypes_of(Kind.ANY), *(d for d in DType if d.is_narrow and d.bits <= 8))


@cases(ops.Cast, _CASTABLE, share=3)
def any_pair(draw: Draw) -> Call:
    return Call(draw.op(ops.Cast, dtype=draw.choice(_CASTABLE)), draw.array(draw.shape(1)))


@edges(ops.Cast)
def ties_and_limits(data: Data) -> dict[str, Call]:
    found = {}
    for dtype in _CASTABLE:
        x = special_values(DType.float32)
        if dtype.narrow_format:
            held = round_to(np.geomspace(1e-3, 200, 32), dtype)
            ties = (held + spacing(held, dtype) / 2).astype(np.float32)
            x = np.concatenate([x, ties, np.nextafter(ties, 0), np.nextafter(ties, 1000)])
        found[f"to_{dtype}"] = Call(ops.Cast(dtype=dtype), x)
    for dtype in (DType.float16, DType.bfloat16):
        there = Call(ops.Cast(dtype=dtype), data.uniform((33,), -3000, 3000))
        found[f"{dtype}_and_back"] = Call(ops.Cast(dtype=DType.float32), there)
    return found
