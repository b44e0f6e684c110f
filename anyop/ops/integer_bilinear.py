"""Bilinear resizing of 8-bit images, to the bit as TFLite's reference kernels do it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from ..framework import Array, DType, Namespace, Op, TensorType, op
from ..framework.errors import DTypeError, InvalidAttributeError, ShapeError
from .fixed_point import shift_right
from .slicing import along
from .vocabulary import Counts

_BITS = 10  # fraction bits of a position


class Neighbour(NamedTuple):
    """For each output along one axis, a sample next to it and that sample's share."""

    indices: np.ndarray
    weights: np.ndarray


@op
class IntegerBilinear(Op):
    """An NXC image of codes at the height and width `sizes`.

    int8 codes get weights of 10 fraction bits, and ties go away from zero. uint8 codes get float32
    weights, and ties go up. Resample is closer to the true values; this is what devices give.
    """

    sizes: Counts
    coordinate_transformation_mode: Literal["half_pixel", "align_corners", "asymmetric"] = (
        "half_pixel"
    )

    host = ("sizes",)

    def validate(self) -> None:
        if len(self.sizes) != 2:
            raise InvalidAttributeError(f"sizes must be a height and a width, not {self.sizes}")

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, sizes: TensorType) -> TensorType:
        return Op.outline({"axes": (1, 2)}, x)  # type: ignore[no-any-return]

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype not in (DType.int8, DType.uint8):
            raise DTypeError(f"codes must be int8 or uint8, not {x.dtype}")
        shape = x.dims(4)
        if len(shape) != 4 or 0 in shape[1:3]:
            raise ShapeError("the input needs a batch, a height, a width and channels, and pixels")
        return x.reshaped((shape[0], *self.sizes, shape[3]))

    def neighbours(self, x: TensorType, axis: int) -> tuple[Neighbour, Neighbour]:
        """The sample before each output and the one after, along axis 1 or 2."""
        size, length = x.sizes[axis], self.sizes[axis - 1]
        corners = int(self.coordinate_transformation_mode == "align_corners" and length > 1)
        is_centred = self.coordinate_transformation_mode == "half_pixel"
        source, target = size - corners, length - corners
        positions: np.ndarray
        if x.dtype is DType.int8:
            one = 1 << _BITS
            step = (one * source + target // 2) // target
            positions = np.arange(length, dtype=np.int32) * step + is_centred * (step - one >> 1)
        else:
            one, half = 1, np.float32(is_centred / 2)
            outputs = np.arange(length, dtype=np.float32)
            positions = (outputs + half) * np.float32(source / target) - half
        before, after = np.maximum(positions // one, 0), -(-positions // one)
        share = (positions - one * before).reshape(along(axis, 4))
        first, second = (np.clip(each, 0, size - 1).astype(np.int64) for each in (before, after))
        return Neighbour(first, one - share), Neighbour(second, share)

    def compute(self, xp: Namespace, x: Array) -> Array:
        rows, columns = (self.neighbours(TensorType.of(x), axis) for axis in (1, 2))
        wide = xp.astype(x, xp.storage(DType.of(rows[0].weights.dtype)))
        bands = [_weighted(xp, wide, 1, row) for row in rows]
        a, b, c, d = (_weighted(xp, band, 2, column) for column in columns for band in bands)
        total = a + b + c + d  # in float32 the order matters
        if DType.of(x.dtype) is DType.uint8:
            return xp.astype(xp.floor(total + 0.5), x.dtype)
        rounded = shift_right(xp, total, xp.filled((), 2 * _BITS, total), ties_away=True)
        return xp.astype(rounded, x.dtype)


def _weighted(xp: Namespace, x: Array, axis: int, neighbour: Neighbour) -> Array:
    samples = xp.take(x, xp.constant(neighbour.indices), axis=axis)
    product = samples * xp.constant(neighbour.weights)
    return xp.rounded(product) if neighbour.weights.dtype == np.float32 else product
