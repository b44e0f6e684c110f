"""What other libraries mean by resizing, as attributes of `Resample`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..framework.errors import InvalidAttributeError, UnsupportedError

Attributes = Mapping[str, Any]

_LEFT = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_CENTRE = {"nearest_mode": "round_prefer_ceil"}
_SMOOTH = {"antialias": True, "exclude_outside": True, "cubic_coeff_a": -0.5}

#: For each library, what holds in all its modes, and what each mode adds.
_CONVENTIONS: dict[str, tuple[Attributes, Mapping[str, Attributes]]] = {
    "torch": (
        {"byte_arithmetic": "fixed_point_16"},
        {
            "nearest": _LEFT | {"nearest_arithmetic": "float32"},
            "linear": {},
            "cubic": {},
            "area": {"area_mode": "adaptive", "recompute_scale": True, "byte_arithmetic": "float"},
        },
    ),
    "pillow": (
        {"recompute_scale": True, "byte_arithmetic": "fixed_point_22"},
        {
            "nearest": _CENTRE | {"nearest_arithmetic": "float64_running_sum"},
            "linear": _SMOOTH,
            "cubic": _SMOOTH,
            "area": {"area_mode": "box"},
        },
    ),
    "opencv": (
        {"length_rounding": "round"},
        {
            "nearest": _LEFT | {"nearest_arithmetic": "float64"},
            "linear": {},
            "cubic": {},
            "area": {},
        },
    ),
    "jax": (
        {"recompute_scale": True},
        {
            "nearest": _CENTRE | {"nearest_arithmetic": "float32_reciprocal"},
            "linear": _SMOOTH,
            "cubic": _SMOOTH,
            "area": {},
        },
    ),
    "onednn": (
        {"recompute_scale": True, "length_rounding": "floor_float32"},
        {"nearest": _CENTRE, "linear": {}},
    ),
}

#: The options that only some modes read.
_MODES_OF = {
    "nearest_mode": ("nearest",),
    "cubic_coeff_a": ("cubic",),
    "antialias": ("linear", "cubic"),
    "exclude_outside": ("linear", "cubic"),
}


def convention(like: str | None, mode: str, options: Attributes) -> dict[str, Any]:
    """The attributes for `mode` in the library `like`. The caller's own `options` have priority."""
    for name, modes in _MODES_OF.items():
        if options.get(name) and mode not in modes:
            raise InvalidAttributeError(f"{name} is for mode {' or '.join(modes)}, not {mode!r}")
    if like is None:
        return {"mode": mode, **options}
    if like not in _CONVENTIONS:
        names = ", ".join(map(repr, _CONVENTIONS))
        raise InvalidAttributeError(f"like must be one of {names}, not {like!r}")
    common, by_mode = _CONVENTIONS[like]
    if mode not in by_mode:
        raise UnsupportedError(f"{like} has no mode {mode!r}", hint=f"It has {', '.join(by_mode)}.")
    row = by_mode[mode]
    if like == "torch" and options.get("antialias"):
        row = _SMOOTH  # its antialiased kernels are Pillow's, also when enlarging
    return {"mode": mode, **common, **row, **options}
