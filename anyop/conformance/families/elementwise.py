"""Arithmetic, elementary functions, comparisons and casts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...framework.attributes import attributes_of
from ...ops import elementwise as ops
from ...ops.elementwise import Elementary, FloorDivide, Remainder, Sign
from ..draw import whole_range
from . import (
    FLOATS,
    Call,
    Data,
    Draw,
    Near,
    Sized,
    cases,
    declare_elementwise,
    dtypes_of,
    edges,
    large,
    oracle,
    round_to,
    sized,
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
    """A power is computed as exp(b * log(a)), which magnifies the error of the logarithm."""
    return Near(a**b, 4 + np.clip(np.nan_to_num(abs(b * np.log(abs(a)))), 0, 1000))


declare_elementwise(ops.Add, lambda op, a, b: _arithmetic(a + b))
declare_elementwise(ops.Subtract, lambda op, a, b: _arithmetic(a - b))
declare_elementwise(ops.Multiply, lambda op, a, b: _arithmetic(a * b))
declare_elementwise(ops.Divide, _divide)
declare_elementwise(ops.Pow, _power)
declare_elementwise(ops.Maximum, lambda op, a, b: np.where((a > b) | (a != a), a, b))
declare_elementwise(ops.Minimum, lambda op, a, b: np.where((a < b) | (a != a), a, b))
declare_elementwise(ops.Negative, lambda op, x: -x)
declare_elementwise(ops.Abs, lambda op, x: abs(x))
declare_elementwise(ops.Floor, lambda op, x: np.floor(x))
declare_elementwise(ops.Ceil, lambda op, x: np.ceil(x))
declare_elementwise(ops.Round, lambda op, x: np.rint(x))
declare_elementwise(ops.Sqrt, lambda op, x: Near(np.sqrt(x), 0))
declare_elementwise(ops.Exp, lambda op, x: Near(np.exp(x)))
declare_elementwise(ops.Log, lambda op, x: Near(np.log(x)))
declare_elementwise(
    ops.Atan2, lambda op, y, x: Near(np.vectorize(math.atan2, otypes=[float])(y, x), 8)
)
declare_elementwise(ops.Erf, lambda op, x: Near(np.vectorize(math.erf, otypes=[float])(x)))
declare_elementwise(ops.Equal, lambda op, a, b: a == b)
declare_elementwise(ops.Less, lambda op, a, b: a < b)
declare_elementwise(ops.LessEqual, lambda op, a, b: a <= b)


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
    if op.dtype is DType.float8_e8m0fnu:  # it has no zero, so tiny values become its least
        y = np.where(y > 0, np.maximum(y, low), y)
    if x.dtype.kind in "iu" and np.any(abs(y) > 2**24):  # may be rounded by way of float32
        return Near(y, 1)
    return y


_CASTABLE = (*dtypes_of(Kind.ANY), *(d for d in DType if d.is_narrow and d.bits <= 8))


@cases(ops.Cast, _CASTABLE, share=3)
def any_pair(draw: Draw) -> Call:
    return Call(draw.op(ops.Cast, dtype=draw.choice(_CASTABLE)), draw.array(draw.shape(1)))


@sized(ops.Cast, _CASTABLE, between=2)
def many(draw: Sized) -> Call:
    targets: tuple[DType, ...] = (*FLOATS, DType.int32, DType.int8, DType.int64)
    if draw.dtype.kind is Kind.COMPLEX:
        targets = dtypes_of(Kind.COMPLEX)
    dtype = draw.choice(each for each in targets if each is not draw.dtype)
    return Call(ops.Cast(dtype=dtype), draw.array(draw.shape()))


@large(ops.Cast, {f"to_{dtype}_range": dtype for dtype in _CASTABLE if dtype is not DType.float32})
def swept(draw: Sized, dtype: DType) -> Call:
    return Call(ops.Cast(dtype=dtype), whole_range(DType.float32))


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


def by_python(function: Any, *arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _remainder(op: Remainder, a: np.ndarray, b: np.ndarray) -> Near | np.ndarray:
    if a.dtype.kind == "f":
        return Near(np.fmod(a, b) if op.truncate else np.mod(a, b), 0)
    if op.truncate:
        return by_python(lambda a, b: b and abs(a) % abs(b) * (-1 if a < 0 else 1), a, b)
    return by_python(lambda a, b: b and a % b, a, b)


def _elementary(op: Elementary, x: np.ndarray) -> Near:
    name = "arc" + op.function[1:] if op.function.startswith("a") else op.function
    # As exponentials, these two magnify the rounding of their argument.
    growth = np.minimum(np.nan_to_num(abs(x)), 750) if name in ("sinh", "cosh") else 0
    return Near(getattr(np, name)(x), 8 + growth)


declare_elementwise(Sign, lambda op, x: np.sign(x))
declare_elementwise(Remainder, _remainder)
declare_elementwise(Elementary, _elementary)


@edges(Elementary)
def each_function(data: Data) -> dict[str, Call]:
    names = attributes_of(Elementary)["function"].choices
    return {name: Call(Elementary.of(function=name), data.weights((67,))) for name in names}


@oracle(FloorDivide, raw=True)
def floor_quotient(op: FloorDivide, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    dtype = DType.of(a.dtype)
    if dtype.kind is Kind.FLOAT:
        return np.asarray(np.floor(round_to(a.astype(float) / b.astype(float), dtype.carrier)))
    return by_python(lambda a, b: b and a // b, a, b)


@cases(FloorDivide, Kind.REAL, name="broadcast")
def quotients(draw: Draw) -> Call:
    shape = draw.shape()
    return Call(FloorDivide(), draw.terms(shape), draw.terms(draw.stretchable(shape)))
