"""Where a session runs and a value lives: in the host's memory, or on a GPU."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ...framework import Array
from ...framework.registry import default_for, get_backend
from .errors import Misuse


@dataclass(frozen=True)
class Cpu:
    name = "cpu"

    @property
    def backend(self) -> str:
        return default_for(np).name  # portable, where LLVM cannot be installed

    def current(self) -> AbstractContextManager[object]:
        return nullcontext()

    def receive(self, x: Array) -> Array:
        """`x` here and contiguous. It is copied only if it is not both."""
        return np.asarray(x if isinstance(x, np.ndarray | np.generic) else x.get(), order="C")

    def zeros(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        return np.zeros(shape, dtype)

    def from_dlpack(self, x: Array) -> Array:
        return self.receive(np.from_dlpack(x))

    def array_at(self, address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        memory = ctypes.c_char * (math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, memoryview(memory.from_address(address)))

    def address_of(self, x: Array) -> int:
        return int(x.ctypes.data)

    def synchronize(self) -> None:
        """Work on the host is done when its call returns."""


@dataclass(frozen=True)
class Cuda:
    number: int

    name = "cuda"
    backend = "cupy"

    @property
    def _cupy(self) -> Any:
        backend: Any = get_backend(self.backend)
        return backend.cupy

    def current(self) -> AbstractContextManager[object]:
        device: AbstractContextManager[object] = self._cupy.cuda.Device(self.number)
        return device

    def receive(self, x: Array) -> Array:
        with self.current():
            return self._cupy.asarray(x, order="C", blocking=True)

    def zeros(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        with self.current():
            return self._cupy.zeros(shape, dtype)

    def from_dlpack(self, x: Array) -> Array:
        with self.current():
            return self.receive(self._cupy.from_dlpack(x))

    def array_at(self, address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        cuda = self._cupy.cuda
        memory = cuda.UnownedMemory(address, math.prod(shape) * dtype.itemsize, None, self.number)
        return self._cupy.ndarray(shape, dtype, cuda.MemoryPointer(memory, 0))

    def address_of(self, x: Array) -> int:
        return int(x.data.ptr)

    def synchronize(self) -> None:
        self._cupy.cuda.Device(self.number).synchronize()


Device: TypeAlias = Cpu | Cuda


def named(device_type: str, device_id: int) -> Device:
    if device_type == Cpu.name:
        return Cpu()
    if device_type in (Cuda.name, "gpu"):
        return Cuda(device_id)
    raise Misuse(f"anyop has no device {device_type!r}", hint='It has "cpu" and "cuda".')


def holding(x: Array) -> Device:
    """The device of a NumPy or CuPy array."""
    return Cpu() if isinstance(x, np.ndarray) else Cuda(x.device.id)
