"""One row times a large matrix, as when a decoder makes a token. Memory sets its pace."""

from __future__ import annotations

from dataclasses import dataclass

from ..native.compiler import KernelFunction
from ..native.ir import Register
from .gemm import Gemm, Pace, Panel, Unit


@dataclass(frozen=True)
class OneRowGemm(Gemm):
    """The tile spans several panels, which are `weights.stream` apart.

    A core reads main memory faster in several streams than in one, and foresees them by itself.
    """

    streams: int

    def start(self, f: KernelFunction, unit: Unit, row: Register) -> tuple[Panel, Pace]:
        vectors = self.tile.vectors // self.streams
        line, width = f.pointer("weights", self.arithmetic.stored) + unit.panel, vectors * f.lanes
        # Streams past the last panel repeat it, and are not stored.
        last = (unit.width - 1) // width
        panels = [last.lesser(i) * f.integer("weights.stream") for i in range(self.streams)]
        return Panel(line, line), Pace(width, 0, self.unroll, [None] * vectors, panels)
