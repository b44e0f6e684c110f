"""torch, whose transforms hide elements, and whose autocast would round exact products."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn import functional
from torch.utils.weak import WeakIdKeyDictionary

from ..dtypes import DType
from ..errors import UnsupportedError
from ..types import Array
from .autodiff import Differentiating

_numbers = WeakIdKeyDictionary()


def host_number(x: Array) -> float | None:
    """The value of a scalar that came from the host. Reading a tensor would stall its device."""
    number: float | None = _numbers.get(x)
    return number


def autocast_type(device: Any) -> Any:
    """The dtype that the caller's `torch.autocast` asks for on `device`, or None."""
    is_on = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if is_on else None


def _in_range(x: Array, bound: Array) -> Array:
    """torch refuses a number that overflows the dtype of `x`."""
    overflows = isinstance(bound, float) and abs(bound) > DType.of(x.dtype).limits[1]
    return math.copysign(math.inf, bound) if overflows else bound


def _half_exp(x: Array) -> Array:
    """exp(x) / 2, even where exp(x) overflows, as it does in torch's hyperbolic functions."""
    root = torch.exp(x / 2)
    return root / 2 * root


class TorchBridge(Differentiating):
    def __init__(self, library: Any, device: Any = None) -> None:
        super().__init__(library, device)
        self._native = {dtype: self.find_dtype(dtype) for dtype in DType}  # before any trace

    def find_dtype(self, dtype: DType) -> Any:
        """Unlike torch's own inspection, this makes no tensor, so it is safe inside a transform."""
        is_missing = self.device.type == "mps" and dtype in (DType.float64, DType.complex128)
        if is_missing or (dtype.is_narrow and dtype.bits != 16):
            return None
        return getattr(torch, dtype.name)

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Array:
        with torch.inference_mode(False):  # a model's weights outlive the mode of its first call
            x = super().constant(values, dtype)
        if x.ndim == 0 and x.is_floating_point():
            _numbers[x] = float(self.storable(values, dtype))
        return x

    def to_host(self, x: Array) -> np.ndarray:
        try:
            return super().to_host(x)
        except (RuntimeError, BufferError) as error:
            fact = "this needs a tensor's elements, which a torch transform hides"
            raise UnsupportedError(fact, hint="Make the call outside the transform.") from error

    def holds(self, condition: Array) -> bool:
        if torch.compiler.is_compiling():
            return True
        try:
            return super().holds(condition)
        except RuntimeError:  # under vmap, or on the meta device
            return True

    def detach(self, x: Array) -> Array:
        return x.detach()

    def at_least(self, x: Array, bound: Array) -> Array:
        bound = _in_range(x, bound)
        if isinstance(bound, int | float) and x.is_floating_point():
            return functional.threshold(x, bound, bound)
        return super().at_least(x, bound)

    def at_most(self, x: Array, bound: Array) -> Array:
        return super().at_most(x, _in_range(x, bound))

    def take(self, x: Array, indices: Array, *, axis: int = 0) -> Array:
        return x.index_select(axis, indices)

    def matmul(self, a: Array, b: Array) -> Array:
        return self._without_autocast(self.library.matmul, a, b)

    def concat(self, arrays: Sequence[Array], *, axis: int = 0) -> Array:
        return self._without_autocast(torch.cat, arrays, axis)

    def stack(self, arrays: Sequence[Array], *, axis: int = 0) -> Array:
        return self._without_autocast(torch.stack, arrays, axis)

    def erf(self, x: Array) -> Array:
        return torch.erf(x)

    def sqrt(self, x: Array) -> Array:
        """torch's own is often a step off on a CPU, where the standard asks for the nearest."""
        if not x.is_cpu or x.is_complex():
            return torch.sqrt(x)
        if x.dtype is not torch.float64:
            return torch.sqrt(x.double()).to(x.dtype)
        scale = torch.where(x < 1, self.filled((), 2.0**200, x), 2.0**-200)  # away from the limits
        square = x * scale * scale
        root = torch.sqrt(square)
        # One step of Newton's method. The root's two halves multiply exactly.
        spread = root * (2.0**27 + 1)
        high = spread - (spread - root)
        low = root - high
        residual = square - high * high - 2 * high * low - low * low
        return (root + (residual / (2 * root)).nan_to_num(0, 0, 0).detach()) / scale

    def remainder(self, a: Array, b: Array) -> Array:
        """torch's own is NaN where a / b overflows, so large multiples of b are taken off first."""
        if a.is_floating_point() and isinstance(b, torch.Tensor):
            factor = 2.0 ** (700 if a.dtype is torch.float64 else 93)
            a = torch.fmod(torch.fmod(a, b * factor * factor), b * factor)
        return self.library.remainder(a, b)

    def sinh(self, x: Array) -> Array:
        return torch.where(x.abs() < 20, torch.sinh(x), _half_exp(x.abs()).copysign(x))

    def cosh(self, x: Array) -> Array:
        return torch.where(x.abs() < 20, torch.cosh(x), _half_exp(x.abs()))

    def _without_autocast(self, function: Callable[..., Array], *arguments: Any) -> Array:
        if autocast_type(self.device) is None:
            return function(*arguments)
        with torch.autocast(self.device.type, enabled=False):
            return function(*arguments)
