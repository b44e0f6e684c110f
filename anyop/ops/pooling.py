"""Max and average pooling. Both are separable: one slice for each tap of each axis."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, Literal

import numpy as np

from ..framework import Array, DType, Kind, Namespace, TensorType, Trait, op
from ..framework.eager import call
from ..framework.errors import InvalidAttributeError
from ..framework.lengths import larger, smaller
from ..framework.types import common_dtype
from .support.slicing import convert_layout
from .support.vocabulary import Counts, Ints, rearranged
from .support.window import Slide, Windowed, pad_for, padding, under_tap


@dataclass(frozen=True, kw_only=True)
class Pool(Windowed):
    """A window that reduces each channel by itself.

    With "ceil" a last window may overhang the padding, but one that would start beyond the data
    is dropped.
    """

    kernel: Counts
    rounding_type: Literal["floor", "ceil"] = "floor"

    accepts: ClassVar[Kind] = Kind.REAL
    #: What a float input could be padded with beforehand, in place of the pool's own padding.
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
        room = size + before - (places - 1) * stride  # from the last window's start to the end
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
        first = self.data_format.index("X")
        for axis, slide in enumerate(self.slides(x.shape, self.kernel), start=first):
            padded = pad_for(xp, x, axis, slide, fill)
            x = reduce(combine, (under_tap(padded, axis, slide, k) for k in range(slide.kernel)))
        return xp.copy(x) if max(self.kernel) == 1 else x


@op
class MaxPool(Pool):
    """The largest value in each window. Padding never wins, and NaN always does."""

    traits = Trait.KEEPS_MAGNITUDES
    padding_value = -np.inf

    @classmethod
    def traits_given(cls, attributes: Mapping[str, Any]) -> Trait:
        """A window that meets no data gives the lowest value, which is not an element of x."""
        pads = attributes["pads_begin"] + attributes["pads_end"]
        taps = attributes["kernel"] * len(pads)
        is_dense = set(attributes["dilations"]) <= {1}
        meets_data = is_dense and all(pad < n for pad, n in zip(pads, taps, strict=False))
        return cls.traits | Trait.PICKS if meets_data else cls.traits

    def compute(self, xp: Namespace, x: Array) -> Array:
        return self.reduce_windows(xp, x, xp.maximum, xp.lowest(x))


@op
class AvgPool(Pool):
    """The mean of each window. Padding counts as zeros unless excluded; overhang never counts."""

    exclude_pad: bool = True

    accepts = Kind.FLOAT
    padding_value = 0.0

    def compute(self, xp: Namespace, x: Array) -> Array:
        counts = xp.constant(self.counts(x.shape), DType.of(x.dtype))
        sums = self.reduce_windows(xp, x, xp.add, 0)
        return sums / convert_layout(xp, counts, "NCX", self.data_format)

    def counts(self, shape: tuple[int, ...]) -> np.ndarray:
        """The divisor of each window, as an NCX array with one item and one channel."""
        per_axis = [self.counts_along(slide) for slide in self.slides(shape, self.kernel)]
        return np.asarray(reduce(np.multiply.outer, per_axis))[None, None]

    def counts_along(self, slide: Slide) -> np.ndarray:
        low, high = (0, 0) if self.exclude_pad else (slide.before, slide.after)
        positions = slide.positions()
        return np.asarray(np.sum((positions >= -low) & (positions < slide.size + high), axis=1))


def max_pool(
    x: Array,
    kernel: Ints,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: str = "none",
    rounding_type: str = "floor",
    data_format: str = "NCX",
    backend: str | None = None,
) -> Array:
    """The largest value in each window of `kernel`. Strides default to 1."""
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


def avg_pool(
    x: Array,
    kernel: Ints,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: str = "none",
    rounding_type: str = "floor",
    exclude_pad: bool = True,
    data_format: str = "NCX",
    backend: str | None = None,
) -> Array:
    """The mean of each window of `kernel`. Strides default to 1."""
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
