"""Ops whose results have a length, or a number of valid entries, that depends on data."""

from __future__ import annotations

import numpy as np

from ....framework import DType, Value
from ....ops.elementwise import Subtract
from ....ops.indexing import Gather, Pad
from ....ops.selection import NonMaxSuppression, NonZero
from ....ops.shape import ShapeOf, Squeeze, Transpose, Unsqueeze
from ..source import SourceNode, reads


@reads("WHERE")
def where(node: SourceNode) -> Value:
    return node(Transpose(), node(NonZero(), node.input(0)))


@reads("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(node: SourceNode) -> list[Value]:
    boxes, scores, limit, overlap, min_score = (node.input(i) for i in range(5))
    sigma = node.input(5).constant if node.has(5) else np.zeros(())
    if overlap.constant is None or sigma is None or sigma.any():
        raise node.unsupported("that is soft, or whose overlap threshold is computed")
    # TFLite suppresses at an overlap that equals the threshold, and NonMaxSuppression does not.
    below = node.constant(np.nextafter(overlap.constant, -1), overlap.dtype)
    batch = node(Unsqueeze(axes=(0,)), boxes), node(Unsqueeze(axes=(0, 1)), scores)
    rows = node(NonMaxSuppression(), *batch, limit, below, min_score)
    kept = node.cast(node(Gather(axis=1), rows, 2), DType.int32)
    count = node.cast(node(Squeeze(), node(ShapeOf(), kept)), DType.int32)
    lists = [kept, node(Gather(), scores, kept)] if node.has(5) else [kept]
    unused = node(Subtract(), limit, count)
    return [*(node.hosted(Pad, each, pads_end=unused) for each in lists), count]
