"""The discrete Fourier transform."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..framework import Array, Axis, Dim, DType, Kind, Namespace, Op, TensorType, op
from ..framework.errors import ShapeError
from ..framework.types import common_dtype, differ
from .support.vocabulary import Count


@op
class Fourier(Op):
    """The discrete Fourier transform along `axis`.

    The last axis of x holds the parts of each number: (real,) or (real, imaginary). The signal is
    cut or padded to `length`. With `onesided` the signal is real, and its spectrum has only the
    frequencies that are not negative. The `inverse` divides by the length.
    """

    axis: Axis = -2
    length: Count | None = None
    inverse: bool = False
    onesided: bool = False

    host = ("axis", "length")

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, **hosted: TensorType) -> TensorType:
        parts = 1 if known.get("inverse") and known.get("onesided") else 2
        return x.reshaped(x.shape and (*(None for _ in x.shape[1:]), parts))

    def signal_length(self, size: int) -> int:
        return self.length or (2 * (size - 1) if self.inverse and self.onesided else size)

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.FLOAT)
        if x.shape is None:
            return x
        is_real_signal = self.onesided and not self.inverse
        parts, size = x.shape[-1], x.shape[self.axis]
        if self.axis == len(x.shape) - 1 or (differ(parts, 1) and (is_real_signal or parts != 2)):
            wanted = "1, for a real signal" if is_real_signal else "1 or 2"
            raise ShapeError(
                f"the last axis holds each number's parts, so must have length {wanted}"
            )
        length = self.signal_length(size) if isinstance(size, int) else self.length
        if length is not None and length < 1:
            raise ShapeError("the signal is empty")
        shape: list[Dim] = [*x.shape[:-1], 1 if self.onesided and self.inverse else 2]
        shape[self.axis] = length // 2 + 1 if length and is_real_signal else length
        return x.reshaped(shape)

    def compute(self, xp: Namespace, x: Array) -> Array:
        where = {"n": self.signal_length(x.shape[self.axis]), "axis": self.axis}
        if self.onesided and not self.inverse:
            y = xp.fft.rfft(x[..., 0], **where)
        else:
            dtype = DType.complex128 if DType.of(x.dtype) is DType.float64 else DType.complex64
            parts = xp.astype(x, xp.storage(dtype))
            z = parts[..., 0] + 1j * parts[..., 1] if x.shape[-1] == 2 else parts[..., 0]
            if self.onesided:
                return xp.fft.irfft(z, **where)[..., None]
            y = (xp.fft.ifft if self.inverse else xp.fft.fft)(z, **where)
        return xp.stack([xp.real(y), xp.imag(y)], axis=-1)
