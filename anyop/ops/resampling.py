"""Resampling: a weighted sum of a few neighbours, along one axis after another."""

from __future__ import annotations

import math
from dataclasses import replace
from fractions import Fraction
from typing import Literal, NamedTuple, Self

import numpy as np

from ..framework import Array, Axes, Dim, DType, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.eager import call, type_of
from ..framework.errors import InvalidAttributeError, ShapeError
from ..framework.types import common_dtype
from .slicing import along
from .vocabulary import Amounts, Ints, per_axis


class AxisFilter(NamedTuple):
    """Output `o` along `axis` is the sum over `t` of `weights[o, t] * input[indices[o, t]]`."""

    axis: int
    indices: np.ndarray
    weights: np.ndarray | None  # None: there is one tap, and it is copied


@op
class Resample(Op):
    """x at other lengths along `axes`, by default all: `sizes`, or `factors` times as long."""

    sizes: Amounts = ()
    factors: tuple[float, ...] = ()
    axes: Axes | None = None
    mode: Literal["nearest", "linear"] = "nearest"
    coordinate_transformation_mode: Literal[
        "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
    ] = "half_pixel"
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = (
        "round_prefer_floor"
    )

    traits = Trait.AXISWISE
    host = ("sizes", "factors")

    def validate(self) -> None:
        if bool(self.sizes) == bool(self.factors):
            raise InvalidAttributeError("give either sizes or factors")
        if not all(0 < factor < math.inf for factor in self.factors):
            raise InvalidAttributeError(f"factors must be positive, not {self.factors}")

    def canonical(self, x: TensorType) -> Self:
        if self.axes is None and x.rank is not None:
            return replace(self, axes=tuple(range(x.rank)))
        return super().canonical(x)

    def _length(self, entry: int, size: Dim) -> Dim:
        count = len(self.axes or ())
        if self.sizes:
            return per_axis("sizes", self.sizes, count, 0)[entry]
        factor = per_axis("factors", self.factors, count, 1.0)[entry]
        if isinstance(size, int):
            return int(size * factor)
        return size if factor == 1 else None

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.ANY if self.mode == "nearest" else Kind.FLOAT)
        if x.shape is None:
            return x
        shape = list(x.shape)
        for entry, axis in enumerate(self.axes or ()):
            shape[axis] = self._length(entry, x.shape[axis])
            if x.shape[axis] == 0 and shape[axis]:
                raise ShapeError(f"axis {axis} is empty, so there is nothing to sample")
        return x.reshaped(shape)

    def filters(self, shape: tuple[int, ...]) -> list[AxisFilter]:
        """A filter for each axis that changes, in the order in which they are applied."""
        found = []
        for entry, axis in enumerate(self.axes or ()):
            size, length = shape[axis], self._length(entry, shape[axis])
            assert isinstance(length, int)
            factors = per_axis("factors", self.factors, len(self.axes or ()), 0.0)
            scale = Fraction(factors[entry]) or Fraction(length or 1, size or 1)
            if length != size or scale != 1:
                found.append(self._filter(axis, size, length, scale))
        return sorted(found, key=lambda each: each.axis)

    def _filter(self, axis: int, size: int, length: int, scale: Fraction) -> AxisFilter:
        o = np.arange(length, dtype=object)
        match self.coordinate_transformation_mode:
            case "align_corners":
                top, bottom = o * (size - 1), max(length - 1, 1)
            case "asymmetric":
                top, bottom = o * scale.denominator, scale.numerator
            case "pytorch_half_pixel" if length == 1:
                top, bottom = o, 1
            case _:
                top = (2 * o + 1) * scale.denominator - scale.numerator
                bottom = 2 * scale.numerator
        floor, rest = (top // bottom).astype(np.int64), top % bottom
        if self.mode == "linear":
            fraction = (rest / bottom).astype(np.float64)
            indices = np.clip(np.stack([floor, floor + 1], axis=1), 0, size - 1)
            return AxisFilter(axis, indices, np.stack([1 - fraction, fraction], axis=1))
        up = {
            "round_prefer_floor": 2 * rest > bottom,
            "round_prefer_ceil": 2 * rest >= bottom,
            "floor": False,
            "ceil": rest > 0,
        }[self.nearest_mode]
        return AxisFilter(axis, np.clip(floor + up, 0, size - 1)[:, None], None)

    def compute(self, xp: Namespace, x: Array) -> Array:
        for axis, indices, weights in self.filters(x.shape):
            total = None
            for tap in range(indices.shape[1]):
                term = xp.take(x, xp.constant(indices[:, tap], DType.int64), axis=axis)
                if weights is not None:
                    column = weights[:, tap].reshape(along(axis, x.ndim, len(weights)))
                    term = term * xp.constant(column, DType.of(x.dtype))
                total = term if total is None else total + term
            x = total
        return x


def resample(
    x: Array,
    *,
    sizes: Ints = (),
    factors: float | tuple[float, ...] = (),
    mode: str = "nearest",
    backend: str | None = None,
) -> Array:
    """Resample the spatial axes of an NCX array."""
    axes = range(2, type_of(x).rank or 0)
    return call(Resample.of(sizes=sizes, factors=factors, axes=axes, mode=mode), x, backend=backend)
