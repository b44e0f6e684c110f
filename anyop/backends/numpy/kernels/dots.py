"""A few rows times a matrix whose depth is adjacent, such as a query times a cache of keys.

Packing the matrix would cost more than the product. So vectors lie along the depth instead, and
each result is a dot product whose lanes are added up at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .epilogue import Access, EpilogueCode

_AT_ONCE = 4  # columns that share a loop over the depth


@dataclass(frozen=True)
class Dots:
    """A unit is one vector of a matrix's `columns`, for each of the matrix's `rows`."""

    dtype: DType  # of the weights
    has_ragged_depth: bool
    source: Access
    epilogue: EpilogueCode

    family = "dots"

    def generate(self, f: KernelFunction) -> None:
        count, vectors, columns = (f.integer(name) for name in ("rows", "vectors", "columns"))
        with f.loop(f.begin, f.end) as units:
            matrix, left = units.index // vectors, units.index % vectors * f.lanes
            weights = f.pointer("weights", self.dtype) + matrix * f.integer("weights.matrix")
            with f.loop(matrix * count, (matrix + 1) * count) as rows:
                sums = []
                for first in range(0, f.lanes, _AT_ONCE):
                    # Columns past the end repeat the last one, and are not stored.
                    chosen = ((left + first + i).lesser(columns - 1) for i in range(_AT_ONCE))
                    starts = [weights + each * f.integer("weights.column") for each in chosen]
                    sums += self._products(f, self.source.row(f, rows.index), starts)
                mask = f.first_lanes(columns - left)
                self.epilogue.finish(f, _totals(sums), rows.index, left, mask)

    def _products(
        self, f: KernelFunction, row: Pointer, columns: Sequence[Pointer]
    ) -> list[Register]:
        wide, depth = self.dtype.carrier, f.integer("depth")
        with f.loop(
            0, depth, f.lanes, carry=[f.constant(0, wide, f.lanes)] * len(columns)
        ) as along:
            mask = f.first_lanes(depth - along.index) if self.has_ragged_depth else None
            x, *weights = ((each + along.index).load(f.lanes, mask) for each in (row, *columns))
            along.carried = [
                f.math("fmuladd", x.to(wide), weight.to(wide), total)
                for weight, total in zip(weights, along.carried, strict=True)
            ]
        return along.carried


def _totals(vectors: Sequence[Register]) -> Register:
    """Lane i is the sum of the lanes of vector i. Each round adds neighbouring lanes."""
    while len(vectors) > 1:
        evens, odds = (range(first, 2 * vectors[0].lanes, 2) for first in (0, 1))
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [a.shuffled(evens, b) + a.shuffled(odds, b) for a, b in pairs]
    return vectors[0]
