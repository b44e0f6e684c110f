"""One block of memory for all of a call's intermediate arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from .views import ALIGNMENT, address_of, allocate


class Lifetime(NamedTuple):
    """A buffer's size in bytes, and the first and last steps that use it."""

    size: int
    first: int
    last: int


class Layout:
    """Offsets at which buffers that are alive together do not overlap.

    Each takes the lowest gap that is free at its first step, which is also the likeliest to be in
    cache.
    """

    def __init__(self, lifetimes: Sequence[Lifetime]) -> None:
        self.lifetimes = lifetimes
        self.offsets = np.zeros(len(lifetimes), np.int64)
        self.size = 0
        alive: list[tuple[int, int, int]] = []  # start, end, last step
        for index in sorted(range(len(lifetimes)), key=lambda i: lifetimes[i].first):
            size, first, last = lifetimes[index]
            size += -size % ALIGNMENT
            alive = sorted(each for each in alive if each[2] >= first)
            offset = 0
            for start, end, _ in alive:
                if offset + size <= start:
                    break
                offset = end
            alive.append((offset, offset + size, last))
            self.offsets[index] = offset
            self.size = max(self.size, offset + size)


class Arenas:
    """The blocks of one model: one for each call in progress, shared by all its input sizes."""

    def __init__(self) -> None:
        self._idle: list[tuple[np.ndarray, int]] = []

    @contextmanager
    def lend(self, layout: Layout) -> Iterator[np.ndarray]:
        """The address of each buffer of `layout`."""
        try:
            block, address = self._idle.pop()
        except IndexError:
            block, address = np.empty(0, np.uint8), 0
        if len(block) < layout.size:
            block = allocate([layout.size], block.dtype)
            address = address_of(block)
        try:
            yield layout.offsets + address
        finally:
            self._idle.append((block, address))
