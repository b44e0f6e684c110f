"""The rarer windowed ops."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...framework import Kind
from ...ops.patches import ArgMaxPool, Col2Im, LpPool
from . import Call, Draw, Near, Sized, cases, oracle, sized, summed
from ._window import Track, entry, explicit_window, meetings, relaid, sized_window, window_places
from .pooling import combined, draw_pool, pool_tracks, sized_pool


@oracle(LpPool)
def norm(op: LpPool, x: np.ndarray) -> Near:
    y = combined(op, abs(x) ** op.p, pool_tracks(op, x), np.add, 0) ** (1 / op.p)
    taps = math.prod(each.kernel for each in pool_tracks(op, x))
    return Near(y, max(16, 4 + math.sqrt(taps)))


@cases(LpPool)
def norms(draw: Draw) -> Call:
    return draw_pool(draw, LpPool)


@sized(LpPool, elements=50_000)
def sized_norms(draw: Sized) -> Call:
    return sized_pool(draw, LpPool, widest=64)


@oracle(ArgMaxPool)
def place_of_largest(op: ArgMaxPool, x: np.ndarray) -> Near:
    tracks, x = pool_tracks(op, x), relaid(x, op.data_format, "NCX")
    within = np.arange(math.prod(x.shape[2:])).reshape(
        x.shape[2:], order="F" if op.column_major else "C"
    )
    offsets = np.add.outer(
        np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2]) * within.size, within
    )
    y = np.full((*x.shape[:2], *(each.windows for each in tracks)), -1)
    best = np.zeros(y.shape, x.dtype)
    for _, windows, places in meetings(tracks):
        old, new = best[windows], x[places]
        wins = (y[windows] < 0) | (new > old) | ((new != new) & (old == old))
        y[windows], best[windows] = (
            np.where(wins, offsets[places], y[windows]),
            np.where(wins, new, old),
        )
    y = relaid(y, "NCX", op.data_format)
    return Near(y, slack=np.where(y < 0, np.inf, 0))  # a window may meet nothing but padding


@cases(ArgMaxPool, Kind.REAL)
def winners(draw: Draw) -> Call:
    return draw_pool(draw, ArgMaxPool)


@sized(ArgMaxPool, Kind.REAL, elements=50_000)
def sized_winners(draw: Sized) -> Call:
    return sized_pool(draw, ArgMaxPool, widest=1024)


@oracle(Col2Im)
def overlay(op: Col2Im, x: Any) -> Near:
    tracks = []
    for i, (size, k) in enumerate(zip(op.sizes, op.kernel, strict=True)):
        stride, dilation = entry(op.strides, i, 1), entry(op.dilations, i, 1)
        before, after = entry(op.pads_begin, i, 0), entry(op.pads_end, i, 0)
        windows = len(range(0, before + size + after - (k - 1) * dilation, stride))
        tracks.append(Track(size, windows, k, stride, dilation, before, after))
    x = x.reshape(len(x), -1, *op.kernel, *(each.windows for each in tracks))
    y, magnitude = np.zeros((2, *x.shape[:2], *op.sizes), x.dtype)
    for tap, met, places in meetings(tracks):
        y[places] += x[:, :, *tap][met]
        magnitude[places] += abs(x[:, :, *tap][met])
    return summed(y, magnitude, math.prod(op.kernel))


@cases(Col2Im, share=0.5)
def overlapping(draw: Draw) -> Call:
    sizes, kernel, attributes, places = explicit_window(draw)
    shape = (draw.integer(1, 2), draw.integer(1, 3) * math.prod(kernel), math.prod(places))
    return Call(Col2Im(sizes=sizes, kernel=kernel, **attributes), draw.weights(shape))


@sized(Col2Im, Kind.REAL, elements=50_000)
def sized_overlay(draw: Sized) -> Call:
    sizes, kernel, attributes = sized_window(draw, widest=1024)
    batch, channels = draw.sizes("batch", "channels")
    places = math.prod(window_places(sizes, kernel, attributes))
    x = draw.weights((batch, channels * math.prod(kernel), places))
    return Call(Col2Im(sizes=sizes, kernel=kernel, **attributes), x)
