"""Resampling and warping by torch's operators, in the cases where they match the definitions."""

from __future__ import annotations

from torch.nn import functional

from ...framework import Array, Namespace, Op, Override
from ...ops.resampling import Resample
from ...ops.warping import GridSample
from .layers import are_floats

_LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}
_LONGEST = 2**18  # up to this length, float32 holds positions exactly, in sixteenths


def interpolate(op: Resample, xp: Namespace, x: Array) -> Array:
    spans = op.spans(x.shape)
    sizes = [spans[axis].length if axis in spans else x.shape[axis] for axis in range(2, x.ndim)]
    return functional.interpolate(x, sizes, mode=_LINEAR[x.ndim])


def has_exact_positions(op: Resample, xp: Namespace, x: Array) -> bool:
    """torch finds positions in float32. They are exact if an axis grows by a power of two."""
    if not (op.mode == "linear" and x.ndim in _LINEAR and are_floats(op, xp, x)) or op.fenced:
        return False
    spans = op.spans(x.shape)
    return (
        op.coordinate_transformation_mode in ("half_pixel", "pytorch_half_pixel")
        and sorted(spans) == list(range(2, x.ndim))
        and all(each.scale in (2, 4, 8) and each.size < _LONGEST for each in spans.values())
        and all(each.length == each.size * each.scale for each in spans.values())
    )


def grid_sample(op: GridSample, xp: Namespace, x: Array, grid: Array) -> Array:
    return functional.grid_sample(x, grid, "bilinear", op.padding_mode, op.align_corners)


def is_linear_in_an_image(op: GridSample, xp: Namespace, x: Array, grid: Array) -> bool:
    return op.mode == "linear" and x.ndim in (4, 5) and are_floats(op, xp, x, grid)


RESAMPLING: dict[type[Op], Override] = {
    Resample: Override(interpolate, has_exact_positions),
    GridSample: Override(grid_sample, is_linear_in_an_image),
}
