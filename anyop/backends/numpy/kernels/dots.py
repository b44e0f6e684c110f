"""Products with a few rows or a few columns, whose vectors lie along the depth.

Each result is a dot product, whose lanes are added up at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .epilogue import Access, EpilogueCode, Made

_AT_ONCE = 4  # columns that share a loop over the depth


@dataclass(frozen=True)
class Dots:
    """A few rows times a matrix whose depth is adjacent, such as a query times a cache of keys.

    Packing that would cost more than the product. A unit is one vector of a matrix's `columns`, for
    each of the matrix's `rows`.
    """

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
                    zeros = [f.constant(0, self.dtype.carrier, f.lanes)] * _AT_ONCE
                    row = self.source.row(f, rows.index)
                    sums += _add_products(f, zeros, row, starts, self.has_ragged_depth)
                mask = f.first_lanes(columns - left)
                self.epilogue.finish_together(f, [Made(_totals(sums), rows.index, left, mask)])


@dataclass(frozen=True)
class FewColumns:
    """A product whose columns would leave a vector nearly empty. A unit is one vector of `rows`.

    A row is `run.count` runs of `depth` elements, at the offsets in `runs`. The `weights` are
    [column, run, element], and the result is transposed.
    """

    dtype: DType  # of the weights
    has_ragged_depth: bool
    source: Access
    epilogue: EpilogueCode

    family = "dots"

    def generate(self, f: KernelFunction) -> None:
        count, runs = f.integer("rows"), f.integer("run.count")
        zeros = [f.constant(0, self.dtype.carrier, f.lanes)] * min(f.lanes, 2 * _AT_ONCE)
        with f.loop(f.begin, f.end) as units, f.loop(0, f.integer("columns")) as columns:
            top, sums = units.index * f.lanes, []
            for first in range(0, f.lanes, len(zeros)):
                # Rows past the end repeat the last one, and are not stored.
                chosen = ((top + first + i).lesser(count - 1) for i in range(len(zeros)))
                rows = [self.source.row(f, each) for each in chosen]
                with f.loop(0, runs, carry=zeros) as each_run:
                    offset = (columns.index * runs + each_run.index) * f.integer("depth")
                    weights = f.pointer("weights", self.dtype) + offset
                    starts = [row + f.pointer("runs")[each_run.index] for row in rows]
                    each_run.carried = _add_products(
                        f, each_run.carried, weights, starts, self.has_ragged_depth
                    )
                sums += each_run.carried
            made = Made(_totals(sums), columns.index, top, f.first_lanes(count - top))
            self.epilogue.finish_together(f, [made])


def _add_products(
    f: KernelFunction,
    totals: Sequence[Register],
    shared: Pointer,
    others: Sequence[Pointer],
    is_ragged: bool,
) -> list[Register]:
    """Each total plus, lane by lane, `depth` elements of `shared` times those of one other."""
    wide, depth = totals[0].dtype, f.integer("depth")
    with f.loop(0, depth, f.lanes, carry=totals) as along:
        mask = f.first_lanes(depth - along.index) if is_ragged else None
        x, *ys = ((each + along.index).load(f.lanes, mask).to(wide) for each in (shared, *others))
        pairs = zip(ys, along.carried, strict=True)
        along.carried = [f.math("fmuladd", x, y, total) for y, total in pairs]
    return along.carried


def _totals(vectors: Sequence[Register]) -> Register:
    """Lane i is the sum of the lanes of vector i. Each round adds neighbouring lanes."""
    while len(vectors) > 1:
        evens, odds = (range(first, 2 * vectors[0].lanes, 2) for first in (0, 1))
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [a.shuffled(evens, b) + a.shuffled(odds, b) for a, b in pairs]
    return vectors[0]
