"""The NumPy backend: generated kernels where there are any, and the definitions elsewhere."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ...codegen.preferences import PREFERENCES
from ...framework import (
    Array,
    Backend,
    DType,
    Namespace,
    Op,
    Session,
    TensorType,
    Trait,
    Type,
)
from ...framework.errors import BackendError
from ...framework.evaluate import apply, is_static
from ...framework.namespace import HOST, namespace_of
from ...framework.registry import missing_for_kernels

#: An eager call on fewer elements than this, operands and result together, runs its portable body.
EAGER_THRESHOLD = 1 << 16
_ARRAYS = (np.ndarray, np.generic)


class NumpyBackend(Backend):
    """LLVM is imported only when a kernel is first needed."""

    name = "numpy"
    caveats = frozenset({"transforms convolutions"})
    preferences = PREFERENCES
    _packs_weights = True

    def __init__(self) -> None:
        if missing := " ".join(missing_for_kernels()):
            hint = f"Install it with: pip install {missing}. Until then NumPy arrays use portable."
            raise BackendError(f"the numpy backend is unavailable without {missing}", hint=hint)

    def describe(self) -> str:
        from .native.pool import available_threads
        from .native.target import current_target

        threads = f"{count} threads" if (count := available_threads()) > 1 else "1 thread"
        return f"generated {current_target().name} kernels on {threads}"

    def adopt(self, array: Array) -> Array:
        if type(array) is np.ndarray and array.dtype.isnative:
            return array
        if not isinstance(array, np.ndarray | np.generic):
            array = namespace_of(array).to_host(array)
        return np.asarray(array, array.dtype.newbyteorder("="))

    def namespace(self, arrays: Sequence[Array]) -> Namespace:
        return HOST

    def run(
        self, op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
    ) -> tuple[Array, ...]:
        result: Any = types[0]
        elements = sum([x.size for x in inputs if type(x) is np.ndarray])
        is_large = is_static(result) and elements + math.prod(result.shape) >= EAGER_THRESHOLD
        if is_large and Trait.DYNAMIC not in op.traits:
            layouts = [
                (x.dtype, x.shape, x.strides) if isinstance(x, _ARRAYS) else None for x in inputs
            ]
            if _is_for_kernels(op, result.dtype, result.shape, *layouts):
                from .eager import kernels_for

                if run := kernels_for(self, op, inputs):
                    return tuple(run([x for x in inputs if x is not None]))
        return apply(op, xp, inputs, types)

    def session(self, xp: Namespace, threads: int | None) -> Session:
        from .session import NumpySession

        return NumpySession(self, threads)


@lru_cache(maxsize=1024)
def _is_for_kernels(op: Op, dtype: DType, shape: tuple[int, ...], *operands: Any) -> bool:
    from .worth import are_kernels_quicker

    return are_kernels_quicker(op, operands, TensorType(dtype, shape))
