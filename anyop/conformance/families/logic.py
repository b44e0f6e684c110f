"""Logic, bits, remainders and the elementary functions."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...framework.attributes import attributes_of
from ...ops.elementwise import Elementary, FloorDivide, Remainder, Sign
from ...ops.logic import BitCast, Logical, Not, Shift
from . import Call, Data, Draw, Near, cases, dtypes_of, edges, elementwise, oracle, round_to


def _by_python(function: Any, *arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _remainder(op: Remainder, a: np.ndarray, b: np.ndarray) -> Near | np.ndarray:
    if a.dtype.kind == "f":
        return Near(np.fmod(a, b) if op.truncate else np.mod(a, b), 0)
    if op.truncate:
        return _by_python(lambda a, b: b and abs(a) % abs(b) * (-1 if a < 0 else 1), a, b)
    return _by_python(lambda a, b: b and a % b, a, b)


def _elementary(op: Elementary, x: np.ndarray) -> Near:
    name = "arc" + op.function[1:] if op.function.startswith("a") else op.function
    # As exponentials, these two magnify the rounding of their argument.
    growth = np.minimum(np.nan_to_num(abs(x)), 750) if name in ("sinh", "cosh") else 0
    return Near(getattr(np, name)(x), 8 + growth)


elementwise(Not, lambda op, x: np.logical_not(x) if x.dtype == bool else np.invert(x))
elementwise(Logical, lambda op, a, b: getattr(operator, f"__{op.function}__")(a, b))
elementwise(Sign, lambda op, x: np.sign(x))
elementwise(Remainder, _remainder)
elementwise(Elementary, _elementary)


@edges(Elementary)
def each_function(data: Data) -> dict[str, Call]:
    names = attributes_of(Elementary)["function"].choices
    return {name: Call(Elementary.of(function=name), data.weights((67,))) for name in names}


@oracle(FloorDivide, raw=True)
def floor_quotient(op: FloorDivide, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    dtype = DType.of(a.dtype)
    if dtype.kind is Kind.FLOAT:
        return np.asarray(np.floor(round_to(a.astype(float) / b.astype(float), dtype.carrier)))
    return _by_python(lambda a, b: b and a // b, a, b)


@cases(FloorDivide, Kind.REAL)
def broadcast(draw: Draw) -> Call:
    shape = draw.shape()
    return Call(FloorDivide(), draw.terms(shape), draw.terms(draw.stretchable(shape)))


@oracle(Shift)
def shift(op: Shift, x: np.ndarray, count: np.ndarray) -> np.ndarray:
    move = operator.lshift if op.direction == "left" else operator.rshift
    return _by_python(lambda x, n: move(x, n if 0 <= n < 64 else 64), x, count)


@cases(Shift, Kind.INTEGER)
def counts_past_the_width(draw: Draw) -> Call:
    shape, least = draw.shape(), max(-2, draw.dtype.limits[0])
    counts = draw.uniform(draw.stretchable(shape), least, draw.dtype.bits + 2)
    return Call(draw.op(Shift), draw.array(shape), counts)


@oracle(BitCast, raw=True)
def same_bytes(op: BitCast, x: np.ndarray) -> np.ndarray:
    return np.frombuffer(x.tobytes(), op.dtype.numpy).reshape(x.shape)


@cases(BitCast, [DType.float32, DType.int8, DType.uint16, DType.uint32], share=0.5)
def to_integers(draw: Draw) -> Call:
    dtype = draw.choice(each for each in dtypes_of(Kind.INTEGER) if each.bits == draw.dtype.bits)
    return Call(BitCast(dtype=dtype), draw.weights(draw.shape()))
