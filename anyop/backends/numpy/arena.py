"""One block of memory for all of a call's intermediate arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...framework.memory import address_of, allocate

_MOST_HEADROOM = 8 << 20  # bytes


class Block(NamedTuple):
    memory: np.ndarray
    address: int


class Arenas:
    """The blocks of one model: one for each call in progress, shared by all its plans."""

    def __init__(self) -> None:
        self._idle: list[Block] = []

    def take(self, nbytes: int) -> Block:
        """A block that is the caller's until it gives it back."""
        headroom = 0
        try:
            if len((block := self._idle.pop()).memory) >= nbytes:
                return block
        except IndexError:
            pass
        else:
            # A decoder needs a little more for every token, and new pages are slow to touch.
            headroom = min(nbytes // 2, _MOST_HEADROOM)
            del block  # before its successor is asked for
        memory = allocate([nbytes + headroom], np.dtype(np.uint8))
        return Block(memory, address_of(memory))

    def give_back(self, block: Block) -> None:
        self._idle.append(block)
