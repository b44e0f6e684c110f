"""The `xp` that op bodies receive: one library on one device, plus a few primitives."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike

from . import emulation
from .dtypes import DType, Kind
from .errors import BackendError, DTypeError, InputError
from .types import Array

_SHORTER_INDEX = {DType.int64: DType.int32, DType.uint64: DType.uint32}


class Namespace:
    """Every function of the array API, and the few things that the standard cannot say.

    Each primitive has a portable form here. A backend subclasses this to do one better.
    """

    def __init__(self, library: Any, device: Any = None) -> None:
        self.library = library
        self.device = device
        self._native: dict[DType, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = self.__dict__[name] = getattr(self.library, name)
        return found

    # Types

    def find_dtype(self, dtype: DType) -> Any:
        """The library's own object for `dtype`, or None if this device lacks the type."""
        if self.library is np:
            return dtype.numpy
        if dtype.is_narrow:
            return getattr(self.library, dtype.name, None) if dtype.bits == 16 else None
        return self.library.__array_namespace_info__().dtypes(device=self.device).get(dtype.name)

    def native(self, dtype: DType) -> Any:
        """`find_dtype`, remembered."""
        if dtype not in self._native:
            self._native[dtype] = self.find_dtype(dtype)
        return self._native[dtype]

    def stored_as(self, dtype: DType) -> DType:
        """The dtype of the arrays that hold `dtype` here. Without 64 bits, indices have 32."""
        for candidate in (dtype, _SHORTER_INDEX.get(dtype, dtype.carrier)):
            if self.native(candidate) is not None:
                return candidate
        raise DTypeError(f"{self.library.__name__} has no {dtype} on device {self.device}")

    def storage(self, dtype: DType) -> Any:
        """The library's dtype object for arrays that hold `dtype`."""
        return self.native(self.stored_as(dtype))

    def widen(self, x: Array) -> Array:
        """`x` in its carrier: half types compute and accumulate in float32."""
        dtype = DType.of(x.dtype)
        return self.astype(x, self.storage(dtype.carrier)) if dtype.is_narrow else x

    def narrow(self, x: Array, dtype: DType) -> Array:
        """`x` rounded to `dtype`, in the storage that this device has for it."""
        stored = self.stored_as(dtype)
        if dtype.narrow_format and (stored is not dtype or DType.of(x.dtype) is DType.float64):
            # Libraries reach some narrow types from float64 by way of float32, rounding twice.
            x = emulation.round_float(self, x, dtype.narrow_format)
        elif dtype.bits < 8 and DType.of(x.dtype) is not dtype:
            x = emulation.wrap_integer(self, self.astype(x, self.storage(dtype.carrier)), dtype)
        return x if DType.of(x.dtype) is stored else self.astype(x, self.native(stored))

    # Between host and device

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Array:
        """Host data as an array on this device."""
        host = np.asarray(values, dtype=dtype.numpy if dtype else None)
        if self.library is np:
            return host
        dtype = DType.of(host.dtype)
        stored = self.stored_as(dtype)
        if stored.bits < dtype.bits:  # models write "to the end" as the largest int64
            host = np.clip(host, *stored.limits)
        # A copy, since a library may refuse or write to the read-only arrays of a graph.
        host = np.array(host, dtype=stored.carrier.numpy, order="C")
        array = self.library.asarray(host, device=self.device)
        return self.astype(array, self.native(stored)) if stored.is_narrow else array

    def filled(self, shape: tuple[int, ...], value: complex, like: Array) -> Array:
        return self.library.full(shape, value, dtype=like.dtype, device=self.device)

    def to_host(self, x: Array) -> np.ndarray:
        """The elements of `x` as a NumPy array, which may share its memory."""
        if isinstance(x, np.ndarray | np.generic):
            return np.asarray(x)
        dtype = DType.of(x.dtype)
        wide = self.widen(x.detach() if compat.is_torch_array(x) else x)
        return np.from_dlpack(wide, device="cpu").astype(dtype.numpy, copy=False)

    def holds(self, condition: Array) -> bool:
        """Whether a check on data passes everywhere. A backend that cannot look says yes."""
        return bool(self.all(condition))

    def copy(self, x: Array) -> Array:
        return self.astype(x, x.dtype, copy=True)

    # Arithmetic

    def rounded(self, x: Array) -> Array:
        """`x`, fenced so that a compiler cannot merge its rounding into the next operation.

        Bodies that promise the same bits everywhere put this round a product that is added to.
        """
        return x

    def multiply_add(self, a: Array, b: Array, c: Array) -> Array:
        """`a * b + c`, which a backend may round once instead of twice."""
        return a * b + c

    def multiply_q31(self, a: Array, b: Array, *, rounds: bool) -> Array:
        """(a * b + 2**30 * rounds) >> 31 for int32 arrays, with the product taken in 64 bits."""
        return emulation.multiply_q31(a, b, rounds)

    def lookup(self, table: np.ndarray, indices: Array) -> Array:
        """`table[indices]`, for a vector on the host and integer indices that are in range."""
        flat = self.astype(self.reshape(indices, (-1,)), self.storage(DType.int64))
        return self.reshape(self.take(self.constant(table), flat), indices.shape)

    def erf(self, x: Array) -> Array:
        return emulation.erf(self, x)

    def lowest(self, x: Array) -> float:
        """The value of `x`'s dtype that never wins a maximum."""
        dtype = DType.of(x.dtype)
        return -math.inf if dtype.kind is Kind.FLOAT else dtype.limits[0]


#: NumPy's namespace, in which constants are folded and shapes are worked out.
HOST = Namespace(np)


def library_of(array: Array) -> Any:
    """The array API module that `array` belongs to."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    if not compat.is_array_api_obj(array):
        raise InputError(
            f"expected an array, not {type(array).__name__}",
            hint="Convert it with numpy.asarray, or with your own library's asarray.",
        )
    return compat.array_namespace(array)


def namespace_of(*arrays: Array) -> Namespace:
    """The namespace that all of `arrays` share."""
    if all(isinstance(array, np.ndarray) for array in arrays):
        return HOST
    places = {(library_of(array), compat.device(array)) for array in arrays}
    if len(places) > 1:
        listed = sorted(f"{library.__name__} on {device}" for library, device in places)
        raise BackendError(
            f"the arrays are in different places: {', '.join(listed)}",
            hint="Move them to one library and device, or name a backend, which takes any arrays.",
        )
    return _namespace(*places.pop())


@lru_cache(maxsize=64)
def _namespace(library: Any, device: Any) -> Namespace:
    return HOST if library is np else Namespace(library, device)
