"""A binary heap in a thread's own memory, and keys that order elements of any dtype."""

from __future__ import annotations

from typing import NamedTuple

from ....framework import DType, Kind
from ..native.compiler import KernelFunction
from ..native.ir import Index, Register


def key_dtype(dtype: DType) -> DType:
    return DType.int64 if dtype.bits == 64 else DType.int32


def key_of(x: Register, *, descending: bool = False, is_nan_highest: bool = True) -> Register:
    """Signed integers in the order of `x`, or in the opposite one. Both zeros get the same."""
    dtype = key_dtype(x.dtype)
    lowest, highest = dtype.limits
    if x.dtype.kind is Kind.FLOAT:
        bits = (x + 0.0).bits_as(dtype)
        key = (bits < 0).where(bits ^ highest, bits)
    else:
        is_shifted = x.dtype.kind is Kind.UNSIGNED and x.dtype.bits == dtype.bits
        key = x.to(dtype) ^ lowest if is_shifted else x.to(dtype)
    key = ~key if descending else key
    if x.dtype.kind is Kind.FLOAT:
        return x.differs(x).where(highest if is_nan_highest else lowest, key)
    return key


class Entry(NamedTuple):
    """Two int64. The second decides between equal keys."""

    key: Register
    tie: Register

    def precedes(self, other: Entry) -> Register:
        return (self.key < other.key) | (self.key.equals(other.key) & (self.tie < other.tie))


class Heap:
    """The lowest entry comes first. Each thread has `heaps.stride` words of `heaps`."""

    def __init__(self, f: KernelFunction) -> None:
        self._f = f
        self._words = f.pointer("heaps", writes=True) + f.thread * f.integer("heaps.stride")

    def __getitem__(self, place: Index) -> Entry:
        return Entry(self._words[place * 2], self._words[place * 2 + 1])

    def __setitem__(self, place: Index, entry: Entry) -> None:
        (self._words + place * 2).store(entry.key)
        (self._words + (place * 2 + 1)).store(entry.tie)

    def arrange(self, size: Register) -> None:
        """Makes a heap of the first `size` entries."""
        with self._f.loop(0, size >> 1) as parents:
            place = (size >> 1) - 1 - parents.index
            self._sink(self[place], place, size)

    def replace_first(self, entry: Entry, size: Register) -> None:
        self._sink(entry, self._f.constant(0), size)

    def pop(self, size: Register) -> Entry:
        first = self[0]
        self.replace_first(self[size - 1], size - 1)
        return first

    def _sink(self, entry: Entry, start: Register, size: Register) -> None:
        f = self._f
        with f.section() as settled, f.loop(0, 1, 0, carry=[start]) as down:
            (place,) = down.carried
            self[place], left = entry, place * 2 + 1
            f.leave_if(left >= size, settled)
            right = (left + 1).lesser(size - 1)
            child = left + self[right].precedes(self[left]).to(DType.int64)
            lower = self[child]
            f.leave_if(~lower.precedes(entry), settled)
            self[place] = lower
            down.carried = [child]
