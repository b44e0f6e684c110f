"""Ops that interpolate an image at points of their own: warps, regions and TFLite's resizing."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType

import numpy as np

from ...framework import DType
from ...ops.integer_bilinear import IntegerBilinear
from ...ops.warping import FAR_REGION, GridSample, Image, RoiAlign
from ..emitter import DeclinedError, IndexCheck
from ..loop_tasks import SampleTask
from ..moves import ramp, with_adjacent_columns
from ..routines import RoutineRecorder
from ..tracing import Traced
from ..views import NeedsCopyError, View, table
from .site import Lowerings, Site, recording
from .widening import in_standard_dtypes

_LONGEST_AXIS = 2**24  # whose positions float32 holds exactly
#: Of one region. Only one that is far larger than its image has more, and it would take minutes.
_MOST_SAMPLES = 2**30
_USUAL_TAPS = 16  # for one bin
_SHORT_SUM = 64  # samples that may be added up in float32


class _TracedImage(Image):
    """Stands for every channel of `x`, which is [item, *place, channel]. Each read is a tap."""

    def __init__(self, xp: RoutineRecorder, x: View) -> None:
        if any(size > _LONGEST_AXIS for size in x.shape[1:-1]):
            raise DeclinedError("an axis is too long for float32 to count along it")
        self.xp: RoutineRecorder = xp
        self.view, self.dtype = x, x.dtype
        self.taps: dict[str, Traced] = {}
        self.offsets = DType.int32 if x.buffer.nbytes < 2**31 else DType.int64
        self.origin: Traced | None = None  # the offset of the item, if the routine chooses that

    def size(self, axis: int, like: Traced) -> Traced:
        return self.xp.number(f"size{axis}", self.view.shape[1 + axis], like.dtype)

    def offset(self, axis: int, index: Traced) -> Traced:
        whole = self.xp.astype(self.xp.where(index > 0, index, 0), self.offsets)  # NaN becomes 0
        return whole * self.xp.number(f"stride{axis}", self.view.strides[1 + axis], self.offsets)

    def read(self, offset: Traced) -> Traced:
        name = f"tap{len(self.taps)}"
        self.taps[name] = offset if self.origin is None else offset + self.origin
        return self.xp.input(name, self.dtype)


@in_standard_dtypes
def sample_at_grid(op: GridSample, site: Site) -> None:
    x, grid = site.operands
    with recording() as xp:
        image = _TracedImage(xp, x.move_axis(1, -1))
        point = [xp.load(f"grid{i}", grid.at(-1, i)) for i in range(x.ndim - 2)]
        results = {"value": op.sample(xp, image, point)}
        _sample(site, image, results, site.plain_result().move_axis(1, -1))


@in_standard_dtypes
def sample_in_regions(op: RoiAlign, site: Site) -> None:
    """A point is a bin of a region. Its samples are counted row by row."""
    emitter, (x, regions, items), wide = site.emitter, site.operands, DType.float64
    if op.sampling_ratio**2 * op.height * op.width > _MOST_SAMPLES:
        raise DeclinedError("its regions have too many samples")
    pixels = x.move_axis(1, -1)
    if site.epilogue.result.size * _USUAL_TAPS > x.size:  # a copy is quicker than so many gathers
        pixels = with_adjacent_columns(emitter, pixels)
    with recording() as xp:
        image = _TracedImage(xp, pixels)
        is_missing = _choose_item(image, xp.load("item", items.unsqueeze(1).unsqueeze(2)))
        boxes = regions.unsqueeze(1).unsqueeze(2)
        corners = [xp.load(f"corner{i}", boxes.at(-1, i)) * op.spatial_scale for i in range(4)]
        spans = [op.span(xp, axis, corners[1 - axis], corners[3 - axis]) for axis in (0, 1)]
        rows, columns = (xp.astype(xp.maximum(span.samples, 0), wide) for span in spans)
        is_sane = rows * columns * (op.height * op.width) <= _MOST_SAMPLES
        for corner in corners:
            is_sane &= xp.abs(corner) < 2**31

        number = xp.astype(xp.input("sample", DType.int64), wide)
        row = xp.floor(number / columns)
        bins = [ramp(emitter, 0, 1, n, wide) for n in (op.height, op.width)]
        numbers = [
            xp.load("row", bins[0].unsqueeze(1)) * rows + row,
            xp.load("column", bins[1]) * columns + (number - row * columns),
        ]
        (down, is_row_near), (across, is_column_near) = (
            op.place(xp, axis, spans[axis], numbers[axis], image.size(axis, number))
            for axis in (0, 1)
        )
        point = [xp.astype(each, x.dtype) for each in (down, across)]
        sample = op.sample(xp, image, point, is_row_near & is_column_near)
        count = xp.where(is_sane, rows * columns, 0)
        results = _pooled(op, xp, sample, count) | {"no_item": is_missing, "is_far": ~is_sane}
        checks = {
            "is_far": IndexCheck(site.label, 0, 0, FAR_REGION),
            "no_item": IndexCheck(site.label, 0, x.shape[0]),
        }
        _sample(site, image, results, site.plain_result().move_axis(1, -1), checks)


def _choose_item(image: _TracedImage, item: Traced) -> Traced:
    """Makes the image that of `item`, or else the first. Returns whether there is no such item."""
    xp, x = image.xp, image.view
    item, count = xp.astype(item, DType.int64), xp.number("items", x.shape[0], DType.int64)
    item = xp.where(item < 0, item + count, item)
    is_missing: Traced = (item < 0) | (item >= count)
    stride = xp.number("items.stride", x.strides[0], image.offsets)
    image.origin = xp.astype(xp.where(is_missing, 0, item), image.offsets) * stride
    return is_missing


def _pooled(op: RoiAlign, xp: RoutineRecorder, sample: Traced, count: Traced) -> dict[str, Traced]:
    """The results that take the mean or the largest of `count` samples, or 0 of none."""
    is_long_sum = op.mode == "avg" and not 0 < op.sampling_ratio**2 <= _SHORT_SUM
    dtype = DType.float64 if is_long_sum else sample.dtype
    total, term = xp.input("total", dtype), xp.astype(sample, dtype)
    is_mean = op.mode == "avg"
    value = total * xp.astype(1 / count, dtype) if is_mean else total
    return {
        "samples": xp.astype(count, DType.int64),
        "start": xp.constant(0 if is_mean else -math.inf, dtype),
        "total": total + term if is_mean else xp.maximum(total, term),
        "value": xp.where(count > 0, xp.astype(value, sample.dtype), 0),
    }


def sample_between_neighbours(op: IntegerBilinear, site: Site) -> None:
    (x,), result = site.operands, site.plain_result()
    dtype = op.sum_dtype(x.dtype)
    with recording() as xp:
        image = _TracedImage(xp, x)

        def load(axis: int, side: int, field: str, dtype: DType) -> Traced:
            shape = (result.shape[1], 1) if axis == 1 else (result.shape[2],)
            arguments = op, axis, x.shape[axis], side, field
            view = table(_of_neighbour, *arguments, shape=shape, dtype=dtype)
            return xp.load(f"{field}{axis}{side}", view)

        def neighbours(axis: int) -> list[tuple[Traced, Traced]]:
            indices = (load(axis, side, "indices", image.offsets) for side in (0, 1))
            offsets = [image.offset(axis - 1, each) for each in indices]
            return [(offsets[side], load(axis, side, "weights", dtype)) for side in (0, 1)]

        terms = [
            xp.astype(image.read(row + column), dtype) * row_share * column_share
            for column, column_share in neighbours(2)
            for row, row_share in neighbours(1)
        ]
        _sample(site, image, {"value": op.code_of_sum(xp, terms, x.dtype)}, result)


def _of_neighbour(op: IntegerBilinear, axis: int, size: int, side: int, field: str) -> np.ndarray:
    found: np.ndarray = getattr(op.neighbours(axis, size)[side], field)
    return found.ravel()


def _sample(
    site: Site,
    image: _TracedImage,
    results: Mapping[str, Traced],
    result: View,
    checks: Mapping[str, IndexCheck] = MappingProxyType({}),
) -> None:
    """`result` is [item, *place, channel]."""
    emitter, xp, x = site.emitter, image.xp, image.view
    between_items = x.strides[0] if image.origin is None else 0
    source = x.strided(result.shape, (between_items, *[0] * (result.ndim - 2), x.strides[-1]))
    arrays = {name: view.broadcast_to(result.shape[:-1]) for name, view in xp.arrays.items()}
    with suppress(NeedsCopyError):
        source, result, arrays = _with_one_axis_of_places(source, result, arrays)
    numbers = {}
    for name, check in checks.items():
        emitter.checks.append(check)
        numbers[name] = len(emitter.checks)
    routine = xp.routine({**image.taps, **results})
    emitter.add(
        SampleTask(source, routine, arrays, xp.numbers, result, numbers, emitter.fault_word)
    )


def _with_one_axis_of_places(
    source: View, result: View, arrays: Mapping[str, View]
) -> tuple[View, View, dict[str, View]]:
    items, *places, channels = result.shape
    points: Sequence[int] = (items, math.prod(places))
    flat = {name: view.reshape(points) for name, view in arrays.items()}
    return source.reshape((*points, channels)), result.reshape((*points, channels)), flat


LOWERINGS: Lowerings = {
    GridSample: [sample_at_grid],
    RoiAlign: [sample_in_regions],
    IntegerBilinear: [sample_between_neighbours],
}
