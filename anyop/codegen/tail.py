"""What happens to a kernel's results: elementwise stages, their operands, and where it all goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..framework import DType, Op
from .tracing import Stage
from .views import View


@dataclass(frozen=True)
class Tail:
    """The operands are broadcast to the result's shape, so one view of them all stays aligned."""

    result: View
    stages: tuple[Stage, ...] = ()
    operands: tuple[View, ...] = ()

    def after(self, op: Op, dtype: DType, *operands: View) -> Tail:
        """This tail, with `op(head, *operands)` done first."""
        return self.after_stage(Stage.of(op, dtype, len(operands)), operands)

    def after_stage(self, stage: Stage, operands: Sequence[View]) -> Tail:
        stretched = (view.broadcast_to(self.result.shape) for view in operands)
        return Tail(self.result, (stage, *self.stages), (*stretched, *self.operands))

    def map(self, function: Callable[[View], View]) -> Tail:
        return Tail(function(self.result), self.stages, tuple(map(function, self.operands)))
