"""Resampling, in passes over one axis or two. The op's own taps become tables for each size."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ....codegen.emitter import DeclinedError
from ....codegen.moves import copy, dense, reshaped_epilogue
from ....codegen.tasks import Filter, ResamplePass, ResampleTask, taps_of
from ....codegen.views import View, runs_of, table
from ....framework import DType, Kind
from ....framework.lengths import Call, ceil_div, computed, larger, surely_equal
from ....ops.support.slicing import along, with_size
from ..emitter import Arguments, CpuEmitter
from ..kernels.epilogue import grid
from ..kernels.resample import Permuted, Reading, Resampler, Taps, can_permute

_BLOCK = 4096  # elements in a unit of work
_MOST_UNROLLED = 4  # taps
_MOST_PAIRED = 4  # taps of two filters multiplied; beyond this two passes do less work
_MOST_BYTES = 2**30  # offsets along an axis are 32 bits, as gathers like them


def tile_resampling(emitter: CpuEmitter, task: ResampleTask) -> None:
    x = task.source
    if (x.dtype.is_narrow and not x.dtype.is_half) or x.dtype.kind is Kind.COMPLEX:
        raise DeclinedError(f"resampling {x.dtype} has no kernel")
    if larger(x.buffer.nbytes, task.epilogue.result.size) >= _MOST_BYTES:
        raise DeclinedError("the arrays are too large for 32-bit offsets")
    for each in task.passes(partial(_can_pair, emitter, task)):
        _one_pass(emitter, task, each)


def _taps_call(task: ResampleTask, filter: Filter, name: str) -> Call:
    return Call(taps_of, (task.op, task.source.shape, filter.axis, name))


def _is_dense_from(x: View, axis: int) -> bool:
    runs = runs_of(x.shape[axis:], x.strides[axis:])
    return all(surely_equal(run.stride, 1) for run in runs)


def _lanes(emitter: CpuEmitter, x: View) -> int:
    return emitter.target.lanes * 32 // max(x.dtype.bits, 32)


def _reading(emitter: CpuEmitter, task: ResampleTask, x: View, filter: Filter) -> Reading:
    lanes, channels = _lanes(emitter, x), math.prod(x.shape[filter.axis + 1 :])
    if 2 * channels >= lanes:
        return "channels"
    if can_permute(emitter.target, x.dtype) and _is_dense_from(x, filter.axis):
        indices = _taps_call(task, filter, "indices")
        for way in Permuted(1, True), Permuted(2, True), Permuted(2, False):
            spread = computed(_widest_spread, indices, channels, lanes, way.serve_all_taps)
            if x.shape[filter.axis] * channels >= way.vectors * lanes > spread:
                return way
    return "gathered"


def _can_pair(
    emitter: CpuEmitter, task: ResampleTask, x: View, outer: Filter, inner: Filter
) -> bool:
    if outer.axis > inner.axis:
        return False
    reading = _reading(emitter, task, x, inner)
    if isinstance(reading, Permuted) and reading.serve_all_taps:  # so each filter is applied once
        return outer.taps <= _MOST_UNROLLED and inner.taps <= _MOST_UNROLLED
    return outer.taps * inner.taps <= (1 if reading == "gathered" else _MOST_PAIRED)


def _one_pass(emitter: CpuEmitter, task: ResampleTask, this: ResamplePass) -> None:
    x, filters, head, epilogue = this
    last, lanes = filters[-1], _lanes(emitter, x)
    if not _is_dense_from(x, last.axis + 1):
        x = dense(emitter, x)
    reading = _reading(emitter, task, x, last)
    if reading == "gathered" and x.dtype.bits < 32 and last.taps > 1:  # no CPU gathers bytes
        x = copy(emitter, x, View.new(x.shape, DType.float32))
    lead, channels = epilogue.shape[: last.axis], math.prod(x.shape[last.axis + 1 :])
    by_channel = reading == "channels"
    shape = (*lead, last.length, channels) if by_channel else (*lead, last.length * channels)
    places = shape[len(lead)]

    units, sizes = grid(
        math.prod(lead), places, larger(_BLOCK // channels, 1) if by_channel else _BLOCK
    )
    arguments: Arguments = {**sizes, "source": x, "channels": channels}
    outer = _outer_taps(task, x, lead, filters[0] if len(filters) > 1 else None, arguments)
    inner = _inner_taps(task, x, last, reading, lanes, arguments)
    with reshaped_epilogue(emitter, epilogue, shape, head) as merged:
        code = emitter.epilogue_code(merged, head, arguments)
        vectors = math.prod(shape[:-1]) * ceil_div(shape[-1], lanes)
        taps = math.prod(each.taps for each in filters)
        work = vectors * (taps * (20 if reading == "gathered" else 4) + len(code.formula))
        emitter.launch(
            Resampler(x.dtype, lanes, outer, inner, reading, code), arguments, units, work
        )


def _taps(name: str, count: int, places: int, sums: DType, arguments: Arguments) -> Taps:
    arguments |= {f"{name}.taps": count, f"{name}.places": places}
    return Taps(name, int(count) if count <= _MOST_UNROLLED else None, sums if count > 1 else None)


def _outer_taps(
    task: ResampleTask, x: View, lead: tuple[int, ...], filter: Filter | None, arguments: Arguments
) -> Taps:
    """Where each row of the result comes from."""
    count, rows, strides = filter.taps if filter else 1, math.prod(lead), x.strides[: len(lead)]
    for_rows = partial(table, shape=(count, rows))
    axis, indices = filter and filter.axis, filter and _taps_call(task, filter, "indices")
    arguments["outer.offsets"] = for_rows(
        _row_offsets, lead, strides, axis, indices, dtype=DType.int64
    )
    if filter and count > 1:
        weights = _taps_call(task, filter, "weights")
        arguments["outer.weights"] = for_rows(_by_row, weights, lead, axis, dtype=task.sums)
    return _taps("outer", count, rows, task.sums, arguments)


def _inner_taps(
    task: ResampleTask, x: View, filter: Filter, reading: Reading, lanes: int, arguments: Arguments
) -> Taps:
    """Where each place of a row comes from. Unless vectors are of channels, each is a place."""
    repeats = 1 if reading == "channels" else math.prod(x.shape[filter.axis + 1 :])
    for_places = partial(table, shape=(filter.taps, filter.length * repeats))
    indices = _taps_call(task, filter, "indices")
    offsets = Call(_place_offsets, (indices, x.strides[filter.axis], repeats))
    if isinstance(reading, Permuted):
        latest = x.shape[filter.axis] * repeats - reading.vectors * lanes
        starts = Call(_vector_starts, (offsets, latest, lanes, reading.serve_all_taps))
        arguments["inner.starts"] = for_places(np.asarray, starts, dtype=DType.int32)
        offsets = Call(np.subtract, (offsets, starts))
    arguments["inner.offsets"] = for_places(np.asarray, offsets, dtype=DType.int32)
    if filter.taps > 1:
        weights = _taps_call(task, filter, "weights")
        arguments["inner.weights"] = for_places(_by_place, weights, repeats, dtype=task.sums)
    return _taps("inner", filter.taps, filter.length * repeats, task.sums, arguments)


# What makes the tables, on the host. They take [place, tap] and give [tap, row] or [tap, place].


def _by_row(taps: np.ndarray, lead: tuple[int, ...], axis: int) -> np.ndarray:
    aligned = taps.T.reshape(-1, *along(axis, len(lead), len(taps)))
    return np.broadcast_to(aligned, (len(aligned), *lead)).reshape(len(aligned), -1)


def _row_offsets(
    lead: tuple[int, ...], strides: tuple[int, ...], axis: int | None, indices: Any
) -> np.ndarray:
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(
        lead, strides if axis is None else with_size(strides, axis, 0), strict=True
    ):
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return offsets if axis is None else offsets + _by_row(indices, lead, axis) * strides[axis]


def _by_place(weights: np.ndarray, repeats: int) -> np.ndarray:
    return weights.repeat(repeats, axis=0).T


def _place_offsets(indices: np.ndarray, stride: int, repeats: int) -> np.ndarray:
    return np.reshape(np.add.outer(indices.T * stride, np.arange(repeats)), (indices.shape[1], -1))


def _in_vectors(offsets: np.ndarray, lanes: int, all_taps: bool) -> np.ndarray:
    """As [tap, vector, lane]. With `all_taps` there is one tap, whose lanes are those of all."""
    last = offsets.shape[1] - 1
    whole = offsets[:, np.minimum(np.arange(ceil_div(last + 1, lanes) * lanes), last)]
    vectors = whole.reshape(len(offsets), -1, lanes)
    return np.concatenate(vectors, axis=-1)[None] if all_taps else vectors


def _widest_spread(indices: np.ndarray, channels: int, lanes: int, all_taps: bool) -> int:
    """How far apart the elements that make one vector can lie."""
    vectors = _in_vectors(_place_offsets(indices, channels, channels), lanes, all_taps)
    return int(np.ptp(vectors, axis=-1).max())


def _vector_starts(offsets: np.ndarray, latest: int, lanes: int, all_taps: bool) -> np.ndarray:
    """For each place, where the vectors that hold all of its own vector's elements start."""
    starts = np.minimum(_in_vectors(offsets, lanes, all_taps).min(-1), latest)
    return np.broadcast_to(starts.repeat(lanes, axis=1)[:, : offsets.shape[1]], offsets.shape)
