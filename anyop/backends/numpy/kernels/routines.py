"""A routine as instructions, each written as soon as its inputs are there.

So what does not change within a loop is worked out before it, and as a scalar if it can be.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ....codegen.routines import Routine
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .arithmetic import evaluate
from .epilogue import Access, Mask


@dataclass(frozen=True)
class Evaluation:
    """As much of `routine` as follows from the inputs so far. Results are looked up by name."""

    f: KernelFunction
    routine: Routine
    known: Mapping[int, Register] = field(default_factory=dict)

    def given(self, inputs: Mapping[str, Register]) -> Evaluation:
        known, lines = dict(self.known), self.routine.lines
        for index, line in enumerate(lines):
            if line.function == "input":
                known |= {index: inputs[line.detail]} if line.detail in inputs else {}
            elif index not in known and all(i in known for i in line.arguments):
                lanes = max((known[i].lanes for i in line.arguments), default=0)
                arguments = {i: known[i].splat(lanes) for i in line.arguments}
                (known[index],) = evaluate(self.f, lines, [_no_input], lanes, [arguments], index)
        return replace(self, known=known)

    def __getitem__(self, name: str) -> Register:
        return self.known[dict(self.routine.results)[name]]


def _no_input(number: int) -> Register:
    raise AssertionError("a line is evaluated only once its arguments are known")


def element(
    f: KernelFunction, array: Access, row: Register, column: Register, *, writes: bool = False
) -> Pointer:
    """Where one element is, for a loop that goes without vectors."""
    start = array.row(f, row, writes=writes)
    if array.columns == "strided":
        return start + column * f.integer(f"{array.name}.columns")
    return start + column if array.columns == "adjacent" else start


def store_from(
    f: KernelFunction, array: Access, start: Pointer, value: Register, column: Register, mask: Mask
) -> None:
    """The counterpart of `Access.load_from`."""
    if array.columns == "strided":
        start.scatter(array.column_offsets(f, column), value.splat(f.lanes), mask)
    else:
        (start + column).store(value.splat(f.lanes), mask)
