"""Attention as one kernel, so that the scores never leave a thread's cache."""

from __future__ import annotations

from dataclasses import dataclass

from ..native.compiler import Generator, KernelFunction
from .epilogue import RING_ROWS


@dataclass(frozen=True)
class BlockedAttention:
    """A unit is a block of one matrix's `rows` queries, which goes through all three parts.

    A block is `scores.units` units of the first product, and `mix.units` of the second.
    """

    scores: Generator
    softmax: Generator
    mix: Generator

    family = "attention"

    def generate(self, f: KernelFunction) -> None:
        rows, blocks = f.integer("rows"), f.integer("blocks")
        with f.loop(f.begin, f.end) as units:
            top, first = units.index // blocks * rows, units.index % blocks * RING_ROWS
            spans = {"softmax": (top + first, top + (first + RING_ROWS).lesser(rows))}
            for name in "scores", "mix":
                count = f.integer(f"{name}.units")
                spans[name] = units.index * count, (units.index + 1) * count
            for name in "scores", "softmax", "mix":
                with f.part(name, *spans[name]):
                    getattr(self, name).generate(f)
