"""Bilinear resizing of integer codes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from ...framework import DType
from ...ops.integer_bilinear import IntegerBilinear
from . import Call, Draw, cases, oracle
from .quantization import BYTES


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


@cases(IntegerBilinear, [*BYTES, DType.int16])
def small(draw: Draw) -> Call:
    op = draw.op(IntegerBilinear, sizes=draw.integers(2, 1, 12))
    shape = (draw.integer(1, 2), *draw.integers(2, 1, 7), draw.choice((1, 3, 17)))
    return Call(op, draw.array(shape), hosted=("sizes",) * draw.one_in(4))
