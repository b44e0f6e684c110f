"""Resample as Resize, where that means the same."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from ....framework import DType, Kind
from ....framework.errors import UnsupportedError
from ....ops.resampling.op import Resample, intended
from ....ops.shape import inverse
from ..readers.resampling import READ_BY_MODE
from ..target import TargetNode, writes


class NoResizeError(UnsupportedError):
    """An attribute whose effect Resize cannot have."""

    def __init__(self, node: TargetNode, name: str) -> None:
        fact = f"ONNX's Resize has nothing like {name}={node.attribute(name)!r}"
        super().__init__(fact, hint="Save it with native=True.")


@writes(Resample)
def resample(node: TargetNode) -> str:
    shape = _known_shape(node)
    try:
        attributes = _sampling(node, shape)
        scales, sizes, attributes["axes"] = _lengths(node, shape)
    except NoResizeError:
        if not shape or node.op.mode != "nearest" or node.op.roi:
            raise
        y = node.inputs[0]
        for axis, indices, _ in node.op.filters(shape):
            y = node("Gather", y, node.constant(indices[:, 0]), axis=axis)
        return y

    roi, order = _roi(node, attributes["axes"]), _filtering_order(node, attributes["axes"])
    if order:
        attributes["axes"] = [order.index(i) for i in attributes["axes"] or range(len(order))]

    def resize(x: str, scales: str = scales, **changes: Any) -> str:
        inputs = (scales,) if not sizes else (scales, sizes)
        x = node("Transpose", x, perm=order) if order else x
        if order and sizes and not roi and attributes["keep_aspect_ratio_policy"] == "stretch":
            # Between transposes, ONNX Runtime's optimiser loses sizes that are for only some axes.
            axes = node.constant(attributes["axes"])
            inputs = scales, node("ScatterElements", node("Shape", x), axes, sizes)
            changes["axes"] = None
        y = node("Resize", x, roi, *inputs, **attributes | changes)
        return node("Transpose", y, perm=inverse(order)) if order else y

    x, dtype = node.inputs[0], node.node.output.dtype
    if attributes.get("nearest_mode") == "simple":
        one = node.constant(1, DType.float32)
        shrunk = resize(x, node("Min", scales, one), nearest_mode="ceil")
        return resize(shrunk, node("Max", scales, one), nearest_mode="floor")
    if attributes["mode"] != "nearest" and dtype.kind in Kind.INTEGER and dtype.bits <= 16:
        # Left to itself, one runtime rounds an image's pixels and another truncates them.
        limits = (node.constant(limit, DType.float32) for limit in dtype.limits)
        y = node("Round", resize(node.cast(x, DType.float32)))
        return node.cast(node("Clip", y, *limits), dtype)
    return resize(x)


def _filtering_order(node: TargetNode, axes: Sequence[int] | None) -> list[int] | None:
    """The transpose that puts the filtered axes last, where runtimes want them, if it takes one.

    A pass that sinks a transpose renumbers `axes` and keeps their order. So where it is not known
    which of them change, that order is the one that the file had.
    """
    x, y = node.node.input(0).shape, node.node.output.shape
    if node.attribute("mode") == "nearest" or x is None or y is None:
        return None
    listed = list(axes or range(len(x)))
    is_kept = {axis: x[axis] is not None and x[axis] == y[axis] for axis in listed}
    if "factors" not in node.hosted and node.attribute("factors"):
        factors = zip(node.attribute("axes") or listed, _each(node, "factors"), strict=True)
        is_kept = {axis: factor == 1 for axis, factor in factors}
    changed = [axis for axis in listed if not is_kept[axis]]
    spatial = range(len(x))[2 if len(x) > 3 else -2 :]
    is_channels_last = len(x) == 4 and set(changed) <= {1, 2} and node.attribute("mode") == "linear"
    if is_channels_last or set(changed) <= set(spatial):
        return None
    order = [axis for axis in range(len(x)) if axis not in changed] + changed
    return None if order == sorted(order) else order


def _known_shape(node: TargetNode) -> tuple[int, ...] | None:
    """The input's shape, if it is known on every axis that may change. Other axes count as 1."""
    shape = node.node.input(0).shape
    if node.hosted or shape is None:
        return None
    op: Resample = node.op
    # Rounding can leave a short axis as it is, whatever the factor.
    small, large = (tuple(dim if isinstance(dim, int) else n for dim in shape) for n in (1, 2**20))
    return small if op.spans(small) == op.spans(large) else None


