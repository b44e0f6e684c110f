"""Pools that visit every place of a plane, as the filters of an image library do."""

from __future__ import annotations

import math

from ....codegen.tasks import WindowTask
from ....framework.lengths import ceil_div, surely_equal
from ....ops.support.window import Slide
from ..emitter import Arguments, CpuEmitter
from ..kernels.epilogue import grid
from ..kernels.running import VECTORS, RunningPool
from .stencils import is_planar
from .windows import lanes_for

_BLOCK_BYTES = 4096  # of a line, so that those of a band stay in the first-level cache
_HIGHEST, _WIDEST = 512, 1024  # a window; for a larger one, more passes do less work
_ONE_ROW = Slide(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, places=1)


def can_run(emitter: CpuEmitter, task: WindowTask) -> bool:
    """Whether this kernel takes the last two axes of a task that `as_planes` gave."""
    down, across = (_ONE_ROW, *task.windows.slides)[-2:]
    if task.weights or not (is_planar(task.source) and is_planar(task.epilogue.result)):
        return False
    is_dense = down.stride == down.dilation == across.stride == 1
    is_modest = down.kernel <= _HIGHEST and across.extent <= _WIDEST
    if not (is_dense and is_modest and down.kernel * across.kernel > 1):
        return False
    least = VECTORS * lanes_for(emitter, task)
    return across.size >= least and across.places >= least


def tile_running_pool(emitter: CpuEmitter, task: WindowTask) -> None:
    """The window must lie within a plane."""
    x, epilogue = task.source.move_axis(-1, 1), task.epilogue.viewed(lambda v: v.move_axis(-1, 1))
    down, across = (_ONE_ROW, *task.windows.slides)[-2:]
    x = x if len(task.windows.slides) > 1 else x.unsqueeze(2)
    lanes, block = lanes_for(emitter, task), _BLOCK_BYTES // task.head.numpy.itemsize
    rows = 1 if surely_equal(down.places, 1) else min(down.kernel, emitter.target.registers // 4)
    planes, bands = math.prod(x.shape[:-2]), ceil_div(down.places, rows)
    units, sizes = grid(planes * bands, across.places, block)
    arguments: Arguments = {
        **sizes,
        "plane.height": down.places,
        "bands": bands,
        "source.height": down.size,
        "source.width": across.size,
        "source.down": x.strides[-2],
        "above": down.before,
        "before": across.before,
        "lines": down.kernel,
    }
    kernel = RunningPool(
        task.reduction,
        task.head,
        lanes,
        rows,
        taps=across.kernel,
        spacing=across.dilation,
        block=block,
        source=emitter.row_starts("source", x, x.ndim - 2, arguments),
        epilogue=emitter.epilogue_code(epilogue, task.head, arguments),
    )
    vectors = planes * down.places * ceil_div(across.places, lanes)
    work = down.kernel // rows + min(across.kernel, 16) + len(kernel.epilogue.formula)
    emitter.launch(kernel, arguments, units, vectors * 2 * work)
