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
    """Resize `x` along some axes. Integers are rounded once, and saturated.

    An option that is left at None follows the library `like`, or ONNX's Resize if none is named.

    Args:
        x: An array of numbers. The mode "nearest" also takes booleans.
        sizes: The new length of each resized axis. Give either this or `factors`.
        factors: The ratio of the new length to the old, for each resized axis or for all.
        mode: How to interpolate. "lanczos" suits images, and "sinc" (with a Kaiser window) audio.
        like: A library whose results to reproduce, including its ties and its rounding of bytes.
        axes: The axes to resize, by default the spatial axes of `data_format`.
        data_format: "NCX" is [batch, channels, *spatial], and "NXC" is [batch, *spatial, channels].
        antialias: If true, the kernel is widened along an axis that shrinks, to avoid aliasing.
            That is the default for "lanczos" and "sinc".
        coordinate_transformation_mode: Where the outputs lie among the inputs, by ONNX's names. The
            default, "half_pixel", lines up the outer edges of the two.
        nearest_mode: How the mode "nearest" rounds a position to an index, by default
            "round_prefer_floor". "simple" rounds up along an axis that shrinks, and else down.
        cubic_coeff_a: The slope of the cubic kernel at 1. It is -0.75 by default, and -0.5 gives
            the Catmull-Rom spline.
        exclude_outside: If true, samples beyond an edge are left out and the other weights are
            renormalised. If false, the edge repeats.
        keep_aspect_ratio_policy: "not_larger" and "not_smaller" scale all axes alike, with `sizes`
            as upper or lower bounds. "stretch" gives exactly `sizes`.
        recompute_scale: If true, `factors` only choose the new lengths, and the outputs are placed
            by the ratio of the new length to the old.
        roi: For "tf_crop_and_resize", the region to crop, as fractions of each axis: first all
            starts, then all ends.
        extrapolation_value: For "tf_crop_and_resize", the value of outputs that lie outside `x`.
        lobes: The number of lobes of the sinc on each side: by default 3 for "lanczos", and 10 for
            "sinc".
        kaiser_beta: The shape of the Kaiser window of "sinc", by default 5. A larger value
            suppresses aliasing more, but cuts off less sharply.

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
        given.setdefault("antialias", True)  # these modes are chosen to avoid aliasing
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
