"""Where in one arena each of a plan's intermediate arrays goes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..framework.limits import Limit
from .views import ALIGNMENT, Buffer, View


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
        Limit.arena_bytes.require(self.size, "the arrays between a model's nodes")


def uses(steps: Sequence[Any]) -> dict[Buffer, tuple[int, int]]:
    """The first and the last step that each buffer takes part in."""
    used: dict[Buffer, tuple[int, int]] = {}
    for i, step in enumerate(steps):
        for view in step.arguments:
            if isinstance(view, View):
                used[view.buffer] = used.get(view.buffer, (i, i))[0], i
    return used
