"""Sampling at given places."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ...framework import DType
from ...ops.warping import DeformConv, GridSample, RoiAlign, RoiMaxPool
from . import Call, Draw, Near, Sized, cases, oracle, sized, stored, summed
from ._window import entry, explicit_window, sized_window, window_places


def _eighths(draw: Draw, shape: Sequence[int], low: float, high: float) -> np.ndarray:
    """Multiples of 1/8. They are never rounded, so all libraries put a point in the same cell."""
    return stored(draw.uniform(shape, 8 * low, 8 * high, DType.int32) / 8, draw.dtype)


def _neighbours(places: np.ndarray, mode: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if mode == "nearest":
        yield np.rint(places).astype(int), np.ones(places.shape)
        return
    for step in (-1, 0, 1, 2) if mode == "cubic" else (0, 1):
        index = np.floor(places).astype(int) + step
        d = abs(places - index)
        near, far = np.polyval((1.25, -2.25, 0, 1), d), np.polyval((-0.75, 3.75, -6, 3), d)
        yield index, np.where(d <= 1, near, far) if mode == "cubic" else 1 - d


def _terms(images: Any, which: Any, point: Sequence[np.ndarray], op: Any) -> np.ndarray:
    """The weighted neighbours of points, as [neighbour, *points, channel].

    `images` is NCX. `which` of them a point lies in broadcasts with its coordinate on each axis.
    """

    def inside(index: np.ndarray, size: int) -> np.ndarray:
        beyond = (not op.align_corners) / 2
        while (
            op.padding_mode == "reflection"
            and size > 1
            and (index != index.clip(0, size - 1)).any()
        ):
            mirrored = 2 * np.where(index < 0, -beyond, size - 1 + beyond) - index
            index = np.where((index < 0) | (index >= size), mirrored.astype(int), index)
        return index if op.padding_mode == "zeros" else index.clip(0, size - 1)

    terms, sizes, pixels = [], images.shape[2:], np.moveaxis(images, 1, -1)
    for taps in product(*(_neighbours(places, op.mode) for places in point)):
        index, weight = [], np.ones(())
        for (wanted, share), size in zip(taps, sizes, strict=True):
            place = inside(wanted, size)
            index.append(place.clip(0, size - 1))
            weight = weight * share * (place == index[-1])
        terms.append(pixels[which, *index] * weight[..., None])
    return np.array(terms)


@oracle(GridSample)
def sample(op: GridSample, x: np.ndarray, grid: np.ndarray) -> Near:
    sizes = np.array(x.shape[2:])
    low, high = (0, sizes - 1) if op.align_corners else (-0.5, sizes - 0.5)
    points = low + (grid[..., ::-1] + 1) / 2 * (high - low)
    items = np.arange(len(grid)).reshape(-1, *(1,) * len(sizes))
    y = _terms(x, items, list(np.moveaxis(points, -1, 0)), op).sum(0)
    y = np.moveaxis(y, -1, 1)
    if x.dtype.kind == "f":
        return Near(y, 16, abs(x).max(initial=0))
    # Points at sixteenths make linear weights exact. Cubic ones round, and may cross a tie.
    doubt = 2.0 ** (DType.of(x.dtype).bits - 19) if op.mode == "cubic" else 0
    is_in_doubt = abs(y % 1 - 0.5) < doubt
    return Near(np.clip(np.rint(y), *DType.of(x.dtype).limits), 0, slack=is_in_doubt * 1.0)


@sized(GridSample)
def any_size(draw: Sized) -> Call:
    places = [draw.long("rows"), draw.long("columns")]
    shape = draw.sizes("batch", "channels", "height", "width")
    grid = _eighths(draw, (shape[0], *(n or draw.few(2, 5) for n in places), 2), -1.25, 1.25)
    grid[:, -1, -1] = 0.875 if max(shape[2:]) < 32 else 1  # at the far end of a long axis
    given = {"mode": "linear", "padding_mode": "border"} if draw.stretch.is_longest else {}
    return Call(draw.op(GridSample, **given), draw.weights(shape), grid)


@cases(GridSample, share=1.5)
def beyond_the_edges(draw: Draw) -> Call:
    rank, batch = draw.choice((2, 2, 1, 3)), draw.integer(1, 2)
    x = draw.weights((batch, draw.integer(1, 3), *draw.integers(rank, 1, 5)))
    grid = _eighths(draw, (batch, *draw.integers(rank, 1, 3), rank), -3, 3)
    return Call(draw.op(GridSample), x, grid)


@cases(GridSample, (DType.uint8, DType.int8, DType.uint16, DType.bool))
def integer_images(draw: Draw) -> Call:
    rank = draw.choice((2, 1))
    x = draw.weights((2, draw.integer(1, 3), *draw.integers(rank, 1, 5)))
    eighths = draw.uniform((2, *draw.integers(rank, 1, 6), rank), -12, 12, DType.int32)
    given = {"mode": "nearest"} if draw.dtype is DType.bool else {}
    return Call(draw.op(GridSample, **given), x, stored(eighths / 8, DType.float32))


@oracle(DeformConv)
def deform(
    op: DeformConv, x: Any, weight: Any, offset: Any, bias: Any = None, mask: Any = None
) -> Near:
    rank, (outputs, depth, *kernel) = x.ndim - 2, weight.shape
    batch, places, parts = len(x), offset.shape[2:], op.offset_groups
    images = x.reshape(batch * parts, -1, *x.shape[2:])
    offset = offset.reshape(batch * parts, -1, rank, *places)
    mask = np.ones(offset[:, :, 0].shape) if mask is None else mask.reshape(offset[:, :, 0].shape)
    which, *place = np.indices((batch * parts, *places), sparse=True)
    y = np.zeros((batch, op.groups, outputs // op.groups, math.prod(places)))
    for k, tap in enumerate(np.ndindex(*kernel)):
        point = [
            place[i] * entry(op.strides, i, 1)
            + tap[i] * entry(op.dilations, i, 1)
            - entry(op.pads_begin, i, 0)
            + offset[:, k, i]
            for i in range(rank)
        ]
        read = _terms(images, which, point, GridSample()).sum(0) * mask[:, k, ..., None]
        columns = np.moveaxis(read, -1, 1).reshape(batch, op.groups, depth, -1)
        y += weight[..., *tap].reshape(op.groups, -1, depth) @ columns
    y = y.reshape(batch, outputs, *places)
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


@sized(DeformConv)
def sized_deformation(draw: Sized) -> Call:
    many, parts = draw.long("groups"), draw.long("offset_groups")
    sizes, kernel, attributes = sized_window(draw, widest=1024)
    if draw.stretch.dimension in ("height", "width"):  # so that the offsets are as long as x
        attributes = {"strides": (), "dilations": (), "pads_begin": [k - 1 for k in kernel]}
        attributes["pads_end"] = ()
    batch, inputs, outputs = draw.sizes("batch", "inputs", "outputs")
    groups, places = many or 1, window_places(sizes, kernel, attributes)
    inputs, outputs = (1, 1) if many else (parts or inputs, outputs)
    low = 0 if inputs > 4096 else -1  # a deep sum of both signs would be lost in its tolerance
    taps = (parts or 1) * math.prod(kernel)
    return Call(
        DeformConv.of(groups=groups, offset_groups=parts or 1, **attributes),
        draw.uniform((batch, groups * inputs, *sizes), low, 1),
        draw.uniform((groups * outputs, inputs, *kernel), low, 1),
        _eighths(draw, (batch, taps * len(sizes), *places), -0.75, 0.75),
        draw.maybe(draw.weights((groups * outputs,))),
        draw.maybe(draw.uniform((batch, taps, *places), 0.25, 1)),
    )


@oracle(RoiAlign)
def align(op: RoiAlign, x: np.ndarray, regions: np.ndarray, items: np.ndarray) -> Near:
    y = np.zeros((len(regions), x.shape[1], op.height, op.width))
    bins, sizes = np.array(y.shape[2:]), x.shape[2:]
    for r, region in enumerate(regions):
        start, end = (region[at] * op.spatial_scale - op.half_pixel / 2 for at in ([1, 0], [3, 2]))
        side = (end - start if op.half_pixel else np.maximum(end - start, 1)) / bins
        counts = [op.sampling_ratio or max(math.ceil(each), 0) for each in side]
        if not all(counts):
            continue
        grid = np.indices((*counts, *bins), sparse=True)
        point = [start[i] + side[i] * (grid[2 + i] + (grid[i] + 0.5) / counts[i]) for i in (0, 1)]
        rows, columns = (
            (p >= -1 - 1e-9) & (p <= n + 1e-9) for p, n in zip(point, sizes, strict=True)
        )
        clipped = [p.clip(0, n - 1) for p, n in zip(point, sizes, strict=True)]
        read = _terms(x, items[r], clipped, GridSample(padding_mode="border"))
        read = read * (rows & columns)[..., None]
        pooled = read.max((0, 1, 2)) if op.mode == "max" else read.sum(0).mean((0, 1))
        y[r] = np.moveaxis(pooled, -1, 0)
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
            ends = (i * length // bins, math.ceil((i + 1) * length / bins))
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


def _sized_regions(draw: Sized, kind: type[Any]) -> Call:
    """Regions at the far end of the images. Bins are whole elements, so no rounding matters."""
    count = draw.long("regions", 256) or 2
    bins = [draw.long(name, 4096) or 2 for name in ("rows_of_bins", "columns_of_bins")]
    given = {"sampling_ratio": draw.long("samples", 256) or 0} if kind is RoiAlign else {}
    batch, channels, *sizes = draw.sizes("batch", "channels", "height", "width")
    sizes = [max(n, wanted * (max(sizes) < 4096)) for n, wanted in zip(sizes, bins, strict=True)]
    if max(sizes) > 128 and draw.dtype.bits < 32:
        draw.dtype = DType.float32  # a half type cannot hold such coordinates
    starts = np.array(sizes) - bins - draw.uniform((count, 2), 0, 1, DType.int32)
    starts[0] = np.subtract(sizes, bins)
    regions = np.concatenate([starts, starts + bins - (kind is RoiMaxPool)], 1)[:, [1, 0, 3, 2]]
    op = draw.op(kind, height=bins[0], width=bins[1], spatial_scale=1, **given)
    x, items = draw.weights((batch, channels, *sizes)), np.arange(-count, 0) % batch
    return Call(op, x, stored(regions, draw.dtype), items)


for _kind in (RoiAlign, RoiMaxPool):
    cases(_kind, share=0.5, name="regions")(partial(_draw_regions, kind=_kind))
    sized(_kind)(partial(_sized_regions, kind=_kind))
