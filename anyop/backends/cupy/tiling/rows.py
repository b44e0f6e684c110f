"""Reductions, and formulas along rows."""

from __future__ import annotations

import math

from ....codegen.emitter import DeclinedError
from ....codegen.tasks import ReduceTask, RowTask, reduction_along_rows
from ....framework.lengths import ceil_div, surely_equal
from ..emitter import CudaEmitter, with_flat_rows
from ..kernels.arguments import integer, tensor
from ..kernels.source import THREADS

_WARP = 32
_LONGEST_ROW = 1 << 16  # one block reduces a row; CuPy spreads a longer one over the device


def tile_rows(emitter: CudaEmitter, task: RowTask) -> None:
    epilogue, (x,) = with_flat_rows(task.epilogue, task.source)
    rows, width = math.prod(x.shape[:-1]), x.shape[-1]
    is_interleaved = not (x.is_adjacent() or surely_equal(x.strides[-1], 0))
    if is_interleaved:
        team = 1 if width <= _WARP else THREADS // _WARP
    else:
        team = _WARP if width <= 4 * THREADS else THREADS
    settings = {"LANES": 1, "TEAM": team, "INTERLEAVED": int(is_interleaved)}
    arguments = {
        "source": tensor(x, 1),
        "rows": integer(rows),
        "width": integer(width),
        "columns": integer(epilogue.shape[-1]),
    }
    blocks = ceil_div(rows * team, THREADS)
    emitter.launch("rows", blocks, settings, arguments, x.dtype.carrier, epilogue)


def tile_reduction(emitter: CudaEmitter, task: ReduceTask) -> None:
    if task.source.shape[-1] > _LONGEST_ROW:
        raise DeclinedError("CuPy's own kernels share so long a row among more threads")
    tile_rows(emitter, reduction_along_rows(task.reduction, task.source, task.epilogue))
