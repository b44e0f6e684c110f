"""Ops whose results have as many elements as the data decides. They choose on the host."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ..framework import Array, Axis, DType, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.errors import ShapeError
from ..framework.types import common_dtype, differ
from .structure import require_single

_INDICES = TensorType(DType.int64, (None,))


@op
class NonZero(Op):
    """The coordinates of the elements that are not zero, as [axis, element], in row-major order."""

    traits = Trait.DYNAMIC

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(DType.int64, (x.rank, None))

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.constant(np.argwhere(xp.to_host(x)).T, DType.int64)


@op
class Unique(Op):
    """The distinct slices along `axis`, in ascending order or else in order of appearance.

    The other results are where each first occurs, which of them each slice is, and their counts.
    """

    axis: Axis = 0
    ascending: bool = True

    traits = Trait.DYNAMIC

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        common_dtype(x, kind=Kind.REAL | Kind.BOOL)
        return Op.outline({"axes": (self.axis,)}, x), _INDICES, _INDICES, _INDICES

    def compute(self, xp: Namespace, x: Array) -> tuple[Array, ...]:
        _, first, which, counts = np.unique(
            xp.to_host(x), True, True, True, axis=self.axis if x.ndim > 1 else None
        )
        if not self.ascending:
            order = np.argsort(first)
            first, which, counts = first[order], np.argsort(order)[which], counts[order]
        indices = [xp.constant(each.ravel(), DType.int64) for each in (first, which, counts)]
        return xp.take(x, indices[0], axis=self.axis), *indices


@op
class NonMaxSuppression(Op):
    """Rows of (item, class, box) for the boxes that no better one of their class overlaps.

    `boxes` is [items, boxes, 4]: two opposite corners, or with `centered` the centre and the size.
    `scores` is [items, classes, boxes]. Each class keeps at most `limit` boxes, best first, whose
    scores exceed `min_score`. Boxes overlap if their intersection over union exceeds `max_overlap`.
    """

    centered: bool = False

    traits = Trait.DYNAMIC

    def infer(
        self,
        boxes: TensorType,
        scores: TensorType,
        limit: TensorType,
        max_overlap: TensorType,
        min_score: TensorType | None = None,
    ) -> TensorType:
        common_dtype(boxes, scores, kind=Kind.FLOAT)
        require_single("limit", limit, Kind.INTEGER)
        require_single("overlap threshold", max_overlap, Kind.FLOAT)
        require_single("score threshold", min_score, Kind.FLOAT)
        b, s = boxes.dims(3), scores.dims(3)
        if len(b) != 3 or len(s) != 3 or any(map(differ, b, (s[0], s[2], 4))):
            raise ShapeError("boxes must be [items, boxes, 4] and scores [items, classes, boxes]")
        return TensorType(DType.int64, (None, 3))

    def compute(
        self,
        xp: Namespace,
        boxes: Array,
        scores: Array,
        limit: Array,
        max_overlap: Array,
        min_score: Array | None = None,
    ) -> Array:
        a, b = np.split(xp.to_host(boxes), 2, axis=-1)
        low, high = (a - b / 2, a + b / 2) if self.centered else (np.fmin(a, b), np.fmax(a, b))
        scores, most, overlap = xp.to_host(scores), xp.to_host(limit), xp.to_host(max_overlap)
        floor = -math.inf if min_score is None else xp.to_host(min_score).item()
        rows = []
        for item, label in np.ndindex(scores.shape[:2]):
            (good,) = np.nonzero(scores[item, label] > floor)
            ranked = good[np.argsort(-scores[item, label, good], kind="stable")]
            kept = _survivors(low[item], high[item], ranked, overlap.item())
            rows += [(item, label, box) for _, box in zip(range(most.item()), kept, strict=False)]
        return xp.constant(np.reshape(rows, (-1, 3)), DType.int64)


def _survivors(
    low: np.ndarray, high: np.ndarray, ranked: np.ndarray, max_overlap: float
) -> Iterator[int]:
    areas = np.prod(high - low, axis=-1)
    while ranked.size:
        best, rest = ranked[0], ranked[1:]
        yield best
        sides = np.minimum(high[best], high[rest]) - np.maximum(low[best], low[rest])
        shared = np.prod(np.maximum(sides, 0), axis=-1)
        ranked = rest[~(shared / (areas[best] + areas[rest] - shared) > max_overlap)]
