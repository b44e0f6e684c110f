"""Max, min and average pooling."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops.pooling import AvgPool, MaxPool, MinPool
from . import FLOATS, Call, Data, Draw, Near, Sized, cases, edges, large, oracle, sized, summed
from ._window import (
    Track,
    draw_batch,
    draw_window,
    entry,
    laid_out,
    meetings,
    relaid,
    sized_window,
    track,
)


def pool_tracks(op: Any, x: np.ndarray) -> list[Track]:
    return [
        track(op, axis, size, entry(op.kernel, axis, 1), ceil=op.rounding_type == "ceil")
        for axis, size in enumerate(relaid(x, op.data_format, "NCX").shape[2:])
    ]


def combined(op: Any, x: np.ndarray, tracks: list[Track], combine: Any, start: Any) -> np.ndarray:
    """Each window's data, combined one tap after another."""
    x = relaid(x, op.data_format, "NCX")
    y = np.full((*x.shape[:2], *(each.windows for each in tracks)), start, x.dtype)
    for _, windows, places in meetings(tracks):
        y[windows] = combine(y[windows], x[places])
    return relaid(y, "NCX", op.data_format)


def window_counts(op: Any, x: np.ndarray) -> np.ndarray:
    """How many elements each window averages, found by pooling an array of ones."""
    tracks = pool_tracks(op, x)
    if not op.exclude_pad:
        tracks = [t._replace(size=t.before + t.size + t.after, before=0) for t in tracks]
    ones = np.ones(laid_out((1, 1, *(each.size for each in tracks)), "NCX", op.data_format), int)
    return combined(op, ones, tracks, np.add, 0)


@oracle(MaxPool)
def largest(op: MaxPool, x: np.ndarray) -> np.ndarray:
    lowest = -np.inf if x.dtype.kind == "f" else DType.of(x.dtype).limits[0]
    return combined(op, x, pool_tracks(op, x), np.maximum, lowest)


@oracle(MinPool)
def smallest(op: MinPool, x: np.ndarray) -> np.ndarray:
    highest = np.inf if x.dtype.kind == "f" else DType.of(x.dtype).limits[1]
    return combined(op, x, pool_tracks(op, x), np.minimum, highest)


@oracle(AvgPool)
def mean(op: AvgPool, x: np.ndarray) -> Near | np.ndarray:
    counts = window_counts(op, x)
    if x.dtype.kind in "iu":
        sums = combined(op, x.astype(np.int64), pool_tracks(op, x), np.add, 0)
        rounded = np.vectorize(lambda n, d: round(Fraction(int(n), int(d) or 1)), [np.int64])
        return np.asarray(rounded(sums, counts))
    sums, sizes = (combined(op, each, pool_tracks(op, x), np.add, 0) for each in (x, abs(x)))
    return summed(sums / counts, sizes / counts, counts)


def draw_pool(draw: Draw, kind: type[Any], *, plain: bool = False, **given: Any) -> Call:
    sizes, kernel, attributes = draw_window(draw, plain=plain)
    op = draw.op(kind, kernel=kernel, **attributes | given)
    shape = laid_out((draw_batch(draw), draw.length(), *sizes), "NCX", op.data_format)
    return Call(op, draw.array(shape) if kind in (MaxPool, MinPool) else draw.terms(shape))


def sized_pool(draw: Sized, kind: type[Any], *, widest: int) -> Call:
    sizes, kernel, attributes = sized_window(draw, widest=widest, pads_fit=True)
    channels, batch = draw.sizes("channels")[0], draw.long("batch") or draw.few(1, 1, 2)
    op = draw.op(kind, kernel=kernel, **attributes, auto_pad="none")
    return Call(op, draw.terms(laid_out((batch, channels, *sizes), "NCX", op.data_format)))


# The shape as NCX, and then the kernel, stride and padding.
_NETWORK_POOLS = {
    "resnet_stem": ((1, 64, 56, 56), 3, 2, 1),
    "vgg": ((2, 256, 14, 14), 2, 2, 0),
    "inception": ((1, 288, 17, 17), 3, 1, 1),
    "yolo_pyramid": ((1, 128, 20, 20), 13, 1, 6),
    "whole_image": ((2, 2048, 7, 7), 7, 1, 0),
    "squeeze_excite": ((1, 72, 28, 28), 28, 28, 0),
    "video": ((1, 32, 8, 14, 14), 2, 2, 0),
}


def _declare(kind: type[MaxPool | MinPool | AvgPool], dtypes: Sequence[DType] | Kind) -> None:
    @cases(kind, dtypes, share=2)
    def small(draw: Draw) -> Call:
        return draw_pool(draw, kind)

    @cases(kind, [DType.float32], share=0.25)
    def tiled(draw: Draw) -> Call:
        kernel, stride, pad = draw.choice([(3, 2, 1), (2, 2, 0), (3, 1, 1), (7, 1, 0)])
        window = {"kernel": kernel, "strides": stride, "pads_begin": pad, "pads_end": pad}
        op = draw.op(kind, **window, dilations=(), auto_pad="none")
        shape = (draw.integer(1, 2), draw.choice((64, 83)), *draw.choice([(7, 7), (28, 31)]))
        return Call(op, draw.terms(laid_out(shape, "NCX", op.data_format)))

    @sized(kind, dtypes, between=3, elements=100_000)
    def any_size(draw: Sized) -> Call:
        return sized_pool(draw, kind, widest=1024)

    @large(kind, _NETWORK_POOLS)
    def layer(draw: Sized, row: tuple[Any, ...]) -> Call:
        shape, kernel, stride, pad = row
        window = {"kernel": kernel, "strides": stride, "pads_begin": pad, "pads_end": pad}
        op = draw.op(kind, **window, dilations=(), auto_pad="none")
        return Call(op, draw.terms(laid_out(shape, "NCX", op.data_format)))

    @edges(kind)
    def fixed(data: Data) -> dict[str, Call]:
        counted: dict[str, Any] = {"exclude_pad": False} if kind is AvgPool else {}

        def call(kernel: int, pad: int, *sizes: int) -> Call:
            window = {"kernel": kernel, "strides": 2, "pads_begin": pad, "pads_end": pad}
            op = kind.of(**window, **counted, rounding_type="ceil")
            return Call(op, data.uniform((1, 2, *sizes), -9, -1))

        halve, x = kind(kernel=(2,), strides=(2,)), data.weights((1, 64, 28, 31))
        x[0, ::3, ::5, ::7] = np.nan
        return {
            "ceil_overhangs": call(3, 1, 6, 5),
            "ceil_starts_in_padding": call(2, 1, 5, 6),
            "nan_among_many": Call(halve, x),
            "no_batch": Call(halve, x[:0]),
        }


_declare(MaxPool, Kind.REAL | Kind.BOOL)
_declare(MinPool, Kind.REAL | Kind.BOOL)
_declare(AvgPool, (*FLOATS, DType.uint8, DType.float32, DType.int8, DType.uint16, DType.int32))
