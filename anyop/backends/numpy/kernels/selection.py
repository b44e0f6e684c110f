"""The best elements of each row, the best boxes that do not overlap, and what is not zero."""

from __future__ import annotations

from dataclasses import dataclass

from ....codegen.routines import Routine
from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .arithmetic import across_lanes
from .epilogue import Access, Mask, for_vectors
from .heap import Entry, Heap, key_dtype, key_of
from .routines import Evaluation, element


@dataclass(frozen=True)
class Select:
    """A unit is a row of `width`. A heap holds the `count` best so far, the worst of them first."""

    source: Access
    positions: Access
    wants_smallest: bool
    is_nan_best: bool

    family = "select"

    def generate(self, f: KernelFunction) -> None:
        heap, count, width = Heap(f), f.integer("count"), f.integer("width")

        def entry(column: Register) -> Entry:
            key = self._key(element(f, self.source, rows.index, column).load())
            return Entry(key.to(DType.int64), ~column)

        def offer(left: Register, mask: Mask) -> None:
            """Most vectors have nothing better than the worst so far."""
            keys = self._key(self.source.load(f, rows.index, left, mask))
            with (
                f.when((keys > heap[0].key.to(keys.dtype)).any()),
                f.loop(left, (left + f.lanes).lesser(width)) as columns,
            ):
                offered = entry(columns.index)
                with f.when(offered.key > heap[0].key):
                    heap.replace_first(offered, count)

        with f.loop(f.begin, f.end) as rows:
            with f.loop(0, count) as first:
                heap[first.index] = entry(first.index)
            heap.arrange(count)
            for_vectors(f, count, width, offer)
            with f.loop(0, count) as popped:
                size = count - popped.index
                worst = heap.pop(size)
                element(f, self.positions, rows.index, size - 1, writes=True).store(~worst.tie)

    def _key(self, x: Register) -> Register:
        return key_of(x, descending=self.wants_smallest, is_nan_highest=self.is_nan_best)


@dataclass(frozen=True)
class SelectOne(Select):
    """For a count of 1, and fewer than 2^31 columns. Each lane finds its own best, with no heap."""

    def generate(self, f: KernelFunction) -> None:
        width, lanes = f.integer("width"), f.constant(range(f.lanes), DType.int32)
        dtype = key_dtype(self.source.dtype)
        lowest = f.constant(dtype.limits[0], dtype, f.lanes)
        with f.loop(f.begin, f.end) as rows:
            with f.loop(0, width, f.lanes, carry=[lowest, lanes]) as across:
                (best, places), mask = across.carried, f.first_lanes(width - across.index)
                keys = self._key(self.source.load(f, rows.index, across.index, mask))
                wins, here = mask & (keys > best), lanes + across.index.to(DType.int32)
                across.carried = [wins.where(keys, best), wins.where(here, places)]
            best, places = across.carried
            winners = best.equals(across_lanes("max", best)).where(places, 2**31 - 1)
            first = across_lanes("min", winners).shuffled([0]).to(DType.int64)
            self.positions.row(f, rows.index, writes=True).store(first)


@dataclass(frozen=True)
class Suppress:
    """A unit is a row of `width` scores, and `classes` rows in turn have the same boxes.

    Candidates leave a heap best first. Each meets a vector of survivors at a time, whose bounds
    are the four rows that a thread has of `kept`.
    """

    boxes: Access
    scores: Access
    routine: Routine
    survivors: Access

    family = "suppress"

    def generate(self, f: KernelFunction) -> None:
        heap, width, dtype = Heap(f), f.integer("width"), self.scores.dtype
        own = f.pointer("kept", dtype, writes=True) + f.thread * 4 * width
        kept = [own + i * width for i in range(4)]
        max_overlap = f.pointer("max_overlap", dtype).load()
        settled = Evaluation(f, self.routine).given({"max_overlap": max_overlap})
        with f.loop(f.begin, f.end) as rows:
            counter = f.pointer("counts", writes=True) + rows.index
            counter.store(f.constant(0))
            candidates = self._rank(f, heap, rows.index)
            with f.section() as full, f.loop(0, candidates) as popped:
                count = counter.load()
                f.leave_if(count >= f.pointer("limit").load(), full)
                position = heap.pop(candidates - popped.index).tie
                row = rows.index // f.integer("classes") * width + position
                box = settled.given(
                    {f"box{i}": element(f, self.boxes, row, f.constant(i)).load() for i in range(4)}
                )
                with f.section() as suppressed:
                    _leave_if_overlapped(f, box, kept, count, suppressed)
                    for i, bounds in enumerate(kept):
                        (bounds + count).store(box[f"bound{i}"])
                    element(f, self.survivors, rows.index, count, writes=True).store(position)
                    counter.store(count + 1)

    def _rank(self, f: KernelFunction, heap: Heap, row: Register) -> Register:
        """Heaps the boxes whose scores are high enough, and says how many there are."""
        floor = f.pointer("min_score", self.scores.dtype).load()
        with f.loop(0, f.integer("width"), carry=[f.constant(0)]) as columns:
            (count,), score = columns.carried, element(f, self.scores, row, columns.index).load()
            with f.when(score > floor):
                heap[count] = Entry(key_of(score, descending=True).to(DType.int64), columns.index)
            columns.carried = [count + (score > floor).to(DType.int64)]
        heap.arrange(columns.carried[0])
        candidates: Register = columns.carried[0]
        return candidates


def _leave_if_overlapped(
    f: KernelFunction, box: Evaluation, kept: list[Pointer], count: Register, section: str
) -> None:
    with f.loop(0, count, f.lanes) as others:
        mask = f.first_lanes(count - others.index)
        bounds = {f"kept{i}": (kept[i] + others.index).load(f.lanes, mask) for i in range(4)}
        f.leave_if((box.given(bounds)["overlaps"] & mask).any(), section)


@dataclass(frozen=True)
class ListNonZero:
    """One unit. Most masks are sparse, so a vector of zeros is passed over at once."""

    dtype: DType
    rank: int
    coordinates: Access

    family = "list"

    def generate(self, f: KernelFunction) -> None:
        source, size = f.pointer("source", self.dtype), f.integer("size")
        counter = f.pointer("count", writes=True)

        def body(left: Register, mask: Mask) -> None:
            with (
                f.when((source + left).load(f.lanes, mask).to(DType.bool).any()),
                f.loop(left, (left + f.lanes).lesser(size)) as positions,
                f.when(source[positions.index].to(DType.bool)),
            ):
                count, rest = counter.load(), positions.index
                for axis in reversed(range(self.rank)):
                    length = f.integer(f"length{axis}")
                    place = element(f, self.coordinates, f.constant(axis), count, writes=True)
                    place.store(rest % length if axis else rest)
                    rest //= length
                counter.store(count + 1)

        counter.store(f.constant(0))
        for_vectors(f, 0, size, body)
