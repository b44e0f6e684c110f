"""The Fourier transform of real signals, and the way from complex numbers back to real ones."""

from __future__ import annotations

from typing import Literal

from ..framework import Array, DType, Namespace, Op, TensorType, op
from ..framework.errors import DTypeError, InvalidAttributeError, ShapeError
from .elementwise import Elementwise
from .vocabulary import Counts

_COMPLEX = {DType.float32: DType.complex64, DType.float64: DType.complex128}
_REAL = {both: part for part, both in _COMPLEX.items()}


@op
class RealFourier(Op):
    """The discrete Fourier transform over the last axes, each first cut or padded to `lengths`.

    Of the very last axis only the frequencies that are not negative are given.
    """

    lengths: Counts

    def validate(self) -> None:
        if not self.lengths:
            raise InvalidAttributeError("lengths needs an entry for each axis to transform")

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype not in _COMPLEX:
            raise DTypeError(f"x must be float32 or float64, not {x.dtype}")
        if x.shape is None:
            return TensorType(_COMPLEX[x.dtype], None)
        *others, last = self.lengths
        if len(x.shape) < len(self.lengths):
            raise ShapeError(f"an array of rank {x.rank} has no {len(self.lengths)} axes")
        kept = x.shape[: -len(self.lengths)]
        return TensorType(_COMPLEX[x.dtype], (*kept, *others, last // 2 + 1))

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.fft.rfftn(x, s=self.lengths, axes=tuple(range(-len(self.lengths), 0)))


@op
class ComplexPart(Elementwise):
    """The real part, the imaginary part or the magnitude of complex numbers."""

    part: Literal["real", "imag", "abs"]

    def result_dtype(self, x: TensorType) -> DType:
        if x.dtype not in _REAL:
            raise DTypeError(f"{x.dtype} is not a complex type")
        return _REAL[x.dtype]

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.copy(getattr(xp, self.part)(x))