def _sampling(node: TargetNode, shape: tuple[int, ...] | None) -> dict[str, Any]:
    """Resize's attributes, but for its axes."""
    mode = node.attribute("mode")
    if mode not in READ_BY_MODE:
        raise NoResizeError(node, "mode")
    is_byte = node.node.output.dtype.carrier.bits == 8
    if mode != "nearest" and is_byte and node.attribute("byte_arithmetic") != "float":
        raise NoResizeError(node, "byte_arithmetic")
    is_inexact = mode == "nearest" and node.attribute("nearest_arithmetic") != "exact"
    if is_inexact and not (shape and _picks_exactly(node.op, shape)):
        raise NoResizeError(node, "nearest_arithmetic")

    coordinates = "coordinate_transformation_mode"
    names = ("mode", coordinates, "extrapolation_value", "keep_aspect_ratio_policy")
    attributes = {name: node.attribute(name) for name in (*names, *READ_BY_MODE[mode])}
    if attributes[coordinates] == "tf_half_pixel_for_nn":  # gone since opset 13
        if attributes.get("nearest_mode") != "floor":
            raise NoResizeError(node, coordinates)
        attributes |= {coordinates: "half_pixel", "nearest_mode": "round_prefer_ceil"}
    is_by_scales_alone = not (_has(node, "sizes") or _has(node, "roi"))
    if attributes.get("nearest_mode") == "simple" and not is_by_scales_alone:
        raise NoResizeError(node, "nearest_mode")
    return attributes


def _picks_exactly(op: Resample, shape: tuple[int, ...]) -> bool:
    pairs = zip(
        op.filters(shape), replace(op, nearest_arithmetic="exact").filters(shape), strict=True
    )
    return all(np.array_equal(own.indices, exact.indices) for own, exact in pairs)


def _lengths(node: TargetNode, shape: tuple[int, ...] | None) -> tuple[str, str, Any]:
    """Resize's scales and sizes, and the axes that they are for."""
    axes, factors = node.attribute("axes"), node.attribute("factors")
    rounding, recomputes = node.attribute("length_rounding"), node.attribute("recompute_scale")
    if not _has(node, "factors"):
        if recomputes and node.attribute("keep_aspect_ratio_policy") != "stretch":
            raise NoResizeError(node, "recompute_scale")
        is_hosted = "sizes" in node.hosted
        return "", node.operand("sizes") if is_hosted else node.constant(_each(node, "sizes")), axes

    if "factors" in node.hosted:
        is_same = rounding == "floor_float32" and not recomputes
    elif shape:
        spans = node.op.spans(shape)
        is_by_lengths = all(
            span.scale == Fraction(span.length, span.size or 1) for span in spans.values()
        )
        is_simple = node.op.nearest_mode == "simple"
        if spans and is_by_lengths and not (is_simple or node.op.roi):
            return "", node.constant([span.length for span in spans.values()]), tuple(spans)
        written = replace(
            node.op,
            factors=np.float32(factors),
            length_rounding="floor_float32",
            recompute_scale=False,
        )
        is_same = written.spans(shape) == spans
    else:
        is_same = all(_scales_alike(factor, rounding, recomputes) for factor in factors)
    if not is_same:
        raise NoResizeError(node, "recompute_scale" if recomputes else "length_rounding")
    sizes = node.operand("sizes") if "sizes" in node.hosted else ""
    return _scales(node), sizes, axes


def _scales(node: TargetNode) -> str:
    """The factors in float32, such that shape inference and runtimes find the same lengths."""
    if "factors" in node.hosted:
        return node.operand("factors", DType.float32)
    scales, shape = _each(node, "factors").astype(np.float32), node.node.input(0).shape
    for i, axis in enumerate(node.attribute("axes") or range(len(scales))):
        size = shape and shape[axis]
        # 10 times 0.7 is 7 in float32, but inference widens the scale first and gets 6.
        if isinstance(size, int) and int(size * float(scales[i])) < int(size * scales[i]):
            if node.attribute("mode") == "nearest":  # the next float32 would move its ties
                raise NoResizeError(node, "factors")
            scales[i] = np.nextafter(scales[i], np.inf)
    return node.constant(scales, DType.float32)


def _scales_alike(factor: float, rounding: str, recomputes: bool) -> bool:
    """Whether `factor` does to an axis of any size what it does as one of Resize's scales."""
    if recomputes or rounding == "round":
        return factor.is_integer()
    if rounding == "floor_float32":
        return intended(float(np.float32(factor))) == intended(factor)
    return factor.is_integer() or Fraction(factor).numerator < 16  # products are exact in float32


def _has(node: TargetNode, name: str) -> bool:
    return name in node.hosted or bool(node.attribute(name))


def _each(node: TargetNode, name: str) -> np.ndarray:
    """Resize wants an entry for every axis, where Resample lets one stand for all."""
    count = len(node.attribute("axes") or range(node.rank()))
    return np.broadcast_to(node.attribute(name), count)


def _roi(node: TargetNode, axes: Sequence[int] | None) -> str:
    if "roi" in node.hosted:
        return node.hosted["roi"]
    roi = node.attribute("roi")
    if node.attribute("coordinate_transformation_mode") != "tf_crop_and_resize":
        return ""
    roi = roi or np.repeat([0.0, 1.0], len(axes or range(node.rank())))
    is_single = all(intended(float(np.float32(bound))) == intended(bound) for bound in roi)
    return node.constant(roi, DType.float32 if is_single else DType.float64)
