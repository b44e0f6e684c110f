"""Reads at offsets that a routine works out for each point, the same for all of its channels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ....codegen.routines import Routine
from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .epilogue import Access, Mask, blocks, for_vectors
from .gather import report
from .routines import Evaluation, element, store_from


@dataclass(frozen=True)
class _Sample:
    """Rows and columns are those of the points, which `arrays` have an element for.

    The source and the result have `channels` for each point. Their own columns are the axis that
    vectors lie along, and the other of those two axes has the stride `name.across`.
    """

    source: Access
    routine: Routine
    arrays: tuple[Access, ...]
    numbers: tuple[str, ...]
    checks: tuple[str, ...]
    result: Access

    family = "sample"

    def _with_numbers(self, f: KernelFunction) -> Evaluation:
        return Evaluation(f, self.routine).given({name: f.integer(name) for name in self.numbers})

    def _starts(
        self, f: KernelFunction, row: Register, across: Register
    ) -> tuple[Pointer, Pointer]:
        return (
            self.source.row(f, row) + across * f.integer("source.across"),
            self.result.row(f, row, writes=True) + across * f.integer("result.across"),
        )

    def _report(self, f: KernelFunction, point: Evaluation) -> None:
        for name in self.checks:
            report(f, point[name], f"{name}.check")


@dataclass(frozen=True)
class SampleManyPoints(_Sample):
    """A vector of points at a time, and for each channel a gather for each tap."""

    def generate(self, f: KernelFunction) -> None:
        def body(column: Register, mask: Mask) -> None:
            given = {each.name: each.load(f, row, column, mask) for each in self.arrays}
            points = fixed.given(given)
            with f.loop(0, f.integer("channels")) as channels:
                source, result = self._starts(f, row, channels.index)
                # Lanes past the end are points too, whose offsets are as safe as any.
                taps = {
                    name: source.gather(points[name].splat(f.lanes))
                    for name in self.routine.named("tap")
                }
                store_from(f, self.result, result, points.given(taps)["value"], column, mask)

        fixed = self._with_numbers(f)
        with blocks(f) as (row, left, right):
            for_vectors(f, left, right, body)


@dataclass(frozen=True)
class SampleManyChannels(_Sample):
    """One point at a time, and a vector of its channels. A thread has its own `totals`."""

    total: DType | None = None  # for a routine that has several samples for each point

    def generate(self, f: KernelFunction) -> None:
        def each_vector(body: Callable[[Register, Mask], object]) -> None:
            for_vectors(f, 0, f.integer("channels"), body)

        def read(sample: Evaluation, channel: Register, mask: Mask) -> dict[str, Register]:
            return {
                name: self.source.load_from(f, source + sample[name], channel, mask)
                for name in self.routine.named("tap")
            }

        def finish(channel: Register, mask: Mask) -> None:
            inputs = total(channel) if self.total else read(point, channel, mask)
            store_from(f, self.result, result, point.given(inputs)["value"], channel, mask)

        def total(channel: Register) -> dict[str, Register]:
            return {"total": (totals + channel).load(f.lanes)}

        def accumulate(channel: Register, mask: Mask) -> None:
            inputs = read(sample, channel, mask) | total(channel)
            (totals + channel).store(sample.given(inputs)["total"])

        fixed = self._with_numbers(f)
        with blocks(f) as (row, left, right), f.loop(left, right) as columns:
            given = {each.name: element(f, each, row, columns.index).load() for each in self.arrays}
            point, (source, result) = fixed.given(given), self._starts(f, row, columns.index)
            self._report(f, point)
            if self.total:
                totals = f.pointer("totals", self.total, writes=True)
                totals += f.thread * f.integer("totals.stride")
                with f.loop(0, f.integer("channels"), f.lanes) as channels:
                    (totals + channels.index).store(point["start"].splat(f.lanes))
                with f.loop(0, point["samples"]) as samples:
                    sample = point.given({"sample": samples.index})
                    each_vector(accumulate)
            each_vector(finish)
