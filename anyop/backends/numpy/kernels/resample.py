"""Weighted sums of a few neighbours, along one axis or two at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from ..native.target import Target
from .epilogue import EpilogueCode, Mask, blocks, for_vectors


class Taps(NamedTuple):
    """One axis's filter. Its arguments are `name.offsets`, `name.weights` and `name.taps`."""

    name: str
    unrolled: int | None  # how many taps; None where that is an argument
    weights: DType | None  # None for a single tap, which is copied

    def total(self, f: KernelFunction, term: Callable[[Index], Register]) -> Register:
        """The sum of `term(tap)`, in order and unfused, so that it has the definition's bits."""
        total = term(0)
        if self.unrolled is None:
            with f.loop(1, f.integer(f"{self.name}.taps"), carry=[total]) as taps:
                taps.carried = [taps.carried[0] + term(taps.index)]
            total = taps.carried[0]
        for tap in range(1, self.unrolled or 1):
            total = total + term(tap)
        return total

    def weighted(
        self,
        f: KernelFunction,
        x: Register,
        place: Register,
        tap: Index,
        lanes: int = 0,
        mask: Mask = None,
    ) -> Register:
        """`x` times the weight of one place, or of `lanes` of them."""
        if not self.weights:
            return x
        weight = self.entry(f, "weights", self.weights, place, tap).load(lanes, mask)
        return x.to(self.weights) * weight

    def entry(
        self, f: KernelFunction, table: str, dtype: DType, place: Register, tap: Index
    ) -> Pointer:
        """Tables are [tap, place], so that a vector of places can be loaded at once."""
        start = f.pointer(f"{self.name}.{table}", dtype)
        return start + (f.integer(f"{self.name}.places") * tap + place)


class Permuted(NamedTuple):
    """Places are picked out of a few adjacent vectors, which `inner.starts` locates."""

    vectors: int  # 1 or 2
    serve_all_taps: bool  # or else each tap has vectors of its own


#: How a vector is read. "channels": adjacent elements of one place. Otherwise it is one element
#: of each of several places, which are "gathered" from memory, or permuted.
Reading = Literal["channels", "gathered"] | Permuted


@dataclass(frozen=True)
class Resampler:
    """The grid is rows by places. The `outer` filter finds a row's sources, then `inner` a place's.

    When permuted, the offsets of `inner` count from the start of the vectors.
    """

    dtype: DType
    lanes: int
    outer: Taps
    inner: Taps
    reading: Reading
    epilogue: EpilogueCode

    family = "resample"

    def generate(self, f: KernelFunction) -> None:
        f.lanes = self.lanes

        def of_places(place: Register, mask: Mask) -> None:
            self.epilogue.finish(f, self._of_places(f, row, place, mask), row, place, mask)

        def of_channels(channel: Register, mask: Mask) -> None:
            value = self._of_channels(f, row, places.index, channel, mask)
            self.epilogue.finish(f, value, row * f.integer("width") + places.index, channel, mask)

        with blocks(f) as (row, left, right):
            if self.reading == "channels":
                with f.loop(left, right) as places:
                    for_vectors(f, 0, f.integer("channels"), of_channels)
            else:
                for_vectors(f, left, right, of_places)

    def _of_channels(
        self, f: KernelFunction, row: Register, place: Register, channel: Register, mask: Mask
    ) -> Register:
        def term(tap: Index) -> Register:
            offset = self.inner.entry(f, "offsets", DType.int32, place, tap).load()
            x = self._outer_sum(f, row, lambda line: (line + offset + channel).load(f.lanes, mask))
            return self.inner.weighted(f, x, place, tap)

        return self.inner.total(f, term)

    def _of_places(self, f: KernelFunction, row: Register, place: Register, mask: Mask) -> Register:
        def term(tap: Index) -> Register:
            offsets = self.inner.entry(f, "offsets", DType.int32, place, tap).load(f.lanes, mask)
            if isinstance(self.reading, Permuted):
                own = 0 if self.reading.serve_all_taps else tap
                start = self.inner.entry(f, "starts", DType.int32, place, own).load()
                vectors = [vector_at(start + i * f.lanes) for i in range(self.reading.vectors)]
                x = _permute(vectors, offsets)
            else:
                x = self._outer_sum(f, row, lambda line: line.gather(offsets, mask))
            return self.inner.weighted(f, x, place, tap, f.lanes, mask)

        def vector_at(offset: Register) -> Register:
            return self._outer_sum(f, row, lambda line: (line + offset).load(f.lanes))

        return self.inner.total(f, term)

    def _outer_sum(
        self, f: KernelFunction, row: Register, read: Callable[[Pointer], Register]
    ) -> Register:
        def term(tap: Index) -> Register:
            offset = self.outer.entry(f, "offsets", DType.int64, row, tap).load()
            x = read(f.pointer("source", self.dtype) + offset).to(self.dtype.carrier)
            return self.outer.weighted(f, x, row, tap)

        return self.outer.total(f, term)


def can_permute(target: Target, dtype: DType) -> bool:
    return "avx2" in target.features and dtype is not DType.bool


def _permute(vectors: Sequence[Register], picks: Register) -> Register:
    """The lanes of one or two vectors that `picks` names. The instructions move 32-bit words."""
    f, dtype = picks.f, vectors[0].dtype
    is_widened = dtype.bits < 32
    words = [x.to(DType.int32) if is_widened else x.bits_as(DType.int32) for x in vectors]
    lanes = words[0].lanes
    if dtype.bits == 64:
        halves = f.constant([word % 2 for word in range(lanes)], DType.int32)
        picks = (picks + picks).shuffled([word // 2 for word in range(lanes)]) + halves

    def instruction(name: str, *operands: Register) -> Register:
        return f.call(f"llvm.x86.{name}", DType.int32, lanes, *operands, suffix=None)

    if lanes == 16:
        picked = instruction("avx512.vpermi2var.d.512", words[0], picks, words[-1])
    else:
        low, high = (instruction("avx2.permd", x, picks) for x in (words[0], words[-1]))
        picked = (picks < lanes).where(low, high)
    return picked.to(dtype) if is_widened else picked.bits_as(dtype)
