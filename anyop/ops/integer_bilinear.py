"""Bilinear resizing of images of codes, to the bit as TFLite's kernels do it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..framework import Array, DType, Namespace, Op, TensorType, op
from ..framework.errors import DTypeError, InvalidAttributeError, ShapeError
from .support.fixed_point import require_int64, shift_right
from .support.slicing import along
from .support.vocabulary import Counts

_FRACTION_BITS = {"fixed_point_10": 10, "fixed_point_11": 11, "float32": 0}


class Neighbour(NamedTuple):
    """For each output along one axis, the index of a neighbouring sample and its weight."""

    indices: np.ndarray
    weights: np.ndarray


@op
class IntegerBilinear(Op):
    """Resize an NXC image of codes to the height and width `sizes`.

    Resample is more accurate. This op exists to reproduce the bits that TFLite gives.
    """

    sizes: Counts
    coordinate_transformation_mode: Literal["half_pixel", "align_corners", "asymmetric"] = (
        "half_pixel"
    )
    #: The number format of the weights. TFLite's reference kernels use "fixed_point_10" for int8
    #: and int16, and "float32" for uint8. XNNPACK uses "fixed_point_11". The first rounds ties away
    #: from zero, and the other two round them up.
    weights: Literal["fixed_point_10", "fixed_point_11", "float32"] = "fixed_point_10"

    host = ("sizes",)

    def validate(self) -> None:
        if len(self.sizes) != 2:
            raise InvalidAttributeError(f"sizes must be a height and a width, not {self.sizes}")

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, sizes: TensorType) -> TensorType:
        return Op.outline({"axes": (1, 2)}, x)

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype not in (DType.int8, DType.uint8, DType.int16):
            raise DTypeError(f"codes must be int8, uint8 or int16, not {x.dtype}")
        shape = x.dims(4)
        if len(shape) != 4 or 0 in shape[1:3]:
            raise ShapeError("the input must be [batch, height, width, channels], and have pixels")
        return x.reshaped((shape[0], *self.sizes, shape[3]))

    @property
    def one(self) -> int:
        """The number 1 in the format of the weights."""
        return 1 << _FRACTION_BITS[self.weights]

    def neighbours(self, axis: int, size: int) -> tuple[Neighbour, Neighbour]:
        """The sample before each output and the one after, along axis 1 or 2."""
        one, positions = self.one, self._positions(axis, size)
        floor, ceiling = positions // one, -(-positions // one)  # positions may be floats
        before, after = np.maximum(floor, 0), ceiling
        share = (positions - one * before).reshape(along(axis, 4))
        first, second = (np.clip(each, 0, size - 1).astype(np.int64) for each in (before, after))
        return Neighbour(first, one - share), Neighbour(second, share)

    def _positions(self, axis: int, size: int) -> np.ndarray:
        """Where each output lies among the samples, in the number format of the weights."""
        length, one = self.sizes[axis - 1], self.one
        corners = self.coordinate_transformation_mode == "align_corners" and length > 1
        half = 0.5 * (self.coordinate_transformation_mode == "half_pixel")
        source, target = size - corners, length - corners
        if self.weights == "fixed_point_10":
            step = (one * source + target // 2) // target
            return np.arange(length, dtype=np.int32) * step + math.floor(half * (step - one))
        outputs, ratio = np.arange(length, dtype=np.float32), np.float32(source / target)
        if self.weights == "float32":
            return (outputs + half) * ratio - half
        return np.round((outputs * ratio + (half * ratio - half)) * one).astype(np.int32)

    def compute(self, xp: Namespace, x: Array) -> Array:
        rows, columns = (self.neighbours(axis, x.shape[axis]) for axis in (1, 2))
        dtype = self.sum_dtype(DType.of(x.dtype))
        if dtype is DType.int64:
            require_int64(xp, "weighted sums of 16-bit codes")
        wide = xp.astype(x, xp.storage(dtype))
        bands = [_weighted(xp, wide, 1, row) for row in rows]
        terms = [_weighted(xp, band, 2, column) for column in columns for band in bands]
        return self.code_of_sum(xp, terms, x.dtype)

    def sum_dtype(self, codes: DType) -> DType:
        if self.weights == "float32":
            return DType.float32
        return DType.int64 if codes is DType.int16 else DType.int32

    def code_of_sum(self, xp: Namespace, terms: Sequence[Array], dtype: Any) -> Array:
        """Add the four weighted neighbours, given column by column, and round to a code."""
        a, b, c, d = terms
        total = a + b + c + d  # in float32 the order matters
        if self.weights == "float32":
            return xp.astype(xp.floor(total + 0.5), dtype)
        bits = xp.filled((), 2 * _FRACTION_BITS[self.weights], total)
        ties_away = self.weights == "fixed_point_10"
        return xp.astype(shift_right(xp, total, bits, ties_away=ties_away), dtype)


def _weighted(xp: Namespace, x: Array, axis: int, neighbour: Neighbour) -> Array:
    samples = xp.take(x, xp.constant(neighbour.indices), axis=axis)
    product = samples * xp.constant(neighbour.weights, DType.of(x.dtype))
    return xp.rounded(product) if neighbour.weights.dtype == np.float32 else product
