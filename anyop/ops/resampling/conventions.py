"""What other libraries mean by resizing, as attributes of `Resample`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from ...framework import TensorType
from ...framework.errors import InvalidAttributeError, UnsupportedError
from ..support.vocabulary import per_axis
from .op import Resample

Attributes = Mapping[str, Any]
Library: TypeAlias = Literal["torch", "pillow", "opencv", "jax", "onednn"]

_LEFT = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_CENTRE = {"nearest_mode": "round_prefer_ceil"}
_SMOOTH = {"antialias": True, "exclude_outside": True, "cubic_coeff_a": -0.5}

#: For each library: the attributes that all its modes share, and those of each mode.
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
            "lanczos": _SMOOTH,
        },
    ),
    "opencv": (
        {"length_rounding": "round"},
        {
            "nearest": _LEFT | {"nearest_arithmetic": "float64"},
            "linear": {},
            "cubic": {},
            "area": {},
            "lanczos": {"lobes": 4},
        },
    ),
    "jax": (
        {"recompute_scale": True},
        {
            "nearest": _CENTRE | {"nearest_arithmetic": "float32_reciprocal"},
            "linear": _SMOOTH,
            "cubic": _SMOOTH,
            "area": {},
            "lanczos": _SMOOTH,
        },
    ),
    "onednn": (
        {"recompute_scale": True, "length_rounding": "floor_float32"},
        {"nearest": _CENTRE, "linear": {}},
    ),
}


def convention(like: str, mode: str, options: Attributes) -> dict[str, Any]:
    """The attributes of `mode` in the library `like`. The caller's own `options` have priority."""
    if like not in _CONVENTIONS:
        names = ", ".join(map(repr, _CONVENTIONS))
        raise InvalidAttributeError(f"like must be one of {names}, not {like!r}")
    common, by_mode = _CONVENTIONS[like]
    if mode not in by_mode:
        raise UnsupportedError(f"{like} has no mode {mode!r}", hint=f"It has {', '.join(by_mode)}.")
    row = by_mode[mode]
    if like == "torch" and options.get("antialias"):
        if options.get("coordinate_transformation_mode") == "align_corners":
            raise UnsupportedError("torch's coordinates for antialias with align_corners")
        row = _SMOOTH  # its antialiased kernels are Pillow's, also when enlarging
    return {**common, **row, **options}


def fit(like: str, op: Resample, x: TensorType) -> Resample:
    """Adjust `op` for the choices that the library `like` makes from the sizes of x."""
    op = op.canonical(x)
    axes, lengths = op.axes or (), op.infer(x).sizes
    # How many samples each axis loses. The number is negative for an axis that grows.
    losses = [x.sizes[axis] - lengths[axis] for axis in axes]

    # Some of torch's kernels copy an axis that keeps its length, whatever its factor. OpenCV copies
    # an image that keeps its shape.
    is_shortcut = op.mode == "linear" or op.antialias or op.is_fixed_point(x.dtype)
    copies = {"torch": is_shortcut, "opencv": not any(losses)}
    if op.factors and 0 in losses and copies.get(like):
        factors = zip(per_axis("factors", op.factors, len(axes), 1.0), losses, strict=True)
        op = replace(op, factors=tuple(factor if loss else 1.0 for factor, loss in factors))

    if like == "opencv" and op.mode == "area":
        grows = any(span.scale > 1 for span in op.spans(x.sizes).values())
        return replace(op, area_mode="two_taps") if grows else op

    # Rounding after each axis makes the order matter. It is width first, except that Pillow, from
    # version 13, starts with a height that loses over twice as many samples as the width.
    if not op.is_fixed_point(x.dtype) or len(axes) < 2:
        return op
    is_height_first = like == "pillow" and losses[0] > max(2 * losses[1], 0)
    return op if is_height_first else _reversed(op)


def _reversed(op: Resample) -> Resample:
    starts, ends = op.roi[: len(op.roi) // 2], op.roi[len(op.roi) // 2 :]
    lists = {name: getattr(op, name)[::-1] for name in ("sizes", "factors", "axes")}
    return replace(op, roi=starts[::-1] + ends[::-1], **lists)
