"""Formulas with several inputs and results, for the inside of a loop that is more than a map.

A lowering calls part of an op's own body on a `RoutineRecorder`. The kernel then supplies the loops
and the memory, and the routine all the arithmetic.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..framework import DType
from .tracing import Formula, Instruction, Recorder, Traced
from .views import View


class Routine(NamedTuple):
    """The `detail` of each input among the `lines` is its name."""

    lines: Formula
    results: tuple[tuple[str, int], ...]  # the name and the line of each

    @property
    def inputs(self) -> list[str]:
        return [line.detail for line in self.lines if line.function == "input"]

    def named(self, stem: str) -> list[str]:
        """The results whose names start with `stem`."""
        return [name for name, _ in self.results if name.startswith(stem)]


class RoutineRecorder(Recorder):
    """`arrays` and `numbers` say, by name, what the inputs that `load` and `number` made are."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, View] = {}
        self.numbers: dict[str, int] = {}

    def input(self, name: str, dtype: DType) -> Traced:
        """An input that the kernel has its own way to find."""
        return self.instruction(Instruction("input", self.native(dtype), (), name))

    def load(self, name: str, view: View) -> Traced:
        self.arrays[name] = view
        return self.input(name, view.dtype)

    def number(self, name: str, length: int, dtype: DType) -> Traced:
        """A length, which stays out of the code."""
        self.numbers[name] = length
        return self.astype(self.input(name, DType.int64), dtype)

    def routine(self, results: Mapping[str, Traced]) -> Routine:
        """The lines that `results` depend on."""
        recorded, kept, moved = self.instructions, Recorder(), dict[int, int]()

        def keep(index: int) -> int:
            if index not in moved:
                arguments = tuple(map(keep, recorded[index].arguments))
                moved[index] = kept.instruction(recorded[index]._replace(arguments=arguments)).index
            return moved[index]

        named = tuple((name, keep(result.index)) for name, result in results.items())
        return Routine(kept.instructions, named)
