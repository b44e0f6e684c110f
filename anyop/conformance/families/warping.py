"""Sampling at given places. The oracles go point by point."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from ...framework import DType
from ...ops.warping import DeformConv, GridSample, RoiAlign, RoiMaxPool
from . import Call, Draw, Near, cases, oracle, stored, summed
from ._window import entry, explicit_window


def _eighths(draw: Draw, shape: Sequence[int], low: float, high: float) -> np.ndarray:
    """Coordinates that no step rounds, so that every library puts a point in the same cell."""
    return stored(draw.uniform(shape, 8 * low, 8 * high, DType.int32) / 8, draw.dtype)


def _neighbours(place: float, mode: str) -> Iterator[tuple[int, float]]:
    if mode == "nearest":
        yield round(place), 1.0
        return
    for index in range(math.floor(place) - 1, math.floor(place) + 3):
        d = abs(place - index)
        if mode == "cubic":
            yield (
                index,
                float(np.polyval((1.25, -2.25, 0, 1) if d <= 1 else (-0.75, 3.75, -6, 3), d)),
            )
        elif 0 <= index - math.floor(place) <= 1:
            yield index, 1 - d


def _terms(image: Any, point: Sequence[float], op: Any) -> np.ndarray:
    """The weighted neighbours of a point of [channels, *sizes], as [neighbour, channel]."""

    def inside(index: int, size: int) -> int:
        while op.padding_mode == "reflection" and size > 1 and not 0 <= index < size:
            edge = (0 if index < 0 else size - 1) + (not op.align_corners) * np.sign(index) / 2
            index = int(2 * edge - index)
        return index if op.padding_mode == "zeros" else min(max(index, 0), size - 1)

    terms, sizes = [], image.shape[1:]
    for taps in product(*(_neighbours(place, op.mode) for place in point)):
        index = [inside(i, size) for (i, _), size in zip(taps, sizes, strict=True)]
        is_inside = all(0 <= i < size for i, size in zip(index, sizes, strict=True))
        value = image[:, *index] if is_inside else np.zeros(len(image))
        terms.append(value * math.prod(weight for _, weight in taps))
    return np.array(terms)


@oracle(GridSample)
def sample(op: GridSample, x: np.ndarray, grid: np.ndarray) -> Near:
    y, sizes = np.empty((*x.shape[:2], *grid.shape[1:-1])), np.array(x.shape[2:])
    low, high = (0, sizes - 1) if op.align_corners else (-0.5, sizes - 0.5)
    for item, *place in np.ndindex(grid.shape[:-1]):
        point = low + (grid[item, *place][::-1] + 1) / 2 * (high - low)
        y[item, :, *place] = _terms(x[item], point, op).sum(0)
    return Near(y, 16, abs(x).max(initial=0))


@cases(GridSample, share=1.5)
def beyond_the_edges(draw: Draw) -> Call:
    rank, batch = draw.choice((2, 2, 1, 3)), draw.integer(1, 2)
    x = draw.weights((batch, draw.integer(1, 3), *draw.integers(rank, 1, 5)))
    grid = _eighths(draw, (batch, *draw.integers(rank, 1, 3), rank), -3, 3)
    return Call(draw.op(GridSample), x, grid)


@oracle(DeformConv)
def deform(
    op: DeformConv, x: Any, weight: Any, offset: Any, bias: Any = None, mask: Any = None
) -> Near:
    rank, (outputs, depth, *kernel) = x.ndim - 2, weight.shape
    y = np.zeros((len(x), outputs, *offset.shape[2:]))
    for item, channel, *place in np.ndindex(*x.shape[:2], *y.shape[2:]):
        first = channel // depth * (outputs // op.groups)
        group = slice(first, first + outputs // op.groups)
        for k, tap in enumerate(np.ndindex(*kernel)):
            row = channel // (x.shape[1] // op.offset_groups) * math.prod(kernel) + k
            point = [
                place[i] * entry(op.strides, i, 1)
                + tap[i] * entry(op.dilations, i, 1)
                - entry(op.pads_begin, i, 0)
                + offset[item, row * rank + i, *place]
                for i in range(rank)
            ]
            read = _terms(x[item, channel, None], point, GridSample()).sum()
            read *= 1 if mask is None else mask[item, row, *place]
            y[item, group, *place] += read * weight[group, channel % depth, *tap]
    bias = np.zeros(outputs) if bias is None else bias
    sizes = abs(weight).reshape(outputs, -1).sum(1) * abs(x).max() + abs(bias)
    per_channel = (outputs, *(1,) * rank)
    return summed(y + bias.reshape(per_channel), sizes.reshape(per_channel), weight[0].size)


@cases(DeformConv)
def grouped(draw: Draw) -> Call:
    sizes, kernel, attributes, places = explicit_window(draw)
    batch, groups, offset_groups = draw.integers(3, 1, 2)
    taps = offset_groups * math.prod(kernel)
    return Call(
        DeformConv(groups=groups, offset_groups=offset_groups, **attributes),
        draw.weights((batch, 4, *sizes)),
        draw.weights((6, 4 // groups, *kernel)),
        _eighths(draw, (batch, taps * len(sizes), *places), -2, 2),
        draw.maybe(draw.weights((6,))),
        draw.maybe(draw.uniform((batch, taps, *places), 0, 1)),
    )


@oracle(RoiAlign)
def align(op: RoiAlign, x: np.ndarray, regions: np.ndarray, items: np.ndarray) -> Near:
    y = np.zeros((len(regions), x.shape[1], op.height, op.width))
    bins, sizes, border = (
        np.array(y.shape[2:]),
        np.array(x.shape[2:]),
        GridSample(padding_mode="border"),
    )
    for r, *cell in np.ndindex(len(regions), *bins):
        start, end = (
            regions[r, at] * op.spatial_scale - op.half_pixel / 2 for at in ([1, 0], [3, 2])
        )
        side = (end - start if op.half_pixel else np.maximum(end - start, 1)) / bins
        counts = np.array([op.sampling_ratio or max(math.ceil(each), 0) for each in side])
        read = []
        for at in np.ndindex(*counts):
            point = start + side * (cell + (np.array(at) + 0.5) / counts)
            is_near = (point >= -1 - 1e-9).all() and (point <= sizes + 1e-9).all()
            read.append(_terms(x[items[r]], point.clip(0, sizes - 1), border) * is_near)
        if read:
            y[r, :, *cell] = np.max(read, (0, 1)) if op.mode == "max" else np.sum(read, 1).mean(0)
    return Near(y, 64, abs(x).max())


@oracle(RoiMaxPool)
def largest_in_bins(op: RoiMaxPool, x: Any, regions: np.ndarray, items: np.ndarray) -> np.ndarray:
    y = np.zeros((len(regions), x.shape[1], op.height, op.width))
    for r, *cell in np.ndindex(len(regions), op.height, op.width):
        corners = [int(v + math.copysign(0.5, v)) for v in regions[r] * op.spatial_scale]
        spans = []
        for i, bins, first, last in zip(
            cell, y.shape[2:], corners[1::-1], corners[:1:-1], strict=True
        ):
            length = max(last - first + 1, 1)
            ends = (i * length // bins, -(-(i + 1) * length // bins))
            spans.append(slice(*(max(first + end, 0) for end in ends)))
        if (part := x[items[r], :, *spans]).size:
            y[r, :, *cell] = part.max((1, 2))
    return y


def _draw_regions(draw: Draw, kind: type[Any]) -> Call:
    bins = {name: draw.choice((1, 2, 4)) for name in ("height", "width")}
    op, count = draw.op(kind, spatial_scale=draw.choice((1, 0.5)), **bins), draw.choice((2, 1, 0))
    starts = _eighths(draw, (count, 2), -3, 5)
    regions = np.concatenate([starts, starts + _eighths(draw, (count, 2), 0, 7)], axis=1)
    x = draw.weights((2, draw.integer(1, 3), *draw.integers(2, 1, 8)))
    return Call(op, x, regions, draw.uniform((count,), 0, 1, DType.int64))


for _kind in (RoiAlign, RoiMaxPool):
    cases(_kind, share=0.5, name="regions")(lambda draw, kind=_kind: _draw_regions(draw, kind))
