"""Loops that visit each element of the result once: maps, ramps and gathers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....codegen.epilogue import Epilogue
from ....codegen.tasks import GatherTask, Index, MapTask, RampTask
from ....codegen.views import View
from ....framework import DType
from ....framework.lengths import ceil_div, example, fixed, surely_equal
from ..emitter import Arguments, CpuEmitter
from ..kernels.elementwise import Map, Ramp
from ..kernels.epilogue import Access, grid
from ..kernels.gather import Gather
from ..kernels.interleaving import MOST_CHANNELS, InterleavedMap
from .transposing import tile_transposition, transposed_axis

_Kernel = Map | InterleavedMap | Ramp | Gather

_LONG_ROW = 256  # elements
_BLOCK = 4096  # elements in a unit of work
_WORK_PER_VECTOR = 8  # memory is slower than arithmetic


def tile_map(emitter: CpuEmitter, task: MapTask) -> None:
    source, epilogue = task.source, task.epilogue
    alternating = [i for i in range(source.ndim - 1) if _alternates(emitter, source, i, -1)]
    if (axis := transposed_axis(emitter, task)) is not None:
        tile_transposition(emitter, task, axis)
    elif _alternates(emitter, epilogue.result, -1, -2):
        _tile_interleaved(emitter, task, -1)
    elif alternating:
        _tile_interleaved(emitter, task, alternating[0])
    else:
        arguments: Arguments = {}
        code = emitter.epilogue_code(epilogue, source.dtype, arguments)
        kernel = Map(emitter.access("source", source, arguments), code, _lanes(emitter, task))
        _launch(emitter, kernel, arguments, epilogue)


def _tile_interleaved(emitter: CpuEmitter, task: MapTask, channel_axis: int) -> None:
    """The channels alternate in the result if they are its last axis, or else in the source."""
    source = task.source.move_axis(channel_axis, -2)
    epilogue = task.epilogue.viewed(lambda view: view.move_axis(channel_axis, -2))
    arguments: Arguments = {}
    kernel = InterleavedMap(
        channels=int(source.shape[-2]),
        interleaves=channel_axis == -1,
        source=emitter.access("source", source, arguments),
        epilogue=emitter.epilogue_code(epilogue, source.dtype, arguments),
    )
    _launch(emitter, kernel, arguments, epilogue, kernel.channels)


def _alternates(emitter: CpuEmitter, x: View, channels: int, places: int) -> bool:
    """Whether the axis `channels` is short, and its elements alternate along the axis `places`."""
    if x.ndim < 2 or not (count := fixed(x.shape[channels])) or count > MOST_CHANNELS:
        return False
    is_dense = x.is_adjacent(channels) and surely_equal(x.strides[places], count)
    return is_dense and example(x.shape[places]) >= emitter.target.lanes


def _lanes(emitter: CpuEmitter, task: MapTask) -> int:
    """A plain copy of long rows fills its registers with bytes."""
    lanes, source, result = emitter.target.lanes, task.source, task.epilogue.result
    is_plain = not task.epilogue.chains and result.is_adjacent() and source.is_adjacent()
    is_long = example(source.shape[-1]) >= _LONG_ROW
    return lanes * max(32 // source.dtype.bits, 1) if is_plain and is_long else lanes


def tile_ramp(emitter: CpuEmitter, task: RampTask) -> None:
    arguments: Arguments = {"start": task.start, "step": task.step}
    kernel = Ramp(emitter.epilogue_code(task.epilogue, DType.int64, arguments))
    _launch(emitter, kernel, arguments, task.epilogue)


def tile_gather(emitter: CpuEmitter, task: GatherTask) -> None:
    arguments: Arguments = {"fault": task.fault_word}
    indices = index_accesses(emitter, task.indices, arguments)
    code = emitter.epilogue_code(task.epilogue, task.source.dtype, arguments)
    kernel = Gather(emitter.access("source", task.source, arguments), indices, code)
    _launch(emitter, kernel, arguments, task.epilogue)


def index_accesses(
    emitter: CpuEmitter, indices: Sequence[Index], arguments: Arguments
) -> tuple[Access, ...]:
    accesses = []
    for i, (positions, length, stride, check) in enumerate(indices):
        name = f"index{i}"
        accesses.append(emitter.access(name, positions, arguments))
        arguments |= {f"{name}.length": length, f"{name}.stride": stride, f"{name}.check": check}
    return tuple(accesses)


def _launch(
    emitter: CpuEmitter,
    kernel: _Kernel,
    arguments: Arguments,
    epilogue: Epilogue,
    rows_at_once: int = 1,
) -> None:
    height, width = math.prod(epilogue.shape[:-1]), epilogue.shape[-1]
    units, sizes = grid(height // rows_at_once, width, _BLOCK)
    vectors = height * ceil_div(width, emitter.target.lanes)
    work = vectors * (_WORK_PER_VECTOR + len(kernel.epilogue.formula))
    emitter.launch(kernel, arguments | sizes, units, work)
