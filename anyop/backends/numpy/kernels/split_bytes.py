"""Exact int8 products at the speed of bytes, on x86 before VNNI.

Its byte instruction adds two products in int16, and saturates. With codes of up to 255 that takes
a pair of weights whose sum is beyond 128 in magnitude, and few are. So packing takes the second
weight out of each such pair, and puts it into an *extra* word that meets the same input again.

Where a step adds the pairs of two words in int16, and their sum could overflow, the second pair
goes into an extra word likewise.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .gemm import Gemm, Unit


@dataclass(frozen=True)
class SplitGemm(Gemm):
    """Vector v of panel p has the extras from `extra.bounds[p * vectors + v]` to the next bound.

    Each has a vector of `extra.weights`, and in `extra.places` its run and its offset in that.
    """

    def sums(
        self, f: KernelFunction, unit: Unit, rows: Sequence[Register], inputs: Sequence[Pointer]
    ) -> list[Register]:
        totals, vectors = super().sums(f, unit, rows, inputs), self.tile.vectors
        arithmetic, words = self.arithmetic, DType.int32
        bounds = f.pointer("extra.bounds") + unit.panel // f.integer("panel.words") * vectors
        for v in range(vectors):
            with f.loop(bounds[v], bounds[v + 1], carry=totals[v::vectors]) as extras:
                place = f.pointer("extra.places", words) + extras.index * 2
                offset = f.pointer("runs")[place[0].to(DType.int64)] + place[1].to(DType.int64)
                weights = (f.pointer("extra.weights", words) + extras.index * f.lanes).load(f.lanes)
                for r, source in enumerate(inputs):
                    x = arithmetic.read(f, source.in_order() + offset)
                    total = arithmetic.accumulate(f, extras.carried[r], x, weights)
                    extras.carried[r] = f.pinned(total)
            totals[v::vectors] = extras.carried
        return totals
