"""Kernels that are all formula: over elements, along rows, and down columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ....codegen.tracing import REDUCTIONS
from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Register
from .arithmetic import COMBINE, across_lanes, evaluate, neutral
from .epilogue import Access, EpilogueCode, Mask, blocks, for_vectors


@dataclass(frozen=True)
class Map:
    """Applies the epilogue to each element of `source`. With no formula it copies or fills."""

    source: Access
    epilogue: EpilogueCode
    lanes: int

    family = "map"

    def generate(self, f: KernelFunction) -> None:
        f.lanes = self.lanes

        def body(column: Register, mask: Mask) -> None:
            self.epilogue.finish(f, self.source.load(f, row, column, mask), row, column, mask)

        with blocks(f) as (row, left, right):
            for_vectors(f, left, right, body)


@dataclass(frozen=True)
class Ramp:
    """Applies the epilogue to `start`, `start + step`, and so on."""

    epilogue: EpilogueCode

    family = "ramp"

    def generate(self, f: KernelFunction) -> None:
        def body(column: Register, mask: Mask) -> None:
            step = f.integer("step")
            head = f.constant(range(f.lanes)) * step + (f.integer("start") + column * step)
            self.epilogue.finish(f, head, row, column, mask)

        with blocks(f) as (row, left, right):
            for_vectors(f, left, right, body)


@dataclass(frozen=True)
class RowFormula:
    """A formula with reductions, such as softmax: one pass over a row for each, then one to store.

    A unit is a row of `width` elements, and its result is `result.width` long.
    """

    source: Access
    epilogue: EpilogueCode

    family = "rows"

    def generate(self, f: KernelFunction) -> None:
        formula, result, kept = self.epilogue.formula, self.epilogue.result, self._kept()
        known = dict[int, Register]()

        def line(index: int, column: Register, mask: Mask) -> Register:
            head = self.source.load(f, rows.index, column, mask)
            read = self.epilogue.reader(f, head, rows.index, column, mask)
            given = dict(known)
            if kept and index == -1:
                given[kept] = result.load(f, rows.index, column, mask, writes=True)
            value = evaluate(f, formula, read, f.lanes, given, index)
            if index in (kept, -1):
                result.store(f, value, rows.index, column, mask)
            return value

        with f.loop(f.begin, f.end) as rows:
            for index, (function, dtype, arguments, _) in enumerate(formula):
                if function in REDUCTIONS:
                    start = f.constant(neutral(function, dtype), dtype, f.lanes)
                    known[index] = _reduce_row(f, function, start, partial(line, arguments[0]))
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


_RUN = 1024  # elements combined in sequence; such sums of a longer row are added in float64


def _reduce_row(
    f: KernelFunction,
    reduction: str,
    start: Register,
    element: Callable[[Register, Mask], Register],
) -> Register:
    combine, width = COMBINE[reduction], f.integer("width")
    whole = width - width % f.lanes
    is_float_sum = start.dtype is DType.float32 and reduction in ("sum", "mean")
    wide = DType.float64 if is_float_sum else start.dtype
    with f.loop(0, whole, _RUN, carry=[start.to(wide)]) as runs:
        with f.loop(runs.index, (runs.index + _RUN).lesser(whole), f.lanes, [start]) as run:
            run.carried = [combine(run.carried[0], element(run.index, None))]
        runs.carried = [combine(runs.carried[0], run.carried[0].to(wide))]
    with f.loop(whole, width, f.lanes, carry=[runs.carried[0].to(start.dtype)]) as rest:
        mask = f.first_lanes(width - whole)
        rest.carried = [combine(rest.carried[0], mask.where(element(whole, mask), start))]
    total = across_lanes(reduction, rest.carried[0])
    return total / width.to(total.dtype) if reduction == "mean" else total


@dataclass(frozen=True)
class ColumnReduce:
    """Combines runs of up to `run` elements that are `stride` apart, of the `count` that there are.

    Result row r is run number r % runs of source row r // runs.
    """

    reduction: str
    total: DType  # in which a run is combined
    source: Access
    epilogue: EpilogueCode

    family = "columns"
    _VECTORS = 4  # at a time, to hide the latency of each

    def generate(self, f: KernelFunction) -> None:
        dtype, combine = self.total, COMBINE[self.reduction]
        start = f.constant(neutral(self.reduction, dtype), dtype, f.lanes)
        with (
            blocks(f) as (row, left, right),
            f.loop(left, right, self._VECTORS * f.lanes) as across,
        ):
            columns = [across.index + i * f.lanes for i in range(self._VECTORS)]
            masks = [f.first_lanes(right - column) for column in columns]
            source = self.source.row(f, row // f.integer("runs"))
            first = row % f.integer("runs") * f.integer("run")
            last = (first + f.integer("run")).lesser(f.integer("count"))
            with f.loop(first, last, carry=[start] * self._VECTORS) as down:
                line = source + down.index * f.integer("stride")
                down.carried = [
                    combine(total, (line + column).load(f.lanes, mask).to(dtype))
                    for total, column, mask in zip(down.carried, columns, masks, strict=True)
                ]
            for total, column, mask in zip(down.carried, columns, masks, strict=True):
                self.epilogue.finish(f, total.to(self.source.dtype.carrier), row, column, mask)
