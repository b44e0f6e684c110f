"""Scans, selections, scatters and samples."""

from __future__ import annotations

import math

from ....codegen.emitter import DeclinedError
from ....codegen.loop_tasks import (
    ListTask,
    SampleTask,
    ScanTask,
    ScatterTask,
    SelectTask,
    SuppressTask,
)
from ....codegen.routines import Routine
from ....codegen.views import View, merge_axes
from ....framework import DType
from ....framework.lengths import ceil_div, larger, round_up, surely_at_most, surely_equal
from ..emitter import LINE, Arguments, CpuEmitter
from ..kernels.arithmetic import missing_instruction
from ..kernels.epilogue import grid
from ..kernels.sampling import SampleManyChannels, SampleManyPoints
from ..kernels.scan import Scan
from ..kernels.scatter import Scatter
from ..kernels.selection import ListNonZero, Select, SelectOne, Suppress
from .maps import index_accesses

_SCANS_IN_A_UNIT = 64
_SHORT_SCAN = 128  # elements
_COLUMNS_IN_A_UNIT = 1024  # of a scatter
_POINTS_IN_A_UNIT = 256
_SCALAR_WORK = 8  # for one element of a loop that has no vectors


def checked(routine: Routine) -> Routine:
    if missing := missing_instruction(routine.lines):
        raise DeclinedError(f"kernels have no {missing}")
    return routine


def own_memory(
    emitter: CpuEmitter, name: str, length: int, dtype: DType, arguments: Arguments
) -> None:
    """`length` elements for each thread, and whole vectors and cache lines at that."""
    stride = round_up(length, LINE)
    arguments |= {name: View.new((emitter.threads, stride), dtype), f"{name}.stride": stride}


def tile_scan(emitter: CpuEmitter, task: ScanTask) -> None:
    x, stores_each = task.source, task.result.ndim == task.source.ndim
    first_results = task.result.at(-1, 0) if stores_each else task.result
    source, result = merge_axes([x.at(-1, 0), first_results])
    *rows, width = source.shape
    # A gather costs less than the branches that a short search for the best would mispredict.
    is_short_search = not stores_each and surely_at_most(x.shape[-1], _SHORT_SCAN)
    has_vectors = surely_equal(source.strides[-1], 1) or is_short_search
    area = _SCANS_IN_A_UNIT if has_vectors else larger(_SCANS_IN_A_UNIT // x.shape[-1], 1)
    units, sizes = grid(math.prod(rows), width, area)
    arguments: Arguments = {**sizes, "count": x.shape[-1], "source.step": x.strides[-1]}
    arguments["result.step"] = task.result.strides[-1] if stores_each else 0
    kernel = Scan(
        emitter.access("source", source, arguments),
        checked(task.start),
        checked(task.step),
        emitter.access("result", result, arguments).for_any_shape(),
        stores_each,
        has_vectors,
    )
    work = x.size * _SCALAR_WORK // (emitter.target.lanes if has_vectors else 1)
    emitter.launch(kernel, arguments, units, work)


def tile_selection(emitter: CpuEmitter, task: SelectTask) -> None:
    (*rows, width), count = task.source.shape, task.positions.shape[-1]
    arguments: Arguments = {"width": width, "count": count}
    own_memory(emitter, "heaps", 2 * count, DType.int64, arguments)
    is_one = surely_equal(count, 1) and width < 2**31
    kernel = (SelectOne if is_one else Select)(
        emitter.access("source", task.source, arguments),
        emitter.access("positions", task.positions, arguments),
        task.wants_smallest,
        task.is_nan_best,
    )
    work = task.source.size + task.positions.size * (1 if is_one else 64) * _SCALAR_WORK
    emitter.launch(kernel, arguments, math.prod(rows), work)


def tile_suppression(emitter: CpuEmitter, task: SuppressTask) -> None:
    items, classes, width = task.scores.shape
    assert task.counts.is_dense, "it is an output of its own plan"
    arguments: Arguments = {"width": width, "classes": classes, "counts": task.counts}
    arguments |= {"limit": task.limit, "max_overlap": task.max_overlap, "min_score": task.min_score}
    arguments["kept"] = View.new((emitter.threads, 4, width), task.scores.dtype)
    own_memory(emitter, "heaps", 2 * width, DType.int64, arguments)
    kernel = Suppress(
        emitter.access("boxes", task.boxes, arguments),
        emitter.access("scores", task.scores, arguments),
        checked(task.routine),
        emitter.access("survivors", task.survivors, arguments),
    )
    emitter.launch(kernel, arguments, items * classes, task.scores.size * _SCALAR_WORK)


def tile_listing(emitter: CpuEmitter, task: ListTask) -> None:
    x = task.source
    arguments: Arguments = {"source": x, "size": x.size, "count": task.count}
    arguments |= {f"length{axis}": length for axis, length in enumerate(x.shape)}
    coordinates = emitter.access("coordinates", task.coordinates, arguments)
    emitter.launch(ListNonZero(x.dtype, x.ndim, coordinates), arguments, 1, x.size)


def tile_scatter(emitter: CpuEmitter, task: ScatterTask) -> None:
    *rows, width = task.updates.shape
    block_width = width if len(rows) in task.ordered else _COLUMNS_IN_A_UNIT
    across = 1 if len(rows) in task.ordered else ceil_div(width, block_width)
    arguments: Arguments = {"height": math.prod(rows), "width": width, "blocks.across": across}
    arguments |= {"block.height": math.prod(rows[task.ordered.start :]), "block.width": block_width}
    arguments["fault"] = task.fault_word
    kernel = Scatter(
        emitter.access("target", task.target, arguments),
        index_accesses(emitter, task.indices, arguments),
        emitter.access("updates", task.updates, arguments),
        checked(task.routine),
    )
    units = math.prod(rows[: task.ordered.start]) * across
    emitter.launch(kernel, arguments, units, task.updates.size * _SCALAR_WORK // 2)


def tile_samples(emitter: CpuEmitter, task: SampleTask) -> None:
    routine, lanes = checked(task.routine), emitter.target.lanes
    *rows, width, channels = task.result.shape
    results = {name: routine.lines[line].dtype for name, line in routine.results}
    has_rich_pixels = task.source.is_adjacent() and not surely_at_most(channels, lanes // 4)
    along_channels = has_rich_pixels or "samples" in results or bool(task.checks)

    units, sizes = grid(math.prod(rows), width, _POINTS_IN_A_UNIT)
    arguments: Arguments = {**sizes, **task.numbers, "channels": channels, "fault": task.fault_word}
    arguments |= {f"{name}.check": number for name, number in task.checks.items()}
    across = -2 if along_channels else -1
    arguments["source.across"] = task.source.strides[across]
    arguments["result.across"] = task.result.strides[across]
    parts = (
        emitter.access("source", task.source.at(across, 0), arguments),
        routine,
        tuple(emitter.access(name, view, arguments) for name, view in task.arrays.items()),
        tuple(task.numbers),
        tuple(task.checks),
        emitter.access("result", task.result.at(across, 0), arguments).for_any_shape(),
    )
    if total := results.get("total"):
        own_memory(emitter, "totals", channels, total, arguments)
    kernel = SampleManyChannels(*parts, total) if along_channels else SampleManyPoints(*parts)
    work = task.result.size * len(routine.named("tap")) * (4 if total else 1)
    emitter.launch(kernel, arguments, units, work)
