"""Resize and Upsample."""

from __future__ import annotations

from ....framework import Value
from ....ops.resampling import Resample
from ....ops.shape import vector_length
from ..source import SourceNode, reads


@reads("Resize", since=11)
def resize(node: SourceNode) -> Value:
    node.optional(1)
    node.ignore("cubic_coeff_a", "exclude_outside", "extrapolation_value")
    factors, sizes = (
        v if v and vector_length(v.tensor) else () for v in map(node.optional, (2, 3))
    )
    return node.hosted(
        Resample,
        node.input(0),
        sizes=sizes,
        factors=factors,
        axes=node.attribute("axes", range(node.rank())),
        mode=node.choice("mode", "nearest", ["nearest", "linear"]),
        coordinate_transformation_mode=node.attribute(
            "coordinate_transformation_mode", "half_pixel"
        ),
        nearest_mode=node.attribute("nearest_mode", "round_prefer_floor"),
    )
