"""Makes a case of a draft or of a part of it, and finds the smallest part that still fails.

A draft knows every tensor's values and tolerance, so any tensor can become an output or an input
without asking an oracle again.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ...framework import Builder, Node, TensorType, Value
from ...framework.graph import produced_by
from ...ops.quantization import Dequantize
from ..case import Case
from ..memory import Memory
from .draft import Draft, Tensor


@dataclass(frozen=True)
class Part:
    """The part of a draft that computes `outputs`, in `runs`. The tensors `cuts` become inputs."""

    draft: Draft
    memory: Memory
    outputs: tuple[Tensor, ...]
    runs: tuple[int, ...]
    cuts: frozenset[Tensor] = frozenset()

    @staticmethod
    def whole(draft: Draft, memory: Memory, is_shown: Callable[[], bool] = lambda: False) -> Part:
        """The whole draft. Outputs are the results that no node reads, and any that `is_shown`."""
        made = [x for x in draft.tensors if _operands(x)]
        read = {value for x in made for value in _operands(x)}
        outputs = tuple(x for x in made if x.value not in read or is_shown())
        return Part(draft, memory, outputs, tuple(range(len(draft.runs))))

    def case(self) -> Case:
        tensors = self._tensors()
        inputs = [x for x in tensors if x in self.cuts or not x.value.producer]
        build = Builder()
        renamed = {x.value: build.input(f"x{i}", self._type(x)) for i, x in enumerate(inputs)}
        nodes: dict[Node | None, None] = {
            x.value.producer: None for x in tensors if x not in inputs
        }
        build.extend(filter(None, nodes), renamed)
        graph = build.finish(
            {f"y{i}": renamed[y.value] for i, y in enumerate(self.outputs)}, "case"
        )
        first, *later = (
            Case(
                graph,
                {f"x{i}": x.arrays[run] for i, x in enumerate(inputs)},
                [y.expected(run) for y in self.outputs],
                memory=self.memory,
            )
            for run in self.runs
        )
        return replace(first, later=later)

    def shrink(self, fails: Callable[[Case], bool], seconds: float) -> None:
        """Call `fails` on ever smaller parts, until no smaller one fails or the time is up."""
        deadline = time.monotonic() + seconds
        part, tried = self, {self}
        candidates = part._smaller()
        while (candidate := next(candidates, None)) and time.monotonic() < deadline:
            if candidate not in tried and fails(candidate.case()):
                part, candidates = candidate, candidate._smaller()
            tried.add(candidate)

    def _smaller(self) -> Iterator[Part]:
        """Smaller parts of this one, starting with those that leave out the most."""
        outputs, half = self.outputs, len(self.outputs) // 2
        if half:
            yield from (replace(self, outputs=each) for each in (outputs[:half], outputs[half:]))
        if len(self.runs) > 1:
            yield from (replace(self, runs=(run,)) for run in self.runs)
        inner = [x for x in self._tensors() if _operands(x) and x not in {*self.cuts, *outputs}]
        yield from (replace(self, outputs=(x,)) for x in inner)
        for x in reversed(inner):
            # Never cut after a Dequantize. Sums of its results are exact only if the backend can
            # see that they come from codes.
            if not produced_by(x.value, Dequantize):
                yield replace(self, cuts=self.cuts | {x})
        for left_out in outputs if half else ():
            yield replace(self, outputs=tuple(y for y in outputs if y is not left_out))
        if self.memory != "plain":
            yield replace(self, memory="plain")

    def _tensors(self) -> list[Tensor]:
        """The outputs and all that they depend on, in the order in which they were made."""
        needed = {y.value for y in self.outputs}
        for x in reversed(self.draft.tensors):
            if x.value in needed and x not in self.cuts:
                needed.update(_operands(x))
        return [x for x in self.draft.tensors if x.value in needed]

    def _type(self, x: Tensor) -> TensorType:
        """The type of an input. In a shrunk part, lengths that all its runs share become fixed."""
        if x not in self.cuts and len(self.runs) == len(self.draft.runs):
            return x.value.tensor
        lengths = zip(*(x.shapes[run] for run in self.runs), strict=True)
        return x.value.tensor.reshaped(each[0] if len(set(each)) == 1 else None for each in lengths)


def _operands(x: Tensor) -> list[Value]:
    return x.value.producer.operands if x.value.producer else []
