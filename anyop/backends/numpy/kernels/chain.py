"""Several kernels as one, so that what they hand to each other never leaves a thread's cache."""

from __future__ import annotations

from dataclasses import dataclass

from ..native.compiler import Generator, KernelFunction


@dataclass(frozen=True)
class Chain:
    """A unit does some units of each part in turn. Row i of `spans` has where unit i's begin."""

    parts: tuple[Generator, ...]

    def generate(self, f: KernelFunction) -> None:
        count = len(self.parts)
        with f.loop(f.begin, f.end) as units:
            for number, part in enumerate(self.parts):
                span = f.pointer("spans") + (units.index * count + number)
                with f.part(number, span[0], span[count]):
                    part.generate(f)
