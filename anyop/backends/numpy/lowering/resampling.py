"""Resampling, in passes over one axis or two."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ....framework import DType, Kind
from ....ops.elementwise import Cast, Round
from ....ops.resampling.op import AxisFilter, Resample
from ....ops.slicing import along, with_size
from ...planning.moves import copy, dense, elementwise, reshaped_tail
from ...planning.schedule import Lowering
from ...planning.tail import Tail
from ...planning.views import View, offsets, single_stride
from ..kernels.epilogue import grid
from ..kernels.resample import Resampler, Taps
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


def _gathers(schedule: CpuSchedule, x: View, axis: int) -> bool:
    """Whether too few elements follow `axis` to fill half a vector."""
    return 2 * math.prod(x.shape[axis + 1 :]) < schedule.target.lanes


def _are_paired(schedule: CpuSchedule, x: View, filters: Sequence[AxisFilter]) -> bool:
    if len(filters) < 2 or filters[0].axis > filters[1].axis:
        return False
    taps: int = filters[0].indices.shape[1] * filters[1].indices.shape[1]
    return taps <= (1 if _gathers(schedule, x, filters[1].axis) else _MOST_PAIRED)


def _one_pass(
    schedule: CpuSchedule, x: View, filters: Sequence[AxisFilter], tail: Tail, head: DType
) -> None:
    axis, indices, weights = filters[-1]
    gathers = _gathers(schedule, x, axis)
    if gathers and x.dtype.bits < 32 and weights is not None:  # no CPU gathers bytes
        x = copy(schedule, x, View.new(x.shape, DType.float32))
    channels = math.prod(x.shape[axis + 1 :])
    if channels > 1 and single_stride(x.shape[axis + 1 :], x.strides[axis + 1 :]) != 1:
        x = dense(schedule, x)
    places = indices.T * x.strides[axis]
    weights = None if weights is None else weights.T
    if gathers:
        places = (places[:, :, None] + np.arange(channels)).reshape(len(places), -1)
        weights = None if weights is None else weights.repeat(channels, axis=1)
    lead = tail.result.shape[:axis]
    height, width = math.prod(lead), places.shape[1]

    units, sizes = grid(height, width, _BLOCK if gathers else max(_BLOCK // channels, 1))
    arguments: Arguments = {**sizes, "source": x, "channels": channels}
    inner = _taps("inner", places.astype(np.int32), weights, arguments)
    outer = _taps("outer", *_rows(x, lead, filters[0] if len(filters) > 1 else None), arguments)
    shape = (*lead, width) if gathers else (*lead, width, channels)
    with reshaped_tail(schedule, tail, shape, head) as merged:
        kernel = Resampler(
            x.dtype, outer, inner, gathers, schedule.epilogue(merged, head, arguments)
        )
        vectors = math.prod(shape[:-1]) * -(-shape[-1] // schedule.target.lanes)
        loads = math.prod(each.indices.shape[1] for each in filters) * (20 if gathers else 4)
        schedule.launch(kernel, arguments, units, vectors * (loads + len(kernel.epilogue.formula)))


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
