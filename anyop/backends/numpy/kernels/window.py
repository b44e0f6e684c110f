"""Windows that treat each channel by itself: depthwise convolution and pooling.

Channels lie along the lanes. A tile is a few neighbouring places of one or two rows, which share
most of their loads.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .arithmetic import COMBINE, multiply_add, neutral
from .epilogue import Access, EpilogueCode, Made, Mask, blocks
from .summation import BLOCK, WideTotals

_INTERLEAVED = 7  # vectors that go through the epilogue side by side


class _Corner(NamedTuple):
    """Where a tile starts, for one vector of channels."""

    source: Pointer
    channel: Register
    mask: Mask


@dataclass(frozen=True)
class Window:
    """The window is `lines` lines at the offsets `line.offsets`.

    Rows that are `gap` apart read the same lines, so they are taken one after another: a plane of
    `plane.height` rows has `gap` phases, each of `bands` tiles from top to bottom. A grid row is
    one such band. A tile that would overhang the plane steps back, and repeats a few results.

    `source` is already padded. `weights` is [line, tap, channel], with whole vectors of channels.
    """

    reduction: Literal["weighted", "sum", "max", "min"]
    total: DType  # in which taps are combined
    lanes: int
    taps: int  # along a line of the window
    stride: int  # between places, in elements
    spacing: int  # between taps, in elements
    rows: int  # of a tile: 1, or 2 if the second's window is one line below the first's
    places: int  # across a tile
    may_be_narrow: bool  # whether a row may be shorter than that, and so goes place by place
    channels: int
    is_deep: bool  # whether a sum is taken in blocks
    prefetches: bool  # whether the arrays are too large for the cache
    source: Access
    head: DType  # what the epilogue takes
    epilogue: EpilogueCode

    family = "window"

    def generate(self, f: KernelFunction) -> None:
        f.lanes = self.lanes
        with blocks(f) as (band, left, right), f.section() as done:
            height, gap, bands = (f.integer(name) for name in ("plane.height", "gap", "bands"))
            phase = band // bands
            top = band % bands * self.rows * gap + phase % gap
            f.leave_if(top >= height, done)
            if self.rows == 2:
                top = (top + gap < height).where(top, top - gap)
            row, places = phase // gap * height + top, f.integer("places")
            if self.may_be_narrow:
                with f.loop(0, (places < self.places).where(places, 0)) as singly:
                    replace(self, places=1)._all_channels(f, row, singly.index)
                f.leave_if(places < self.places, done)
            with f.loop(left, right) as tiles:
                place = (tiles.index * self.places).lesser(places - self.places)
                self._all_channels(f, row, place)

    def _all_channels(self, f: KernelFunction, row: Register, place: Register) -> None:
        start = self.source.row(f, row) + place * self.stride
        if whole := self.channels - self.channels % f.lanes:
            with f.loop(0, whole, f.lanes) as channels:
                self._tile(f, _Corner(start, channels.index, None), row, place)
        if whole < self.channels:
            mask = f.first_lanes(f.constant(self.channels - whole))
            self._tile(f, _Corner(start, f.constant(whole), mask), row, place)

    def _tile(self, f: KernelFunction, corner: _Corner, row: Register, place: Register) -> None:
        count = f.integer("lines")
        if self.is_deep:
            wide, block = WideTotals(f, self.places), BLOCK // self.taps
            with f.loop(0, count, block) as parts:
                span = parts.index, (parts.index + block).lesser(count)
                wide.add(self._one_row(f, corner, span))
            totals = wide.rounded()
        else:
            totals = (
                self._two_rows(f, corner)
                if self.rows == 2
                else self._one_row(f, corner, (0, count))
            )
        cells, made = product(range(self.rows), range(self.places)), []
        for (r, p), total in zip(cells, totals, strict=True):
            at = (row + f.integer("gap") * r) * f.integer("places") + place + p
            made.append(Made(total.to(self.head), at, corner.channel, corner.mask))
        for first in range(0, len(made), _INTERLEAVED):
            self.epilogue.finish_together(f, made[first : first + _INTERLEAVED])
        if self.prefetches:  # where the next tile's result goes, if the rows are dense
            for each in made:
                stored = self.epilogue.result.row(f, each.row) + corner.channel
                (stored + self.places * self.channels).prefetch()

    def _nothing(self, f: KernelFunction) -> list[Register]:
        start = f.constant(neutral(self.reduction, self.total), self.total, f.lanes)
        return [start] * (self.rows * self.places)

    def _one_row(
        self, f: KernelFunction, corner: _Corner, span: tuple[Index, Index]
    ) -> list[Register]:
        """For each place of a tile, what some lines of its window come to."""
        with f.loop(*span, carry=self._nothing(f)) as lines:
            offset = f.pointer("line.offsets")[lines.index]
            self._take_in(f, lines.carried, corner, offset, {0: lines.index})
        return lines.carried

    def _two_rows(self, f: KernelFunction, corner: _Corner) -> list[Register]:
        """The same for whole windows. All lines but the first and the last serve both rows."""
        totals, count, down = self._nothing(f), f.integer("lines"), f.pointer("line.offsets")[1]
        self._take_in(f, totals, corner, 0, {0: f.constant(0)})
        with f.loop(1, count, carry=totals) as lines:
            shared = {0: lines.index, 1: lines.index - 1}
            self._take_in(f, lines.carried, corner, lines.index * down, shared)
        self._take_in(f, lines.carried, corner, count * down, {1: count - 1})
        return lines.carried

    def _take_in(
        self,
        f: KernelFunction,
        totals: list[Register],
        corner: _Corner,
        line_offset: Index,
        lines: Mapping[int, Register],
    ) -> None:
        """Update `totals` with one line of the source. For some rows of the tile, `lines` says
        which line of their windows it is."""
        line = corner.source + corner.channel + line_offset
        met: dict[int, list[tuple[int, int]]] = {}
        for p, tap in product(range(self.places), range(self.taps)):
            met.setdefault(p * self.stride + tap * self.spacing, []).append((p, tap))
        for offset in sorted(met):
            x = (line + offset).load(f.lanes, corner.mask).to(self.total)
            if self.prefetches and offset < self.places * self.stride:
                (line + (offset + self._ahead)).prefetch()
            for (r, index), (p, tap) in product(lines.items(), met[offset]):
                cell = r * self.places + p
                if self.reduction == "weighted":
                    weight = self._weight(f, index, tap, corner.channel)
                    totals[cell] = multiply_add(x, weight, totals[cell])
                else:
                    totals[cell] = COMBINE[self.reduction](totals[cell], x)

    @property
    def _ahead(self) -> int:
        """Elements from a line's start to the first one that its tile does not read."""
        return self.places * self.stride + (self.taps - 1) * self.spacing

    def _weight(self, f: KernelFunction, line: Register, tap: int, channel: Register) -> Register:
        width = self.channels + -self.channels % f.lanes
        weights = f.pointer("weights", self.total) + (line * (self.taps * width) + channel)
        return (weights + tap * width).load(f.lanes)
