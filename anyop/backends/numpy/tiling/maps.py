"""Loops that visit each element of the result once: maps, ramps and gathers."""

from __future__ import annotations

import math

from ....codegen.epilogue import Epilogue
from ....codegen.tasks import GatherTask, MapTask, RampTask
from ....framework import DType
from ....framework.lengths import ceil_div
from ..emitter import Arguments, CpuEmitter
from ..kernels.elementwise import Map, Ramp
from ..kernels.epilogue import grid
from ..kernels.gather import Gather

_BLOCK = 4096  # elements in a unit of work
_WORK_PER_VECTOR = 8  # memory is slower than arithmetic


def tile_map(emitter: CpuEmitter, task: MapTask) -> None:
    arguments: Arguments = {}
    code = emitter.epilogue_code(task.epilogue, task.source.dtype, arguments)
    kernel = Map(emitter.access("source", task.source, arguments), code)
    _launch(emitter, kernel, arguments, task.epilogue)


def tile_ramp(emitter: CpuEmitter, task: RampTask) -> None:
    arguments: Arguments = {"start": task.start, "step": task.step}
    kernel = Ramp(emitter.epilogue_code(task.epilogue, DType.int64, arguments))
    _launch(emitter, kernel, arguments, task.epilogue)


def tile_gather(emitter: CpuEmitter, task: GatherTask) -> None:
    arguments: Arguments = {"fault": task.fault_word}
    indices = []
    for i, (positions, length, stride, check) in enumerate(task.indices):
        name = f"index{i}"
        indices.append(emitter.access(name, positions, arguments))
        arguments |= {f"{name}.length": length, f"{name}.stride": stride, f"{name}.check": check}
    code = emitter.epilogue_code(task.epilogue, task.source.dtype, arguments)
    kernel = Gather(emitter.access("source", task.source, arguments), tuple(indices), code)
    _launch(emitter, kernel, arguments, task.epilogue)


def _launch(
    emitter: CpuEmitter, kernel: Map | Ramp | Gather, arguments: Arguments, epilogue: Epilogue
) -> None:
    height, width = math.prod(epilogue.shape[:-1]), epilogue.shape[-1]
    units, sizes = grid(height, width, _BLOCK)
    vectors = height * ceil_div(width, emitter.target.lanes)
    work = vectors * (_WORK_PER_VECTOR + len(kernel.epilogue.formula))
    emitter.launch(kernel, arguments | sizes, units, work)
