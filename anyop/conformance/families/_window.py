"""The geometry of sliding windows for the oracles, and random windows for the cases.

The geometry is written here a second time on purpose, since an oracle shares no code with its op.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..sizes import LONGEST
from . import Draw, Sized

#: A transposed window refuses a stride that is out of all proportion to its data.
MOST_SPREAD = 4096


class Track(NamedTuple):
    """Along one axis, tap `k` of window `o` is at `o * stride + k * dilation - before`."""

    size: int
    windows: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int


def entry(values: Sequence[Any], axis: int, default: Any) -> Any:
    """One axis's entry of an attribute, which may have none, or one for all axes."""
    return values[axis % len(values)] if values else default


def leading_pad(op: Any, total: int) -> int:
    return math.floor(total / 2) if op.auto_pad == "same_upper" else math.ceil(total / 2)


def track(op: Any, axis: int, size: int, kernel: int, *, ceil: bool = False) -> Track:
    """The geometry of one axis. The windows are counted by listing where each one starts."""
    stride, dilation = entry(op.strides, axis, 1), entry(op.dilations, axis, 1)
    before, after = entry(op.pads_begin, axis, 0), entry(op.pads_end, axis, 0)
    span = dilation * (kernel - 1) + 1
    if op.auto_pad in ("same_upper", "same_lower"):
        starts = list(range(0, size, stride))
        total = max(starts[-1] + span - size, 0) if starts else 0
        before = leading_pad(op, total)
        return Track(size, len(starts), kernel, stride, dilation, before, total - before)
    end = size + after + (stride - 1 if ceil else 0)
    starts = [start for start in range(-before, end, stride) if start + span <= end]
    if ceil and starts[-1] >= size:
        starts.pop()
    return Track(size, len(starts), kernel, stride, dilation, before, after)


def meetings(tracks: Sequence[Track]) -> Iterator[tuple[Any, Any, Any]]:
    """For each tap: its index, the windows in which it reads data, and the elements that it reads.

    The last two are NumPy indices into the spatial axes of the output and of the input.
    """
    along_axes = [[_meeting(each, k) for k in range(each.kernel)] for each in tracks]
    for met in product(*along_axes):
        tap, windows, places = zip(*met, strict=True)
        yield tap, (..., *windows), (..., *places)


def _meeting(track: Track, tap: int) -> tuple[int, slice, slice]:
    at = np.arange(track.windows) * track.stride + tap * track.dilation - track.before
    inside = np.flatnonzero((at >= 0) & (at < track.size))
    if not inside.size:
        return tap, slice(0), slice(0)
    first, last = inside[0], inside[-1]
    return tap, slice(first, last + 1), slice(at[first], at[last] + 1, track.stride)


def relaid(x: np.ndarray, source: str, target: str) -> np.ndarray:
    """`x` in another format, such as from "NXC" to "NCX"."""
    return np.einsum(f"{source}->{target}".replace("X", "..."), x)  # type: ignore[no-any-return]


def laid_out(shape: Sequence[int], source: str, target: str) -> tuple[int, ...]:
    return relaid(np.broadcast_to(0, shape), source, target).shape


class Window(NamedTuple):
    """A drawn window, and an image that it fits."""

    sizes: tuple[int, ...]
    kernel: tuple[int, ...]
    attributes: dict[str, Any]  # strides, dilations, pads and auto_pad


def draw_window(draw: Draw, *, plain: bool = False) -> Window:
    """Any window over 1 to 3 axes. A `plain` one is two-dimensional and not dilated."""
    rank = 2 if plain else draw.choice((1, 2, 2, 2, 3))
    kernel = draw.integers(rank, 1, 3 if rank == 3 or plain else 4)
    dilations = draw.integers(rank, 1, 3) if not plain and draw.one_in(3) else ()
    auto_pad = draw.choice(("none", "none", "none", "same_upper", "same_lower", "valid"))
    begin, end = (
        tuple(draw.integer(0, k - 1) + 2 * draw.one_in(24) for k in kernel)
        if auto_pad == "none"
        else ()
        for _ in range(2)
    )
    sizes = []
    for axis, k in enumerate(kernel):
        span = entry(dilations, axis, 1) * (k - 1) + 1
        least = 1 if "same" in auto_pad else span - entry(begin, axis, 0) - entry(end, axis, 0)
        sizes.append(max(least, 1) + draw.integer(0, (18, 8, 3)[rank - 1]))
    strides = draw.choice(((), (2,), draw.integers(rank, 1, 3)))
    attributes = {"strides": strides, "dilations": dilations, "auto_pad": auto_pad}
    return Window(tuple(sizes), kernel, attributes | {"pads_begin": begin, "pads_end": end})


