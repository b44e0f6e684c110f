"""Bilinear resizing of integer codes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from ...framework import DType
from ...ops.integer_bilinear import IntegerBilinear
from . import Call, Draw, Near, Sized, cases, judged_places, oracle, sized
from .quantization import BYTES


def _taps(op: IntegerBilinear, size: int, length: int) -> Iterator[list[tuple[int, Any]]]:
    """For each output that is judged, two samples and their weights."""
    corners = op.coordinate_transformation_mode == "align_corners" and length > 1
    a, b = (size - 1, length - 1) if corners else (size, length)
    centred = op.coordinate_transformation_mode == "half_pixel"
    ratio, half, step = np.float32(a) / np.float32(b), np.float32(centred / 2), 1024 * a + b // 2
    for o in judged_places(length).tolist():
        at: Any = {
            "fixed_point_10": Fraction(o * (step // b) + centred * (step // b // 2 - 512), 1024),
            "fixed_point_11": Fraction(round(2048 * (o * ratio + (half * ratio - half))), 2048),
            "float32": (o + half) * ratio - half,
        }[op.weights]
        first = max(math.floor(at), 0)
        yield [(min(first, size - 1), 1 - (at - first)), (min(math.ceil(at), size - 1), at - first)]


def _sides(op: IntegerBilinear, size: int, length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The samples before the outputs with their weights, and then those after them.

    Fixed-point weights and their products are exact in float64.
    """
    for side in zip(*_taps(op, size, length), strict=True):
        samples, weights = zip(*side, strict=True)
        yield np.array(samples), np.array(weights, np.float32 if op.weights == "float32" else float)


@oracle(IntegerBilinear)
def four_corners(op: IntegerBilinear, x: np.ndarray) -> Near:
    rows, columns = (list(_sides(op, x.shape[i + 1], op.sizes[i])) for i in (0, 1))
    total = sum(
        x[:, r][:, :, k] * wr[:, None, None] * wk[:, None] for k, wk in columns for r, wr in rows
    )
    sign = np.where((total < 0) & (op.weights == "fixed_point_10"), -1, 1).astype(np.int8)
    shape = (x.shape[0], *op.sizes, x.shape[3])
    y, slack = np.zeros(shape, np.int64), np.full(shape, np.inf)
    judged: Any = (slice(None), *np.ix_(*map(judged_places, op.sizes)))
    y[judged], slack[judged] = sign * np.floor(sign * total + 0.5), 0
    return Near(y, slack=slack)


@cases(IntegerBilinear, [*BYTES, DType.int16])
def small(draw: Draw) -> Call:
    op = draw.op(IntegerBilinear, sizes=draw.integers(2, 1, 12))
    shape = (draw.integer(1, 2), *draw.integers(2, 1, 7), draw.choice((1, 3, 17)))
    return Call(op, draw.array(shape), hosted=("sizes",) * draw.one_in(4))


@sized(IntegerBilinear, [*BYTES, DType.int16])
def any_size(draw: Sized) -> Call:
    wanted = draw.long("output")
    shape = draw.sizes("batch", "height", "width", "channels")
    sizes = [max(int(n * draw.choice((2, 0.5, 1.5))), 1) for n in shape[1:3]]
    if wanted:
        sizes[draw.axis(2)] = wanted
    return Call(draw.op(IntegerBilinear, sizes=sizes), draw.array(shape))
