"""The matrix product behind every dense convolution and matmul.

Each row of the input is found through a pointer of its own, and is read as a few contiguous runs
at offsets that all rows share. So one kernel serves any window, stride, dilation and layout, with
no im2col, and no size is part of its code. Weights are packed in panels of a few vectors' width.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .epilogue import INTERLEAVED, LINE_BYTES, Access, EpilogueCode, Made, Mask
from .multiplying import Arithmetic, Tile
from .summation import BLOCK, WideTotals

_PREFETCH_WORDS = 8  # of the next panel, fetched for each word of depth in each tile
#: Words by which prefetching leads, where each weight is used once.
STREAMING_DISTANCE = 1024


class Panel(NamedTuple):
    """A position in the weights, and one ahead of it that is being fetched.

    Weights are cold in a real network, so those needed next are fetched while these are used.
    """

    line: Pointer
    ahead: Pointer


class Pace(NamedTuple):
    """How a loop over the depth moves through a panel. Steps are words for each word of depth."""

    step: Index
    prefetch_step: Index  # 0 for no prefetching; if it is a register, at most a cache line
    unroll: int  # words of depth in one turn
    masks: Sequence[Mask]  # for each vector of a line
    panels: Sequence[Index] = (0,)  # the offsets of those that a tile of one row spans


def multiply_run(
    f: KernelFunction,
    arithmetic: Arithmetic,
    totals: Sequence[Register],
    rows: Sequence[Pointer],
    span: tuple[Index, Index],
    panel: Panel,
    pace: Pace,
) -> tuple[list[Register], Panel]:
    """Add the elements `span` of each row, times the panel, to a tile's `totals`.

    Returns the new totals, and how far the panel has got.
    """
    sums_per_panel = len(totals) // len(pace.panels)
    with f.loop(*span, pace.unroll * arithmetic.elements, carry=[*panel, *totals]) as depth:
        line, ahead, *sums = depth.carried
        for k in range(pace.unroll):
            prefetch(ahead, k, pace.prefetch_step)
            ahead += pace.prefetch_step
            if k % arithmetic.words_per_step:
                continue  # the step before took this word too
            words = [row.in_order() + depth.index + k * arithmetic.elements for row in rows]
            for i, offset in enumerate(pace.panels):
                own = slice(i * sums_per_panel, (i + 1) * sums_per_panel)
                weights = line.in_order() + offset + pace.step * k
                sums[own] = arithmetic.step(f, sums[own], words, weights, pace.masks)
        depth.carried = [line + pace.step * pace.unroll, ahead, *sums]
    line, ahead, *sums = depth.carried
    return sums, Panel(line, ahead)


def prefetch(ahead: Pointer, turn: int, step: Index) -> None:
    """The cache lines that start within the next `step` words."""
    if not isinstance(step, int):
        ahead.prefetch()
        return
    line = LINE_BYTES * 8 // ahead.dtype.bits
    for offset in range(-turn * step % line, step, line):
        (ahead + offset).prefetch()


class Run(NamedTuple):
    """Some depth of a tile: the elements from `start` to `end` after each of `sources`."""

    sources: Sequence[Pointer]
    start: Register
    end: Register


class Unit(NamedTuple):
    """One unit of work: a block of rows against one panel."""

    first_row: Register
    end_row: Register
    column: Register
    width: Register  # the columns that are left, which may be more than the panel has
    input: Register  # an offset in elements
    panel: Register  # offsets in words
    next_panel: Register


@contextmanager
def units(f: KernelFunction, width: int) -> Iterator[Unit]:
    """Loop over units, which count through matrices, blocks, groups and panels as digits do.

    Matrices are either stacked, each with its own `rows`, or else they are groups side by side.
    A matrix's rows are `granules` of `granule` rows, which are shared evenly among its `blocks`.
    """
    counts = [f.integer(name) for name in ("panels", "groups", "blocks")]
    digits, rest = [], f.begin
    for count in counts:
        digits.append(rest % count)
        rest //= count

    def weights_at(panel: Register, group: Register, _: Register, matrix: Register) -> Register:
        return (matrix + group) * f.integer("weights.matrix") + panel * f.integer("weights.panel")

    def edge(block: Register) -> Register:
        granules = block * f.integer("granules") // f.integer("blocks")
        return (granules * f.integer("granule")).lesser(f.integer("rows"))

    with f.loop(f.begin, f.end, carry=[*digits, rest]) as numbers:
        panel, group, block, matrix = digits = numbers.carried
        following, carry = [], f.constant(1)
        for digit, count in zip(digits, counts, strict=False):
            wraps = (digit + carry).equals(count)
            following.append(wraps.where(0, digit + carry))
            carry = wraps.to(carry.dtype)
        following.append(matrix + carry)
        top, columns = matrix * f.integer("rows"), f.integer("columns")
        yield Unit(
            first_row=top + edge(block),
            end_row=top + edge(block + 1),
            column=group * columns + panel * width,
            width=columns - panel * width,
            input=group * f.integer("source.group"),
            panel=weights_at(*digits),
            next_panel=weights_at(*following),
        )
        numbers.carried = following


@dataclass(frozen=True)
class Gemm:
    """A row is `run.count` runs of `run` elements, at the offsets in `runs`.

    The `weights` are "cached" if several tiles use each panel. If one tile has all the rows they
    are "streamed", or read "in place" from an array whose lines are `weights.line` apart. They
    are "warm" if they were read just before, so that fetching them ahead would only be in the way.
    """

    arithmetic: Arithmetic
    tile: Tile
    weights: Literal["cached", "streamed", "warm", "in place"]
    unroll: int  # words of depth in a turn of the inner loop; it divides the run
    is_ragged: bool
    is_deep: bool  # whether the sums are taken in blocks
    prefetches_epilogue: bool
    source: Access
    epilogue: EpilogueCode

    family = "gemm"

    def generate(self, f: KernelFunction) -> None:
        with units(f, self.tile.vectors * f.lanes) as unit:
            self.multiply(f, unit)

    def multiply(self, f: KernelFunction, unit: Unit) -> None:
        first, end, tall = unit.first_row, unit.end_row, self.tile.rows
        if self.weights != "cached":
            self._tile(f, unit, [first + r for r in range(tall)])
            return
        with f.loop(first, first + self.tile.rows_before_short(end - first), tall) as whole:
            self._tile(f, unit, [whole.index + r for r in range(tall)])
        short = self.tile.short.rows
        with f.loop(whole.index, end, short) as rest:
            # Rows past the end repeat the last one, and store its result again.
            self._tile(f, unit, [(rest.index + r).lesser(end - 1) for r in range(short)])

    def _tile(self, f: KernelFunction, unit: Unit, rows: list[Register]) -> None:
        vectors = self.tile.vectors
        inputs = [self.source.row(f, row) + unit.input for row in rows]
        if self.prefetches_epilogue:
            for row in rows:
                self.epilogue.prefetch(f, row, unit.column, vectors * f.lanes)
        totals = self.sums(f, unit, rows, inputs)
        if self.epilogue.is_long:
            self._finish_in_a_loop(f, unit, rows, totals)
            return
        made = [
            Made(total, row, unit.column + v * f.lanes, self._mask(f, unit, v))
            for total, (row, v) in zip(totals, product(rows, range(vectors)), strict=True)
        ]
        for v in range(vectors):  # so that one vector's operands at a time take up registers
            self.epilogue.finish_together(f, made[v::vectors])

    def _finish_in_a_loop(
        self, f: KernelFunction, unit: Unit, rows: Sequence[Register], totals: Sequence[Register]
    ) -> None:
        """The tile waits on the stack, which frees the registers for a few formulas at once."""
        vectors = self.tile.vectors
        waiting = f.stack(totals[0].dtype, len(totals) * f.lanes)
        for i, total in enumerate(totals):
            (waiting + i * f.lanes).store(total)
        divisors = [n for n in range(1, len(rows) + 1) if len(rows) % n == 0]
        together = next((n for n in divisors if n * vectors >= INTERLEAVED), len(rows))
        with f.loop(0, len(rows), together) as turns:
            heads, made = waiting + turns.index * (vectors * f.lanes), []
            for r, v in product(range(together), range(vectors)):
                head = (heads + (r * vectors + v) * f.lanes).load(f.lanes)
                row = (rows[0] + turns.index + r).lesser(rows[-1])
                made.append(Made(head, row, unit.column + v * f.lanes, self._mask(f, unit, v)))
            self.epilogue.finish_together(f, made)

    def _mask(self, f: KernelFunction, unit: Unit, vector: int) -> Mask:
        return f.first_lanes(unit.width - vector * f.lanes) if self.is_ragged else None

    def start(self, f: KernelFunction, unit: Unit, row: Register) -> tuple[Panel, Pace]:
        weights, vectors = f.pointer("weights", self.arithmetic.stored), range(self.tile.vectors)
        line, step = weights + unit.panel, len(vectors) * f.lanes
        whole = [None for _ in vectors]
        if self.weights == "in place":
            masks = [self._mask(f, unit, v) for v in vectors]
            return Panel(line, line), Pace(f.integer("weights.line"), 0, self.unroll, masks)
        if self.weights == "warm":
            return Panel(line, line), Pace(step, 0, self.unroll, whole)
        if self.weights == "streamed":
            return Panel(line, line + STREAMING_DISTANCE), Pace(step, step, self.unroll, whole)
        # The first few tiles of a unit each prefetch a share of the next unit's panel.
        share = (row - unit.first_row) // self.tile.rows
        offset = unit.next_panel + share * _PREFETCH_WORDS * f.integer("depth")
        ahead = weights + (share < step // _PREFETCH_WORDS).where(offset, unit.panel)
        return Panel(line, ahead), Pace(step, _PREFETCH_WORDS, self.unroll, whole)

    def run(
        self,
        f: KernelFunction,
        index: Register,
        rows: Sequence[Register],
        inputs: Sequence[Pointer],
    ) -> Run:
        start = f.pointer("runs")[index]
        return Run(inputs, start, start + f.integer("run"))

    def sums(
        self, f: KernelFunction, unit: Unit, rows: Sequence[Register], inputs: Sequence[Pointer]
    ) -> list[Register]:
        """The vectors of a tile, a row at a time. `inputs` are where its rows begin."""
        (first_line, ahead), pace = self.start(f, unit, rows[0])
        arithmetic, run_words = self.arithmetic, f.integer("run") // self.arithmetic.elements
        zeros = [f.constant(0, arithmetic.word, f.lanes)] * (len(rows) * self.tile.vectors)
        wide = WideTotals(f, len(zeros)) if self.is_deep else None
        with f.loop(0, f.integer("run.count"), carry=[ahead, *([] if wide else zeros)]) as runs:
            ahead, *totals = runs.carried
            panel = Panel(first_line + runs.index * run_words * pace.step, ahead)
            sources, start, end = self.run(f, runs.index, rows, inputs)
            if wide:
                with f.loop(start, end, BLOCK, carry=panel) as blocks:
                    span = blocks.index, end.lesser(blocks.index + BLOCK)
                    panel = Panel(*blocks.carried)
                    sums, panel = multiply_run(f, arithmetic, zeros, sources, span, panel, pace)
                    wide.add(sums)
                    blocks.carried = list(panel)
                panel = Panel(*blocks.carried)
            else:
                span = start, end
                totals, panel = multiply_run(f, arithmetic, totals, sources, span, panel, pace)
            runs.carried = [panel.ahead, *totals]
        return wide.rounded() if wide else runs.carried[1:]
