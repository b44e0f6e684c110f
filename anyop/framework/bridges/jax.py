"""JAX's derivatives. The jax backend adds the fences that keep XLA to the definitions."""

from __future__ import annotations

from jax import lax

from ..dtypes import DType, Kind
from ..types import Array
from .autodiff import Differentiating


class JaxBridge(Differentiating):
    def detach(self, x: Array) -> Array:
        return lax.stop_gradient(x)

    def abs(self, x: Array) -> Array:
        """JAX's own has a slope of 1 at zero."""
        size = self.library.abs(x)
        return self.where(x == 0, 0.0, size) if DType.of(x.dtype).kind is Kind.FLOAT else size
