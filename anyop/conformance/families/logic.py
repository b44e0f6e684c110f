"""Logic and bits."""

from __future__ import annotations

import operator

import numpy as np

from ...framework import DType, Kind
from ...ops.logic import BitCast, Logical, Not, Shift
from . import Call, Draw, cases, declare_elementwise, dtypes_of, oracle, sized
from .elementwise import by_python

declare_elementwise(Not, lambda op, x: np.logical_not(x) if x.dtype == bool else np.invert(x))
declare_elementwise(Logical, lambda op, a, b: getattr(operator, f"__{op.function}__")(a, b))


@oracle(Shift)
def shift(op: Shift, x: np.ndarray, count: np.ndarray) -> np.ndarray:
    move = operator.lshift if op.direction == "left" else operator.rshift
    return by_python(lambda x, n: move(x, n if 0 <= n < 64 else 64), x, count)


@cases(Shift, Kind.INTEGER)
def counts_past_the_width(draw: Draw) -> Call:
    shape, least = draw.shape(), max(-2, draw.dtype.limits[0])
    counts = draw.uniform(draw.stretchable(shape), least, draw.dtype.bits + 2)
    return Call(draw.op(Shift), draw.array(shape), counts)


@oracle(BitCast, raw=True)
def same_bytes(op: BitCast, x: np.ndarray) -> np.ndarray:
    return np.frombuffer(x.tobytes(), op.dtype.numpy).reshape(x.shape)


@sized(BitCast, [each for each in dtypes_of(Kind.REAL) if not each.is_narrow])
@cases(BitCast, [DType.float32, DType.int8, DType.uint16, DType.uint32], share=0.5)
def to_integers(draw: Draw) -> Call:
    dtype = draw.choice(each for each in dtypes_of(Kind.INTEGER) if each.bits == draw.dtype.bits)
    return Call(BitCast(dtype=dtype), draw.weights(draw.shape()))
