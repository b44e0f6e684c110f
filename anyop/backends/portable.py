"""The backend with no overrides."""

from collections.abc import Sequence

from array_api_compat import is_jax_array

from ..framework import Array, Backend, Namespace, Op, Type
from ..framework.namespace import HOST, library_name
from ..framework.registry import get_backend


class PortableBackend(Backend):
    """The op definitions alone, on the arrays' own namespace: MLX, Dask, ndonnx, any other."""

    def namespace(self, arrays: Sequence[Array]) -> Namespace:
        if any(map(is_jax_array, arrays)):  # XLA keeps to the definitions only behind its fences
            return get_backend("jax").namespace(arrays)
        return super().namespace(arrays)

    def run(
        self, op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
    ) -> tuple[Array, ...]:
        if xp is not HOST and library_name(xp.library) == "dask":
            from .chunked import run_in_chunks

            return run_in_chunks(op, xp, inputs, types)
        return super().run(op, xp, inputs, types)
