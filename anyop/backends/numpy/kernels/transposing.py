"""A map whose source is adjacent down the rows, where its result is adjacent along them.

Gathers would fetch a cache line for each element. So a square is loaded column by column, and
turned over in registers.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..native.compiler import KernelFunction
from ..native.ir import Register
from .epilogue import INTERLEAVED, Access, EpilogueCode, Made


@dataclass(frozen=True)
class TransposingMap:
    """A unit is a block of one of the matrices, each of which has `height` rows of `width`."""

    source: Access
    epilogue: EpilogueCode

    family = "map"

    def generate(self, f: KernelFunction) -> None:
        height, width = f.integer("height"), f.integer("width")
        across, down = f.integer("blocks.across"), f.integer("blocks.down")
        with f.loop(f.begin, f.end) as units:
            band, left = units.index // across, units.index % across * f.integer("block.width")
            first = band // down * height
            top = first + band % down * f.integer("block.height")
            bottom = (top + f.integer("block.height")).lesser(first + height)
            right = (left + f.integer("block.width")).lesser(width)
            with f.loop(left, right, f.lanes) as columns:
                column, mask = columns.index, f.first_lanes(right - columns.index)
                with f.loop(top, bottom - (f.lanes - 1), f.lanes) as squares:
                    self._square(f, squares.index, column, right - 1, mask)
                with f.loop(squares.index, bottom) as rows:
                    head = self.source.load(f, rows.index, column, mask)
                    self.epilogue.finish(f, head, rows.index, column, mask)

    def _square(
        self, f: KernelFunction, top: Register, left: Register, last: Register, mask: Register
    ) -> None:
        """Columns past the `last` repeat it. The rows wait in memory, to share one formula."""
        start, step = self.source.row(f, top), f.integer("source.columns")
        columns = [(start + (left + i).lesser(last) * step).load(f.lanes) for i in range(f.lanes)]
        square = f.stack(self.source.dtype, f.lanes * f.lanes)
        for i, row in enumerate(transposed(columns)):
            (square + i * f.lanes).store(row)
        with f.loop(0, f.lanes, INTERLEAVED) as groups:
            rows = [groups.index + i for i in range(INTERLEAVED)]
            made = [Made((square + r * f.lanes).load(f.lanes), top + r, left, mask) for r in rows]
            self.epilogue.finish_together(f, made)


def transposed(vectors: list[Register]) -> list[Register]:
    """Each round exchanges one bit of a lane's number with that bit of its vector's."""
    count = len(vectors)
    for bit in (1 << power for power in range(count.bit_length() - 1)):
        lower = [count + lane - bit if lane & bit else lane for lane in range(count)]
        upper = [count + lane if lane & bit else lane + bit for lane in range(count)]
        vectors = [
            vectors[i & ~bit].shuffled(upper if i & bit else lower, vectors[i | bit])
            for i in range(count)
        ]
    return vectors
