"""Ops whose results have a size that depends on the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops.selection import NonMaxSuppression, NonZero, Unique
from . import Call, Draw, cases, oracle


@oracle(NonZero)
def coordinates(op: NonZero, x: np.ndarray) -> np.ndarray:
    found = [index for index in np.ndindex(x.shape) if x[index]]
    return np.array(found, np.int64).reshape(len(found), x.ndim).T


@cases(NonZero, Kind.REAL | Kind.BOOL, share=0.5)
def half_zero(draw: Draw) -> Call:
    return Call(NonZero(), draw.uniform(draw.shape(), 0, 1, DType.int8).astype(draw.dtype.numpy))


@oracle(Unique)
def distinct(op: Unique, x: np.ndarray) -> tuple[np.ndarray, ...]:
    slices = [tuple(each.ravel().tolist()) for each in np.moveaxis(x, op.axis, 0)]
    kept = sorted(set(slices)) if op.ascending else list(dict.fromkeys(slices))
    lists = (map(slices.index, kept), map(kept.index, slices), map(slices.count, kept))
    first, which, counts = (np.fromiter(each, np.int64) for each in lists)
    return x.take(first, op.axis), first, which, counts


@cases(Unique, Kind.REAL)
def few_values(draw: Draw) -> Call:
    shape = draw.choice([(draw.length(),), (9, 2), (2, 7, 1)])
    x = draw.uniform(shape, 0, 2, DType.int8).astype(draw.dtype.numpy)
    return Call(draw.op(Unique, len(shape)), x)


def _overlap(op: NonMaxSuppression, first: np.ndarray, second: np.ndarray) -> float:
    def sides(box: np.ndarray) -> list[Any]:
        if op.centered:
            return [(box[i] - box[i + 2] / 2, box[i] + box[i + 2] / 2) for i in (0, 1)]
        return [sorted(box[i::2]) for i in (0, 1)]

    pairs = zip(sides(first), sides(second), strict=True)
    shared = np.prod([max(min(a[1], b[1]) - max(a[0], b[0]), 0) for a, b in pairs])
    total = sum(np.prod(np.diff(sides(box))) for box in (first, second))
    return float(shared / (total - shared)) if shared else 0.0


@oracle(NonMaxSuppression)
def suppress(
    op: NonMaxSuppression,
    boxes: np.ndarray,
    scores: np.ndarray,
    limit: np.ndarray,
    most: np.ndarray,
    least: Any = -np.inf,
) -> np.ndarray:
    rows = []
    for item, label in np.ndindex(scores.shape[:2]):
        own, kept = scores[item, label], list[int]()
        for box in sorted(range(len(own)), key=lambda i: -own[i]):
            overlaps = (_overlap(op, boxes[item, box], boxes[item, other]) for other in kept)
            if own[box] > least and len(kept) < limit and all(each <= most for each in overlaps):
                kept.append(box)
        rows += [(item, label, box) for box in kept]
    return np.array(rows, np.int64).reshape(-1, 3)


@cases(NonMaxSuppression, [DType.float32], share=0.5)
def crowded(draw: Draw) -> Call:
    items, classes, boxes = draw.integer(1, 2), draw.integer(1, 3), draw.length()
    return Call(
        draw.op(NonMaxSuppression),
        draw.uniform((items, boxes, 4), 0, 8).round(),
        draw.uniform((items, classes, boxes), 0, 1).round(1),
        np.array(draw.choice((20, 2, 0))),
        np.array(draw.choice((0.3141, 0.0, 0.6283)), np.float32),
        draw.maybe(np.array(0.45, np.float32)),
    )
