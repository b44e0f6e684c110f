"""Weighted sums of a few neighbours, along one axis or two at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .epilogue import Epilogue, Mask, blocks, for_vectors


class Taps(NamedTuple):
    """One axis's filter. Its arguments are `name.offsets`, `name.weights` and `name.taps`."""

    name: str
    unrolled: int | None  # how many taps; None where that is an argument
    is_weighted: bool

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

    def entry(
        self, f: KernelFunction, table: str, dtype: DType, place: Register, tap: Index
    ) -> Pointer:
        """Tables are [tap, place], so that a vector of places can be loaded at once."""
        start = f.pointer(f"{self.name}.{table}", dtype)
        return start + (f.integer(f"{self.name}.places") * tap + place)


@dataclass(frozen=True)
class Resampler:
    """The grid is rows by places. The `outer` filter finds a row's sources, then `inner` a place's.

    A place has `channels` adjacent elements along the lanes. If `gathers`, it has one, and the
    places themselves lie along the lanes.
    """

    dtype: DType
    outer: Taps
    inner: Taps
    gathers: bool
    epilogue: Epilogue

    def generate(self, f: KernelFunction) -> None:
        def of_places(place: Register, mask: Mask) -> None:
            self.epilogue.finish(f, self._sample(f, row, place, None, mask), row, place, mask)

        def of_channels(channel: Register, mask: Mask) -> None:
            value = self._sample(f, row, places.index, channel, mask)
            self.epilogue.finish(f, value, row * f.integer("width") + places.index, channel, mask)

        with blocks(f) as (row, left, right):
            if self.gathers:
                for_vectors(f, left, right, of_places)
            else:
                with f.loop(left, right) as places:
                    for_vectors(f, 0, f.integer("channels"), of_channels)

    def _sample(
        self,
        f: KernelFunction,
        row: Register,
        place: Register,
        channel: Register | None,
        mask: Mask,
    ) -> Register:
        shape = (f.lanes, mask) if channel is None else (0, None)

        def inner_term(i: Index) -> Register:
            offset = self.inner.entry(f, "offsets", DType.int32, place, i).load(*shape)

            def outer_term(j: Index) -> Register:
                line = source + self.outer.entry(f, "offsets", DType.int64, row, j).load()
                if channel is None:
                    x = line.gather(offset, mask)
                else:
                    x = (line + offset + channel).load(f.lanes, mask)
                return weighted(self.outer, x, row, j, (0, None))

            return weighted(self.inner, self.outer.total(f, outer_term), place, i, shape)

        def weighted(
            taps: Taps, x: Register, at: Register, tap: Index, shape: tuple[int, Mask]
        ) -> Register:
            if not taps.is_weighted:
                return x
            return x.to(DType.float32) * taps.entry(f, "weights", DType.float32, at, tap).load(
                *shape
            )

        source = f.pointer("source", self.dtype)
        return self.inner.total(f, inner_term)
