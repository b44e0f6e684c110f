"""Maps that change a layout, such as from planes to many channels or back."""

from __future__ import annotations

import math

from ....codegen.tasks import MapTask
from ....framework.lengths import ceil_div, example, surely_equal
from ..emitter import Arguments, CpuEmitter
from ..kernels.transposing import TransposingMap

_BLOCK = 64  # rows and columns in a unit of work
_WORK_PER_VECTOR = 16


def transposed_axis(emitter: CpuEmitter, task: MapTask) -> int | None:
    """The axis along which the source is adjacent, if that and the last are long enough."""
    x, lanes = task.source, emitter.target.lanes
    if x.dtype.bits < 8 or example(x.strides[-1]) < lanes or example(x.shape[-1]) < lanes // 2:
        return None
    adjacent = (axis for axis in range(x.ndim - 1) if surely_equal(x.strides[axis], 1))
    return next((axis for axis in adjacent if example(x.shape[axis]) >= lanes), None)


def tile_transposition(emitter: CpuEmitter, task: MapTask, axis: int) -> None:
    source = task.source.move_axis(axis, -2)
    epilogue = task.epilogue.viewed(lambda view: view.move_axis(axis, -2))
    *matrices, height, width = source.shape
    down, across = ceil_div(height, _BLOCK), ceil_div(width, _BLOCK)
    arguments: Arguments = {"height": height, "width": width}
    arguments |= {"block.height": _BLOCK, "block.width": _BLOCK}
    arguments |= {"blocks.down": down, "blocks.across": across}
    code = emitter.epilogue_code(epilogue, source.dtype, arguments)
    kernel = TransposingMap(emitter.access("source", source, arguments), code)
    work = source.size // emitter.target.lanes * (_WORK_PER_VECTOR + len(code.formula))
    emitter.launch(kernel, arguments, math.prod(matrices) * down * across, work)
