"""Host memory by address, as kernels see it."""

from __future__ import annotations

import ctypes
import math
import mmap
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

ALIGNMENT = 64  # bytes in a cache line


def allocate(shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % ALIGNMENT)


def address_of(array: np.ndarray) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def bytes_under(array: np.ndarray) -> np.ndarray:
    """The memory from the lowest element of `array` to the highest, without a copy."""
    if not array.size:
        return np.empty(0, np.uint8)
    rising = array[(*(slice(None, None, -1 if step < 0 else 1) for step in array.strides), None)]
    last = sum((size - 1) * step for size, step in zip(rising.shape, rising.strides, strict=True))
    return as_strided(rising.view(np.uint8), (last + array.itemsize,), (1,))


def owner_of(array: np.ndarray) -> object:
    """The object whose memory `array` is a view of, which may be `array` itself."""
    owner: Any = array
    while True:
        base = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
        if base is None:
            return owner
        owner = base


def release_pages(memory: np.ndarray) -> None:
    """If these bytes are a read-only map of a file, let them leave memory until they are read."""
    owner = owner_of(memory)
    if not (memory.size and isinstance(owner, mmap.mmap) and hasattr(owner, "madvise")):
        return
    if memoryview(owner).readonly:
        start = address_of(memory) - address_of(np.frombuffer(owner, np.uint8))
        before = start % mmap.PAGESIZE
        owner.madvise(mmap.MADV_DONTNEED, start - before, before + memory.nbytes)


def trim_heap() -> None:
    """Give freed memory back to the system, which glibc does not do by itself."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
