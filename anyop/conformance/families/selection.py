"""Ops whose results have a size that depends on the data."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops.selection import NonMaxSuppression, NonZero, Unique
from . import Call, Draw, Sized, cases, oracle, sized, stored


@oracle(NonZero)
def coordinates(op: NonZero, x: np.ndarray) -> np.ndarray:
    return np.indices(x.shape).reshape(x.ndim, x.size)[:, x.ravel() != 0]


@sized(NonZero, Kind.ANY)
@cases(NonZero, Kind.REAL | Kind.BOOL, share=0.5)
def half_zero(draw: Draw) -> Call:
    return Call(NonZero(), draw.uniform(draw.shape(), 0, 1, DType.int8).astype(draw.dtype.numpy))


@oracle(Unique)
def distinct(op: Unique, x: np.ndarray) -> tuple[np.ndarray, ...]:
    lines = np.moveaxis(x, op.axis, 0)
    slices = list(map(tuple, lines.reshape(len(lines), math.prod(lines.shape[1:])).tolist()))
    tally = Counter(slices)  # in order of appearance
    kept = sorted(tally) if op.ascending else list(tally)
    earliest = {each: i for i, each in reversed(list(enumerate(slices)))}
    number = {each: i for i, each in enumerate(kept)}
    lists = (map(earliest.get, kept), map(number.get, slices), map(tally.get, kept))
    first, which, counts = (np.fromiter(each, np.int64) for each in lists)
    return x.take(first, op.axis), first, which, counts


@cases(Unique, Kind.REAL)
def few_values(draw: Draw) -> Call:
    shape = draw.choice([(draw.length(),), (9, 2), (2, 7, 1)])
    x = draw.uniform(shape, 0, 2, DType.int8).astype(draw.dtype.numpy)
    return Call(draw.op(Unique, len(shape)), x)


@sized(Unique, Kind.REAL | Kind.BOOL)
def many_values(draw: Sized) -> Call:
    width, rows, columns = draw.long("width", 4096), draw.long("rows"), draw.long("columns")
    shape = (rows or columns or draw.few(9, 19), width or draw.few(1, 5))
    x = draw.uniform(shape, 0, min(shape[0], draw.dtype.limits[1]))
    x[1] = x[-1]
    return Call(draw.op(Unique, axis=int(bool(columns))), x.T.copy() if columns else x)


def _overlaps(op: NonMaxSuppression, box: np.ndarray, others: np.ndarray) -> np.ndarray:
    def sides(boxes: np.ndarray) -> np.ndarray:
        """As [..., low or high, axis]."""
        a, b = boxes[..., :2], boxes[..., 2:]
        return np.sort(np.stack([a - b / 2, a + b / 2] if op.centered else [a, b], -2), -2)

    a, b = sides(box), sides(others)
    shared = (np.minimum(a[1], b[:, 1]) - np.maximum(a[0], b[:, 0])).clip(0).prod(-1)
    total = (a[1] - a[0]).prod() + (b[:, 1] - b[:, 0]).prod(-1)
    return np.where(shared > 0, shared / (total - shared), 0.0)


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
        for box in np.lexsort((np.arange(len(own)), -own)):
            if own[box] <= least or len(kept) >= limit:
                break
            if not kept or (_overlaps(op, boxes[item, box], boxes[item, kept]) <= most).all():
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


@sized(NonMaxSuppression)
def many_boxes(draw: Sized) -> Call:
    kept, boxes = draw.long("kept", 256), draw.long("boxes")
    items, classes = (draw.long(name, 1024) or draw.integer(1, 2) for name in ("items", "classes"))
    boxes = boxes or (2 * kept if kept else draw.few(3, 19))
    op = draw.op(NonMaxSuppression)
    corners = draw.uniform((items, boxes, 2), 0, min(boxes, 200), DType.int32)
    sides = draw.uniform((items, boxes, 2), 1, 12, DType.int32)
    scores = draw.uniform((items, classes, boxes), 0, 0.9)
    scores[..., -1] = 1  # so that the last box is among the few that are kept
    return Call(
        op,
        stored(
            np.concatenate([corners, sides if op.centered else corners + sides], -1), draw.dtype
        ),
        scores,
        np.array(kept or (20 if items * classes < 8 else 2)),
        np.array(0.3141, np.float32),
        draw.maybe(np.array(0.125, np.float32)),
    )
