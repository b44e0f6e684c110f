"""Memory for the large results of eager calls, which is used again once its caller has dropped it.

The system's allocator often unmaps such memory, and touching new pages then takes longer than a
filter does.
"""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ...framework.memory import address_of, allocate
from .arena import Block

_LEAST_BYTES, _MOST_BYTES = 1 << 20, 1 << 26  # of one result; the second, also of all that is idle
_MOST_BLOCKS = 4
_GRANULE = 1 << 18  # bytes; results whose sizes round up alike can take each other's memory


class Spares:
    """It needs no lock, since a block is only ever moved by one operation on a list."""

    def __init__(self) -> None:
        self._idle: list[Block] = []  # the oldest first

    def new(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray | None:
        """An uninitialised array, unless it is too small or too large to be worth keeping."""
        nbytes = math.prod(shape) * dtype.itemsize
        if not _LEAST_BYTES <= nbytes <= _MOST_BYTES:
            return None
        lease = _Lease(self, self._take(nbytes + -nbytes % _GRANULE))
        return np.ndarray(shape, dtype, np.asarray(lease))

    def _take(self, nbytes: int) -> Block:
        others, found = [], None
        with suppress(IndexError):
            while len((block := self._idle.pop()).memory) != nbytes:
                others.append(block)
            found = block
        self._idle += others[::-1]
        if found:
            return found
        memory = allocate([nbytes], np.dtype(np.uint8))
        return Block(memory, address_of(memory))

    def give_back(self, block: Block) -> None:
        idle = self._idle
        idle.append(block)
        while len(idle) > _MOST_BLOCKS or sum(len(each.memory) for each in idle) > _MOST_BYTES:
            del idle[:1]


class _Lease:
    """The base of a result and of all its views, so it outlives them."""

    def __init__(self, spares: Spares, block: Block) -> None:
        self._spares, self._block = spares, block
        self.__array_interface__ = {
            "version": 3,
            "data": (block.address, False),
            "shape": block.memory.shape,
            "typestr": "|u1",
        }

    def __del__(self) -> None:
        self._spares.give_back(self._block)
