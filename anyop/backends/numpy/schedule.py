"""Launches of CPU kernels: their arguments, and how they are shared among threads."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from ...framework import DType
from ..planning.schedule import Schedule
from ..planning.tail import Tail
from ..planning.views import View, offsets, single_stride
from ..tracing import Stage, trace
from .hoisting import hoist
from .kernels.arithmetic import has_instructions
from .kernels.epilogue import Access, Epilogue
from .namespace import NUMPY
from .native.compiler import Generator, compile_kernel
from .native.step_loop import MAX_CHUNKS
from .native.target import Target

Arguments = dict[str, int | View]

# Work is counted in vector instructions, roughly two to a cycle.
_LEAST_SHARED_WORK = 10_000  # below this, handing work to another thread takes longer than doing it
_WORK_PER_CHUNK = 100_000
_MOST_CHUNKS_PER_THREAD = 8


class Launch(NamedTuple):
    """A kernel's `units`, cut into `chunks` that threads take."""

    name: str
    address: int
    arguments: list[int | View]
    units: int
    chunks: int


class CpuSchedule(Schedule):
    """All that the lowerings need. `lowering` completes it with the lowerings themselves."""

    def __init__(self, target: Target, threads: int, allows_winograd: bool) -> None:
        super().__init__(NUMPY)
        self.target = target
        self.threads = threads
        self.allows_winograd = allows_winograd
        self._tables: dict[Hashable, View] = {}

    def can_trace(self, stage: Stage, dtypes: Sequence[DType]) -> bool:
        formula = trace((stage,), tuple(dtypes))
        return formula is not None and has_instructions(formula)

    def launch(
        self, generator: Generator, arguments: Mapping[str, int | View], units: int, work: float
    ) -> None:
        kernel = compile_kernel(generator, self.target)
        chunks = 1
        if self.threads > 1 and work >= _LEAST_SHARED_WORK:
            each = min(1 + int(work / self.threads / _WORK_PER_CHUNK), _MOST_CHUNKS_PER_THREAD)
            chunks = min(each * self.threads, units, MAX_CHUNKS, int(2 * work / _LEAST_SHARED_WORK))
        values = [arguments[name] for name in kernel.arguments]
        self.steps.append(Launch(type(generator).__name__, kernel.address, values, units, chunks))

    def _row_table(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> View:
        """The offset of each row. Layers of one size share it."""
        if (shape, strides) not in self._tables:
            reach = sum(size * abs(stride) for size, stride in zip(shape, strides, strict=True))
            dtype = DType.int32 if reach < 2**31 else DType.int64
            self._tables[shape, strides] = View.of(offsets(shape, strides, dtype))
        return self._tables[shape, strides]

    def access(
        self, name: str, view: View, arguments: Arguments, *, may_repeat: bool = True
    ) -> Access:
        """How a kernel finds the elements of `view`, whose last axis is the columns."""
        *strides, step = view.strides
        stride = single_stride(view.shape[:-1], strides)
        rows = self._row_table(view.shape[:-1], tuple(strides)) if stride is None else stride
        arguments |= {name: view, f"{name}.rows": rows, f"{name}.columns": step}
        return Access(
            name,
            view.dtype,
            rows.dtype
            if isinstance(rows, View)
            else "same"
            if stride == 0 and may_repeat
            else "strided",
            "strided" if step not in (0, 1) else "same" if step == 0 and may_repeat else "adjacent",
        )

    def epilogue(
        self, tail: Tail, head: DType, arguments: Arguments, row_rank: int = 0
    ) -> Epilogue:
        """`tail` as a kernel runs it, with the last axis as columns. Adds to `arguments`."""
        formula = trace(tail.stages, (head, *(view.dtype for view in tail.operands)), row_rank)
        assert formula, "the planner takes only stages that can be traced"
        formula, views = hoist(formula, tail.operands, tail.result.shape)
        operands = (self.access(f"operand{i}", view, arguments) for i, view in enumerate(views))
        result = self.access("result", tail.result, arguments, may_repeat=False)
        return Epilogue(formula, tuple(operands), result)
