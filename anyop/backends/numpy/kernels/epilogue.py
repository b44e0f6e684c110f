"""How every kernel ends: each vector that it makes goes through a formula and is stored.

A kernel sees its result as rows and columns. Columns lie along the lanes of a vector.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ....codegen.tracing import Formula
from ....framework import DType
from ....framework.lengths import ceil_div, larger
from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .arithmetic import count_instructions, evaluate

Mask = Register | None

LINE_BYTES = 64  # of the cache
_SHORT_FORMULA = 20  # instructions, at most
INTERLEAVED = 4  # vectors that go through a long formula side by side

#: The rows that each thread keeps of an array in a ring. Most tiles' heights divide it.
RING_ROWS = 36


@dataclass(frozen=True)
class Access:
    """How to find an element of the array `name`, given its row and column.

    Its arguments are `name`, `name.rows` (a stride, or a table of offsets) and `name.columns`.
    """

    name: str
    dtype: DType
    rows: Literal["same", "strided", "ring"] | DType  # that of a table's entries
    columns: Literal["same", "adjacent", "strided"]

    def for_any_shape(self) -> Access:
        """For an array in which nothing repeats, so that one row or column shares the code."""
        rows = "strided" if self.rows == "same" else self.rows
        return replace(
            self, rows=rows, columns="adjacent" if self.columns == "same" else self.columns
        )

    def row(self, f: KernelFunction, row: Register, *, writes: bool = False) -> Pointer:
        start = f.pointer(self.name, self.dtype, writes=writes or self.rows == "ring")
        if isinstance(self.rows, DType):
            return start + f.pointer(f"{self.name}.rows", self.rows)[row]
        if self.rows == "ring":
            row = f.thread * RING_ROWS + row % RING_ROWS
        return start if self.rows == "same" else start + row * f.integer(f"{self.name}.rows")

    def load(
        self,
        f: KernelFunction,
        row: Register,
        column: Register,
        mask: Mask,
        *,
        writes: bool = False,
    ) -> Register:
        """`writes` says that this kernel has stored there, so that the load must stay in order."""
        return self.load_from(f, self.row(f, row, writes=writes), column, mask)

    def load_from(
        self, f: KernelFunction, start: Pointer, column: Register, mask: Mask
    ) -> Register:
        """A vector of the row that begins at `start`."""
        if self.columns == "strided":
            return start.gather(self.column_offsets(f, column), mask)
        if self.columns == "same":
            return start.load().splat(f.lanes)
        return (start + column).load(f.lanes, mask)

    def store(
        self, f: KernelFunction, value: Register, row: Register, column: Register, mask: Mask
    ) -> None:
        start = self.row(f, row, writes=True)
        if self.columns == "strided":
            start.scatter(self.column_offsets(f, column), value, mask)
        else:
            (start + column).store(value, mask)

    def column_offsets(self, f: KernelFunction, column: Register) -> Register:
        stride = f.integer(f"{self.name}.columns")
        return f.constant(range(f.lanes)) * stride + column * stride


class Made(NamedTuple):
    """A vector that a kernel has made, and its place in the result."""

    head: Register
    row: Register
    column: Register
    mask: Mask


@dataclass(frozen=True)
class EpilogueCode:
    """Input 0 of the formula is what the kernel made. The others are read from `operands`."""

    formula: Formula
    operands: tuple[Access, ...]
    result: Access

    def reader(
        self, f: KernelFunction, head: Register, row: Register, column: Register, mask: Mask
    ) -> Callable[[int], Register]:
        def read(index: int) -> Register:
            return self.operands[index - 1].load(f, row, column, mask) if index else head

        return read

    def values(self, f: KernelFunction, vectors: Sequence[Made]) -> list[Register]:
        return evaluate(f, self.formula, [self.reader(f, *each) for each in vectors], f.lanes)

    def finish(
        self, f: KernelFunction, head: Register, row: Register, column: Register, mask: Mask = None
    ) -> None:
        """One vector, stored through its mask with no branch, as suits the end of a row."""
        (value,) = self.values(f, [Made(head, row, column, mask)])
        self.result.store(f, value, row, column, mask)

    def finish_together(self, f: KernelFunction, vectors: Sequence[Made]) -> None:
        """Their formulas are interleaved, and a mask that turns out full costs no slow store."""
        by_mask: dict[str | None, list[Made]] = {}
        for value, each in zip(self.values(f, vectors), vectors, strict=True):
            key = None if each.mask is None else each.mask.name
            by_mask.setdefault(key, []).append(each._replace(head=value))
        for group in by_mask.values():
            self._store(f, group, group[0].mask)

    def _store(self, f: KernelFunction, results: Sequence[Made], mask: Mask) -> None:
        """Most masks have all their lanes or none, and only AVX-512 stores quickly through one."""

        def store(through: Mask) -> None:
            for value, row, column, _ in results:
                self.result.store(f, value, row, column, through)

        if mask is None or f.target.has_mask_registers:
            store(mask)
            return
        is_full = ~(~mask).any()
        with f.when(is_full):
            store(None)
        with f.when(~is_full & mask.any()):
            store(mask)

    @property
    def is_long(self) -> bool:
        """Whether one vector's steps, which wait for each other, fill the CPU's queue of them."""
        return count_instructions(self.formula) > _SHORT_FORMULA

    def prefetch(self, f: KernelFunction, row: Register, column: Register, width: int) -> None:
        """Start fetching what `finish` will read and write for `width` columns of a row.

        Those lines are often in another core's cache, or in none.
        """
        for access in self.result, *self.operands:
            if access.columns == "adjacent" and access.rows not in ("same", "ring"):
                start = access.row(f, row) + column
                for offset in range(0, width, LINE_BYTES // access.dtype.numpy.itemsize):
                    (start + offset).prefetch()


def for_vectors(
    f: KernelFunction, start: Index, stop: Register, body: Callable[[Register, Mask], object]
) -> None:
    """Call `body(column, mask)` for the whole vectors of a row, and for what is left of it."""
    with f.loop(start, stop - (f.lanes - 1), f.lanes) as whole:
        body(whole.index, None)
    with f.when(whole.index < stop):
        body(whole.index, f.first_lanes(stop - whole.index))


@contextmanager
def blocks(f: KernelFunction) -> Iterator[tuple[Register, Register, Register]]:
    """Loop over units that are blocks of a grid, yielding each row and its span in the block."""
    height, width = f.integer("block.height"), f.integer("block.width")
    with f.loop(f.begin, f.end) as units:
        across = f.integer("blocks.across")
        top, left = units.index // across * height, units.index % across * width
        right = (left + width).lesser(f.integer("width"))
        with f.loop(top, (top + height).lesser(f.integer("height"))) as rows:
            yield rows.index, left, right


def grid(height: int, width: int, area: int) -> tuple[int, dict[str, int]]:
    """The units and the arguments for `blocks` of about `area` cells, a multiple of any vector."""
    block_height, across = larger(area // larger(width, 1), 1), ceil_div(width, area)
    arguments = {"height": height, "width": width, "blocks.across": across}
    arguments |= {"block.height": block_height, "block.width": area}
    return ceil_div(height, block_height) * across, arguments
