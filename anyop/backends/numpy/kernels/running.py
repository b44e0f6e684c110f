"""A pool that visits every place of a plane, in one pass over memory and with no padded copy.

A few rows at a time are reduced down their columns into lines on the stack, and each line is then
reduced along its length. Neighbouring windows share most of their taps, and both steps use that.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Literal, TypeVar

from ....framework import DType
from ....framework.lengths import round_up
from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .arithmetic import COMBINE, neutral
from .epilogue import Access, EpilogueCode, blocks

_Number = TypeVar("_Number", int, Register)

#: Vectors that go down the columns together, to hide the latency of each.
VECTORS = 2
_RADIX = 4  # how many runs of one length make one of the next


@dataclass(frozen=True)
class RunningPool:
    """A grid row is one of the `bands` of `rows` rows that a result of `plane.height` is cut into.

    `source` has a row for each plane, which is `source.height` by `source.width`. The first window
    starts `above` and `before` it, and all are `lines` high, which is at least `rows`.
    """

    reduction: Literal["sum", "max", "min"]
    total: DType  # in which taps are combined, and which the epilogue takes
    lanes: int
    rows: int
    taps: int  # along a line
    spacing: int  # between taps, in elements
    block: int  # the most places in a unit of work
    source: Access
    epilogue: EpilogueCode

    family = "pool"

    def generate(self, f: KernelFunction) -> None:
        f.lanes = self.lanes
        pitch = round_up(self._span(self.block), f.lanes) + (2 * VECTORS + 1) * f.lanes
        # Whole vectors are stored, so a line has a margin at each end.
        memory = f.stack(self.total, self.rows * pitch) + VECTORS * f.lanes
        padding = f.stack(self.source.dtype, pitch) + VECTORS * f.lanes
        self._fill(f, padding, -VECTORS * f.lanes, pitch - VECTORS * f.lanes)
        with blocks(f) as (band, left, right):
            height, plane = f.integer("plane.height"), band // f.integer("bands")
            top, left = band % f.integer("bands") * self.rows, left.lesser(right - f.lanes)
            # So that the source's first column is stored at the start of a vector.
            lines = memory + ((left - f.integer("before")).lesser(0) & f.lanes - 1)
            each_line = [lines + row * pitch for row in range(self.rows)]
            self._down(f, each_line, padding, plane, top, left, right)
            with f.loop(0, (height - top).lesser(self.rows)) as rows:
                row = plane * height + top + rows.index
                self._along(f, lines + rows.index * pitch, pitch, row, left, right)

    def _span(self, places: _Number) -> _Number:
        """The columns that the windows of so many places cover."""
        return places + (self.taps - 1) * self.spacing

    def _fill(self, f: KernelFunction, line: Pointer, start: Index, stop: Index) -> None:
        nothing = f.constant(neutral(self.reduction, line.dtype), line.dtype, f.lanes)
        with f.loop(start, stop, f.lanes) as columns:
            (line + columns.index).store(nothing)

    def _down(
        self,
        f: KernelFunction,
        lines: list[Pointer],
        padding: Pointer,
        plane: Register,
        top: Register,
        left: Register,
        right: Register,
    ) -> None:
        """Fill `lines` with what each column of the source comes to, for each row's window.

        All the windows have the source's rows from the last one's start to the first one's end. To
        those, each adds a few above and a few below.
        """
        combine, wide, down = COMBINE[self.reduction], VECTORS * f.lanes, f.integer("source.down")
        height, width = f.integer("source.height"), f.integer("source.width")
        top, origin = top - f.integer("above"), left - f.integer("before")
        source, span = self.source.row(f, plane) + origin, self._span(right - left)
        first, last = (origin * -1).greater(0).lesser(span), (width - origin).greater(0)
        for line in lines:
            self._fill(f, line, 0, first)
            self._fill(f, line, last, span)

        def source_row(row: Register) -> Pointer:
            is_inside = (row >= 0) & (row < height)
            name = f.pure(f"select {is_inside}, {source + row * down}, {padding}")
            return Pointer(f, name, padding.dtype, read_only=False)

        end = top + f.integer("lines")
        above = [source_row(top + row) for row in range(self.rows - 1)]
        below = [source_row(end + row) for row in range(self.rows - 1)]
        shared = (top + (self.rows - 1)).greater(0), end.lesser(height)
        with f.loop(first, last.lesser(span), wide) as columns:
            column = columns.index.lesser(last - wide)

            def load(row: Pointer) -> Register:
                return (row + column).load(wide).to(self.total)

            nothing = f.constant(neutral(self.reduction, self.total), self.total, wide)
            with f.loop(*shared, carry=[nothing]) as rows:
                rows.carried = [combine(rows.carried[0], load(source + rows.index * down))]
            upwards = list(accumulate(map(load, above[::-1]), combine, initial=rows.carried[0]))
            (lines[0] + column).store(upwards.pop())
            for line, lower in zip(lines[1:], accumulate(map(load, below), combine), strict=True):
                (line + column).store(combine(upwards.pop(), lower))

    def _along(
        self,
        f: KernelFunction,
        line: Pointer,
        pitch: int,
        row: Register,
        left: Register,
        right: Register,
    ) -> None:
        """Reduce `line` to the runs of 4 taps that start at each column, those to runs of 16, and
        so on. A window is then a few runs."""

        def combined(runs: Iterable[tuple[int, int]], column: Register) -> Register:
            starts = (levels[length] + column + first * self.spacing for length, first in runs)
            return reduce(COMBINE[self.reduction], (start.load(f.lanes) for start in starts))

        levels, length = {1: line}, 1
        while 2 * _RADIX * length <= self.taps:
            shorter, length = length, _RADIX * length
            levels[length] = f.stack(self.total, pitch)
            with f.loop(0, right - left + (self.taps - length) * self.spacing, f.lanes) as columns:
                parts = ((shorter, first) for first in range(0, length, shorter))
                (levels[length] + columns.index).store(combined(parts, columns.index))
        with f.loop(0, right - left, f.lanes) as columns:
            column = columns.index.lesser(right - left - f.lanes)
            total = combined(self._runs_of_a_window(length), column)
            self.epilogue.finish(f, total, row, left + column)

    def _runs_of_a_window(self, longest: int) -> list[tuple[int, int]]:
        """The length and the first tap of each. Only in a sum must they not overlap."""
        if self.reduction != "sum":
            firsts = [*range(0, self.taps - longest, longest), self.taps - longest]
            return [(longest, first) for first in firsts]
        runs, length, first = [], longest, 0
        while first < self.taps:
            while first + length > self.taps:
                length //= _RADIX
            runs.append((length, first))
            first += length
        return runs
