"""Arrays whose few channels alternate in memory, as an RGB image's do.

A vector holds one channel of neighbouring places. Shuffles take it apart from the other channels
and put it back among them, several times faster than a gather and a scatter.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .epilogue import Access, EpilogueCode, Made, Mask, blocks, for_vectors

#: Each vector takes as many loads and shuffles as there are channels.
MOST_CHANNELS = 4


def every_nth(start: Pointer, step: int, lanes: int) -> Register:
    """A vector of elements that are `step` apart. Nothing after the last of them is read."""
    wanted = [lane * step for lane in range(lanes)]
    if step > MOST_CHANNELS:
        return start.gather(start.f.constant(wanted))
    firsts = [min(i * lanes, wanted[-1] + 1 - lanes) for i in range(step)]
    sources = [(i // lanes, i - firsts[i // lanes]) for i in wanted]
    return _picked([(start + first).load(lanes) for first in firsts], sources)


def _picked(vectors: Sequence[Register], sources: Sequence[tuple[int, int]]) -> Register:
    """For each lane, the (vector, lane) that `sources` names."""
    result, lanes = vectors[0], len(sources)
    order = [lane for _, lane in sources]
    for number, vector in enumerate(vectors[1:], start=1):
        order = [lanes + j if i == number else order[k] for k, (i, j) in enumerate(sources)]
        result, order = result.shuffled(order, vector), list(range(lanes))
    return result


@dataclass(frozen=True)
class Spaced(Access):
    """An array whose columns are a few elements apart."""

    step: int

    def load_from(
        self, f: KernelFunction, start: Pointer, column: Register, mask: Mask
    ) -> Register:
        if mask is not None:
            return super().load_from(f, start, column, mask)
        return every_nth(start + column * self.step, self.step, f.lanes)

    def store(
        self, f: KernelFunction, value: Register, row: Register, column: Register, mask: Mask
    ) -> None:
        if mask is not None:
            super().store(f, value, row, column, mask)
            return
        start = self.row(f, row, writes=True) + column * self.step
        for first in range(0, self.step * f.lanes, f.lanes):
            places = range(first, first + f.lanes)
            is_ours = f.constant([place % self.step == 0 for place in places], DType.bool)
            (start + first).store(value.shuffled([p // self.step for p in places]), is_ours)


@dataclass(frozen=True)
class InterleavedMap:
    """A `Map` that takes `channels` rows at once, since they alternate in memory: in the result if
    it `interleaves`, and otherwise in the source."""

    channels: int
    interleaves: bool
    source: Access
    epilogue: EpilogueCode

    family = "map"

    def generate(self, f: KernelFunction) -> None:
        result, count = self.epilogue.result, self.channels

        def body(column: Register, mask: Mask) -> None:
            rows = (line * count + i for i in range(count))
            made = [Made(self.source.load(f, row, column, mask), row, column, mask) for row in rows]
            values = self.epilogue.values(f, made)
            if not self.interleaves:
                for i, value in enumerate(values):
                    result.store(f, value, line * count + i, column, mask)
                return
            start = result.row(f, line * count, writes=True) + column * count
            for first in range(0, count * f.lanes, f.lanes):
                sources = [(i % count, i // count) for i in range(first, first + f.lanes)]
                kept = None if mask is None else f.first_lanes((right - column) * count - first)
                (start + first).store(_picked(values, sources), kept)

        with blocks(f) as (line, left, right):
            for_vectors(f, left, right, body)
