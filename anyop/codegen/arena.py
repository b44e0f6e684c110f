"""Where in one block of memory each of a plan's intermediate arrays goes, for every size."""

from __future__ import annotations

from bisect import insort
from collections.abc import Sequence
from typing import NamedTuple

from ..framework.lengths import example, larger, round_up
from ..framework.memory import ALIGNMENT


class Lifetime(NamedTuple):
    """A buffer's size in bytes, and the first and last steps that use it."""

    nbytes: int
    first: int
    last: int


class _Placed(NamedTuple):
    start: int  # at the example's sizes
    end: int
    buffer: int


def assign_offsets(lifetimes: Sequence[Lifetime]) -> tuple[list[int], int]:
    """Offsets at which buffers that are alive together do not overlap, and the size of the whole.

    At the example's sizes each buffer takes the lowest gap that is free at its first step, which
    is also the likeliest to be in cache. That settles which buffers lie below which. For any size,
    a buffer then starts where the highest of those below it ends.
    """
    sizes = [round_up(each.nbytes, ALIGNMENT) for each in lifetimes]
    below: list[list[int]] = [[] for _ in lifetimes]
    placed: list[_Placed] = []
    alive: list[_Placed] = []  # lowest first
    for index in sorted(range(len(lifetimes)), key=lambda i: lifetimes[i].first):
        alive = [each for each in alive if lifetimes[each.buffer].last >= lifetimes[index].first]
        size, start, under = max(example(sizes[index]), ALIGNMENT), 0, None
        for neighbour in alive:
            if start + size <= neighbour.start:
                below[neighbour.buffer].append(index)
                break
            start, under = neighbour.end, neighbour.buffer
        if under is not None:
            below[index].append(under)
        placed.append(_Placed(start, start + size, index))
        insort(alive, placed[-1])

    offsets, total = [0] * len(lifetimes), 0
    for *_, index in sorted(placed):
        for lower in below[index]:
            offsets[index] = larger(offsets[index], offsets[lower] + sizes[lower])
    covered = {lower for each in below for lower in each}
    for index in set(range(len(lifetimes))) - covered:
        total = larger(total, offsets[index] + sizes[index])
    return offsets, total
