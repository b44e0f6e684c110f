"""What all CPU kernels have in common: how they find an array's elements, and their epilogue."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...codegen.emitter import DeclinedError, Emitter, Launch
from ...codegen.epilogue import Epilogue
from ...codegen.moves import offsets
from ...codegen.tracing import trace
from ...codegen.views import Buffer, View, runs_of
from ...framework import DType
from ...framework.lengths import fixed, round_up, smaller, surely_equal
from .hoisting import hoist
from .kernels.arithmetic import missing_instruction
from .kernels.epilogue import RING_ROWS, Access, EpilogueCode
from .kernels.interleaving import MOST_CHANNELS, Spaced
from .native.compiler import Generator
from .native.target import Target
from .whole_numbers import in_integers

Arguments = dict[str, int | View]

LINE = 16  # 32-bit words in a cache line
_MOST_WORK = 2**62


class CpuEmitter(Emitter):
    """Work is counted in vector instructions, roughly two to a cycle."""

    stores_padding = True
    slides_along_width = True

    def __init__(
        self,
        tilers: Mapping[type, Callable[[Any, Any], None]],
        target: Target,
        threads: int,
        allows_winograd: bool,
    ) -> None:
        super().__init__(tilers)
        self.target = target
        self.threads = threads
        self.allows_winograd = allows_winograd
        self._rings: dict[Buffer, int] = {}  # the stride of each one's rows

    def launch(
        self, kernel: Generator, arguments: Mapping[str, int | View], units: int, work: int
    ) -> None:
        self.steps.append(Launch(kernel, arguments, units, smaller(work, _MOST_WORK)))

    def ring(self, shape: Sequence[int], dtype: DType) -> View:
        """An array between the parts of one kernel. A thread holds only its latest rows."""
        stride = round_up(shape[-1], 2 * LINE) + LINE  # odd in lines, to use every cache set
        rows = View.new((self.threads * RING_ROWS, stride), dtype)
        self._rings[rows.buffer] = stride
        return rows.strided(shape, (*[0] * (len(shape) - 1), 1))

    def access(self, name: str, view: View, arguments: Arguments) -> Access:
        """How a kernel finds the elements of `view`, whose last axis is the columns."""
        access, step = self._plain_access(name, view, arguments), fixed(view.strides[-1])
        return Spaced(**vars(access), step=step) if step and 1 < step <= MOST_CHANNELS else access

    def _plain_access(self, name: str, view: View, arguments: Arguments) -> Access:
        *strides, step = view.strides
        columns: Any = "strided"
        if surely_equal(step, 0) or surely_equal(step, 1):
            columns = "adjacent" if step else "same"
        arguments |= {name: view, f"{name}.columns": step}
        if view.buffer in self._rings:
            arguments[f"{name}.rows"] = self._rings[view.buffer]
            return Access(name, view.dtype, "ring", columns)
        runs = runs_of(view.shape[:-1], strides)
        if len(runs) > 1:
            dtype = DType.int32 if view.buffer.nbytes < 2**31 else DType.int64
            arguments[f"{name}.rows"] = offsets(self, view.shape[:-1], strides, dtype)
            return Access(name, view.dtype, dtype, columns)
        arguments[f"{name}.rows"] = stride = runs[0].stride if runs else 0
        return Access(name, view.dtype, "same" if surely_equal(stride, 0) else "strided", columns)

    def row_starts(self, name: str, view: View, rank: int, arguments: Arguments) -> Access:
        """For a kernel that finds its own way from where each index of `rank` axes begins."""
        starts = view.strided((*view.shape[:rank], 1), (*view.strides[:rank], 0))
        return self.access(name, starts, arguments).for_any_shape()

    def epilogue_code(
        self, epilogue: Epilogue, head: DType, arguments: Arguments, *, along_rows: bool = False
    ) -> EpilogueCode:
        """`epilogue` as a kernel runs it. Adds to `arguments`."""
        dtypes = (head, *(view.dtype for view in epilogue.operands))
        formula = trace(epilogue.chains, dtypes, int(along_rows))
        if isinstance(formula, str):
            raise DeclinedError(formula)
        if missing := missing_instruction(formula):
            raise DeclinedError(f"kernels have no {missing}")
        formula = in_integers(formula, epilogue.operands)
        formula, views = hoist(formula, epilogue.operands, epilogue.shape)
        operands = (self.access(f"operand{i}", view, arguments) for i, view in enumerate(views))
        result = self.access("result", epilogue.result, arguments).for_any_shape()
        return EpilogueCode(formula, tuple(operands), result)
