"""When Winograd's filtering pays for a 3x3 convolution, and how its work is cut up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ....codegen.memory import allocate
from ....codegen.moves import offsets
from ....codegen.padding import padded
from ....codegen.tasks import LONGEST_PLAIN_SUM, ProductTask
from ....codegen.views import View
from ....framework import DType
from ....framework.lengths import ceil_div, fixed, larger, round_up, size_class, smaller
from ..emitter import LINE, Arguments, CpuEmitter
from ..kernels.minimal_filter import F2, F4, TAPS, MinimalFilter
from ..kernels.multiplying import Tile
from ..kernels.winograd import Winograd, short_rows
from ..native.target import Target, cache_share
from .windows import windows_of

# The cost model's constants, in cycles.
_PRODUCTS_PER_CYCLE = 2  # vector multiply-adds
_BYTES_PER_CYCLE = 8  # of weights that come from beyond the core's own cache
_CYCLES_PER_POINT = 4  # to transform one vector, in or out

_MANY_PLACES = 1024  # from here on the weights' traffic no longer counts
_FEW_WEIGHTS = 1 << 17  # so few that no choice costs much, however small the image


def choose_filter(emitter: CpuEmitter, task: ProductTask) -> MinimalFilter | None:
    """The filter that should beat direct convolution by the most, if any should."""
    weights = task.weights.values
    if not (emitter.allows_winograd and task.windows) or weights is None:
        return None
    slides, (groups, *_, channels, columns) = task.windows.slides, weights.shape
    is_plain = [(s.kernel, s.stride, s.dilation) for s in slides] == [(TAPS, 1, 1)] * 2
    if not (is_plain and groups == 1 and channels <= LONGEST_PLAIN_SUM):
        return None
    if task.head is not DType.float32 or task.windows.is_phase:
        return None
    lanes, lengths = emitter.target.lanes, task.epilogue.shape[:-1]
    inputs, outputs = ceil_div(channels, lanes), ceil_div(columns, lanes)
    # The choice changes bits, so it must follow from the size alone, though only roughly.
    free = math.prod(n for n in lengths if fixed(n) is None)
    if fixed(free) is None:
        free = _MANY_PLACES if weights.size <= _FEW_WEIGHTS else size_class(free, 4, _MANY_PLACES)

    def cycles(filter: MinimalFilter | None) -> float:
        side = filter.outputs if filter else 1
        tiles = free * math.prod(map(_count_tiles, lengths, (1, side, side)))
        points = filter.inputs**2 if filter else TAPS**2
        vectors = points * (inputs * lanes if filter else channels) * outputs
        products = max(tiles / _PRODUCTS_PER_CYCLE, lanes * 4 / _BYTES_PER_CYCLE) * vectors
        return products + (tiles * points * (inputs + outputs) * _CYCLES_PER_POINT if filter else 0)

    return min((None, F2, F4), key=cycles)


def _count_tiles(length: int, side: int) -> float:
    """Along one axis; for a free length, for each of its elements."""
    known = fixed(length)
    return 1 / side if known is None else ceil_div(known, side)


def convolve(emitter: CpuEmitter, task: ProductTask, filter: MinimalFilter) -> None:
    assert task.windows
    lanes, points, taps = emitter.target.lanes, filter.inputs**2, task.weights.at(0, 0)
    channels, columns = map(int, taps.shape[-2:])
    tile = _register_tile(emitter.target, columns)
    depth, width = round_up(channels, lanes), tile.vectors * lanes
    assert taps.values is not None
    transform = partial(_transformed, filter, taps.values, depth, width)
    weights: View = taps.derive((filter, depth, width), transform)

    whole = padded(emitter, task.source, task.windows.pads, task.windows.fill, taps.dtype)
    source = windows_of(whole, task.windows)
    _, _, _, line, pixel, _ = source.strides
    squares = _squares(emitter, filter.outputs, source.strides[0], line, pixel, task.epilogue.shape)
    tiles = squares["square.inputs"].size
    blocks, shares = _count_units(emitter.threads, tile, tiles, weights, points * (depth + width))
    granules = ceil_div(tiles, tile.rows)
    block = round_up(smaller(ceil_div(granules, blocks) * tile.rows, tiles), short_rows(tile))

    point = depth * block + LINE  # the extra line keeps the points in different cache sets
    products = points * point
    results = products + block * points * width
    size = results + filter.outputs**2 * width
    arguments: Arguments = {
        **squares,
        **{f"taps.{axis}": step for axis, step in zip("yxco", taps.strides, strict=True)},
        "taps": taps,
        "tiles": tiles,
        "granules": granules,
        "blocks": blocks,
        "shares": shares,
        "panels": weights.shape[0],
        "source": source,
        "source.line": line,
        "source.pixel": pixel,
        "weights": weights,
        "scratch": View.new((emitter.threads, size), DType.float32),
        "scratch.size": size,
        "scratch.inputs": 0,
        "scratch.products": products,
        "scratch.results": results,
        "channels": channels,
        "depth": depth,
        "columns": columns,
        "block": block,
        "point": point,
        "line": task.epilogue.shape[2],
        "prefetch": smaller(ceil_div(width, ceil_div(block, tile.rows)), LINE),
    }
    code = emitter.epilogue_code(task.epilogue, DType.float32, arguments)
    kernel = Winograd(filter, tile, taps.dtype, depth > channels, columns % width > 0, code)
    emitter.launch(kernel, arguments, blocks * shares, tiles * (weights.size // lanes))


def _register_tile(target: Target, columns: int) -> Tile:
    """Narrow, so that a point's weights stay in the first-level cache from one tile to the next."""
    if target.registers == 16:
        return Tile(4, 3) if columns % (3 * target.lanes) == 0 else Tile(6, 2)
    vectors = ceil_div(columns, target.lanes)
    return Tile(8, 2) if vectors % 2 == 0 else Tile(9, 3) if vectors % 3 == 0 else Tile(16, 1)


