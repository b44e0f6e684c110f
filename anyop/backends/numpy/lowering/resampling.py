"""Resampling, in passes over one axis or two."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ....codegen.moves import copy, dense, elementwise, reshaped_tail
from ....codegen.schedule import Lowering
from ....codegen.tail import Tail
from ....codegen.views import View, offsets, single_stride
from ....framework import DType, Kind
from ....ops.elementwise import Cast, Round
from ....ops.resampling.op import AxisFilter, Resample
from ....ops.support.slicing import along, with_size
from ..kernels.epilogue import grid
from ..kernels.resample import Reading, Resampler, Taps, can_permute
from ..schedule import Arguments, CpuSchedule

_BLOCK = 4096  # elements in a unit of work
_MOST_UNROLLED = 4  # taps
_MOST_PAIRED = 4  # taps of two filters multiplied; beyond this two passes do less work


def _emit(schedule: CpuSchedule, op: Resample, inputs: Sequence[View], tail: Tail) -> None:
    (x,) = inputs
    filters = op.filters(x.shape)
    if not filters:
        elementwise(schedule, x, tail)
    if x.dtype.kind in Kind.INTEGER and any(each.weights is not None for each in filters):
        tail = tail.after(Cast(dtype=x.dtype), x.dtype).after(Round(), DType.float32)
    while filters:
        count = 2 if _are_paired(schedule, x, filters[:2]) else 1
        now, filters = filters[:count], filters[count:]
        shape = x.shape
        for each in now:
            shape = with_size(shape, each.axis, len(each.indices))
        head = x.dtype if all(each.weights is None for each in now) else DType.float32
        target = Tail(View.new(shape, head)) if filters else tail
        _one_pass(schedule, x, now, target, head)
        x = target.result


def _reading(schedule: CpuSchedule, x: View, filter: AxisFilter) -> Reading:
    lanes, line = schedule.target.lanes, x.shape[filter.axis :]
    channels = math.prod(line[1:])
    if 2 * channels >= lanes:
        return "channels"
    is_dense = single_stride(line, x.strides[filter.axis :]) == 1 and math.prod(line) >= 2 * lanes
    if is_dense and can_permute(schedule.target, x.dtype):
        vectors = _in_vectors(_elements(filter.indices.T * channels, channels), lanes)
        if np.ptp(vectors, axis=-1).max() < 2 * lanes:
            return "permuted"
    return "gathered"


def _elements(places: np.ndarray, channels: int) -> np.ndarray:
    """The offsets of places, as [tap, place], with every channel a place of its own."""
    return np.reshape(places[:, :, None] + np.arange(channels), (len(places), -1))


def _in_vectors(places: np.ndarray, lanes: int) -> np.ndarray:
    whole = np.pad(places, ((0, 0), (0, -places.shape[1] % lanes)), "edge")
    return whole.reshape(len(places), -1, lanes)


def _are_paired(schedule: CpuSchedule, x: View, filters: Sequence[AxisFilter]) -> bool:
    if len(filters) < 2 or filters[0].axis > filters[1].axis:
        return False
    taps: int = filters[0].indices.shape[1] * filters[1].indices.shape[1]
    return taps <= (1 if _reading(schedule, x, filters[1]) == "gathered" else _MOST_PAIRED)


def _one_pass(
    schedule: CpuSchedule, x: View, filters: Sequence[AxisFilter], tail: Tail, head: DType
) -> None:
    axis, indices, weights = filters[-1]
    lanes, channels = schedule.target.lanes, math.prod(x.shape[axis + 1 :])
    if channels > 1 and single_stride(x.shape[axis + 1 :], x.strides[axis + 1 :]) != 1:
        x = dense(schedule, x)
    reading = _reading(schedule, x, filters[-1])
    if reading == "gathered" and x.dtype.bits < 32 and weights is not None:  # no CPU gathers bytes
        x = copy(schedule, x, View.new(x.shape, DType.float32))
    arguments: Arguments = {"source": x, "channels": channels}
    places, lead = indices.T * x.strides[axis], tail.result.shape[:axis]
    shape = (*lead, len(indices), channels)
    if reading != "channels":
        places, shape = _elements(places, channels), (*lead, len(indices) * channels)
        weights = None if weights is None else weights.repeat(channels, axis=0)
    if reading == "permuted":
        starts = np.minimum(
            _in_vectors(places, lanes).min(-1), x.shape[axis] * channels - 2 * lanes
        )
        starts = starts.repeat(lanes, axis=1)[:, : places.shape[1]]
        arguments["inner.starts"] = View.of(np.ascontiguousarray(starts, np.int32))
        places = places - starts
    inner = _taps(
        "inner", places.astype(np.int32), None if weights is None else weights.T, arguments
    )
    outer = _taps("outer", *_rows(x, lead, filters[0] if len(filters) > 1 else None), arguments)
    block = max(_BLOCK // channels, 1) if reading == "channels" else _BLOCK
    units, sizes = grid(math.prod(lead), places.shape[1], block)
    arguments |= sizes
    with reshaped_tail(schedule, tail, shape, head) as merged:
        epilogue = schedule.epilogue(merged, head, arguments)
        vectors = math.prod(shape[:-1]) * -(-shape[-1] // lanes)
        taps = math.prod(each.indices.shape[1] for each in filters)
        work = vectors * (taps * (20 if reading == "gathered" else 4) + len(epilogue.formula))
        schedule.launch(Resampler(x.dtype, outer, inner, reading, epilogue), arguments, units, work)


def _rows(
    x: View, lead: tuple[int, ...], filter: AxisFilter | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The offsets and weights, as [tap, row], for a result whose leading axes are `lead`."""
    strides = x.strides[: len(lead)]
    if filter is None:
        return offsets(lead, strides)[None], None
    axis, indices, weights = filter

    def for_each_row(table: np.ndarray) -> np.ndarray:
        aligned = table.T.reshape(-1, *along(axis, len(lead), len(table)))
        return np.broadcast_to(aligned, (len(aligned), *lead)).reshape(len(aligned), -1)

    others = offsets(lead, with_size(strides, axis, 0))
    return others + for_each_row(indices) * strides[
        axis
    ], None if weights is None else for_each_row(weights)


def _taps(name: str, places: np.ndarray, weights: np.ndarray | None, arguments: Arguments) -> Taps:
    count, arguments[f"{name}.places"] = places.shape
    arguments |= {f"{name}.taps": count, f"{name}.offsets": View.of(np.ascontiguousarray(places))}
    if weights is not None:
        arguments[f"{name}.weights"] = View.of(np.ascontiguousarray(weights, np.float32))
    return Taps(name, count if count <= _MOST_UNROLLED else None, weights is not None)


def _takes(op: Resample, inputs: Sequence[View]) -> bool:
    (x,) = inputs
    is_short = x.dtype.kind in Kind.INTEGER and x.dtype.bits <= 16
    has_arithmetic = x.dtype is DType.float32 or is_short or op.mode == "nearest"
    is_standard = not x.dtype.is_narrow and x.dtype.kind is not Kind.COMPLEX
    # Offsets along an axis are 32 bits, as gathers like them.
    return is_standard and has_arithmetic and op.is_plain(x.dtype) and x.buffer.array.size < 2**28


LOWERINGS: dict[type, Lowering] = {Resample: Lowering(_emit, _takes)}
