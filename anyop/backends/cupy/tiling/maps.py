"""Kernels that visit each element of the result once: maps, ramps and gathers."""

from __future__ import annotations

from ....codegen.emitter import DeclinedError
from ....codegen.tasks import GatherTask, Index, MapTask, RampTask
from ....codegen.views import View
from ....framework import DType
from ..emitter import MOST_ELEMENTS, CudaEmitter
from ..kernels.arguments import Argument, integer, lanes_for, pointer, tensor

_MOST_INDICES = 4  # as in gather.cuh
_NO_INDEX = Argument("NoPositions", integers=[0])


def _with_rows(view: View) -> View:
    return view if view.ndim > 1 else view.unsqueeze(0)


def tile_map(emitter: CudaEmitter, task: MapTask) -> None:
    x, epilogue = _with_rows(task.source), task.epilogue.viewed(_with_rows)
    arguments = {"source": tensor(x, lanes_for(x.shape[-1]))}
    emitter.launch_for_packs("map", {}, arguments, x.dtype.carrier, epilogue)


def tile_ramp(emitter: CudaEmitter, task: RampTask) -> None:
    if not all(-MOST_ELEMENTS <= number <= MOST_ELEMENTS for number in (task.start, task.step)):
        raise DeclinedError("its start or its step does not fit 32 bits")
    arguments = {"start": integer(task.start), "step": integer(task.step)}
    epilogue = task.epilogue.viewed(_with_rows)
    emitter.launch_for_packs("ramp", {"LANES": 1}, arguments, DType.int64, epilogue)


def tile_gather(emitter: CudaEmitter, task: GatherTask) -> None:
    if len(task.indices) > _MOST_INDICES:
        raise DeclinedError(f"a kernel takes up to {_MOST_INDICES} coordinates")
    indices = [*map(_index, task.indices), *[_NO_INDEX] * _MOST_INDICES]
    arguments = {
        "source": tensor(_with_rows(task.source), 1),
        "fault": pointer(task.fault_word),
        **{f"index{i}": indices[i] for i in range(_MOST_INDICES)},
    }
    epilogue = task.epilogue.viewed(_with_rows)
    emitter.launch_for_packs("gather", {"LANES": 1}, arguments, task.source.dtype, epilogue)


def _index(index: Index) -> Argument:
    positions = tensor(_with_rows(index.positions), 1)
    integers = [*positions.members[1:], index.length, index.stride, index.check]
    return Argument(f"Positions<{positions.type}>", positions.pointers, integers)  # type: ignore[arg-type]