def _transformed(filter: MinimalFilter, weight: np.ndarray, depth: int, width: int) -> View:
    """In float64, so that each weight is rounded just once."""
    matrix = np.kron(filter.weights_matrix(), filter.weights_matrix())
    (channels, columns), by_channel = weight.shape[-2:], np.moveaxis(weight, -2, 0)
    packed = allocate((ceil_div(columns, width), len(matrix), depth, width), np.dtype("float32"))
    for panel, first in zip(packed, range(0, columns, width), strict=True):
        taps = np.zeros((depth, TAPS, TAPS, width))
        taps[:channels, ..., : columns - first] = by_channel[..., first : first + width]
        with np.errstate(all="ignore"):  # the kernel does a tile again if it is not finite
            # Many small products: one large one would leave BLAS's threads spinning beside ours.
            panel[...] = (matrix @ taps.reshape(depth, TAPS**2, width)).swapaxes(0, 1)
    return View.of(packed)


def _squares(
    emitter: CpuEmitter, side: int, item: int, line: int, pixel: int, shape: Sequence[int]
) -> dict[str, View]:
    """The tables that describe each tile of the image."""
    items, height, width, _ = shape
    each = partial(offsets, emitter, (items, ceil_div(height, side), ceil_div(width, side)))
    return {
        "square.inputs": each((item, side * line, side * pixel)),
        "square.rows": each((height * width, side * width, side)),
        "square.heights": each((0, -side, 0), start=height),
        "square.widths": each((0, 0, -side), start=width),
    }


def _count_units(
    threads: int, tile: Tile, tiles: int, weights: View, words_per_tile: int
) -> tuple[int, int]:
    """The blocks of tiles, and the shares into which each block's panels are divided.

    A block's scratch fits the cache. Weights that do not fit it are read anew for each block, which
    only a large block can hide; threads then share out the panels instead.
    """
    is_cached = weights.size * 4 <= cache_share()
    most = max(min(cache_share() // 2 // (4 * words_per_tile), 32), 16) if is_cached else 56
    granules = ceil_div(tiles, tile.rows)
    blocks = ceil_div(granules, max(most // tile.rows, 1))
    # Once there are as many blocks as threads, every thread gets the same number.
    has_enough = smaller(blocks // threads, 1)
    blocks = larger(blocks, has_enough * smaller(round_up(blocks, threads), granules))
    return blocks, smaller(ceil_div(threads, blocks), weights.shape[0])
