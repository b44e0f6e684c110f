"""A convolution whose dilation is so large that most of its taps lie in the padding."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .gemm import Gemm, Run


@dataclass(frozen=True)
class SkippingGemm(Gemm):
    """The source is not padded. Each tap is a run; bit t of `seen[row]` is set if t is inside.

    A tile skips the taps that none of its rows sees. For the others, a row that does not see the
    tap reads `zeros`.
    """

    def run(
        self,
        f: KernelFunction,
        index: Register,
        rows: Sequence[Register],
        inputs: Sequence[Pointer],
    ) -> Run:
        _, start, end = super().run(f, index, rows, inputs)
        sees = [((f.pointer("seen")[row] >> index) & 1).to(DType.bool) for row in rows]
        zeros = f.pointer("zeros", self.source.dtype) + (start * -1)
        chosen = [
            replace(source, name=f.pure(f"select {condition}, {source}, {zeros}"))
            for condition, source in zip(sees, inputs, strict=True)
        ]
        return Run(chosen, start, reduce(operator.or_, sees).where(end, start))
