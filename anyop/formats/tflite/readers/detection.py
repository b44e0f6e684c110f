"""TFLite_Detection_PostProcess, the last op of an SSD detector: box decoding and suppression."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....framework import DType, Value
from ....framework.errors import FormatError
from ....framework.types import require_shape
from ....ops import elementwise as ew
from ....ops.addressing import GatherND
from ....ops.indexing import Concat, Gather, Pad, Slice
from ....ops.reduction import ReduceMax, TopK
from ....ops.selection import NonMaxSuppression
from ....ops.shape import Expand, Reshape, ShapeOf, Squeeze, Transpose, Unsqueeze
from .. import codes
from ..schema import DETECTION
from ..source import SourceNode, reads

_MOST = 2**31 - 1  # the largest count that an option may give


class _Detections(NamedTuple):
    """The detections, best first. Each field has one entry, or one row, for each of them."""

    boxes: Value
    classes: Value
    scores: Value


@reads(DETECTION)
def detection_post_process(node: SourceNode) -> list[Value]:
    """The boxes, classes and scores of the detections, padded with zeros, and their number."""
    most, per_box = _count(node, "max_detections"), _count(node, "max_classes_per_detection")
    per_class, classes = _count(node, "detections_per_class", 100), _count(node, "num_classes")
    boxes, scores = _decoded_boxes(node), _class_scores(node, classes)
    if node.option("use_regular_nms"):
        found = _best_of_each_class(node, boxes, scores, min(per_class, most), most)
    else:
        found = _best_with_their_classes(node, boxes, scores, most, min(per_box, classes), per_box)
    count = node(ShapeOf(axes=(0,)), found.scores)
    entries = most * per_box

    def filled(x: Value, *trailing: int) -> Value:
        """Flatten x and pad it with zeros, so that its shape is the same in every call."""
        flat = node(Reshape(shape=(-1, *trailing)), node.cast(x, DType.float32))
        unused = node(ew.Subtract(), entries, node(ShapeOf(axes=(0,)), flat))
        padded = node.hosted(Pad, flat, pads_end=unused, axes=(0,))
        return node(Reshape(shape=(1, entries, *trailing)), padded)

    return [
        filled(found.boxes, 4),
        filled(found.classes),
        filled(found.scores),
        node.cast(count, DType.float32),
    ]


def _count(node: SourceNode, option: str, default: int = 0) -> int:
    count = node.option(option, default)
    if not 1 <= count <= _MOST:
        raise FormatError(f"{option} must be from 1 to {_MOST}, not {count:g}")
    return int(count)


def _columns(node: SourceNode, x: Value, start: int, end: int) -> Value:
    return node(Slice(starts=(start,), ends=(end,), axes=(1,)), x)


def _one_image(node: SourceNode, index: int) -> Value:
    """An input as real numbers, with a row for each anchor."""
    require_shape(f"its input {index}", node.input(index).tensor, (1, None, None))
    return node(Squeeze(axes=(0,)), codes.real(node, index))


def _decoded_boxes(node: SourceNode) -> Value:
    """Rows of (top, left, bottom, right). Both the offsets and the anchors are (y, x, h, w)."""
    require_shape("the anchors", node.input(2).tensor, (None, 4))
    scales = node.constant([node.option(f"{each}_scale") for each in "yxhw"], DType.float32)
    encoded = _columns(node, _one_image(node, 0), 0, 4)  # any further columns are keypoints
    offsets, anchors = node.term(encoded) / node.term(scales), node.term(codes.real(node, 2))
    sizes = anchors.slice(1, 2, 4)
    centres = offsets.slice(1, 0, 2) * sizes + anchors.slice(1, 0, 2)
    halves = offsets.slice(1, 2, 4).apply(ew.Exp()) * 0.5 * sizes
    return node(Concat(axis=1), (centres - halves).value, (centres + halves).value)


def _class_scores(node: SourceNode, classes: int) -> Value:
    """[anchors, classes], without the column for the background that most models put first."""
    columns = node.known_size(1, 2)
    if columns not in (None, classes, classes + 1):
        raise FormatError(f"num_classes is {classes}, but there are scores for {columns}")
    return _columns(node, _one_image(node, 1), -classes, _MOST)


def _survivors(node: SourceNode, boxes: Value, scores: Value, limit: int) -> Value:
    """Rows of (class, anchor), by class and then best first, for [anchors, classes] scores."""
    overlap = node.option("nms_iou_threshold")
    if not 0 < overlap <= 1:
        raise FormatError(f"nms_iou_threshold must be above 0 and at most 1, not {overlap}")
    # TFLite keeps a score that equals the threshold, and NonMaxSuppression does not.
    with np.errstate(over="ignore"):
        below = np.nextafter(np.float32(node.option("nms_score_threshold")), -np.inf)
    batch = (node(Unsqueeze(axes=(0,)), x) for x in (boxes, node(Transpose(), scores)))
    thresholds = (node.constant(each, DType.float32) for each in (overlap, below))
    rows = node(NonMaxSuppression(), *batch, node.constant(limit, DType.int64), *thresholds)
    return _columns(node, rows, 1, 3)


def _best_of_each_class(
    node: SourceNode, boxes: Value, scores: Value, per_class: int, most: int
) -> _Detections:
    """Boxes suppress only those of their own class, and the best of all classes are kept."""
    rows = _survivors(node, boxes, scores, per_class)
    kept_scores = node(GatherND(), node(Transpose(), scores), rows)
    count = node(ew.Minimum(), node(ShapeOf(), kept_scores), most)
    best_scores, order = node.build.hosted(TopK, kept_scores, k=count).outputs
    classes, anchors = (node(Gather(), node(Gather(axis=1), rows, i), order) for i in (0, 1))
    return _Detections(node(Gather(), boxes, anchors), classes, best_scores)


def _best_with_their_classes(
    node: SourceNode, boxes: Value, scores: Value, most: int, listed: int, per_box: int
) -> _Detections:
    """Suppress boxes by their best score alone, and give each with its `listed` best classes."""
    best = node(ReduceMax(axes=(1,), keep_dims=True), scores)
    anchors = node(Gather(axis=1), _survivors(node, boxes, best, most), 1)
    best_scores, classes = node.build.node(
        TopK(k=listed), [node(Gather(), scores, anchors)]
    ).outputs
    chosen = node(Unsqueeze(axes=(1,)), node(Gather(), boxes, anchors))
    rows = node(Expand(shape=(listed, 4)), chosen), classes, best_scores
    # If the model has fewer than `per_box` classes, zeros fill the rest of each box's entries.
    widen = Pad(pads_end=(per_box - listed,), axes=(1,))
    return _Detections(*(node(widen, each) for each in rows))
