"""Resample as Resize."""

from __future__ import annotations

from ....framework import DType
from ....ops.resampling import Resample
from ..target import TargetNode, writes


@writes(Resample)
def resample(node: TargetNode) -> str:
    by_sizes = "sizes" in node.hosted or node.attribute("sizes")
    target = ("", node.operand("sizes")) if by_sizes else (node.operand("factors", DType.float32),)
    names = ("axes", "mode", "coordinate_transformation_mode", "nearest_mode")
    return node("Resize", node.inputs[0], "", *target, **{k: node.attribute(k) for k in names})
