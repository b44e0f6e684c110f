"""Max, min and average pooling.

All three are separable. They reduce one axis after another, with one slice for each tap of each
axis instead of one for each cell of the window.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from ..framework import Array, DType, Kind, Namespace, TensorType, Trait, op
from ..framework.eager import call
from ..framework.errors import DTypeError, InvalidAttributeError
from ..framework.lengths import larger, smaller
from ..framework.namespace import MissingDTypeError
from ..framework.opaque import opaque
from ..framework.types import ArrayT, common_dtype
from .support.slicing import convert_layout
from .support.vocabulary import (
    AutoPad,
    Counts,
    DataFormat,
    Ints,
    RoundingType,
    rearranged,
)
from .support.window import Slide, Windowed, pad_for, padding, under_tap


@dataclass(frozen=True, kw_only=True)
class Pool(Windowed):
    """A window that reduces each channel by itself.

    With "ceil" a last window may overhang the padding, but one that would start beyond the data
    is dropped.
    """

    kernel: Counts
    rounding_type: RoundingType = "floor"

    accepts: ClassVar[Kind] = Kind.REAL
    #: Padding a float input with this value beforehand is the same as the pool's own padding.
    padding_value: ClassVar[float | None] = None

    def validate(self) -> None:
        super().validate()
        if not self.kernel:
            raise InvalidAttributeError("kernel needs a size for each spatial axis")

    def per_axis_defaults(self) -> dict[str, int]:
        return super().per_axis_defaults() | {"kernel": 1}

    def count_places(self, size: int, before: int, after: int, extent: int, stride: int) -> int:
        if self.rounding_type == "floor":
            return super().count_places(size, before, after, extent, stride)
        places = super().count_places(size, before, after + stride - 1, extent, stride)
        # The last window counts only if it starts before the end of the data. This is arithmetic
        # rather than an `if`, so that a plan needs no guard for it.
        room = size + before - (places - 1) * stride
        return places - 1 + smaller(larger(room, 0), 1)

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=self.accepts)
        if x.shape is None:
            return x
        batch, channels, *sizes = rearranged(x.shape, self.data_format, "NCX")
        shape = (batch, channels, *self.output_sizes(sizes, self.kernel))
        return x.reshaped(rearranged(shape, "NCX", self.data_format))

    def reduce_windows(
        self, xp: Namespace, x: Array, combine: Callable[[Array, Array], Array], fill: float
    ) -> Array:
        slides = list(enumerate(self.slides(x.shape, self.kernel), self.data_format.index("X")))
        # Max and min pools take the last axis first. Then, among equal values, autodiff gives the
        # gradient to the first in row-major order.
        for axis, slide in slides[::-1] if Trait.KEEPS_MAGNITUDES in self.traits else slides:
            padded = pad_for(xp, x, axis, slide, fill)
            x = reduce(combine, (under_tap(padded, axis, slide, k) for k in range(slide.kernel)))
        return xp.copy(x) if max(self.kernel) == 1 else x


@dataclass(frozen=True, kw_only=True)
class _Extreme(Pool):
    """The base of MaxPool and MinPool. For booleans, False is less than True."""

    traits = Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL | Kind.BOOL

    @classmethod
    def traits_given(cls, attributes: Mapping[str, Any]) -> Trait:
        """PICKS needs every window to meet data. One that does not gives a limit of the dtype."""
        pads = attributes["pads_begin"] + attributes["pads_end"]
        taps = attributes["kernel"] * len(pads)
        is_dense = set(attributes["dilations"]) <= {1}
        meets_data = is_dense and all(pad < n for pad, n in zip(pads, taps, strict=False))
        return cls.traits | Trait.PICKS if meets_data else cls.traits


@op
class MaxPool(_Extreme):
    """The largest value in each window. Padding never wins, and NaN always does."""

    padding_value = -np.inf

    def compute(self, xp: Namespace, x: Array) -> Array:
        pick = xp.logical_or if DType.of(x.dtype) is DType.bool else xp.at_least
        return self.reduce_windows(xp, x, lambda best, met: pick(met, best), xp.lowest(x))


@op
class MinPool(_Extreme):
    """The smallest value in each window. Padding never wins, and NaN always does."""

    padding_value = np.inf

    def compute(self, xp: Namespace, x: Array) -> Array:
        pick = xp.logical_and if DType.of(x.dtype) is DType.bool else xp.at_most
        return self.reduce_windows(xp, x, lambda best, met: pick(met, best), xp.highest(x))


@op
class AvgPool(Pool):
    """The mean of each window.

    Padding counts as zeros unless `exclude_pad`. What a "ceil" window covers beyond the padding
    never counts. The mean of integers is computed exactly and then rounded, ties to even, and is 0
    for a window that covers no data.
    """

    exclude_pad: bool = True

    padding_value = 0.0

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype.kind in Kind.INTEGER and x.dtype.bits > 32:
            raise DTypeError(f"sums of {x.dtype} may overflow", hint="Cast x to int32 or float64.")
        return super().infer(x)

    def compute(self, xp: Namespace, x: Array) -> Array:
        if DType.of(x.dtype).kind in Kind.INTEGER:
            return self._rounded_means(xp, x)
        sums, counts = self._sums_and_counts(xp, x)
        return sums / counts

    def largest_sum(self, dtype: DType) -> int:
        """A bound on the magnitude of the sum of a window of integers."""
        return math.prod(self.kernel) << dtype.bits

    def _sums_and_counts(self, xp: Namespace, x: Array) -> tuple[Array, Array]:
        counts = xp.constant(self.counts(x.shape), DType.of(x.dtype))
        sums = self.reduce_windows(xp, x, xp.add, 0)
        return sums, convert_layout(xp, counts, "NCX", self.data_format)

    def _rounded_means(self, xp: Namespace, x: Array) -> Array:
        dtype = DType.of(x.dtype)
        wide = xp.native(DType.int32 if self.largest_sum(dtype) < 2**31 else DType.int64)
        if wide is None:
            raise MissingDTypeError(f"these sums of {dtype} need int64, which the device lacks")
        sums, counts = self._sums_and_counts(xp, xp.astype(x, wide))
        counts = xp.maximum(counts, 1)
        floor = sums // counts
        twice_the_rest = 2 * (sums - floor * counts)
        rounds_up = twice_the_rest + (floor & 1) > counts  # a tie goes to the even number
        return xp.astype(xp.where(rounds_up, floor + 1, floor), x.dtype)

    def counts(self, shape: tuple[int, ...]) -> np.ndarray:
        """The divisor of each window, as an NCX array with one item and one channel."""
        per_axis = [self.counts_along(slide) for slide in self.slides(shape, self.kernel)]
        return np.asarray(reduce(np.multiply.outer, per_axis))[None, None]

    def counts_along(self, slide: Slide) -> np.ndarray:
        low, high = (0, 0) if self.exclude_pad else (slide.before, slide.after)
        positions = slide.positions()
        return np.asarray(np.sum((positions >= -low) & (positions < slide.size + high), axis=1))


@opaque
def max_pool(
    x: ArrayT,
    kernel: Ints,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    rounding_type: RoundingType = "floor",
    data_format: DataFormat = "NCX",
    backend: str | None = None,
) -> ArrayT:
    """The largest value in each window. On an image this is a morphological dilation.

    Padding is ignored, and a window that contains NaN gives NaN.

    Args:
        x: Floats, integers or booleans, as [batch, channels, *spatial] or as `data_format` says.
        kernel: The window's length along each spatial axis, or one length for all.
        strides: The step between windows. The default is 1, whereas torch's is `kernel`.
        dilations, pads, pads_begin, pads_end, auto_pad, data_format: As for `conv`.
        rounding_type: How the output's length is rounded. With "ceil", the last window may reach
            beyond the padded input.

    >>> ops.max_pool(np.uint8([[[1, 5, 2, 0, 3]]]), 3, pads=1)
    array([[[5, 5, 5, 3, 3]]], dtype=uint8)
    """
    op = MaxPool.of(
        kernel=kernel,
        strides=strides,
        dilations=dilations,
        auto_pad=auto_pad,
        rounding_type=rounding_type,
        data_format=data_format,
        **padding(pads, pads_begin, pads_end),
    )
    return call(op, x, backend=backend)


@opaque
def min_pool(
    x: ArrayT,
    kernel: Ints,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    rounding_type: RoundingType = "floor",
    data_format: DataFormat = "NCX",
    backend: str | None = None,
) -> ArrayT:
    """The smallest value in each window. On an image this is a morphological erosion.

    Padding is ignored, and a window that contains NaN gives NaN.

    Args:
        x: Floats, integers or booleans.
        kernel, strides, dilations, rounding_type, data_format: As for `max_pool`.
        pads, pads_begin, pads_end, auto_pad: As for `conv`.

    >>> ops.min_pool(np.array([[[True, True, True, False]]]), 3, pads=1)
    array([[[ True,  True, False, False]]])
    """
    op = MinPool.of(
        kernel=kernel,
        strides=strides,
        dilations=dilations,
        auto_pad=auto_pad,
        rounding_type=rounding_type,
        data_format=data_format,
        **padding(pads, pads_begin, pads_end),
    )
    return call(op, x, backend=backend)


@opaque
def avg_pool(
    x: ArrayT,
    kernel: Ints,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    rounding_type: RoundingType = "floor",
    exclude_pad: bool = True,
    data_format: DataFormat = "NCX",
    backend: str | None = None,
) -> ArrayT:
    """The mean of each window. On an image this is a box filter.

    Args:
        x: Floats, or integers of up to 32 bits. The mean of integers is computed exactly and then
            rounded, ties to even.
        kernel, strides, dilations, rounding_type, data_format: As for `max_pool`.
        pads, pads_begin, pads_end, auto_pad: As for `conv`.
        exclude_pad: If true, the mean is over the elements of `x` alone. If false, the padding
            counts as zeros.

    >>> ops.avg_pool(np.uint8([[[0, 1, 2, 255]]]), 2)
    array([[[  0,   2, 128]]], dtype=uint8)
    """
    op = AvgPool.of(
        kernel=kernel,
        strides=strides,
        dilations=dilations,
        auto_pad=auto_pad,
        rounding_type=rounding_type,
        exclude_pad=exclude_pad,
        data_format=data_format,
        **padding(pads, pads_begin, pads_end),
    )
    return call(op, x, backend=backend)
