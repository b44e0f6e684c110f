"""The steps of a plan as they are collected: kernel launches, and the odd call back into Python."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .native.compiler import Generator, compile_kernel
from .native.step_loop import MAX_CHUNKS
from .native.target import Target
from .views import View, offsets

Arguments = dict[str, int | View]

# Work is counted in vector instructions, roughly two to a cycle.
_LEAST_SHARED_WORK = 10_000  # below this, handing work to another thread takes longer than doing it
_WORK_PER_CHUNK = 100_000
_MOST_CHUNKS_PER_THREAD = 8


class Launch(NamedTuple):
    """A kernel's `units`, cut into `chunks` that threads take."""

    name: str
    address: int
    arguments: list[int | View]
    units: int
    chunks: int


class Callback(NamedTuple):
    """`function` maps arrays to arrays, which are then copied to `results`."""

    function: Callable[[Sequence[np.ndarray | None]], Sequence[np.ndarray]]
    inputs: Sequence[View | None]
    results: Sequence[View]


@dataclass
class Schedule:
    """What lowerings add their steps to."""

    target: Target
    threads: int
    allows_winograd: bool
    steps: list[Launch | Callback] = field(default_factory=list)
    #: The padded array that each of some views is the inside of, until its border is filled.
    surroundings: dict[Hashable, View] = field(default_factory=dict)
    _tables: dict[Hashable, View] = field(default_factory=dict)

    def launch(
        self, generator: Generator, arguments: Mapping[str, int | View], units: int, work: float
    ) -> None:
        kernel = compile_kernel(generator, self.target)
        chunks = 1
        if self.threads > 1 and work >= _LEAST_SHARED_WORK:
            each = min(1 + int(work / self.threads / _WORK_PER_CHUNK), _MOST_CHUNKS_PER_THREAD)
            chunks = min(each * self.threads, units, MAX_CHUNKS, int(2 * work / _LEAST_SHARED_WORK))
        values = [arguments[name] for name in kernel.arguments]
        self.steps.append(Launch(type(generator).__name__, kernel.address, values, units, chunks))

    def offsets(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> View:
        """A table of the offset of each element. Layers of one size share it."""
        if (shape, strides) not in self._tables:
            self._tables[shape, strides] = View.of(offsets(shape, strides))
        return self._tables[shape, strides]
