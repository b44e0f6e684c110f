"""Kernels that are all formula: over elements, and down columns."""

from __future__ import annotations

from dataclasses import dataclass

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Register
from .arithmetic import COMBINE, count_instructions, neutral
from .epilogue import INTERLEAVED, Access, EpilogueCode, Made, Mask, blocks, for_vectors

_FEW_INSTRUCTIONS = 10  # so few that memory sets the pace of a map


@dataclass(frozen=True)
class Map:
    """Applies the epilogue to each element of `source`. With no formula it copies or fills."""

    source: Access
    epilogue: EpilogueCode
    lanes: int

    family = "map"

    def generate(self, f: KernelFunction) -> None:
        f.lanes = self.lanes

        def made(column: Register, mask: Mask) -> Made:
            return Made(self.source.load(f, row, column, mask), row, column, mask)

        with blocks(f) as (row, left, right):
            if count_instructions(self.epilogue.formula) > _FEW_INSTRUCTIONS:
                width = INTERLEAVED * f.lanes
                with f.loop(left, right - (width - 1), width) as groups:
                    columns = (groups.index + i for i in range(0, width, f.lanes))
                    self.epilogue.finish_together(f, [made(column, None) for column in columns])
                left = groups.index
            for_vectors(f, left, right, lambda *at: self.epilogue.finish(f, *made(*at)))


@dataclass(frozen=True)
class Ramp:
    """Applies the epilogue to `start`, `start + step`, and so on."""

    epilogue: EpilogueCode

    family = "ramp"

    def generate(self, f: KernelFunction) -> None:
        def body(column: Register, mask: Mask) -> None:
            step = f.integer("step")
            head = f.constant(range(f.lanes)) * step + (f.integer("start") + column * step)
            self.epilogue.finish(f, head, row, column, mask)

        with blocks(f) as (row, left, right):
            for_vectors(f, left, right, body)


@dataclass(frozen=True)
class ColumnReduce:
    """Combines runs of up to `run` elements that are `stride` apart, of the `count` that there are.

    Result row r is run number r % runs of source row r // runs.
    """

    reduction: str
    total: DType  # in which a run is combined
    vectors: int  # at a time, to hide the latency of each
    is_ragged: bool
    source: Access
    epilogue: EpilogueCode

    family = "columns"

    def generate(self, f: KernelFunction) -> None:
        dtype, combine = self.total, COMBINE[self.reduction]
        start = f.constant(neutral(self.reduction, dtype), dtype, f.lanes)
        with (
            blocks(f) as (row, left, right),
            f.loop(left, right, self.vectors * f.lanes) as across,
        ):
            columns = [across.index + i * f.lanes for i in range(self.vectors)]
            masks = [f.first_lanes(right - each) if self.is_ragged else None for each in columns]
            source = self.source.row(f, row // f.integer("runs"))
            first = row % f.integer("runs") * f.integer("run")
            last = (first + f.integer("run")).lesser(f.integer("count"))
            with f.loop(first, last, carry=[start] * self.vectors) as down:
                line = source + down.index * f.integer("stride")
                down.carried = [
                    combine(total, (line + column).load(f.lanes, mask).to(dtype))
                    for total, column, mask in zip(down.carried, columns, masks, strict=True)
                ]
            for total, column, mask in zip(down.carried, columns, masks, strict=True):
                self.epilogue.finish(f, total.to(self.source.dtype.carrier), row, column, mask)
