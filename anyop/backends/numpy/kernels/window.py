"""Windows that treat each channel by itself: depthwise convolution and pooling.

Channels lie along the lanes. A tile is a few neighbouring places, which share most of their loads.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .arithmetic import COMBINE, multiply_add, neutral
from .epilogue import Access, EpilogueCode, Mask, blocks
from .summation import BLOCK, WideTotals


@dataclass(frozen=True)
class Window:
    """A grid row is one line of places; the window is `lines` lines at the offsets `line.offsets`.

    `source` is already padded. `weights` is [line, tap, channel], with whole vectors of channels.
    """

    reduction: Literal["weighted", "sum", "max", "min"]
    total: DType  # in which taps are combined
    lanes: int
    taps: int  # along a line of the window
    stride: int  # between places, in elements
    spacing: int  # between taps, in elements
    places: int  # in a tile; a line has at least as many
    channels: int
    is_deep: bool  # whether a sum is taken in blocks
    source: Access
    head: DType  # what the epilogue takes
    epilogue: EpilogueCode

    family = "window"

    def generate(self, f: KernelFunction) -> None:
        f.lanes = self.lanes
        whole = self.channels - self.channels % f.lanes
        with blocks(f) as (line, left, right), f.loop(left, right) as tiles:
            length = f.integer("places")
            # The last tile steps back to end with the line, and repeats a few results.
            place = (tiles.index * self.places).lesser(length - self.places)
            start, row = self.source.row(f, line) + place * self.stride, line * length + place
            if whole:
                with f.loop(0, whole, f.lanes) as channels:
                    self._tile(f, start, row, channels.index, None)
            if whole < self.channels:
                mask = f.first_lanes(f.constant(self.channels - whole))
                self._tile(f, start, row, f.constant(whole), mask)

    def _tile(
        self, f: KernelFunction, start: Pointer, row: Register, channel: Register, mask: Mask
    ) -> None:
        count = f.integer("lines")
        if self.is_deep:
            wide, block = WideTotals(f, self.places), BLOCK // self.taps
            with f.loop(0, count, block) as parts:
                span = parts.index, (parts.index + block).lesser(count)
                wide.add(self._totals(f, start, span, channel, mask))
            totals = wide.rounded()
        else:
            totals = self._totals(f, start, (0, count), channel, mask)
        for p, total in enumerate(totals):
            self.epilogue.finish(f, total.to(self.head), row + p, channel, mask)

    def _totals(
        self,
        f: KernelFunction,
        start: Pointer,
        span: tuple[Index, Index],
        channel: Register,
        mask: Mask,
    ) -> list[Register]:
        """For each place of a tile, what some lines of its window come to."""
        dtype = self.total
        nothing = f.constant(neutral(self.reduction, dtype), dtype, f.lanes)
        with f.loop(*span, carry=[nothing] * self.places) as lines:
            line = start + channel + f.pointer("line.offsets")[lines.index]
            met = [(p, t) for t in range(self.taps) for p in range(self.places)]
            offsets = sorted({p * self.stride + t * self.spacing for p, t in met})
            for offset in offsets:
                x = (line + offset).load(f.lanes, mask).to(dtype)
                for p, t in met:
                    if p * self.stride + t * self.spacing == offset:
                        tap = lines.index * self.taps, t
                        lines.carried[p] = self._combine(f, lines.carried[p], x, tap, channel)
        return lines.carried

    def _combine(
        self,
        f: KernelFunction,
        total: Register,
        x: Register,
        tap: tuple[Register, int],
        channel: Register,
    ) -> Register:
        if self.reduction != "weighted":
            return COMBINE[self.reduction](total, x)
        width = self.channels + -self.channels % f.lanes
        weights = f.pointer("weights", self.total) + (tap[0] * width + channel)
        return multiply_add(x, (weights + tap[1] * width).load(f.lanes), total)
