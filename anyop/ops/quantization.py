"""Between real numbers and integer codes: real = (code - zp) * scale.

Scales and zero points simply broadcast, so both ops are elementwise, and fuse.
"""

from __future__ import annotations

from ..framework import Array, DType, Kind, Namespace, TensorType, op
from ..framework.eager import call, literal, type_of
from ..framework.errors import DTypeError
from ..framework.types import common_dtype
from .elementwise import Elementwise, to_integer


@op
class Quantize(Elementwise):
    """round(x / scales) + zps, ties to even, saturated to `dtype`. NaN becomes the zero point."""

    dtype: DType = DType.int8

    def result_dtype(
        self, x: TensorType, scales: TensorType, zps: TensorType | None = None
    ) -> DType:
        common_dtype(x, scales, kind=Kind.FLOAT)
        if self.dtype.kind not in Kind.INTEGER or (zps and zps.dtype is not self.dtype):
            raise DTypeError(f"codes and zero points must have one integer dtype, not {self.dtype}")
        return self.dtype

    def compute(self, xp: Namespace, x: Array, scales: Array, zps: Array | None = None) -> Array:
        steps = xp.round(xp.divide(x, scales))
        steps = xp.where(xp.isnan(steps), 0.0, steps)
        return to_integer(xp, steps if zps is None else steps + xp.astype(zps, x.dtype), self.dtype)


@op
class Dequantize(Elementwise):
    """(codes - zps) * scales, in the dtype of the scales."""

    def result_dtype(
        self, codes: TensorType, scales: TensorType, zps: TensorType | None = None
    ) -> DType:
        common_dtype(codes, zps, kind=Kind.INTEGER)
        return common_dtype(scales, kind=Kind.FLOAT)

    def compute(
        self, xp: Namespace, codes: Array, scales: Array, zps: Array | None = None
    ) -> Array:
        steps = xp.astype(codes, scales.dtype)
        return (steps if zps is None else steps - xp.astype(zps, scales.dtype)) * scales


def quantize(
    x: Array,
    scales: Array,
    zps: Array = None,
    *,
    dtype: object = "int8",
    backend: str | None = None,
) -> Array:
    """round(x / scales) + zps, ties to even, saturated to `dtype`."""
    op = Quantize.of(dtype=dtype)
    return call(op, x, literal(scales, type_of(x).dtype), literal(zps, op.dtype), backend=backend)


def dequantize(q: Array, scales: Array, zps: Array = None, *, backend: str | None = None) -> Array:
    """(q - zps) * scales."""
    operands = literal(scales, DType.float32), literal(zps, type_of(q).dtype)
    return call(Dequantize(), q, *operands, backend=backend)
