"""Tables, fixed-point inverses and integer resizing. The oracles go an element at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from ...framework import DType
from ...ops.integer_bilinear import IntegerBilinear
from ...ops.inverse import FixedPointInverse
from ...ops.tables import Lookup
from . import Call, Data, Draw, cases, edges, oracle
from .quantization import BYTES

_HALF = Fraction(1, 2)


@oracle(Lookup)
def entry(op: Lookup, x: np.ndarray) -> np.ndarray:
    return np.asarray(np.array(op.table)[x.astype(int) - np.iinfo(x.dtype).min])


@cases(Lookup, BYTES, share=0.5)
def any_table(draw: Draw) -> Call:
    dtype = draw.choice((*BYTES, DType.int16, DType.int32))
    table = draw.uniform((256,), *dtype.limits, dtype)
    return Call(Lookup.of(table=table, dtype=dtype), draw.array(draw.shape()))


def _q31(a: int, b: int) -> int:
    return math.floor(Fraction(a * b, 2**31) + _HALF)


def _reciprocal(x: int) -> tuple[int, int]:
    fraction = x * 2 ** (31 - x.bit_length())
    v = 1515870810 + _q31(fraction, -1010580540)
    for _ in range(3):
        v += 4 * _q31(v, 2**29 - _q31(fraction, v))
    return min(2 * v, 2**31 - 1), 1 - x.bit_length()


def _inverse_root(x: int) -> tuple[int, int]:
    if x == 1:
        return 2**31 - 1, 0
    right = 11
    while x >= 2**29:
        x, right = x // 4, right + 1
    while x < 2**27:
        x, right = x * 4, right - 1
    v = 2**28
    for _ in range(5):
        v = 8 * (_q31(3 * 2**27, v) - _q31((x // 2 + 1) // 2, 64 * _q31(_q31(v, v), v)))
    return _q31(v, 1518500250) << max(-right, 0), -max(right, 0)


@oracle(FixedPointInverse)
def newton(op: FixedPointInverse, x: np.ndarray) -> np.ndarray:
    parts = [(_inverse_root if op.root else _reciprocal)(max(int(each), 1)) for each in x.flat]
    return np.array([pair[op.part == "shift"] for pair in parts], np.int64).reshape(x.shape)


@cases(FixedPointInverse, [DType.int32], share=0.25)
def of_any_size(draw: Draw) -> Call:
    return Call(draw.op(FixedPointInverse), draw.array(draw.shape(0, 2)) >> draw.integer(0, 30))


@edges(FixedPointInverse)
def powers_of_two(data: Data) -> dict[str, Call]:
    x = np.array([min(2**k + step, 2**31 - 1) for k in range(32) for step in (-1, 0, 1)], np.int32)
    return {
        f"{part}_{name}": Call(FixedPointInverse.of(part=part, root=name == "root"), x)
        for part in ("multiplier", "shift")
        for name in ("plain", "root")
    }


def _taps(op: IntegerBilinear, size: int, length: int) -> Iterator[list[tuple[int, Any]]]:
    """For each output, two samples and their weights."""
    corners = op.coordinate_transformation_mode == "align_corners" and length > 1
    a, b = (size - 1, length - 1) if corners else (size, length)
    centred = op.coordinate_transformation_mode == "half_pixel"
    ratio, half, step = np.float32(a) / np.float32(b), np.float32(centred / 2), 1024 * a + b // 2
    for o in range(length):
        at: Any = {
            "fixed_point_10": Fraction(o * (step // b) + centred * (step // b // 2 - 512), 1024),
            "fixed_point_11": Fraction(round(2048 * (o * ratio + (half * ratio - half))), 2048),
            "float32": (o + half) * ratio - half,
        }[op.weights]
        first = max(math.floor(at), 0)
        yield [(min(first, size - 1), 1 - (at - first)), (min(math.ceil(at), size - 1), at - first)]


@oracle(IntegerBilinear)
def four_corners(op: IntegerBilinear, x: np.ndarray) -> np.ndarray:
    rows, columns = (list(_taps(op, x.shape[i + 1], op.sizes[i])) for i in (0, 1))
    y = np.zeros((x.shape[0], *op.sizes, x.shape[3]), np.int64)
    for n, i, j, c in np.ndindex(y.shape):
        total = sum(int(x[n, r, k, c]) * wr * wk for k, wk in columns[j] for r, wr in rows[i])
        sign = -1 if total < 0 and op.weights == "fixed_point_10" else 1
        y[n, i, j, c] = sign * math.floor(sign * total + 0.5)
    return y


@cases(IntegerBilinear, BYTES)
def small(draw: Draw) -> Call:
    op = draw.op(IntegerBilinear, sizes=draw.integers(2, 1, 12))
    shape = (draw.integer(1, 2), *draw.integers(2, 1, 7), draw.choice((1, 3, 17)))
    return Call(op, draw.array(shape), hosted=("sizes",) * draw.one_in(4))
