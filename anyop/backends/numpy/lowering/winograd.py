"""When Winograd's filtering pays for a 3x3 convolution, and how its work is cut up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ....codegen.schedule import Pads
from ....codegen.tail import Tail
from ....codegen.views import View, allocate
from ....framework import DType
from ....ops.convolution import Convolution
from ....ops.support.window import Slide
from ..kernels.gemm import Tile
from ..kernels.minimal_filter import F2, F4, TAPS, MinimalFilter
from ..kernels.winograd import Block, Square, Winograd, short_rows
from ..native.target import Target, cache_share
from ..schedule import Arguments, CpuSchedule

# The cost model's constants, in cycles.
_PRODUCTS_PER_CYCLE = 2  # vector multiply-adds
_BYTES_PER_CYCLE = 8  # of weights that come from beyond the core's own cache
_CYCLES_PER_POINT = 4  # to transform one vector, in or out
_LINE = 16  # words


def choose_filter(
    schedule: CpuSchedule,
    op: Convolution,
    shape: Sequence[int],
    weight: View,
    slides: Sequence[Slide],
) -> MinimalFilter | None:
    """The filter that should beat direct convolution by the most, if any should."""
    is_plain = all((s.kernel, s.stride, s.dilation) == (TAPS, 1, 1) for s in slides)
    if not (schedule.allows_winograd and is_plain and len(slides) == 2 and op.groups == 1):
        return None
    if weight.values is None or weight.dtype is not DType.float32:
        return None
    lanes, channels = schedule.target.lanes, shape[-1]
    inputs, outputs = -(-channels // lanes), -(-weight.array.size // (TAPS**2 * channels * lanes))

    def cycles(filter: MinimalFilter | None) -> float:
        side = filter.outputs if filter else 1
        tiles = shape[0] * math.prod(-(-slide.places // side) for slide in slides)
        points = filter.inputs**2 if filter else TAPS**2
        vectors = points * (inputs * lanes if filter else channels) * outputs
        products = max(tiles / _PRODUCTS_PER_CYCLE, lanes * 4 / _BYTES_PER_CYCLE) * vectors
        return products + (tiles * points * (inputs + outputs) * _CYCLES_PER_POINT if filter else 0)

    return min((None, F2, F4), key=cycles)


def pads_for(filter: MinimalFilter, slides: Sequence[Slide]) -> Pads:
    """Enough for whole tiles."""
    return [(0, 0), *((s.before, s.reach + -s.places % filter.outputs) for s in slides), (0, 0)]


def convolve(
    schedule: CpuSchedule, filter: MinimalFilter, whole: View, weight: View, tail: Tail
) -> None:
    """`whole` is the padded NXC input, and `weight` is XIO."""
    lanes, points = schedule.target.lanes, filter.inputs**2
    channels, columns = weight.shape[-2:]
    tile = _register_tile(schedule.target, columns)
    depth, width = channels + -channels % lanes, tile.vectors * lanes
    pack = partial(_transformed, filter, weight.array, depth, width)
    weights: View = weight.derive((filter, depth, width), pack)

    squares = _squares(filter, whole, tail.result.shape)
    blocks = _blocks(schedule, tile, len(squares), weights, 4 * points * (depth + width))
    block = int(blocks[:, Block.TILES].max())
    block += -block % short_rows(tile)
    point = depth * block + _LINE  # the extra line keeps the points in different cache sets
    products = points * point
    results = products + block * points * width
    size = results + filter.outputs**2 * width
    arguments: Arguments = {
        "blocks": View.of(blocks),
        "squares": View.of(squares),
        "source": whole,
        "source.line": whole.strides[1],
        "source.pixel": whole.strides[2],
        "weights": weights,
        "scratch": View.new((schedule.threads, size), DType.float32),
        "scratch.size": size,
        "scratch.inputs": 0,
        "scratch.products": products,
        "scratch.results": results,
        "channels": channels,
        "depth": depth,
        "columns": columns,
        "block": block,
        "point": point,
        "line": tail.result.shape[2],
        "prefetch": min(-(-width // -(-block // tile.rows)), _LINE),
    }
    epilogue = schedule.epilogue(tail, DType.float32, arguments)
    kernel = Winograd(filter, tile, depth > channels, columns % width > 0, epilogue)
    schedule.launch(kernel, arguments, len(blocks), len(squares) * weights.array.size / lanes)


def _register_tile(target: Target, columns: int) -> Tile:
    """Narrow, so that a point's weights stay in the first-level cache from one tile to the next."""
    if target.registers == 16:
        return Tile(4, 3) if columns % (3 * target.lanes) == 0 else Tile(6, 2)
    vectors = -(-columns // target.lanes)
    return Tile(8, 2) if vectors % 2 == 0 else Tile(9, 3) if vectors % 3 == 0 else Tile(16, 1)


def _transformed(filter: MinimalFilter, weight: np.ndarray, depth: int, width: int) -> View:
    """In float64, so that each weight is rounded just once."""
    matrix = np.kron(filter.weights_matrix(), filter.weights_matrix())
    (channels, columns), by_channel = weight.shape[-2:], np.moveaxis(weight, -2, 0)
    packed = allocate((-(-columns // width), len(matrix), depth, width), weight.dtype)
    for panel, first in zip(packed, range(0, columns, width), strict=True):
        taps = np.zeros((depth, TAPS, TAPS, width))
        taps[:channels, ..., : columns - first] = by_channel[..., first : first + width]
        # Many small products: one large one would leave BLAS's threads spinning beside ours.
        panel[...] = (matrix @ taps.reshape(depth, TAPS**2, width)).swapaxes(0, 1)
    return View.of(packed)


def _squares(filter: MinimalFilter, whole: View, shape: tuple[int, ...]) -> np.ndarray:
    (batch, height, width, _), side = shape, filter.outputs
    item, y, x = np.ix_(range(batch), range(0, height, side), range(0, width, side))
    table = np.empty((item.size, y.size, x.size, len(Square)), np.int64)
    table[..., Square.INPUT] = item * whole.strides[0] + y * whole.strides[1] + x * whole.strides[2]
    table[..., Square.ROW] = (item * height + y) * width + x
    table[..., Square.HEIGHT] = np.minimum(height - y, side)
    table[..., Square.WIDTH] = np.minimum(width - x, side)
    return table.reshape(-1, len(Square))


def _blocks(
    schedule: CpuSchedule, tile: Tile, tiles: int, weights: View, bytes_per_tile: int
) -> np.ndarray:
    """Blocks whose scratch fits the cache. Weights that do not fit it are read anew for each block,
    which only a large block can hide; threads then share out the panels instead."""
    is_cached = weights.array.nbytes <= cache_share()
    most = max(min(cache_share() // 2 // bytes_per_tile, 32), 16) if is_cached else 56
    step = tile.rows
    groups = -(-tiles // step)
    count = -(-groups // max(most // step, 1))
    if count >= schedule.threads:
        count = min(count + -count % schedule.threads, groups)
    panels = weights.shape[0]
    shares = min(-(-schedule.threads // count), panels)
    firsts = np.minimum(np.arange(count + 1) * groups // count * step, tiles)
    edges = np.arange(shares + 1) * panels // shares
    table = np.empty((count, shares, len(Block)), np.int64)
    table[..., Block.FIRST_TILE], table[..., Block.TILES] = (
        firsts[:-1, None],
        np.diff(firsts)[:, None],
    )
    table[..., Block.FIRST_PANEL], table[..., Block.END_PANEL] = edges[:-1], edges[1:]
    return table.reshape(-1, len(Block))
