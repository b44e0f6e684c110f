"""The less common windowed ops: LpPool, the indices of a max pool, and Col2Im."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..framework import Array, DType, Kind, Namespace, Op, TensorType, op
from ..framework.errors import InvalidAttributeError, ShapeError
from ..framework.types import common_dtype, differ
from .pooling import Pool
from .shape import axis_count
from .support.slicing import convert_layout
from .support.vocabulary import Amounts, Count, Counts
from .support.window import Slide


@op
class LpPool(Pool):
    """The `p`-norm of each window."""

    p: Count = 2

    accepts = Kind.FLOAT

    def compute(self, xp: Namespace, x: Array) -> Array:
        return self.reduce_windows(xp, xp.abs(x) ** float(self.p), xp.add, 0) ** (1 / self.p)


@op
class ArgMaxPool(Pool):
    """The position of each window's first maximum, as an index into x flattened in NCX order.

    With `column_major` the spatial axes are laid out in the opposite order.
    """

    column_major: bool = False

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(DType.int64, super().infer(x).shape)

    def compute(self, xp: Namespace, x: Array) -> Array:
        slides = self.slides(x.shape, self.kernel)
        x = convert_layout(xp, x, self.data_format, "NCX")
        (batch, channels), size = x.shape[:2], math.prod(x.shape[2:])
        offsets, is_inside = _offsets(slides)
        # A tap in the padding reads the window's first real element, which changes no winner.
        first = np.take_along_axis(offsets, is_inside.argmax(axis=0)[None], axis=0)
        offsets = np.where(is_inside, offsets, first)
        flat = xp.reshape(x, (batch * channels, size))
        met = xp.take(flat, xp.constant(offsets.ravel(), DType.int64), axis=1)
        winners = xp.argmax(xp.reshape(met, (batch * channels, *offsets.shape)), axis=1)
        if self.column_major:
            offsets = np.arange(size).reshape(x.shape[:1:-1]).T.ravel()[offsets]
        found = xp.take_along_axis(xp.constant(offsets, DType.int64), winners, axis=0)
        found = found + xp.constant(np.arange(batch * channels)[:, None] * size, DType.int64)
        y = xp.reshape(found, (batch, channels, *(slide.places for slide in slides)))
        return convert_layout(xp, y, "NCX", self.data_format)


@op
class Col2Im(Op):
    """Adds windows, given as [batch, channels * taps, places], into NCX images of `sizes`."""

    sizes: Counts
    kernel: Counts
    strides: Counts = ()
    dilations: Counts = ()
    pads_begin: Amounts = ()
    pads_end: Amounts = ()

    host = ("sizes", "kernel")

    def validate(self) -> None:
        if not len(self.sizes) == len(self.kernel) > 0:
            raise InvalidAttributeError("sizes and kernel each need an entry for each spatial axis")

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, **hosted: TensorType) -> TensorType:
        count = axis_count(next(iter(hosted.values())))
        return x.reshaped(None if count is None else (*x.dims(3)[:1], *(None,) * (1 + count)))

    def slides(self) -> list[Slide]:
        attributes, shape = self.attributes, (1, 1, *self.sizes)
        del attributes["sizes"]
        window = Pool(**attributes).canonical(TensorType(DType.float32, shape))
        return window.slides(shape, self.kernel)

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.REAL)
        taps, places = math.prod(self.kernel), math.prod(each.places for each in self.slides())
        batch, rows, columns = x.dims(3) if x.rank in (None, 3) else (None, None, -1)
        if differ(columns, places) or (isinstance(rows, int) and rows % taps):
            raise ShapeError(f"x must be [batch, channels * {taps}, {places}]")
        return x.reshaped((batch, rows // taps if isinstance(rows, int) else None, *self.sizes))

    def compute(self, xp: Namespace, x: Array) -> Array:
        shape = self.infer(TensorType.of(x)).sizes
        offsets, is_inside = _offsets(self.slides())
        images, size = math.prod(shape[:2]), math.prod(self.sizes)
        # Taps in the padding are added into a spare row after the last pixel.
        rows = xp.constant(np.where(is_inside, offsets, size).ravel(), DType.int64)
        updates = xp.matrix_transpose(xp.reshape(x, (images, offsets.size)))
        sums = xp.scatter(xp.filled((size + 1, images), 0, x), rows, updates, "add")
        return xp.reshape(xp.matrix_transpose(sums[:size, :]), shape)  # drop the spare row


def _offsets(slides: Sequence[Slide]) -> tuple[np.ndarray, np.ndarray]:
    """The flat index that each tap reads, and whether it is inside the data, as [tap, place]."""
    taps = np.indices([slide.kernel for slide in slides]).reshape(len(slides), -1, 1)
    places = np.indices([slide.places for slide in slides]).reshape(len(slides), 1, -1)
    met = [slide.position(places[i], taps[i]) for i, slide in enumerate(slides)]
    sizes = [slide.size for slide in slides]
    is_inside = reduce(
        np.logical_and, ((at >= 0) & (at < n) for at, n in zip(met, sizes, strict=True))
    )
    return np.ravel_multi_index(met, sizes, mode="clip"), is_inside
