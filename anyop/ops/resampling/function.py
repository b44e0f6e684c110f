"""`resample`, the plain function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...framework import Array, TensorType
from ...framework.eager import call, type_of
from ...framework.errors import InvalidAttributeError, ShapeError
from ..support.vocabulary import Ints
from .conventions import convention, fit
from .op import Resample

#: The options that only some modes read.
_MODES_OF = {
    "nearest_mode": ("nearest",),
    "cubic_coeff_a": ("cubic",),
    "antialias": ("linear", "cubic"),
    "exclude_outside": ("linear", "cubic"),
}


def resample(
    x: Array,
    *,
    sizes: Ints = (),
    factors: float | Sequence[float] = (),
    mode: str = "nearest",
    like: str | None = None,
    axes: Ints | None = None,
    data_format: str = "NCX",
    antialias: bool | None = None,
    coordinate_transformation_mode: str | None = None,
    nearest_mode: str | None = None,
    cubic_coeff_a: float | None = None,
    exclude_outside: bool | None = None,
    keep_aspect_ratio_policy: str | None = None,
    recompute_scale: bool | None = None,
    roi: Sequence[float] | None = None,
    extrapolation_value: float | None = None,
    backend: str | None = None,
) -> Array:
    """`x` with `axes` at `sizes`, or `factors` times as long: nearest, linear, cubic or by area.

    `axes` default to the spatial axes of `data_format`. Options left at None are those of the
    library `like`, which is "torch", "pillow", "opencv", "jax" or "onednn", or else ONNX's.
    """
    options: dict[str, Any] = {
        "antialias": antialias,
        "coordinate_transformation_mode": coordinate_transformation_mode,
        "nearest_mode": nearest_mode,
        "cubic_coeff_a": cubic_coeff_a,
        "exclude_outside": exclude_outside,
        "keep_aspect_ratio_policy": keep_aspect_ratio_policy,
        "recompute_scale": recompute_scale,
        "roi": roi,
        "extrapolation_value": extrapolation_value,
    }
    options |= {"sizes": sizes, "factors": factors}
    op = resample_op(
        type_of(x), mode=mode, like=like, axes=axes, data_format=data_format, **options
    )
    return call(op, x, backend=backend)


def resample_op(
    x: TensorType,
    *,
    mode: str = "nearest",
    like: str | None = None,
    axes: Ints | None = None,
    data_format: str = "NCX",
    **options: Any,
) -> Resample:
    """The op that the keyword arguments of `resample` stand for."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, modes in _MODES_OF.items():
        if given.get(name) and mode not in modes:
            raise InvalidAttributeError(f"{name} is for mode {' or '.join(modes)}, not {mode!r}")
    attributes = given if like is None else convention(like, mode, given)
    op = Resample.of(axes=_axes(x, axes, data_format), mode=mode, **attributes)
    return op if like is None else fit(like, op, x)


def _axes(x: TensorType, named: Ints | None, data_format: str) -> Ints:
    if data_format not in ("NCX", "NXC"):
        raise InvalidAttributeError(f"data_format must be 'NCX' or 'NXC', not {data_format!r}")
    if named is not None:
        return named
    if len(x.sizes) < 3:
        hint = "Name the axes to resample, for example axes=(0, 1)."
        raise ShapeError(f"{x} has no spatial axis as {data_format}", hint=hint)
    first = data_format.index("X")
    return range(first, first + len(x.sizes) - 2)
