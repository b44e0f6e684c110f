"""A state that is carried along an axis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ....codegen.routines import Routine
from ..native.compiler import KernelFunction
from ..native.ir import Index, Register
from .epilogue import Access, Mask, blocks, for_vectors
from .routines import Evaluation, element, store_from


@dataclass(frozen=True)
class Scan:
    """Each row and column is the start of `count` elements, which are `source.step` apart."""

    source: Access
    start: Routine
    step: Routine
    result: Access
    stores_each: bool  # at `result.step`; or else only the last value
    has_vectors: bool  # of neighbouring columns; or else they go one by one

    family = "scan"

    def generate(self, f: KernelFunction) -> None:
        def vector(column: Register, mask: Mask) -> None:
            source, result = self.source.row(f, row), self.result.row(f, row, writes=True)
            self._walk(
                f,
                f.lanes,
                lambda at: self.source.load_from(f, source + at, column, mask),
                lambda at, value: store_from(f, self.result, result + at, value, column, mask),
            )

        def scalar(column: Register) -> None:
            source = element(f, self.source, row, column)
            result = element(f, self.result, row, column, writes=True)
            self._walk(f, 0, lambda at: source[at], lambda at, value: (result + at).store(value))

        with blocks(f) as (row, left, right):
            if self.has_vectors:
                for_vectors(f, left, right, vector)
            else:
                with f.loop(left, right) as columns:
                    scalar(columns.index)

    def _walk(
        self,
        f: KernelFunction,
        lanes: int,
        load: Callable[[Register], Register],
        store: Callable[[Index, Register], None],
    ) -> None:
        names, start = self.start.named(""), Evaluation(f, self.start).given({})
        no_value = f.constant(0, self.result.dtype, lanes)
        first = [no_value, *(start[name].splat(lanes) for name in names)]
        with f.loop(0, f.integer("count"), carry=first) as along:
            inputs = dict(zip(names, along.carried[1:], strict=True))
            inputs["element"] = load(along.index * f.integer("source.step"))
            step = Evaluation(f, self.step).given(inputs | {"position": along.index})
            if self.stores_each:
                store(along.index * f.integer("result.step"), step["value"])
            along.carried = [step[name] for name in ("value", *names)]
        if not self.stores_each:
            store(0, along.carried[0])
