"""The Resample op: the new length of each axis, and how each axis is filtered."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from ...framework import Array, Axes, Dim, DType, Kind, Namespace, TensorType, Trait, op
from ...framework.attributes import attributes_of
from ...framework.errors import DTypeError, InvalidAttributeError, ShapeError
from ...framework.lengths import computed
from ...framework.namespace import HOST
from ...framework.types import Shape, common_dtype
from ..elementwise import clamp, filtering_type, to_integer
from ..support.slicing import along
from ..support.vocabulary import Amounts, per_axis
from .taps import HALF, WHOLE, Sampling, Span, build_taps

AspectPolicy: TypeAlias = Literal["stretch", "not_larger", "not_smaller"]

_LONGEST = 2**53  # positions are float64
_EXACT_IN_FLOAT32 = 2**24


class AxisFilter(NamedTuple):
    """Output `o` along `axis` is the sum over `t` of `weights[o, t] * input[indices[o, t]]`."""

    axis: int
    indices: np.ndarray
    weights: np.ndarray | None  # None: there is one tap, and it is copied


@op
class Resample(Sampling):
    """x resized along `axes`, by default all, to the lengths `sizes` or by `factors`.

    Axes are filtered in the order in which they are listed. Integers are filtered as floats, then
    rounded, ties to even, and saturated.
    """

    sizes: Amounts = ()
    factors: tuple[float, ...] = ()
    axes: Axes | None = None
    #: Unless this is "stretch", all axes get the same scale, and `sizes` are only bounds.
    keep_aspect_ratio_policy: AspectPolicy = "stretch"
    #: How a size times a factor becomes a length. The product is float64 unless the name says so.
    length_rounding: Literal["floor", "floor_float32", "round"] = "floor"
    #: Factors only choose the lengths, and the ratio of the lengths places the outputs.
    recompute_scale: bool = False
    #: For tf_crop_and_resize: every axis's start, then every end, as fractions of the axis.
    roi: tuple[float, ...] = ()
    #: The value of outputs for which `roi` reaches outside x.
    extrapolation_value: float = 0.0
    #: How 8-bit images are filtered. The fixed-point forms use integer weights, and round half up
    #: after each axis. "fixed_point_22" gives weights 22 fraction bits, and "fixed_point_16" as
    #: many as keep them within int16.
    byte_arithmetic: Literal["float", "fixed_point_22", "fixed_point_16"] = "float"
    #: Round each product before it is added, as for integers, so all backends give the same bits.
    fenced: bool = False

    traits = Trait.AXISWISE
    host = ("sizes", "factors", "roi")

    @classmethod
    def traits_given(cls, attributes: Mapping[str, Any]) -> Trait:
        is_crop = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        is_nearest = attributes.get("mode", cls.mode) == "nearest"
        return cls.traits | Trait.PICKS if is_nearest and not is_crop else cls.traits

    def validate(self) -> None:
        super().validate()
        if bool(self.sizes) == bool(self.factors):
            raise InvalidAttributeError("give either sizes or factors")
        if not all(0 < factor < math.inf for factor in self.factors):
            raise InvalidAttributeError(f"factors must be positive and finite, not {self.factors}")
        if any(size >= _LONGEST for size in self.sizes):
            raise InvalidAttributeError(f"no array can have the sizes {self.sizes}")
        if self.factors and self.keep_aspect_ratio_policy != "stretch":
            raise InvalidAttributeError("keep_aspect_ratio_policy goes with sizes, not factors")
        is_crop = self.coordinate_transformation_mode == "tf_crop_and_resize"
        if (self.roi or self.extrapolation_value) and not is_crop:
            raise InvalidAttributeError("roi and extrapolation_value need tf_crop_and_resize")
        if not all(abs(bound) < _LONGEST for bound in self.roi):
            raise InvalidAttributeError(f"roi must hold fractions of the axes, not {self.roi}")

    def canonical(self, x: TensorType) -> Self:
        if self.axes is None and x.rank is not None:
            return replace(self, axes=tuple(range(x.rank)))
        return super().canonical(x)

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.ANY if self.mode == "nearest" else Kind.NUMBER)
        if x.dtype.bits < 8 and (
            self.mode == "cubic" or self.is_windowed_sinc or self.extrapolation_value
        ):
            raise DTypeError(f"the result may not fit {x.dtype}", hint="Cast x to 8 bits first.")
        if x.shape is None:
            return x
        axes = self.axes or ()
        if len(self.roi) not in (0, 2 * len(axes)):
            raise InvalidAttributeError(f"roi has {len(self.roi)} entries for {len(axes)} axes")
        shape = list(x.shape)
        for axis, length in zip(axes, self._lengths(x.shape), strict=True):
            if x.shape[axis] == 0 and length:
                raise ShapeError(f"axis {axis} is empty, so there is nothing to sample")
            shape[axis] = length
        return x.reshaped(shape)

    def _lengths(self, shape: Shape) -> Sequence[Dim]:
        """The result's size on each of `axes`."""
        dims = [shape[axis] for axis in self.axes or ()]
        if self.factors:
            return list(map(self._scaled, dims, per_axis("factors", self.factors, len(dims), 1.0)))
        bounds = per_axis("sizes", self.sizes, len(dims), 0)
        if self.keep_aspect_ratio_policy == "stretch":
            return bounds
        sizes = [dim for dim in dims if isinstance(dim, int)]
        if len(sizes) < len(dims):
            return [None] * len(dims)
        scale = self._common_scale(sizes)
        return [math.floor(size * scale + HALF) for size in sizes]

    def _scaled(self, size: Dim, factor: float) -> Dim:
        if not isinstance(size, int):
            return size if factor == 1 else None
        if factor.is_integer() and size * int(factor) <= _EXACT_IN_FLOAT32:
            return size * int(factor)  # every rounding agrees
        return computed(_rounded_length, size, factor, self.length_rounding)

    def _common_scale(self, sizes: Sequence[int]) -> Fraction:
        bounds = per_axis("sizes", self.sizes, len(sizes), 0)
        scales = [Fraction(bound, size) for bound, size in zip(bounds, sizes, strict=True) if size]
        choose = min if self.keep_aspect_ratio_policy == "not_larger" else max
        return choose(scales or [Fraction(1)])

    def spans(self, shape: tuple[int, ...]) -> dict[int, Span]:
        """The old length, new length and scale of each axis that changes."""
        axes = self.axes or ()
        sizes = [shape[axis] for axis in axes]
        lengths = self.infer(TensorType(DType.float32, shape)).sizes
        scales = [Fraction(lengths[axis] or 1, shape[axis] or 1) for axis in axes]
        if self.keep_aspect_ratio_policy != "stretch" and not self.recompute_scale:
            scales = [self._common_scale(sizes)] * len(axes)
        elif self.factors and not self.recompute_scale:
            scales = list(map(intended, per_axis("factors", self.factors, len(axes), 1.0)))
        roi = list(map(intended, self.roi))
        spans = {
            axis: Span(
                shape[axis],
                lengths[axis],
                scales[i],
                (roi[i], roi[i + len(axes)]) if roi else WHOLE,
            )
            for i, axis in enumerate(axes)
        }
        return {axis: span for axis, span in spans.items() if not span.is_identity}

    def filters(self, shape: tuple[int, ...]) -> list[AxisFilter]:
        """A filter for each axis that changes, in the order in which they are applied."""
        return list(_filters(self, tuple(shape)))

    def is_plain(self, dtype: DType) -> bool:
        """Whether the op only applies `filters` in turn, followed for integers by `to_codes`."""
        is_cropped_inside = all(0 <= bound <= 1 for bound in self.roi)
        return is_cropped_inside and not self.is_fixed_point(dtype)

    def is_fixed_point(self, dtype: DType) -> bool:
        """Whether `byte_arithmetic` takes effect on an input of `dtype`."""
        is_byte = dtype.carrier in (DType.int8, DType.uint8)
        return is_byte and self.mode != "nearest" and self.byte_arithmetic != "float"

    def to_codes(self, xp: Namespace, y: Array, dtype: DType) -> Array:
        """Filtered values as the integer type `dtype`."""
        return to_integer(xp, xp.round(y), dtype)

    def compute(self, xp: Namespace, x: Array) -> Array:
        dtype, filters = DType.of(x.dtype), self.filters(x.shape)
        if dtype.kind in Kind.INEXACT or all(each.weights is None for each in filters):
            y = reduce(lambda y, each: _apply(xp, y, each, self.fenced), filters, x)
        elif self.is_fixed_point(dtype):
            y = reduce(lambda y, each: self._apply_fixed_point(xp, y, each), filters, x)
        else:
            y = xp.astype(x, filtering_type(xp, dtype))
            y = reduce(lambda y, each: _apply(xp, y, each, fenced=True), filters, y)
            y = self.to_codes(xp, y, dtype)
        return self._extrapolate(xp, y, x.shape) if self.roi else y

    def _apply_fixed_point(self, xp: Namespace, x: Array, filter: AxisFilter) -> Array:
        if filter.weights is None:
            return _apply(xp, x, filter)
        bits = 22
        while self.byte_arithmetic == "fixed_point_16" and (
            filter.weights.max(initial=0) * 2**bits + 0.5 >= 2**15
        ):
            bits -= 1
        weights = np.trunc(filter.weights * 2**bits + np.copysign(0.5, filter.weights))
        sums = _apply(xp, xp.astype(x, xp.int32), filter._replace(weights=weights))
        codes = clamp(xp, (sums + 2 ** (bits - 1)) >> bits, *DType.of(x.dtype).limits)
        return xp.astype(codes, x.dtype)

    def _extrapolate(self, xp: Namespace, y: Array, shape: tuple[int, ...]) -> Array:
        dtype, fill = DType.of(y.dtype), np.asarray(self.extrapolation_value)
        if dtype.kind in Kind.INTEGER:
            fill = self.to_codes(HOST, fill, dtype)
        for axis, span in self.spans(shape).items():
            positions = self.place(span).positions(span.length).reshape(along(axis, y.ndim))
            is_outside = (positions < 0) | (positions > span.size - 1)
            if is_outside.any():
                y = xp.where(xp.constant(is_outside), xp.constant(fill, dtype), y)
        return y


