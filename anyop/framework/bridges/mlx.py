"""MLX, whose arrays have no device, and whose functions lack some of the standard's arguments."""

from __future__ import annotations

import math
from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import ArrayLike

from ..dtypes import DType
from ..types import Array
from .autodiff import Differentiating


class MlxBridge(Differentiating):
    def find_dtype(self, dtype: DType) -> Any:
        if dtype is DType.float64 and mx.default_device() != mx.cpu:
            return None
        return getattr(mx, "bool_" if dtype is DType.bool else dtype.name, None)

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Array:
        host = self.storable(values, dtype)
        stored = DType.of(host.dtype)
        # Unless it is told the dtype, MLX shortens float64.
        wide = mx.array(
            np.array(host, stored.carrier.numpy, order="C"), self.storage(stored.carrier)
        )
        return wide.astype(self.native(stored))

    def share(self, host: np.ndarray) -> Array:
        return self.constant(host)

    def filled(self, shape: tuple[int, ...], value: complex, like: Array) -> Array:
        return mx.broadcast_to(self.constant(value, DType.of(like.dtype)), shape)

    def to_host(self, x: Array) -> np.ndarray:
        return np.array(self.widen(x)).astype(DType.of(x.dtype).numpy, copy=False)

    def holds(self, condition: Array) -> bool:
        try:
            return super().holds(condition)
        except ValueError:  # under compile or vmap
            return True

    def detach(self, x: Array) -> Array:
        return mx.stop_gradient(x)

    def astype(self, x: Array, dtype: Any, *, copy: bool = True) -> Array:
        return x.astype(dtype)  # always a new array, which writes to `x` do not reach

    def arange(self, stop: int, *, dtype: Any = None, device: None = None) -> Array:
        return mx.arange(stop, dtype=dtype)

    def sum(self, x: Array, *, dtype: Any = None, **where: Any) -> Array:
        return self._in(dtype, mx.sum(self._in(dtype, x), **where))

    def prod(self, x: Array, *, dtype: Any = None, **where: Any) -> Array:
        return self._in(dtype, mx.prod(self._in(dtype, x), **where))

    def copysign(self, size: Array, sign: Array) -> Array:
        is_negative = (sign < 0) | (1 / sign == -math.inf)
        return mx.where(is_negative, -mx.abs(size), mx.abs(size))

    def _in(self, dtype: Any, x: Array) -> Array:
        return x if dtype is None else x.astype(dtype)
