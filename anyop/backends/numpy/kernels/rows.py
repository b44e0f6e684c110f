"""Formulas with reductions, such as softmax: one pass over a row for each, then one to store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from ....codegen.tracing import REDUCTIONS
from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Register
from .arithmetic import COMBINE, across_lanes, evaluate, neutral
from .epilogue import Access, EpilogueCode, Mask, for_vectors

_RUN = 1024  # elements combined in sequence; such sums of a longer row are added in float64

#: Gives a vector of each row, from its column and its mask.
_Elements = Callable[[Register, Mask], list[Register]]


@dataclass(frozen=True)
class RowFormula:
    """A unit is a row of `width` elements, and its result is `result.width` long.

    Each step of a reduction waits for the one before it, so `together` rows take turns.
    """

    together: int
    source: Access
    epilogue: EpilogueCode

    family = "rows"

    def generate(self, f: KernelFunction) -> None:
        first, accesses = f.begin, (self.source, self.epilogue.result, *self.epilogue.operands)
        for count in sorted({self.together, 1}, reverse=True):
            with f.loop(first, f.end - (count - 1), count) as groups:
                rows = [groups.index + i for i in range(count)]
                for access, row in product(accesses, rows):
                    access.row(f, row)  # found once, rather than in each turn of each pass
                with f.keeping():
                    self._rows(f, rows)
            first = groups.index

    def _rows(self, f: KernelFunction, rows: Sequence[Register]) -> None:
        formula, result, kept = self.epilogue.formula, self.epilogue.result, self._kept()
        reduced: list[dict[int, Register]] = [{} for _ in rows]

        def line(index: int, column: Register, mask: Mask) -> list[Register]:
            reads, known = [], [dict(each) for each in reduced]
            for row, own in zip(rows, known, strict=True):
                head = self.source.load(f, row, column, mask)
                reads.append(self.epilogue.reader(f, head, row, column, mask))
                if kept and index == -1:
                    own[kept] = result.load(f, row, column, mask, writes=True)
            values = evaluate(f, formula, reads, f.lanes, known, index)
            if index in (kept, -1):
                for row, value in zip(rows, values, strict=True):
                    result.store(f, value, row, column, mask)
            return values

        for index, (function, dtype, arguments, _) in enumerate(formula):
            if function in REDUCTIONS:
                start = f.constant(neutral(function, dtype), dtype, f.lanes)
                totals = _reduce(f, function, [start] * len(rows), partial(line, arguments[0]))
                for known, total in zip(reduced, totals, strict=True):
                    known[index] = total
        for_vectors(f, 0, f.integer("result.width"), partial(line, -1))

    def _kept(self) -> int | None:
        """An exponential that the last pass sums. It waits in the result for its second use.

        If that use is all that is left of the source, the result may even be the source.
        """
        formula, result = self.epilogue.formula, self.epilogue.result
        reduced = [line.arguments[0] for line in formula if line.function in REDUCTIONS]
        if not reduced or formula[reduced[-1]][:2] != ("exp", result.dtype):
            return None
        return reduced[-1] if sum(reduced[-1] in t.arguments for t in formula) > 1 else None


def _reduce(
    f: KernelFunction, reduction: str, starts: list[Register], elements: _Elements
) -> list[Register]:
    """The reduction of each row, in every lane."""
    combine, width, dtype = COMBINE[reduction], f.integer("width"), starts[0].dtype
    whole = width - width % f.lanes
    wide = DType.float64 if dtype is DType.float32 and reduction in ("sum", "mean") else dtype
    with f.loop(0, whole, _RUN, carry=[each.to(wide) for each in starts]) as runs:
        with f.loop(runs.index, (runs.index + _RUN).lesser(whole), f.lanes, starts) as run:
            run.carried = list(map(combine, run.carried, elements(run.index, None)))
        runs.carried = list(map(combine, runs.carried, (each.to(wide) for each in run.carried)))
    with f.loop(whole, width, f.lanes, carry=[each.to(dtype) for each in runs.carried]) as rest:
        mask = f.first_lanes(width - whole)
        last = map(mask.where, elements(whole, mask), starts)
        rest.carried = list(map(combine, rest.carried, last))
    totals = [across_lanes(reduction, each) for each in rest.carried]
    return [total / width.to(dtype) for total in totals] if reduction == "mean" else totals
