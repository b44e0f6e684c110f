"""Kernels that copy weights which are not constant into panels.

A unit is one panel of one matrix. The matrix has `depth` lines of `columns` weights.
"""

from __future__ import annotations

from dataclasses import dataclass

from ....framework import DType
from ..native.compiler import KernelFunction
from .epilogue import Access
from .transposing import transposed


@dataclass(frozen=True)
class Pack:
    """The rows of `source` are the lines of each matrix in turn."""

    source: Access
    stored: DType
    vectors: int

    family = "pack"

    def generate(self, f: KernelFunction) -> None:
        width, depth, panels = self.vectors * f.lanes, f.integer("depth"), f.integer("panels")
        packed = f.pointer("packed", self.stored, writes=True)
        with f.loop(f.begin, f.end) as units:
            top, left = units.index // panels * depth, units.index % panels * width
            columns = [left + v * f.lanes for v in range(self.vectors)]
            masks = [f.first_lanes(f.integer("columns") - column) for column in columns]
            with f.loop(0, depth) as lines:
                line = packed + (units.index * depth + lines.index) * width
                for v, (column, mask) in enumerate(zip(columns, masks, strict=True)):
                    weights = self.source.load(f, top + lines.index, column, mask)
                    (line + v * f.lanes).store(weights.to(self.stored))


@dataclass(frozen=True)
class PackTransposed(Pack):
    """The rows of `source` are the columns of each matrix in turn, as attention's keys are.

    Squares of them are transposed in registers. Columns past the end repeat the last one.
    """

    def generate(self, f: KernelFunction) -> None:
        width, depth, panels = self.vectors * f.lanes, f.integer("depth"), f.integer("panels")
        columns, packed = f.integer("columns"), f.pointer("packed", self.stored, writes=True)
        square = f.stack(self.stored, f.lanes**2)
        with (
            f.loop(f.begin, f.end) as units,
            f.loop(0, width, f.lanes) as across,
            f.loop(0, depth, f.lanes) as down,
        ):
            top, left = units.index // panels * columns, units.index % panels * width + across.index
            rows = (top + (left + i).lesser(columns - 1) for i in range(f.lanes))
            mask = f.first_lanes(depth - down.index)
            vectors = [self.source.load(f, row, down.index, mask).to(self.stored) for row in rows]
            for i, line in enumerate(transposed(vectors)):
                (square + i * f.lanes).store(line)
            target = packed + ((units.index * depth + down.index) * width + across.index)
            with f.loop(0, (depth - down.index).lesser(f.lanes)) as lines:
                (target + lines.index * width).store((square + lines.index * f.lanes).load(f.lanes))
