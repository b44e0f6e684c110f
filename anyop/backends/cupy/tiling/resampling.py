"""Resampling, in passes over one axis or two."""

from __future__ import annotations

from ....codegen.emitter import DeclinedError
from ....codegen.tasks import Filter, ResamplePass, ResampleTask, taps_of
from ....codegen.views import table
from ....framework import DType
from ..emitter import CudaEmitter
from ..kernels.arguments import Argument, lanes_for, tensor

_MOST_UNROLLED = 4  # taps
_MOST_PAIRED = 16  # taps of two filters multiplied; beyond this two passes do less work


def tile_resampling(emitter: CudaEmitter, task: ResampleTask) -> None:
    if task.sums is not DType.float32 and any(each.taps > 1 for each in task.filters):
        raise DeclinedError(f"kernels filter in float32, which does not hold {task.source.dtype}")
    for each in task.passes(lambda x, first, second: first.taps * second.taps <= _MOST_PAIRED):
        _one_pass(emitter, task, each)


def _one_pass(emitter: CudaEmitter, task: ResampleTask, this: ResamplePass) -> None:
    """The views get one more axis in front, so that there are rows."""
    x, epilogue = this.source.unsqueeze(0), this.epilogue.viewed(lambda view: view.unsqueeze(0))
    filtered = {each.axis + 1 for each in this.filters}
    steps = [0 if axis in filtered else step for axis, step in enumerate(x.strides[:-1])]
    if len(steps) in filtered:  # a filter finds the column, so the source has just its first
        source = tensor(x.narrow(-1, 0, 1), 1, steps)
    else:
        source = tensor(x, lanes_for(x.shape[-1]), steps)
    first, *rest = (_filter(task, each, x.strides[each.axis + 1]) for each in this.filters)
    second = next(iter(rest), Argument("Unfiltered", integers=[0]))
    arguments = {"source": source, "first": first, "second": second}
    emitter.launch_for_packs("resample", {}, arguments, this.head, epilogue)


def _filter(task: ResampleTask, filter: Filter, step: int) -> Argument:
    axis, length, taps = filter
    dtypes = {"indices": DType.int32} | ({"weights": DType.float32} if taps > 1 else {})
    tables = [
        table(taps_of, task.op, task.source.shape, axis, name, shape=(length, taps), dtype=dtype)
        for name, dtype in dtypes.items()
    ]
    known = f"{axis + 1}, {int(taps) if taps <= _MOST_UNROLLED else 0}, {int(taps > 1)}"
    return Argument(f"Filter<{known}>", [tables[0], tables[-1]], [taps, step])
