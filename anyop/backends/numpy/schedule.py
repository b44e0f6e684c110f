"""Launches of CPU kernels: their arguments, and how they are shared among threads."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...codegen.schedule import Schedule
from ...codegen.tail import Tail
from ...codegen.tracing import Stage, trace
from ...codegen.views import Buffer, View, offsets, single_stride
from ...framework import DType
from .hoisting import hoist
from .kernels.arithmetic import has_instructions
from .kernels.chain import Chain
from .kernels.epilogue import RING_ROWS, Access, Epilogue
from .namespace import NUMPY
from .native.compiler import Generator, compile_kernel
from .native.step_loop import MAX_CHUNKS
from .native.target import Target

Arguments = dict[str, int | View]

_LINE = 16  # words in a cache line

# Work is counted in vector instructions, roughly two to a cycle.
_LEAST_SHARED_WORK = 10_000  # below this, handing work to another thread takes longer than doing it
_WORK_PER_CHUNK = 100_000
_MOST_CHUNKS_PER_THREAD = 8
_UNINTERRUPTED_WORK = 500_000_000  # a thread's, in about 0.1 s


class Task(NamedTuple):
    """A kernel with its arguments, not yet launched."""

    generator: Generator
    arguments: Mapping[str, int | View]
    units: int
    work: float


class Launch(NamedTuple):
    """A kernel's `units`, cut into `chunks` that threads take."""

    name: str
    address: int
    arguments: list[int | View]
    units: range
    chunks: int
    work: float


class CpuSchedule(Schedule):
    """All that the lowerings need. `lowering` completes it with the lowerings themselves."""

    def __init__(self, target: Target, threads: int, allows_winograd: bool) -> None:
        super().__init__(NUMPY)
        self.target = target
        self.threads = threads
        self.allows_winograd = allows_winograd
        #: How much is done before Python gets a turn, in which it can act on Ctrl-C.
        self.uninterrupted_work = _UNINTERRUPTED_WORK * threads
        self._tables: dict[Hashable, View] = {}
        self._rings: dict[Buffer, int] = {}  # the stride of each one's rows

    def can_trace(self, stage: Stage, dtypes: Sequence[DType]) -> bool:
        formula = trace((stage,), tuple(dtypes))
        return formula is not None and has_instructions(formula)

    def launch(
        self, generator: Generator, arguments: Mapping[str, int | View], units: int, work: float
    ) -> None:
        kernel = compile_kernel(generator, self.target)
        name, values = type(generator).__name__, [arguments[each] for each in kernel.arguments]
        parts = max(min(math.ceil(work / self.uninterrupted_work), units // self.threads), 1)
        for first, end in pairwise(units * i // parts for i in range(parts + 1)):
            span, chunks = range(first, end), self._chunks(end - first, work / parts)
            self.steps.append(Launch(name, kernel.address, values, span, chunks, work / parts))

    def chain(self, tasks: Sequence[Task], spans: np.ndarray) -> None:
        """Launch `tasks` as one. Its unit i does units `spans[i]` to `spans[i + 1]` of them."""
        arguments = {
            f"{number}:{name}": value
            for number, task in enumerate(tasks)
            for name, value in task.arguments.items()
        }
        kernel, work = Chain(tuple(task.generator for task in tasks)), sum(t.work for t in tasks)
        self.launch(kernel, arguments | {"spans": View.of(spans)}, len(spans) - 1, work)

    def ring(self, shape: Sequence[int], dtype: DType) -> View:
        """An array between the tasks of a chain, of which a thread holds only its latest rows."""
        stride = (
            shape[-1] + -shape[-1] % (2 * _LINE) + _LINE
        )  # odd in lines, to use every cache set
        rows = View.new((self.threads * RING_ROWS, stride), dtype)
        self._rings[rows.buffer] = stride
        return rows[0, : shape[-1]].broadcast_to(shape)

    def _chunks(self, units: int, work: float) -> int:
        if self.threads == 1 or work < _LEAST_SHARED_WORK:
            return 1
        each = min(1 + int(work / self.threads / _WORK_PER_CHUNK), _MOST_CHUNKS_PER_THREAD)
        return min(each * self.threads, units, MAX_CHUNKS, int(2 * work / _LEAST_SHARED_WORK))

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
        stride = self._rings.get(view.buffer) or single_stride(view.shape[:-1], strides)
        rows = self._row_table(view.shape[:-1], tuple(strides)) if stride is None else stride
        arguments |= {name: view, f"{name}.rows": rows, f"{name}.columns": step}
        columns: Any = {0: "same" if may_repeat else "adjacent", 1: "adjacent"}.get(step, "strided")
        if isinstance(rows, View):
            return Access(name, view.dtype, rows.dtype, columns)
        if view.buffer in self._rings:
            return Access(name, view.dtype, "ring", columns)
        return Access(name, view.dtype, "same" if rows == 0 and may_repeat else "strided", columns)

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
