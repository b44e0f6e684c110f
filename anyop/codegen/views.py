"""Arrays as a plan knows them: places in buffers that get their addresses only when it runs."""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..framework import DType, TensorType
from ..framework.errors import LimitError

ALIGNMENT = 64


def allocate(shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -address_of(memory) % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def address_of(array: np.ndarray) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Buffer:
    """Memory that steps read and write.

    A constant's `array` holds its elements. Any other's is never touched: it is there so that NumPy
    works out the geometry of views.
    """

    def __init__(self, array: np.ndarray, *, is_constant: bool) -> None:
        self.array = array
        self.is_constant = is_constant
        self.address = address_of(array)
        self.is_external = False  # an input or an output, and so not in the arena
        self.slack = 0  # bytes after the end that a kernel may read
        self.derived: dict[Hashable, Any] = {}  # packed forms of a constant


@dataclass(frozen=True, eq=False)
class View:
    """Some elements of a buffer, at any strides. It is sliced and transposed as an array is."""

    buffer: Buffer
    array: np.ndarray

    @staticmethod
    def of(values: np.ndarray) -> View:
        """A constant."""
        values = np.require(values, requirements="A")
        return View(Buffer(values, is_constant=True), values)

    @staticmethod
    def new(shape: Sequence[int], dtype: DType) -> View:
        # Unlike numpy.empty, this touches no page, so it takes no memory and next to no time.
        size = max(math.prod(shape) * dtype.numpy.itemsize, 1)
        try:
            array = np.ndarray(shape, dtype.numpy, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
        except (OSError, OverflowError):
            fact = f"the machine has too little memory for {TensorType(dtype, tuple(shape))}"
            raise LimitError(fact) from None
        return View(Buffer(array, is_constant=False), array)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> DType:
        return DType.of(self.array.dtype)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """In elements; 0 along an axis of length 1."""
        size, pairs = self.array.itemsize, zip(self.shape, self.array.strides, strict=True)
        return tuple([stride // size if length > 1 else 0 for length, stride in pairs])

    @property
    def offset(self) -> int:
        """In bytes, from the start of the buffer."""
        return address_of(self.array) - self.buffer.address

    @property
    def values(self) -> np.ndarray | None:
        return self.array if self.buffer.is_constant else None

    @property
    def distinct(self) -> np.ndarray:
        """The array without the repeats that broadcasting made."""
        return self.array[(*(slice(None if stride else 1) for stride in self.strides), ...)]

    @property
    def key(self) -> Hashable:
        """Equal for views of the same elements in the same arrangement."""
        return self.buffer, self.offset, self.shape, self.strides, self.array.dtype

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> View:
        """The view that `function` takes. It must not copy."""
        return View(self.buffer, function(self.array))

    def __getitem__(self, index: Any) -> View:
        return View(self.buffer, self.array[index])

    def transpose(self, order: Sequence[int]) -> View:
        return View(self.buffer, self.array.transpose(order))

    def broadcast_to(self, shape: Sequence[int]) -> View:
        return (
            self if self.shape == shape else View(self.buffer, np.broadcast_to(self.array, shape))
        )

    def reshape(self, shape: Sequence[int]) -> View:
        """Raises ValueError if that would take a copy."""
        return View(self.buffer, self.array.reshape(shape, copy=False))

    def strided(self, shape: Sequence[int], strides: Sequence[int]) -> View:
        """Elements at `strides` from this view's first."""
        in_bytes = [stride * self.array.itemsize for stride in strides]
        return View(self.buffer, as_strided(self.array, shape, in_bytes))

    def derive(self, purpose: Hashable, make: Callable[[], Any]) -> Any:
        """What `make` computes from this constant, kept for as long as the constant is."""
        key = purpose, self.offset, self.shape, self.strides
        if key not in self.buffer.derived:
            self.buffer.derived[key] = make()
        return self.buffer.derived[key]


def merge_axes(views: Sequence[View]) -> list[View]:
    """Views of one shape with as few axes as they can all have, in the first one's memory order."""
    shape, strides = views[0].shape, [view.strides for view in views]
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[0][axis]))
    sizes, inner = [], None
    for axis in (axis for axis in reversed(order) if shape[axis] > 1):
        if inner is not None and all(s[axis] == s[inner] * shape[inner] for s in strides):
            sizes[-1] *= shape[axis]
        else:
            sizes.append(shape[axis])
        inner = axis
    return [view.transpose(order).reshape(sizes[::-1] or [1]) for view in views]


def single_stride(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    """The stride at which the elements lie in row-major order, if there is one."""
    axes = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
    for (_, outer), (size, inner) in pairwise(axes):
        if outer != size * inner:
            return None
    return axes[-1][1] if axes else 0


def offsets(shape: Sequence[int], strides: Sequence[int], dtype: DType = DType.int64) -> np.ndarray:
    """The offset of each element, in row-major order."""
    table = np.zeros(1, dtype.numpy)
    for size, stride in zip(shape, strides, strict=True):
        if size > 1:
            table = (table[:, None] + np.arange(size, dtype=table.dtype) * stride).ravel()
    return table
