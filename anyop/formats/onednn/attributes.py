"""The 43 attributes of `dnnl::graph::op::attr`. Defaults belong to each op kind."""

from __future__ import annotations

from dataclasses import MISSING
from typing import Any

import numpy as np

from ...framework.attributes import Attribute
from ...framework.errors import InvalidAttributeError

_LEAST = {"groups": 1, "shape": -1}
_LEAST |= dict.fromkeys(("dilations", "kernel", "sizes", "strides", "group_shape"), 1)
_LEAST |= dict.fromkeys(("output_padding", "pads_begin", "pads_end"), 0)
_LEAST |= dict.fromkeys(("dst_shape", "src_shape", "weights_shape"), 0)

_POSITIVE = ("epsilon", "momentum")

_BY_TYPE = {
    (float, False): "alpha beta epsilon max min momentum",
    (float, True): "scales",
    (int, False): "axis begin_norm_axis groups",
    (int, True): "axes dilations dst_shape kernel order output_padding pads_begin pads_end shape "
    "sizes src_shape strides weights_shape zps group_shape",
    (bool, False): "exclude_pad keep_dims keep_stats per_channel_broadcast special_zero "
    "transpose_a transpose_b use_affine use_dst",
}

#: The values that any op kind allows. A kind may allow fewer, through `limits` in its schema.
_CHOICES = {
    "accumulation_mode": "strict relaxed any f32 s32 f16",
    "auto_broadcast": "none numpy",
    "auto_pad": "none same_upper same_lower valid",
    "coordinate_transformation_mode": "half_pixel align_corners",
    "data_format": "NCX NXC",
    "mode": "nearest linear bilinear trilinear none inf_as_zero gelu_erf gelu_tanh",
    "qtype": "per_tensor per_channel per_group",
    "rounding_type": "floor ceil",
    "weights_format": "XIO OIX XOI IOX",
}

ATTRIBUTES = {
    name: Attribute(name, element, MISSING, is_tuple=is_tuple, minimum=_LEAST.get(name))
    for (element, is_tuple), names in _BY_TYPE.items()
    for name in names.split()
} | {
    name: Attribute(name, str, MISSING, choices=tuple(each.split()))
    for name, each in _CHOICES.items()
}


def converted(attribute: Attribute, given: object) -> Any:
    """Check and convert an attribute's value. Floats are rounded to float32, as in oneDNN."""
    value: Any = attribute.convert(given)
    if attribute.element is not float:
        return value
    with np.errstate(over="ignore"):
        rounded = np.asarray(value, np.float32)
    if np.isnan(rounded).any() or (attribute.name in _POSITIVE and rounded <= 0):
        wanted = "above 0" if attribute.name in _POSITIVE else "a number"
        raise InvalidAttributeError(f"{attribute.name} must be {wanted}, not {given!r}")
    return attribute.convert(rounded)


def describe(attribute: Attribute) -> str:
    """The values that an attribute allows, for an error message."""
    if attribute.choices:
        return f"one of {', '.join(map(repr, attribute.choices))}"
    name = {float: "f32", int: "s64", bool: "bool"}[attribute.element] + "[]" * attribute.is_tuple
    return name if attribute.minimum is None else f"{name}, at least {attribute.minimum}"
