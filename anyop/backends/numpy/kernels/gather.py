"""Elements at positions that the data gives."""

from __future__ import annotations

from dataclasses import dataclass

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Register
from .epilogue import Access, EpilogueCode, Mask, blocks, for_vectors


@dataclass(frozen=True)
class Gather:
    """Each of `indices` has the arguments `name.length`, `name.stride` and `name.check`.

    A position outside its axis is reported in the `fault` word, and element 0 is read instead.
    """

    source: Access
    indices: tuple[Access, ...]
    epilogue: EpilogueCode

    family = "gather"

    def generate(self, f: KernelFunction) -> None:
        of_rows = [each for each in self.indices if each.columns == "same"]
        of_elements = [each for each in self.indices if each.columns != "same"]

        def body(column: Register, mask: Mask) -> None:
            if not of_elements:
                value = self.source.load_from(f, start, column, mask)
            else:
                places = self.source.column_offsets(f, column)
                for index in of_elements:
                    places += checked_offset(f, index.name, index.load(f, row, column, mask))
                value = start.gather(places, mask)
            self.epilogue.finish(f, value, row, column, mask)

        with blocks(f) as (row, left, right):
            start = self.source.row(f, row)
            for index in of_rows:
                start += checked_offset(f, index.name, index.row(f, row).load())
            for_vectors(f, left, right, body)


def checked_offset(f: KernelFunction, name: str, position: Register) -> Register:
    position, length = position.to(DType.int64), f.integer(f"{name}.length")
    position = (position < 0).where(position + length, position)
    is_outside = (position < 0) | (position >= length)
    report(f, is_outside, f"{name}.check")
    return is_outside.where(0, position) * f.integer(f"{name}.stride")


def report(f: KernelFunction, is_wrong: Register, check: str) -> None:
    """Writes the argument `check` to the fault word, if any lane is wrong."""
    with f.when(is_wrong.any()):
        fault = f.pointer("fault", writes=True)
        with f.when(fault.load().equals(0)):  # an earlier step's fault may be the cause of this
            fault.store(f.integer(check))
