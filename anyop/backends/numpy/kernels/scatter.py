"""Updates at positions that the data gives."""

from __future__ import annotations

from dataclasses import dataclass

from ....codegen.routines import Routine
from ..native.compiler import KernelFunction
from ..native.ir import Register
from .epilogue import Access, Mask, blocks, for_vectors
from .gather import checked_offset
from .routines import Evaluation, element


@dataclass(frozen=True)
class Scatter:
    """A block holds all the updates that could meet, and they are made in order.

    The `indices` are as in a gather. Only whole rows move as vectors: they cannot meet themselves.
    """

    target: Access
    indices: tuple[Access, ...]
    updates: Access
    routine: Routine

    family = "scatter"

    def generate(self, f: KernelFunction) -> None:
        of_rows = [each for each in self.indices if each.columns == "same"]
        of_elements = [each for each in self.indices if each.columns != "same"]

        def updated(old: Register, update: Register) -> Register:
            return Evaluation(f, self.routine).given({"old": old, "update": update})["value"]

        def vector(column: Register, mask: Mask) -> None:
            place = element(f, self.target, row, column, writes=True) + displacement
            update = self.updates.load(f, row, column, mask)
            place.store(updated(place.load(f.lanes, mask), update), mask)

        def scalar(column: Register) -> None:
            place = element(f, self.target, row, column, writes=True) + displacement
            for index in of_elements:
                place += checked_offset(f, index.name, element(f, index, row, column).load())
            place.store(updated(place.load(), element(f, self.updates, row, column).load()))

        with blocks(f) as (row, left, right):
            displacement = f.constant(0)
            for index in of_rows:
                displacement += checked_offset(f, index.name, index.row(f, row).load())
            if self.target.columns == "adjacent" and not of_elements:
                for_vectors(f, left, right, vector)
            else:
                with f.loop(left, right) as columns:
                    scalar(columns.index)
