"""What happens to a kernel's results: elementwise stages, their operands, and where it all goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ....framework import DType, Kind, Op
from ...tracing import Stage, Term, trace
from ..kernels.arithmetic import has_instructions
from ..kernels.epilogue import Access, Epilogue
from ..schedule import Arguments, Schedule
from ..views import View, single_stride

Pads = Sequence[tuple[int, int]]  # (before, after) for every axis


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

    def epilogue(
        self, schedule: Schedule, head: DType, arguments: Arguments, row_rank: int = 0
    ) -> Epilogue:
        """The tail as a kernel runs it, with the last axis as columns. Adds to `arguments`."""
        inputs = [_built_in(view) or view.dtype for view in self.operands]
        formula = trace(self.stages, (head, *inputs), row_rank)
        assert formula, "the planner takes only stages that can be traced"
        operands = tuple(
            None if isinstance(each, Term) else access(schedule, f"operand{i}", view, arguments)
            for i, (each, view) in enumerate(zip(inputs, self.operands, strict=True))
        )
        result = access(schedule, "result", self.result, arguments, may_repeat=False)
        return Epilogue(formula, operands, result)


class Lowering(NamedTuple):
    """How an op class runs natively. Each function gets a view, or None, for each operand."""

    emit: Callable[[Schedule, Any, Sequence[Any], Tail], None]
    takes: Callable[[Any, Sequence[Any]], bool]
    #: The padding that it wants round its first operand, which the producer can leave room for.
    margins: Callable[[Schedule, Any, Sequence[Any]], Pads] | None = None


def can_trace(stage: Stage, dtypes: Sequence[DType], row_rank: int = 0) -> bool:
    formula = trace((stage,), tuple(dtypes), row_rank)
    return formula is not None and has_instructions(formula)


def access(
    schedule: Schedule, name: str, view: View, arguments: Arguments, *, may_repeat: bool = True
) -> Access:
    """How a kernel finds the elements of `view`, whose last axis is the columns."""
    *strides, step = view.strides
    stride = single_stride(view.shape[:-1], strides)
    rows = schedule.offsets(view.shape[:-1], tuple(strides)) if stride is None else stride
    arguments |= {name: view, f"{name}.rows": rows, f"{name}.columns": step}
    return Access(
        name,
        view.dtype,
        "table" if stride is None else "same" if stride == 0 and may_repeat else "strided",
        "strided" if step not in (0, 1) else "same" if step == 0 and may_repeat else "adjacent",
    )


def _built_in(view: View) -> Term | None:
    """Small whole numbers, like ReLU6's bounds, recur from layer to layer and go into the code.

    Learned scalars stay operands, or no two layers could share a kernel.
    """
    if view.values is None or any(view.strides) or view.dtype.kind is not Kind.FLOAT:
        return None
    value = view.values.flat[0]
    is_round = abs(value) <= 255 and value == int(value)
    return Term("constant", view.dtype, (), value.tobytes()) if is_round else None