def _rounded_length(size: int, factor: float, rounding: str) -> int:
    if size * factor >= _LONGEST:
        raise ShapeError(f"no axis can be {factor} times as long as {size}")
    if rounding == "floor_float32" and factor != 1:
        return int(np.float32(size) * np.float32(factor))
    return round(size * factor) if rounding == "round" else int(size * factor)


@lru_cache(maxsize=64)
def _filters(op: Resample, shape: tuple[int, ...]) -> tuple[AxisFilter, ...]:
    # Leave out the sizes and axes, so that ops which filter an axis alike share the cached taps.
    sampling = Sampling(**{name: getattr(op, name) for name in attributes_of(Sampling)})
    spans = op.spans(shape)
    return tuple(AxisFilter(axis, *build_taps(sampling, span)) for axis, span in spans.items())


def intended(number: float) -> Fraction:
    """The simple fraction that was rounded to `number`, if there is one: 6/5 for 1.2."""
    exact = Fraction(number)
    simple = exact.limit_denominator(4096)
    return simple if number in (float(simple), float(np.float32(simple))) else exact


def _apply(xp: Namespace, x: Array, filter: AxisFilter, fenced: bool = False) -> Array:
    """Filter `x` along one axis. If `fenced`, each product is rounded before it is added."""
    axis, indices, weights = filter
    taps = (xp.take(x, xp.constant(column), axis=axis) for column in indices.T)
    if weights is None:
        return next(taps)
    dtype, shape = DType.of(x.dtype), along(axis, x.ndim)
    shares = (xp.constant(column.reshape(shape), dtype) for column in weights.T)
    terms = (tap * share for tap, share in zip(taps, shares, strict=True))
    return reduce(add, map(xp.rounded, terms) if fenced else terms)
