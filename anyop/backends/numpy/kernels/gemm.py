"""The matrix product behind every dense convolution and matmul.

Each row of the input is found through a pointer of its own, and is read as a few contiguous runs
at offsets that all rows share. So one kernel serves any window, stride, dilation and layout, with
no im2col, and no size is part of its code. Weights are packed in panels of a few vectors' width.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from ..native.target import Target
from .epilogue import Access, Epilogue
from .products import Product

_MOST_ROWS = 12  # each takes a general register
_CHAINS = 8  # independent sums that keep two FMA units busy
_LINE = 16  # words in a cache line
_PREFETCH_WORDS = 8  # of the next panel, fetched for each word of depth in each tile


class Tile(NamedTuple):
    """The part of the result that is held in registers."""

    rows: int
    vectors: int

    @staticmethod
    def tallest(target: Target, vectors: int) -> Tile:
        """As many rows as leave a register for each vector of weights and two for the input."""
        spare = 2 if target.registers > 16 else 1
        return Tile(min((target.registers - vectors - spare) // vectors, _MOST_ROWS), vectors)

    def shortest(self) -> Tile:
        """The fewest rows that still run at full speed."""
        return Tile(min(-(-_CHAINS // self.vectors), self.rows, 4), self.vectors)


class Unit(IntEnum):
    """The words that describe one unit of work: some rows against one panel."""

    FIRST_ROW = 0
    END_ROW = 1
    COLUMN = 2
    WIDTH = 3  # of the panel, where the last one is ragged
    INPUT = 4  # offsets, in elements and in words
    PANEL = 5
    NEXT_PANEL = 6


class Prefetch(NamedTuple):
    """Weights are cold in a real network, so those needed next are fetched while these are used."""

    start: Pointer
    step: Index  # words for each word of depth; at most a cache line


def multiply_run(
    f: KernelFunction,
    product: Product,
    totals: Sequence[Register],
    rows: Sequence[Pointer],
    panel: Pointer,
    span: tuple[Index, Index],
    unroll: int,
    prefetch: Prefetch,
) -> tuple[list[Register], Pointer, Pointer]:
    """Add the elements `span` of each row, times the panel, to a tile's `totals`.

    Returns the new totals, and how far the panel and the prefetching have got.
    """
    vectors = len(totals) // len(rows)
    with f.loop(*span, unroll * product.elements, carry=[panel, prefetch.start, *totals]) as depth:
        panel, ahead, *sums = depth.carried
        for k in range(unroll):
            if not isinstance(prefetch.step, int) or k * prefetch.step % _LINE == 0:
                ahead.prefetch()
            ahead += prefetch.step
            line = panel.in_order() + k * vectors * f.lanes
            weights = [(line + v * f.lanes).load(f.lanes) for v in range(vectors)]
            for r, row in enumerate(rows):
                word = (row.in_order() + depth.index + k * product.elements).of(product.word).load()
                x = product.prepare(word.splat(f.lanes))
                for v, w in enumerate(weights):
                    i = r * vectors + v
                    sums[i] = f.pinned(product.accumulate(f, sums[i], x, w))
        depth.carried = [panel + unroll * vectors * f.lanes, ahead, *sums]
    panel, ahead, *sums = depth.carried
    return sums, panel, ahead


@dataclass(frozen=True)
class Gemm:
    """Arguments: `units`, `weights`, and the offsets of `run.count` `runs`, each `run` long."""

    product: Product
    tile: Tile
    unroll: int  # words of depth in a turn of the inner loop; it divides the run
    is_ragged: bool
    source: Access
    epilogue: Epilogue

    def generate(self, f: KernelFunction) -> None:
        tall, short = self.tile, self.tile.shortest()
        with f.loop(f.begin, f.end) as units:
            unit = f.pointer("units") + units.index * len(Unit)
            end = unit[Unit.END_ROW]
            with f.loop(unit[Unit.FIRST_ROW], end - (tall.rows - 1), tall.rows) as whole:
                self._tile(f, unit, [whole.index + r for r in range(tall.rows)])
            with f.loop(whole.index, end, short.rows) as rest:
                # Rows past the end repeat the last one, and store its result again.
                self._tile(f, unit, [(rest.index + r).lesser(end - 1) for r in range(short.rows)])

    def _ahead(self, f: KernelFunction, unit: Pointer, row: Register) -> Pointer:
        """The first few tiles of a unit each prefetch a share of the next unit's panel."""
        share = (row - unit[Unit.FIRST_ROW]) // self.tile.rows
        is_needed = share < self.tile.vectors * f.lanes // _PREFETCH_WORDS
        offset = unit[Unit.NEXT_PANEL] + share * _PREFETCH_WORDS * f.integer("depth")
        return f.pointer("weights", self.product.word) + is_needed.where(offset, unit[Unit.PANEL])

    def _tile(self, f: KernelFunction, unit: Pointer, rows: list[Register]) -> None:
        vectors, word = self.tile.vectors, self.product.word
        inputs = [self.source.row(f, row) + unit[Unit.INPUT] for row in rows]
        panel, ahead = f.pointer("weights", word) + unit[Unit.PANEL], self._ahead(f, unit, rows[0])
        zeros = [f.constant(0, word, f.lanes)] * (len(rows) * vectors)
        with f.loop(0, f.integer("run.count"), carry=[panel, ahead, *zeros]) as runs:
            panel, ahead, *totals = runs.carried
            start = f.pointer("runs")[runs.index]
            span = start, start + f.integer("run")
            totals, panel, ahead = multiply_run(
                f,
                self.product,
                totals,
                inputs,
                panel,
                span,
                self.unroll,
                Prefetch(ahead, _PREFETCH_WORDS),
            )
            runs.carried = [panel, ahead, *totals]
        totals = runs.carried[2:]
        for v in range(vectors):  # so that one vector's operands at a time take up registers
            mask = f.first_lanes(unit[Unit.WIDTH] - v * f.lanes) if self.is_ragged else None
            column = unit[Unit.COLUMN] + v * f.lanes
            for r, row in enumerate(rows):
                self.epilogue.finish(f, totals[r * vectors + v], row, column, mask)
