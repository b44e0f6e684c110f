"""Ops whose result's size depends on the data. Their portable bodies run on the host."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..framework import Array, Axis, DType, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.errors import ShapeError
from ..framework.namespace import HOST
from ..framework.types import common_dtype, differ, product
from .structure import require_single
from .support.slicing import pad_axis

_INDICES = TensorType(DType.int64, (None,))


@op
class NonZero(Op):
    """The coordinates of the elements that are not zero, as [axis, element], in row-major order."""

    traits = Trait.DYNAMIC

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(DType.int64, (x.rank, None))

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.constant(np.argwhere(xp.to_host(x)).T, DType.int64)


@dataclass(frozen=True, kw_only=True)
class NonZeroWithRoom(Op):
    """NonZero with static shapes. A plan uses it in place of NonZero; graphs never contain it.

    The results are the number of non-zero elements, and their coordinates, padded to the size of x.
    """

    def infer(self, x: TensorType) -> tuple[TensorType, TensorType]:
        size = None if x.shape is None else product(x.shape)
        return TensorType(DType.int64, ()), TensorType(DType.int64, (x.rank, size))

    def compute(self, xp: Namespace, x: Array) -> tuple[Array, Array]:
        found = NonZero().compute(xp, x)
        return np.array(found.shape[1]), pad_axis(xp, found, 1, 0, x.size - found.shape[1])

    @staticmethod
    def trimmed(count: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """Turn this op's results into that of NonZero."""
        return coordinates[:, : count.item()].copy()


@op
class Unique(Op):
    """The distinct slices along `axis`, in ascending order or else in order of appearance.

    Three more results follow: the index in x where each first occurs, the index in the first result
    of each slice of x, and how often each occurs.
    """

    axis: Axis = 0
    ascending: bool = True

    traits = Trait.DYNAMIC

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        common_dtype(x, kind=Kind.REAL | Kind.BOOL)
        return Op.outline({"axes": (self.axis,)}, x), _INDICES, _INDICES, _INDICES

    def compute(self, xp: Namespace, x: Array) -> tuple[Array, ...]:
        _, first, which, counts = np.unique(
            xp.to_host(x),
            return_index=True,
            return_inverse=True,
            return_counts=True,
            axis=self.axis if x.ndim > 1 else None,
        )
        if not self.ascending:
            order = np.argsort(first)
            first, which, counts = first[order], np.argsort(order)[which], counts[order]
        indices = [xp.constant(each.ravel(), DType.int64) for each in (first, which, counts)]
        return xp.take(x, indices[0], axis=self.axis), *indices


@op
class NonMaxSuppression(Op):
    """Rows of (item, class, box) for each box that no better kept box of its class overlaps.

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
        operands = boxes, scores, limit, max_overlap, min_score
        on_host = (None if each is None else xp.to_host(each) for each in operands)
        padded = Survivors(centered=self.centered).compute(HOST, *on_host)
        return xp.constant(Survivors.rows(*padded), DType.int64)


@dataclass(frozen=True, kw_only=True)
class Survivors(Op):
    """NonMaxSuppression with static shapes. Only plans use it; graphs never contain it.

    The results are the number of boxes that each item and class keeps, and their indices, padded to
    the number of all boxes.
    """

    centered: bool = False

    def infer(self, *operands: Any) -> tuple[TensorType, TensorType]:
        NonMaxSuppression().infer(*operands)
        shape = operands[1].dims(3)
        return TensorType(DType.int64, shape[:2]), TensorType(DType.int64, shape)

    def compute(
        self,
        xp: Namespace,
        boxes: Array,
        scores: Array,
        limit: Array,
        max_overlap: Array,
        min_score: Array | None = None,
    ) -> tuple[Array, Array]:
        bounds = np.stack(self.bounds(xp, np.moveaxis(boxes, -1, 0)), axis=1)
        floor = -math.inf if min_score is None else min_score.item()
        counts, survivors = np.zeros(scores.shape[:2], np.int64), np.zeros(scores.shape, np.int64)
        for row in np.ndindex(counts.shape):
            (good,) = np.nonzero(scores[row] > floor)
            ranked = good[np.argsort(-scores[row][good], kind="stable")]
            while ranked.size and counts[row] < limit.item():
                survivors[row][counts[row]], rest = ranked[0], ranked[1:]
                counts[row] += 1
                overlaps = self.overlap(xp, bounds[row[0]][:, ranked[0]], bounds[row[0]][:, rest])
                ranked = rest[~(overlaps > max_overlap.item())]
        return counts, survivors

    def bounds(self, xp: Namespace, box: Any) -> list[Array]:
        """The two low and then the two high coordinates, from the four numbers of a box."""
        pairs = (box[0], box[2]), (box[1], box[3])
        if self.centered:
            return [a - b / 2 for a, b in pairs] + [a + b / 2 for a, b in pairs]
        low = [xp.where((b < a) | xp.isnan(a), b, a) for a, b in pairs]
        return low + [xp.where((b > a) | xp.isnan(a), b, a) for a, b in pairs]

    @staticmethod
    def overlap(xp: Namespace, a: Any, b: Any) -> Array:
        """The intersection over the union, of two boxes' `bounds`."""
        first, second = ((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
        sides = [xp.minimum(a[i + 2], b[i + 2]) - xp.maximum(a[i], b[i]) for i in (0, 1)]
        shared = xp.maximum(sides[0], 0) * xp.maximum(sides[1], 0)
        return shared / (first + second - shared)

    @staticmethod
    def rows(counts: np.ndarray, survivors: np.ndarray) -> np.ndarray:
        """Turn this op's results into that of NonMaxSuppression."""
        item, label, rank = np.nonzero(np.arange(counts.max(initial=0)) < counts[..., None])
        return np.stack([item, label, survivors[item, label, rank]], axis=1)
