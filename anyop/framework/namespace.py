"""The `xp` that op bodies receive: one library on one device, plus a few primitives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any, ClassVar

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike

from . import emulation
from .dtypes import DType, Kind
from .errors import (
    AnyopError,
    BackendError,
    DTypeError,
    InputError,
    UnsupportedError,
    too_little_memory,
)
from .types import Array

SHORTER_INDEX = {DType.int64: DType.int32, DType.uint64: DType.uint32}
_NUMPY_ARRAYS = (np.ndarray, np.generic)
_DLPACK_HOST = (1, 3, 11)  # plain memory, and memory that is pinned for CUDA or for ROCm
#: The class in `bridges` for each library that needs one, whose module has the library's name.
_BRIDGES = {
    "cupy": "CupyBridge",
    "dask": "DaskBridge",
    "jax": "JaxBridge",
    "mlx": "MlxBridge",
    "ndonnx": "NdonnxBridge",
    "torch": "TorchBridge",
}


class MissingDTypeError(DTypeError, UnsupportedError):
    """A valid dtype that a library or its device lacks."""


class Namespace:
    """Every function of the array API, and the few things that the standard cannot say.

    Each primitive has a portable form here. A backend subclasses this to do one better.
    """

    #: Whether the library may be differentiating the body that calls it.
    has_autodiff: ClassVar[bool] = False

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
        for candidate in (dtype, SHORTER_INDEX.get(dtype, dtype.carrier)):
            if self.native(candidate) is not None:
                return candidate
        raise MissingDTypeError(f"{self.library.__name__} has no {dtype} on device {self.device}")

    def storage(self, dtype: DType) -> Any:
        """The library's dtype object for arrays that hold `dtype`."""
        return self.native(self.stored_as(dtype))

    def widen(self, x: Array) -> Array:
        """`x` in its carrier: half types compute and accumulate in float32."""
        dtype = DType.of(x.dtype)
        return self.astype(x, self.storage(dtype.carrier)) if dtype.is_narrow else x

    def narrow(self, x: Array, dtype: DType) -> Array:
        """`x` rounded to `dtype`, in the storage that this device has for it."""
        if x.dtype is self._native.get(dtype):
            return x
        stored = self.stored_as(dtype)
        if dtype.narrow_format and (stored is not dtype or DType.of(x.dtype) is DType.float64):
            # Libraries reach some narrow types from float64 by way of float32, rounding twice.
            x = emulation.round_float(self, x, dtype.narrow_format)
        elif dtype.bits < 8 and dtype.kind in Kind.INTEGER and DType.of(x.dtype) is not dtype:
            x = emulation.wrap_integer(self, self.astype(x, self.storage(dtype.carrier)), dtype)
        return x if DType.of(x.dtype) is stored else self.astype(x, self.native(stored))

    def restore(self, x: Array, dtype: DType) -> Array:
        """An input as `dtype`, if the library shortens that type behind its users' backs."""
        return x

    # Between libraries and devices

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Array:
        """Host data as an array on this device."""
        if self.library is np:
            return np.asarray(values, dtype.numpy if dtype else None)
        host = self.storable(values, dtype)
        stored = DType.of(host.dtype)
        # A copy, since a library may refuse or write to the read-only arrays of a graph.
        host = np.array(host, dtype=stored.carrier.numpy, order="C")
        array = self.library.asarray(host, device=self.device)
        return self.astype(array, self.native(stored)) if stored.is_narrow else array

    def storable(self, values: ArrayLike, dtype: DType | None) -> np.ndarray:
        """Host data in the dtype that holds it here."""
        host = np.asarray(values, dtype.numpy if dtype else None)
        dtype = DType.of(host.dtype)
        stored = self.stored_as(dtype)
        if stored.bits < dtype.bits:  # models write "to the end" as the largest int64
            host = np.clip(host, *stored.limits)
        return np.asarray(host, stored.numpy)

    def filled(self, shape: tuple[int, ...], value: complex, like: Array) -> Array:
        return self.library.full(shape, value, dtype=like.dtype, device=self.device)

    def to_host(self, x: Array) -> np.ndarray:
        """The elements of `x` as a NumPy array, which may share its memory."""
        if compat.is_jax_array(x):  # DLPack cannot describe a sharded array
            try:
                return np.asarray(x)
            except TypeError:
                raise UnsupportedError(
                    "this needs an array's elements, which a JAX transform hides",
                    hint="Only the jax backend runs inside a transform, and only where no shape "
                    "depends on a traced array's elements.",
                ) from None
        if isinstance(x, _NUMPY_ARRAYS) or not hasattr(x, "__dlpack__"):
            return np.asarray(x)
        wide = self.widen(_plain(x))
        # Older exporters, such as torch up to 2.8, cannot be asked for a device.
        wide = wide.cpu() if compat.is_torch_array(wide) else wide
        host = np.from_dlpack(wide, device="cpu" if _is_on_accelerator(wide) else None)
        return host.astype(DType.of(x.dtype).numpy, copy=False)

    def receive(self, x: Array) -> Array:
        """An array of any library on this device. It is copied only if it cannot be shared."""
        source = namespace_of(x)
        if source.library is self.library:
            return self.move(x)
        if source is not HOST and self.library is not np and _is_on_accelerator(x):
            return self.move(self.library.from_dlpack(_plain(x)))
        host = source.to_host(x)
        host = host.astype(host.dtype.newbyteorder("="), copy=False)
        dtype = DType.of(host.dtype)
        stored = self.stored_as(dtype)
        if stored.bits < dtype.bits and not np.array_equal(host, host.astype(stored.numpy)):
            raise DTypeError(f"{dtype} is held as {stored} here, and an element does not fit")
        return self.share(host) if stored is dtype else self.constant(host)

    def share(self, host: np.ndarray) -> Array:
        """`constant`, but in the memory of `host` if every library could work with that."""
        if DType.of(host.dtype).is_narrow or not host.flags.carray:
            return self.constant(host)
        return self.library.asarray(host, device=self.device)

    def move(self, x: Array) -> Array:
        """An array of this library on this device."""
        return x if device_of(x) == self.device else compat.to_device(x, self.device)

    def out_of_memory(self, error: MemoryError) -> AnyopError:
        """What to raise when work on this device ran out of memory."""
        return too_little_memory(error)

    # Elements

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

    def at_least(self, x: Array, bound: Array) -> Array:
        """The maximum. Where the two are equal, the bound takes all of a gradient."""
        return self.maximum(x, bound)

    def at_most(self, x: Array, bound: Array) -> Array:
        """The minimum. Where the two are equal, the bound takes all of a gradient."""
        return self.minimum(x, bound)

    def detach(self, x: Array) -> Array:
        """`x` as something that no gradient passes through."""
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

    def scatter(self, x: Array, rows: Array, updates: Array, reduction: str) -> Array:
        """A copy of `x` with `updates[i]` put into `x[rows[i]]`, for rows that are in range.

        `reduction` is "add", "multiply", "maximum", "minimum", or "none": the last update wins.
        """
        return emulation.scatter(self, x, rows, updates, reduction)

    def scan(
        self, step: emulation.ScanBody, state: Sequence[Array], sequences: Sequence[Array]
    ) -> tuple[Sequence[Array], Sequence[Array]]:
        """The last state and the stacked results of `step`, over a first axis that is not empty."""
        return emulation.scan(self, step, state, sequences)

    def erf(self, x: Array) -> Array:
        return emulation.erf(self, x)

    def normal_cdf(self, x: Array) -> Array:
        return 0.5 * (1.0 + self.erf(x * math.sqrt(0.5)))

    def lowest(self, x: Array) -> float:
        """The value of `x`'s dtype that never wins a maximum."""
        dtype = DType.of(x.dtype)
        return -math.inf if dtype.kind is Kind.FLOAT else dtype.limits[0]

    def highest(self, x: Array) -> float:
        """The value of `x`'s dtype that never wins a minimum."""
        dtype = DType.of(x.dtype)
        return math.inf if dtype.kind is Kind.FLOAT else dtype.limits[1]


