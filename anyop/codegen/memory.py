"""Host memory by address, as kernels see it."""

from __future__ import annotations

import math
import mmap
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


def release_pages(memory: np.ndarray) -> None:
    """If these bytes are a read-only map of a file, let them leave memory until they are read."""
    owner: Any = memory
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    if owner is not None and hasattr(owner, "madvise") and memoryview(owner).readonly:
        start = address_of(memory) - address_of(np.frombuffer(owner, np.uint8))
        before = start % mmap.PAGESIZE
        owner.madvise(mmap.MADV_DONTNEED, start - before, before + memory.nbytes)
