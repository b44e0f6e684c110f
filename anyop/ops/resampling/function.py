"""`resample`, the plain function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...framework import TensorType
from ...framework.eager import call, type_of
from ...framework.errors import InvalidAttributeError, ShapeError
from ...framework.opaque import opaque
from ...framework.types import ArrayT
from ..support.vocabulary import DataFormat, Ints
from .conventions import Library, convention, fit
from .op import AspectPolicy, Resample
from .taps import Coordinates, Mode, NearestMode

#: The options that only some modes read.
_MODES_OF = {
    "nearest_mode": ("nearest",),
    "cubic_coeff_a": ("cubic",),
    "antialias": ("linear", "cubic", "lanczos", "sinc"),
    "exclude_outside": ("linear", "cubic", "lanczos", "sinc"),
    "lobes": ("lanczos", "sinc"),
    "kaiser_beta": ("sinc",),
}


@opaque
def resample(
    x: ArrayT,
    *,
    sizes: Ints = (),
    factors: float | Sequence[float] = (),
    mode: Mode = "nearest",
    like: Library | None = None,
    axes: Ints | None = None,
    data_format: DataFormat = "NCX",
    antialias: bool | None = None,
    coordinate_transformation_mode: Coordinates | None = None,
    nearest_mode: NearestMode | None = None,
    cubic_coeff_a: float | None = None,
    exclude_outside: bool | None = None,
    keep_aspect_ratio_policy: AspectPolicy | None = None,
    recompute_scale: bool | None = None,
    roi: Sequence[float] | None = None,
    extrapolation_value: float | None = None,
    lobes: int | None = None,
    kaiser_beta: float | None = None,
    backend: str | None = None,
) -> ArrayT:
    """`x` at other lengths along some axes. Integers are rounded once, and saturated.

    Options left at None are those of the library `like`, or else ONNX's.

    Args:
        x: Numbers. "nearest" also takes booleans.
        sizes, factors: One or the other: the new length of each axis, or its ratio to the old.
        mode: The kernel. "lanczos" suits images, and "sinc", with a Kaiser window, sound.
        like: The library whose conventions to follow, down to its ties and its rounding of bytes.
        axes, data_format: The axes default to the spatial ones of the format.
        antialias: Whether to stretch the kernel over an axis that shrinks. "lanczos" and "sinc" do
            so by default.
        coordinate_transformation_mode: Where the outputs lie. By default pixels' edges line up.
        nearest_mode: Which neighbour "nearest" takes.
        cubic_coeff_a: The slope of the cubic at 1: by default -0.75, and -0.5 for Catmull-Rom.
        exclude_outside: Whether to drop the taps beyond an edge, instead of repeating the edge.
        keep_aspect_ratio_policy: Other than "stretch", it makes `sizes` bounds for a single scale.
        recompute_scale: Whether factors only choose the lengths, whose ratio is then the scale.
        roi, extrapolation_value: For "tf_crop_and_resize", all starts and then all ends as
            fractions of the axes, and the value of outputs beyond `x`.
        lobes: Those of the sinc on each side: by default 3 for "lanczos", and 10 for "sinc".
        kaiser_beta: The shape of the window of "sinc", by default 5. A larger one damps more.

    >>> ops.resample(np.float32([0, 4]), factors=2, axes=0, mode="linear")
    array([0., 1., 3., 4.], dtype=float32)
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
        "lobes": lobes,
        "kaiser_beta": kaiser_beta,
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
    if like is None and mode in ("lanczos", "sinc"):
        given.setdefault("antialias", True)  # which is what these kernels are for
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
