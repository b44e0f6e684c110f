"""Resampling."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...framework import DType, Kind
from ...framework.lengths import computed, example, fixed, surely_at_most, surely_equal
from ...ops.elementwise import Cast, Round
from ...ops.resampling import Resample
from ..emitter import DeclinedError
from ..moves import elementwise
from ..tasks import Filter, ResampleTask
from ..views import View
from .site import Lowerings, Site

#: With these, where an output lies does not depend on the length of its axis.
_PLACED_BY_SCALE = ("asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")
_FEWEST_COLUMNS = 8  # that make a loop over the channels worth while


def as_repeats(op: Resample, site: Site) -> None:
    """Enlarging by a whole factor only repeats elements, and so needs no taps for each size."""
    (x,), epilogue = site.operands, site.epilogue
    if all(fixed(size) is not None for size in x.shape):
        raise DeclinedError("its taps are constants")
    factors = [_repeats(op, x, epilogue.result, axis) for axis in range(x.ndim)]
    inner = next((axis for axis in range(x.ndim) if surely_equal(x.strides[axis], 1)), None)
    if inner is None or factors[inner] > 1 or not surely_at_most(_FEWEST_COLUMNS, x.shape[inner]):
        raise DeclinedError("it has too few channels to copy")

    shape = [n for pair in zip(x.shape, factors, strict=True) for n in pair]

    def split(view: View) -> View:
        pairs = zip(factors, view.strides, strict=True)
        return view.strided(shape, [s for factor, step in pairs for s in (factor * step, step)])

    repeated = x.strided(shape, [s for step in x.strides for s in (step, 0)])
    elementwise(site.emitter, repeated, epilogue.viewed(split))


def _repeats(op: Resample, x: View, result: View, axis: int) -> int:
    """How often each element along `axis` is repeated, for every size."""
    factor = example(result.shape[axis]) // example(x.shape[axis])
    is_placed_exactly = op.nearest_arithmetic == "exact" or (
        factor in (1, 2, 4, 8) and op.nearest_arithmetic != "float32_reciprocal"
        and result.shape[axis] < 2**20
    )  # fmt: skip
    if (
        op.mode == "nearest"
        and op.coordinate_transformation_mode in _PLACED_BY_SCALE
        and op.keep_aspect_ratio_policy == "stretch"
        and is_placed_exactly
        and all(each.is_integer() for each in op.factors)
        and surely_equal(result.shape[axis], factor * x.shape[axis])
    ):
        # The pattern is periodic, so three elements show it: the first, a middle one and the last.
        filters = replace(op, sizes=(), factors=(factor,), axes=(0,)).filters((3,))
        if all(np.array_equal(f.indices[:, 0], np.arange(3 * factor) // factor) for f in filters):
            return int(factor)
    raise DeclinedError("it does more than repeat elements")


def as_filters(op: Resample, site: Site) -> None:
    (x,), epilogue = site.operands, site.epilogue
    if 0 in epilogue.shape:
        return
    if not op.is_plain(x.dtype):
        raise DeclinedError("extrapolation and fixed-point weights have no kernel")
    if not (op.mode == "nearest" or x.dtype.kind is Kind.FLOAT or x.dtype.bits <= 16):
        raise DeclinedError(f"kernels filter floats and integers of up to 16 bits, not {x.dtype}")
    counts = {axis: computed(_count_taps, op, x.shape, axis) for axis in op.axes or ()}
    filters = tuple(Filter(axis, epilogue.shape[axis], n) for axis, n in counts.items() if n)
    if not filters:
        elementwise(site.emitter, x, epilogue)
        return
    if x.dtype not in (DType.float32, DType.float64) and any(each.taps > 1 for each in filters):
        epilogue = epilogue.preceded_by(Cast(dtype=x.dtype), x.dtype)
        if x.dtype.kind in Kind.INTEGER:
            epilogue = epilogue.preceded_by(Round(), DType.float32)
    site.emitter.add(ResampleTask(op, x, filters, epilogue))


def _count_taps(op: Resample, shape: tuple[int, ...], axis: int) -> int:
    """0 for an axis that stays as it is."""
    return next((each.indices.shape[1] for each in op.filters(shape) if each.axis == axis), 0)


LOWERINGS: Lowerings = {Resample: [as_repeats, as_filters]}
