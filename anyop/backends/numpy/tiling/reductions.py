"""Reductions, and formulas along rows."""

from __future__ import annotations

import math

from ....codegen.emitter import Launch
from ....codegen.epilogue import Epilogue
from ....codegen.tasks import ReduceTask, Reduction, RowTask, reduction_along_rows
from ....codegen.views import View
from ....framework import DType
from ....framework.lengths import ceil_div, surely_at_most, surely_equal
from ..emitter import Arguments, CpuEmitter
from ..kernels.elementwise import ColumnReduce
from ..kernels.epilogue import INTERLEAVED, grid
from ..kernels.rows import RowFormula

_RUN = 256  # elements combined in sequence: few enough for accuracy, and to share among threads
# A row this long is first folded to this width, which gives threads and vector units more to share.
_LONG_ROW, _FOLD = 4096, 64
_BLOCK = 256  # columns in a unit of work


def tile_rows(emitter: CpuEmitter, task: RowTask) -> None:
    emitter.launch(*rows_launch(emitter, task))


def rows_launch(emitter: CpuEmitter, task: RowTask) -> Launch:
    """A unit is a row."""
    x, rows = task.source, math.prod(task.source.shape[:-1])
    arguments: Arguments = {"width": x.shape[-1], "result.width": task.epilogue.shape[-1]}
    code = emitter.epilogue_code(task.epilogue, x.dtype, arguments, along_rows=True)
    together = 1 if surely_at_most(rows, INTERLEAVED - 1) else INTERLEAVED
    kernel = RowFormula(together, emitter.access("source", x, arguments), code)
    vectors = rows * (2 + x.shape[-1] // emitter.target.lanes)
    return Launch(kernel, arguments, rows, vectors * 4 * len(code.formula))


def tile_reduction(emitter: CpuEmitter, task: ReduceTask) -> None:
    x, (*sizes, count) = task.source, task.source.shape
    column = next((axis for axis in range(len(sizes)) if surely_equal(x.strides[axis], 1)), None)
    if column is not None:
        epilogue = task.epilogue.viewed(lambda view: view.move_axis(column, -1).unsqueeze(-2))
        _down_columns(emitter, task.reduction, x.move_axis(column, -1), epilogue)
        return
    if x.is_adjacent() and surely_equal(count % _FOLD, 0) and not surely_at_most(count, _LONG_ROW):
        folded = Epilogue.to_new((*sizes, 1, _FOLD), x.dtype.carrier)
        _down_columns(emitter, task.reduction, x.reshape((*sizes, count // _FOLD, _FOLD)), folded)
        x = folded.result.at(-2, 0)
    tile_rows(emitter, reduction_along_rows(task.reduction, x, task.epilogue))


def _down_columns(emitter: CpuEmitter, reduction: Reduction, x: View, epilogue: Epilogue) -> None:
    """Reduce the last axis but one of `x`, whose columns are adjacent, to length 1."""
    (*lead, count, width), dtype = x.shape, x.dtype.carrier
    if surely_at_most(count, _RUN):
        _combine_runs(emitter, reduction, x, count, epilogue, dtype)
        return
    runs = Epilogue.to_new((*lead, ceil_div(count, _RUN), width), dtype)
    _combine_runs(emitter, reduction, x, _RUN, runs, dtype)
    wide = DType.float64 if reduction == "sum" and dtype is DType.float32 else dtype
    _combine_runs(emitter, reduction, runs.result, runs.shape[-2], epilogue, wide)


def _combine_runs(
    emitter: CpuEmitter, reduction: Reduction, x: View, run: int, epilogue: Epilogue, total: DType
) -> None:
    *lead, runs, width = epilogue.shape
    units, sizes = grid(math.prod(lead) * runs, width, _BLOCK)
    arguments: Arguments = {**sizes, "runs": runs, "run": run, "count": x.shape[-2]}
    arguments["stride"] = x.strides[-2]
    code = emitter.epilogue_code(epilogue, x.dtype.carrier, arguments)
    source = emitter.row_starts("source", x, len(lead), arguments)
    lanes = emitter.target.lanes
    # More vectors at a time take fewer sweeps down the columns, if the totals fit the registers.
    fits = total.bits <= 32 and surely_equal(width % (8 * lanes), 0)
    vectors = 8 if fits else 4
    is_ragged = not surely_equal(width % (vectors * lanes), 0)
    kernel = ColumnReduce(reduction, total, vectors, is_ragged, source, code)
    emitter.launch(kernel, arguments, units, 4 * x.size // lanes)
