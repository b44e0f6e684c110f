"""Resize and Upsample."""

from __future__ import annotations

from typing import Any

from ....framework import Value
from ....framework.errors import ShapeError
from ....ops.resampling import Resample
from ....ops.shape import vector_length
from ..source import SourceNode, reads

#: The attributes that each mode reads. Exporters write the others too.
READ_BY_MODE = {
    "nearest": ("nearest_mode",),
    "linear": ("antialias", "exclude_outside"),
    "cubic": ("antialias", "exclude_outside", "cubic_coeff_a"),
}


@reads("Upsample", since=7)
@reads("Resize", since=10)
def resize_by_scales(node: SourceNode) -> Value:
    """These versions do not specify where the outputs lie, so we follow ONNX Runtime."""
    mode = node.choice("mode", "nearest", ["nearest", "linear"])
    rule = "simple" if node.op_type == "Resize" else "floor"
    return _resample(
        node,
        factors=node.attribute("scales") if node.opset < 9 else node.input(1),
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        **({"nearest_mode": rule} if mode == "nearest" else {}),
    )


@reads("Resize", since=11)
def resize(node: SourceNode) -> Value:
    roi, factors, sizes = (_vector(node, index) for index in (1, 2, 3))
    mode = node.choice("mode", "nearest", list(READ_BY_MODE))
    coordinates = node.attribute("coordinate_transformation_mode", "half_pixel")
    is_crop = coordinates == "tf_crop_and_resize"
    names = ["axes", *READ_BY_MODE[mode]]
    names += ["extrapolation_value"] if is_crop else []
    names += ["keep_aspect_ratio_policy"] if sizes else []
    # Wherever one of these is not in `names`, the specification says that it has no effect.
    node.ignore("nearest_mode", *READ_BY_MODE["cubic"])
    node.ignore("extrapolation_value", "keep_aspect_ratio_policy")
    return _resample(
        node,
        sizes=sizes,
        factors=factors,
        roi=roi if is_crop else (),
        mode=mode,
        coordinate_transformation_mode=coordinates,
        **{name: node.attribute(name) for name in names if node.has(name)},
    )


def _vector(node: SourceNode, index: int) -> Value | tuple[()]:
    """An optional input. At opset 11 an empty tensor stands in for one that is left out."""
    value = node.optional(index)
    return () if value is None or vector_length(value.tensor) == 0 else value


def _resample(node: SourceNode, **attributes: Any) -> Value:
    x = node.input(0)
    axes = attributes.pop("axes", None) or (None if x.rank is None else range(x.rank))
    # Resample would take a single entry to stand for every axis.
    for name, given in ("scales", attributes["factors"]), ("sizes", attributes.get("sizes", ())):
        count = vector_length(given.tensor) if isinstance(given, Value) else len(given)
        if count and axes and count != len(axes):
            raise ShapeError(f"its {name} have {count} entries for {len(axes)} axes")
    # As in ONNX Runtime: 10 times the float32 nearest to 0.7 is 7, which is what exporters mean.
    return node.hosted(Resample, x, axes=axes, length_rounding="floor_float32", **attributes)
