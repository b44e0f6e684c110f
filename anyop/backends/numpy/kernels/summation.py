"""Long sums of float32.

Adding in sequence loses more of each term as the total grows: 3% over three million terms. So a
long sum is taken in blocks, whose totals are added in float64. Where blocks end depends only on the
number of terms, so the thread count changes no bit.
"""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Register

#: The terms in one block.
BLOCK = 512


class WideTotals:
    """Vectors of float64 sums. They are on the stack, since a tile has taken the registers."""

    def __init__(self, f: KernelFunction, count: int) -> None:
        memory = f.stack(DType.float64, count * f.lanes)
        self._places, self._lanes = [memory + i * f.lanes for i in range(count)], f.lanes
        for place in self._places:
            place.store(f.constant(0, DType.float64, f.lanes))

    def add(self, sums: Sequence[Register]) -> None:
        for place, each in zip(self._places, sums, strict=True):
            place.store(place.load(self._lanes) + each.to(DType.float64))

    def rounded(self) -> list[Register]:
        return [place.load(self._lanes).to(DType.float32) for place in self._places]
