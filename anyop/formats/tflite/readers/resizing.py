"""Resizing of images."""

from __future__ import annotations

from ....framework import DType, Kind, Value
from ....framework.errors import FormatError
from ....ops import elementwise as ew
from ....ops.creation import Range
from ....ops.indexing import Gather
from ....ops.integer_bilinear import IntegerBilinear
from ....ops.quantization import Quantize
from ....ops.resampling import Resample
from ..rounding import Kernels
from ..source import SourceNode, reads


@reads("RESIZE_BILINEAR")
def resize_bilinear(node: SourceNode) -> Value:
    corners, centres = node.option("align_corners"), node.option("half_pixel_centers")
    if corners and centres:
        raise FormatError("align_corners and half_pixel_centers exclude each other")
    x, sizes = node.input(0), node.input(1)
    mode = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
    placing = {"coordinate_transformation_mode": mode}
    if x.dtype.kind is Kind.FLOAT:
        return node.hosted(Resample, x, sizes=sizes, axes=(1, 2), mode="linear", **placing)
    if x.dtype not in (DType.int8, DType.uint8, DType.int16):
        raise node.unsupported(f"on {x.dtype}")
    weights = "float32" if x.dtype is DType.uint8 else "fixed_point_10"
    if node.kernels is Kernels.XNNPACK and sizes.constant is not None:
        weights = "fixed_point_11"
    return node.hosted(IntegerBilinear, x, sizes=sizes, weights=weights, **placing)


@reads("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(node: SourceNode) -> Value:
    corners, centres = node.option("align_corners"), node.option("half_pixel_centers")
    if corners and centres:
        x = node(Gather(axis=1), node.input(0), _centred_between_corners(node, 1))
        return node(Gather(axis=2), x, _centred_between_corners(node, 2))
    mode = "align_corners" if corners else "tf_half_pixel_for_nn" if centres else "asymmetric"
    return node.hosted(
        Resample,
        node.input(0),
        sizes=node.input(1),
        axes=(1, 2),
        coordinate_transformation_mode=mode,
        nearest_mode="round_prefer_ceil" if corners else "floor",
        nearest_arithmetic="float32",
    )


def _centred_between_corners(node: SourceNode, axis: int) -> Value:
    """The index that each output takes if both align_corners and half_pixel_centers are set.

    It is round((output + 0.5) * step), with the step of align_corners. No other library combines
    the two, so Resample has no such mode.
    """
    size = node.cast(node.length(0, axis), DType.int32)
    length = node.cast(node(Gather(), node.input(1), axis - 1), DType.int32)
    ends = node.cast(node(ew.Less(), 1, length), DType.int32)
    spans = (node.cast(node(ew.Subtract(), each, ends), DType.float32) for each in (size, length))
    outputs = node.cast(node.hosted(Range, limit=length, dtype=DType.int32), DType.float32)
    positions = node(ew.Multiply(), node(ew.Add(), outputs, 0.5), node(ew.Divide(), *spans))
    nearest = node(Quantize(dtype=DType.int32, ties="away"), positions, 1)
    return node(ew.Minimum(), nearest, node(ew.Subtract(), size, 1))
