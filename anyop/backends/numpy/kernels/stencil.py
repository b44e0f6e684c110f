"""Windows over planes, with neighbouring places along the lanes: for few channels, or for NCX.

A tile is a few rows by a few vectors. A weight is one number for a whole vector. Taps that are a
row or a vector apart meet the same elements in different parts of a tile, and so share their loads.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .arithmetic import COMBINE, multiply_add, neutral
from .epilogue import Access, EpilogueCode, blocks
from .interleaving import every_nth
from .summation import BLOCK, WideTotals


class Sweep(NamedTuple):
    """Some of a window's taps, in groups of `taps` that are a row or a vector apart.

    There are `name.groups` groups, which start at `name.offsets` in the source and at
    `name.weights` in the weights. The weights of one group are `weights.step` apart.
    """

    name: str
    taps: int
    direction: Literal["down", "across"]

    def sharers(self, cells: list[tuple[int, int]]) -> dict[tuple[int, int], list[tuple[int, int]]]:
        """For each (row, vector) that a group loads, the (cell of the tile, tap) that need it."""
        found = defaultdict(list)
        for (cell, (row, vector)), tap in product(enumerate(cells), range(self.taps)):
            met = (row + tap, vector) if self.direction == "down" else (row, vector + tap)
            found[met].append((cell, tap))
        return dict(sorted(found.items()))


class _Corner(NamedTuple):
    """Where a tile starts."""

    source: Pointer
    weights: Pointer | None
    row: Register
    column: Register


@dataclass(frozen=True)
class Stencil:
    """A grid row is one of the `bands` of `rows` rows that a plane of `plane.height` is cut into.

    `source` is already padded. It and `weights` have a row for each plane. A plane is at least one
    tile high and one vector wide: the last of each steps back, and repeats a few results.
    """

    reduction: Literal["sum", "max", "min"]
    total: DType  # in which taps are combined
    lanes: int
    rows: int  # of a tile
    vectors: int  # across a tile
    stride: int  # between places, in elements
    sweeps: tuple[Sweep, ...]
    is_deep: bool  # whether a sum is taken in blocks
    source: Access
    weights: Access | None
    head: DType  # what the epilogue takes
    epilogue: EpilogueCode

    family = "stencil"

    def generate(self, f: KernelFunction) -> None:
        f.lanes = self.lanes
        with blocks(f) as (band, left, right):
            height, plane = f.integer("plane.height"), band // f.integer("bands")
            top = (band % f.integer("bands") * self.rows).lesser(height - self.rows)
            source = self.source.row(f, plane) + top * f.integer("source.down")
            weights = self.weights.row(f, plane) if self.weights else None

            def at(column: Register) -> _Corner:
                return _Corner(source + column * self.stride, weights, plane * height + top, column)

            width = self.vectors * f.lanes
            with f.loop(left, right - (width - 1), width) as whole:
                self._tile(f, at(whole.index), self.vectors)
            with f.loop(whole.index, right, f.lanes) as rest:
                self._tile(f, at(rest.index.lesser(right - f.lanes)), 1)

    def _tile(self, f: KernelFunction, corner: _Corner, vectors: int) -> None:
        cells = list(product(range(self.rows), range(vectors)))
        totals = [f.constant(neutral(self.reduction, self.total), self.total, f.lanes)] * len(cells)
        if self.is_deep:
            wide = WideTotals(f, len(cells))
            for sweep in self.sweeps:
                count, block = f.integer(f"{sweep.name}.groups"), BLOCK // sweep.taps
                with f.loop(0, count, block) as parts:
                    span = parts.index, (parts.index + block).lesser(count)
                    wide.add(self._swept(f, sweep, span, corner, cells, totals))
            totals = wide.rounded()
        else:
            for sweep in self.sweeps:
                span = f.constant(0), f.integer(f"{sweep.name}.groups")
                totals = self._swept(f, sweep, span, corner, cells, totals)
        for (row, vector), total in zip(cells, totals, strict=True):
            column = corner.column + vector * f.lanes
            self.epilogue.finish(f, total.to(self.head), corner.row + row, column)

    def _swept(
        self,
        f: KernelFunction,
        sweep: Sweep,
        span: tuple[Index, Index],
        corner: _Corner,
        cells: list[tuple[int, int]],
        totals: list[Register],
    ) -> list[Register]:
        """`totals`, one for each cell of a tile, combined with some of a sweep's groups."""
        with f.loop(*span, carry=totals) as groups:
            start = corner.source + f.pointer(f"{sweep.name}.offsets")[groups.index]
            weights, totals = corner.weights, groups.carried
            if weights:
                weights += f.pointer(f"{sweep.name}.weights")[groups.index]
            for (row, vector), sharers in sweep.sharers(cells).items():
                first = start + f.integer("source.down") * row + vector * f.lanes * self.stride
                x = every_nth(first, self.stride, f.lanes).to(self.total)
                for cell, tap in sharers:
                    if weights:
                        weight = weights[f.integer("weights.step") * tap]
                        totals[cell] = multiply_add(x, weight, totals[cell])
                    else:
                        totals[cell] = COMBINE[self.reduction](totals[cell], x)
        return groups.carried
