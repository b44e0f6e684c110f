"""The geometry of a sliding window, which convolutions and pools share."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from ...framework import Array, Dim, Namespace, Op, TensorType
from ...framework.errors import InvalidAttributeError, ShapeError
from ...framework.lengths import ceil_div, larger
from ...framework.limits import Limit
from .slicing import pad_axis, slice_axis
from .vocabulary import Amounts, AutoPad, Counts, DataFormat, Ints, per_axis, rearranged

_FARTHEST = 1 << 16  # elements by which a window, its step or its padding may exceed the data


class Slide(NamedTuple):
    """How a window moves along one axis.

    A *place* is one position of the whole window, and so one output. A *tap* is one cell of the
    window. `position(place, tap)` is the index of the input element that the tap reads there.
    """

    size: int  # the length of the data, without padding
    kernel: int  # the number of taps
    stride: int
    dilation: int
    before: int  # padding
    after: int
    places: int

    @property
    def extent(self) -> int:
        """The distance that the window spans, from its first tap to its last."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """How far past the end of the data the last window goes; negative if it stops short."""
        return (self.places - 1) * self.stride + self.extent - self.before - self.size

    def checked(self, data: int) -> Self:
        """Refuse a window, step or padding that is vastly longer than the axis of `data`."""
        amounts = {"window": self.extent, "stride": self.stride, "dilation": self.dilation}
        pads = [self.before, -self.before, self.after, -self.after]
        for name, amount in [*amounts.items(), *(("padding", pad) for pad in pads)]:
            if amount > data + _FARTHEST:
                raise ShapeError(f"a {name} of {amount:,} is far too large for an axis of {data}")
        return self

    def position(self, place: Any, tap: Any) -> Any:
        return place * self.stride + tap * self.dilation - self.before

    def positions(self) -> np.ndarray:
        """All positions, as [place, tap]."""
        Limit.arena_bytes.require(8 * self.places * self.kernel, "the positions of its window")
        return np.asarray(self.position(np.arange(self.places)[:, None], np.arange(self.kernel)))


@dataclass(frozen=True, kw_only=True)
class Windowed(Op):
    """An op that slides a window over the spatial axes of its first operand."""

    strides: Counts = ()
    dilations: Counts = ()
    pads_begin: Amounts = ()
    pads_end: Amounts = ()
    auto_pad: AutoPad = "none"
    data_format: DataFormat = "NCX"

    def validate(self) -> None:
        if self.auto_pad != "none" and any(self.pads_begin + self.pads_end):
            raise InvalidAttributeError(f"give either pads or auto_pad={self.auto_pad!r}, not both")

    def canonical(self, x: TensorType, *others: TensorType | None) -> Self:
        if x.rank is None:
            return self
        if x.rank < 3:
            raise ShapeError(
                f"the input has rank {x.rank}, but needs a batch, channels and a spatial axis",
                hint="For a single item, add a batch axis of length 1 in front.",
            )
        full: dict[str, Any] = {
            name: per_axis(name, getattr(self, name), x.rank - 2, default)
            for name, default in self.per_axis_defaults().items()
            if len(getattr(self, name)) != x.rank - 2
        }
        return replace(self, **full) if full else self

    def per_axis_defaults(self) -> dict[str, int]:
        return {"strides": 1, "dilations": 1, "pads_begin": 0, "pads_end": 0}

    def split_padding(self, total: int) -> tuple[int, int]:
        """Divide padding into (before, after). Only same_upper puts an odd element after."""
        before = total // 2 if self.auto_pad == "same_upper" else total - total // 2
        return before, total - before

    def slide(self, axis: int, size: int, kernel: int) -> Slide:
        """The geometry of spatial axis number `axis`, with `auto_pad` resolved."""
        stride, dilation = self.strides[axis], self.dilations[axis]
        before, after = self.pads_begin[axis], self.pads_end[axis]
        extent = (kernel - 1) * dilation + 1
        if self.auto_pad.startswith("same"):
            places = ceil_div(size, stride)
            before, after = self.split_padding(larger((places - 1) * stride + extent - size, 0))
        else:
            places = self.count_places(size, before, after, extent, stride)
        return Slide(size, kernel, stride, dilation, before, after, places).checked(size)

    def count_places(self, size: int, before: int, after: int, extent: int, stride: int) -> int:
        if size + before + after < extent:
            raise ShapeError(
                f"a window of {extent} does not fit an axis of {size} padded by {before + after}",
                hint=f"The axis needs a length of at least {extent - before - after} here.",
            )
        return (size + before + after - extent) // stride + 1

    def slides(self, shape: Sequence[int], kernel: Sequence[int]) -> list[Slide]:
        """The geometry of each spatial axis of an input of `shape`."""
        sizes = rearranged(shape, self.data_format, "NCX")[2:]
        slides = [self.slide(i, n, k) for i, (n, k) in enumerate(zip(sizes, kernel, strict=True))]
        padded = math.prod(larger(each.places * each.stride, 1) + each.extent for each in slides)
        if padded > _FARTHEST + 4 ** len(sizes) * math.prod(sizes):  # it is mostly padding
            planes = math.prod(rearranged(shape, self.data_format, "NCX")[:2])
            Limit.arena_bytes.require(4 * max(planes, 1) * padded, "its input, once padded,")
        return slides

    def output_sizes(self, sizes: Sequence[Dim], kernel: Sequence[Dim]) -> list[Dim]:
        return [
            self.output_size(axis, size, taps)
            if isinstance(size, int) and isinstance(taps, int)
            else None
            for axis, (size, taps) in enumerate(zip(sizes, kernel, strict=True))
        ]

    def output_size(self, axis: int, size: int, kernel: int) -> int:
        return self.slide(axis, size, kernel).places


def taps(slides: Sequence[Slide]) -> Iterator[tuple[int, ...]]:
    """Every cell of the window, in row-major order."""
    return product(*(range(slide.kernel) for slide in slides))


def pad_for(xp: Namespace, x: Array, axis: int, slide: Slide, fill: Array = 0) -> Array:
    """Pad `axis` with `fill`, so that every window lies inside it."""
    return pad_axis(xp, x, axis, slide.before, max(slide.reach, 0), fill)


def under_tap(padded: Array, axis: int, slide: Slide, tap: int) -> Array:
    """The elements of `padded` that `tap` reads, one for each place of the window."""
    return slice_axis(padded, axis, tap * slide.dilation, slide.places, slide.stride)


def padding(pads: Ints, pads_begin: Ints, pads_end: Ints) -> dict[str, Any]:
    """Turn a plain function's three padding arguments into the op's two attributes."""
    if _is_empty(pads):
        return {"pads_begin": pads_begin, "pads_end": pads_end}
    if not (_is_empty(pads_begin) and _is_empty(pads_end)):
        raise InvalidAttributeError("give either pads, or pads_begin and pads_end")
    return {"pads_begin": pads, "pads_end": pads}


def _is_empty(amounts: Ints) -> bool:
    return isinstance(amounts, tuple | list) and not amounts
