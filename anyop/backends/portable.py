"""The backend with no overrides."""

from collections.abc import Sequence

from array_api_compat import is_jax_array

from ..framework import Array, Backend, Namespace
from ..framework.registry import get_backend


class PortableBackend(Backend):
    """The op definitions alone, on the arrays' own namespace: torch, array-api-strict, others."""

    def namespace(self, arrays: Sequence[Array]) -> Namespace:
        if any(map(is_jax_array, arrays)):  # XLA keeps to the definitions only behind its fences
            return get_backend("jax").namespace(arrays)
        return super().namespace(arrays)