#: NumPy's namespace, in which constants are folded and shapes are worked out.
HOST = Namespace(np)
_namespaces: dict[Any, list[Namespace]] = {}


def library_of(array: Array) -> Any:
    """The array API module that `array` belongs to."""
    if isinstance(array, _NUMPY_ARRAYS):
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            hint = "Say what the masked elements stand for, with its method filled."
            raise InputError("a masked array would lose its mask", hint=hint)
        return np
    if not compat.is_array_api_obj(array):
        raise InputError(
            f"expected an array, not {type(array).__name__}",
            hint="Convert it with numpy.asarray, or with your own library's asarray.",
        )
    return compat.array_namespace(array)


def namespace_of(*arrays: Array) -> Namespace:
    """The namespace of the first of `arrays` that is not NumPy's."""
    for array in arrays:
        if not isinstance(array, _NUMPY_ARRAYS):
            return _namespace(library_of(array), device_of(array))
    return HOST


def device_of(array: Array) -> Any:
    """The array's device, or None if it has no such attribute, as in MLX."""
    try:
        return compat.device(array)
    except AttributeError:
        return None


def library_name(library: Any) -> str:
    return str(library.__name__.removeprefix("array_api_compat.").partition(".")[0])


def scattered(arrays: Sequence[Array]) -> BackendError:
    """The error for arrays that are not all of one library and device."""
    places = {f"{library_name(library_of(x))} on {device_of(x) or 'any'}" for x in arrays}
    return BackendError(
        f"the arrays are in different places: {', '.join(sorted(places))}",
        hint="Move them to one library and device, or name a backend, which takes any arrays.",
    )


def _namespace(library: Any, device: Any) -> Namespace:
    known = _namespaces.setdefault(library, [])  # a list, since a device need not be hashable
    for xp in known:
        if xp.device == device:
            return xp
    kind = Namespace
    if (name := library_name(library)) in _BRIDGES:
        kind = getattr(import_module(f".bridges.{name}", __package__), _BRIDGES[name])
    known.append(xp := kind(library, device))
    return xp


def _plain(x: Array) -> Array:
    """`x` without what DLPack cannot carry: torch's graph, and its lazy signs."""
    return x.detach().resolve_conj().resolve_neg() if compat.is_torch_array(x) else x


def _is_on_accelerator(x: Array) -> bool:
    is_lazy = compat.is_jax_array(x) or compat.is_ndonnx_array(x)
    is_exportable = hasattr(x, "__dlpack_device__") and not is_lazy
    return is_exportable and x.__dlpack_device__()[0] not in _DLPACK_HOST