def draw_batch(draw: Draw) -> int:
    return draw.choice((1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 0))


def explicit_window(draw: Draw) -> tuple[Any, Any, dict[str, Any], tuple[int, ...]]:
    """Sizes, kernel, attributes without auto_pad, and the number of windows along each axis."""
    rank = draw.choice((2, 2, 1))
    kernel, strides, dilations = (draw.integers(rank, 1, 2) for _ in range(3))
    begin, end, places = (
        draw.integers(rank, 0, 1),
        draw.integers(rank, 0, 1),
        draw.integers(rank, 2, 3),
    )
    parts = zip(places, strides, kernel, dilations, begin, end, strict=True)
    sizes = tuple((n - 1) * s + (k - 1) * d + 1 - b - e for n, s, k, d, b, e in parts)
    if min(sizes) < 1:
        return explicit_window(draw) if draw.one_in(2) else ((1,), (1,), {}, (1,))
    attributes = {"strides": strides, "dilations": dilations, "pads_begin": begin, "pads_end": end}
    return sizes, kernel, attributes, places


def sized_window(
    draw: Sized, *, widest: int, pads_fit: bool = False, is_transposed: bool = False
) -> Window:
    """Draw a window whose image, kernel, stride, dilation or padding may be long on one axis.

    `widest` is the longest kernel. With `pads_fit` the kernel is made longer than the padding, so
    that every window of a pool meets data, unless the padding is very long.
    """
    height, width = draw.long("height"), draw.long("width")
    tall, wide = draw.long("window_height", widest), draw.long("window_width", widest)
    stride = draw.long("stride", MOST_SPREAD if is_transposed else LONGEST)
    dilation = draw.long("dilation")
    padding = draw.long("padding")
    rank = 2 if height or tall or draw.stretch.is_longest else draw.choice((2, 2, 2, 1))
    axis = 0 if height or tall else rank - 1 if width or wide else draw.integer(0, rank - 1)

    kernel = [draw.few(3, 3, 1, 2) for _ in range(rank)]
    places = [draw.few(7, 9, 4, 2) for _ in range(rank)]
    strides = [draw.choice((1, 1, 2)) for _ in range(rank)]
    dilations = [draw.choice((1, 1, 1, 1, 2)) for _ in range(rank)]
    if tall or wide:
        kernel = kernel if draw.stretch.length <= min(80, widest) else [1] * rank
        kernel[axis], dilations[axis] = draw.stretch.length, 1
    if stride:
        strides[axis], places[axis] = stride, 2
    if dilation:
        dilations[axis], kernel[axis] = dilation, 2
    # Pads are capped: in proportion to a long kernel, they would make the work quadratic.
    begin, end = ([min(draw.choice((k // 2, 0, k - 1)), 16) for k in kernel] for _ in range(2))
    if padding:
        begin[axis] = end[axis] = padding
        if pads_fit and padding <= 80:
            kernel[axis], dilations[axis] = padding + 1, 1
    # As many elements as the windows need, but enough for each of them to meet one.
    sizes = [
        max((n - 1) * s + (k - 1) * d + 1 - b - e, d + 2)
        for n, s, k, d, b, e in zip(places, strides, kernel, dilations, begin, end, strict=True)
    ]
    sizes[axis] = height or width or max(sizes[axis], tall or wide or (padding or 0) // 32)
    attributes = {"strides": strides, "dilations": dilations, "pads_begin": begin, "pads_end": end}
    return Window(tuple(sizes), tuple(kernel), attributes)


def window_places(
    sizes: Sequence[int], kernel: Sequence[int], attributes: dict[str, Any]
) -> list[int]:
    """The number of windows along each axis of a `sized_window`."""
    op = SimpleNamespace(**attributes, auto_pad="none")
    return [track(op, i, n, k).windows for i, (n, k) in enumerate(zip(sizes, kernel, strict=True))]
