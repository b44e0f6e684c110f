"""Matrix products: choosing the arithmetic and the tile, and cutting the work into units."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

from ....codegen.emitter import DeclinedError, Launch
from ....codegen.epilogue import Epilogue
from ....codegen.moves import copy, elementwise, offsets, with_adjacent_columns
from ....codegen.padding import padded
from ....codegen.tasks import LONGEST_PLAIN_SUM, ProductTask
from ....codegen.views import View
from ....codegen.zero_points import corrected
from ....framework import DType, Kind
from ....framework.lengths import ceil_div, fixed, larger, smaller, surely_at_most, surely_equal
from ..emitter import Arguments, CpuEmitter
from ..kernels.dots import Dots
from ..kernels.gemm import Gemm
from ..kernels.multiplying import CHOICES, Arithmetic, Choice, Tile
from ..native.target import Target, cache_share
from . import winograd
from .packing import narrowest_dtype, packed
from .windows import windows_of

_FULLY_UNROLLED = 8  # words: the runs of an image's first layer are as short as this
_FEW_CHANNELS = 4  # an image's: it is read where it lies, since a product takes any layout
_FEW_ROWS = 4  # that one tile can have
_MANY_ROWS = 64  # from which a product is bound by arithmetic, not by reading its weights
#: Tiles in a block of rows. Weights that outgrow the cache are read again for each block.
_BLOCK_OF_CACHED, _BLOCK_OF_COLD = 8, 48


class _Runs(NamedTuple):
    """How the depth of a row lies in memory."""

    starts: View
    length: int
    weights: View  # with their depth in that order


def tile_product(emitter: CpuEmitter, task: ProductTask) -> None:
    if filter := winograd.choose_filter(emitter, task):
        winograd.convolve(emitter, task, filter)
        return
    columns, epilogue = task.weights.shape[-1], task.epilogue
    if len(epilogue.chains) > 1 and surely_at_most(columns, emitter.target.lanes // 4):
        # So few columns would leave most of each vector empty throughout the formula.
        sums = Epilogue.to_new(epilogue.shape, task.head)
        emitter.launch(*product_launch(emitter, replace(task, epilogue=sums)))
        elementwise(emitter, sums.result, epilogue)
    else:
        emitter.launch(*product_launch(emitter, task))


def product_launch(
    emitter: CpuEmitter, task: ProductTask, block: int | None = None, tile: Tile | None = None
) -> Launch:
    """Units go by matrix, block of rows and panel. `block` fixes the rows in a block."""
    target, (matrices, *_, columns) = emitter.target, task.weights.shape
    groups = matrices if task.windows else 1
    rows = math.prod(task.epilogue.shape[:-1]) // (1 if task.windows else matrices)
    choice = _choose_arithmetic(target, task, rows)
    arithmetic, few = choice.arithmetic, few_rows(rows)
    is_plain_array = few and not task.windows and task.weights.values is None
    if is_plain_array and _suits_dots(task.weights):
        return _dots_launch(emitter, task, rows)

    patches, channel_stride = _patches(emitter, task, choice.reads or task.source.dtype)
    row_axes = task.source.ndim - 1
    runs = _in_runs(emitter, patches, row_axes, task.weights)
    run_words = ceil_div(runs.length, arithmetic.elements)
    depth = runs.starts.size * run_words
    tile = tile or _choose_tile(target, arithmetic, columns, depth)
    width = tile.vectors * target.lanes
    panels = ceil_div(columns, width)
    arguments: Arguments = {
        "rows": rows,
        "columns": columns,
        "groups": groups,
        "panels": panels,
        "runs": runs.starts,
        "run.count": runs.starts.size,
        "run": run_words * arithmetic.elements,
        "depth": depth,
        "source.group": patches.shape[-1] * channel_stride,
    }
    reading: Any = "streamed" if few and few <= tile.rows else "cached"
    is_as_packed = task.weights.is_adjacent() and task.weights.dtype is arithmetic.stored
    if reading == "streamed" and is_plain_array and is_as_packed:
        reading, weights = "in place", task.weights
        arguments |= {"weights.panel": width, "weights.line": weights.strides[1]}
    else:
        weights = packed(emitter, runs.weights, runs.length, arithmetic, tile.vectors)
        arguments["weights.panel"] = weights.strides[1]
    arguments |= {"weights": weights, "weights.matrix": weights.strides[0]}

    granule = block or tile.rows
    granules = blocks = ceil_div(rows, granule)
    if not block:
        is_cached = surely_at_most(weights.size // matrices * 4, cache_share() // 2)
        blocks = count_blocks(emitter.threads, granules, matrices * panels, is_cached)
    arguments |= {"granule": granule, "granules": granules, "blocks": blocks}

    kernel = Gemm(
        arithmetic,
        tile if reading == "cached" else Tile(few, tile.vectors),
        reading,
        unroll=_choose_unrolling(run_words, runs.starts.size),
        is_ragged=not surely_equal(columns % width, 0),
        is_deep=arithmetic.word is DType.float32 and depth > LONGEST_PLAIN_SUM,
        source=emitter.row_starts("source", patches, row_axes, arguments),
        epilogue=emitter.epilogue_code(
            corrected(emitter, task, arithmetic.shift), task.head, arguments
        ),
    )
    vectors = larger(rows, tile.rows) * matrices * ceil_div(columns, target.lanes)
    work = vectors * (depth + len(kernel.epilogue.formula))
    return Launch(kernel, arguments, matrices * blocks * panels, work)


def few_rows(rows: int) -> int:
    """`rows` if they are few for every size, as when a decoder makes one token; otherwise 0."""
    known = fixed(rows)
    return known if known and known <= _FEW_ROWS else 0


def _choose_arithmetic(target: Target, task: ProductTask, rows: int) -> Choice:
    source, weights = task.source.dtype, task.weights
    if task.head is DType.int32 and weights.values is None:
        raise DeclinedError("integer kernels need constant weights")
    # Unpacking takes a little of the time of arithmetic, so it pays only where memory is the limit.
    is_cold = not surely_at_most(weights.size * 4, cache_share() // 2)
    may_wait = is_cold and not task.windows and not surely_at_most(_MANY_ROWS, rows)
    stored = narrowest_dtype(weights) if may_wait else weights.dtype
    for each in CHOICES:
        is_runnable = not each.instruction or target.has(each.instruction)
        if is_runnable and source in each.sources and stored in each.weights:
            return each
    raise DeclinedError(f"a product of {source} has no kernel")


def _patches(emitter: CpuEmitter, task: ProductTask, dtype: DType) -> tuple[View, int]:
    """The source as [*row, *depth], with one group's channels; and the stride of all channels."""
    x, depth, windows = task.source, task.weights.shape[-2], task.windows
    if not windows:
        stored = x.distinct if surely_equal(x.distinct.shape[-1], depth) else x
        stored = padded(emitter, stored, [(0, 0)] * x.ndim, stored, dtype)
        return _readable_in_words(emitter, stored).broadcast_to(x.shape), 1
    any_order = surely_at_most(depth, _FEW_CHANNELS)
    whole = padded(emitter, x, windows.pads, windows.fill, dtype, any_order=any_order)
    whole = _readable_in_words(emitter, whole)
    return windows_of(whole, windows).narrow(-1, 0, depth), whole.strides[-1]


def _readable_in_words(emitter: CpuEmitter, x: View) -> View:
    """A run of codes may end inside a word, so `x` needs slack, which only the arena can give."""
    if x.dtype.kind is Kind.FLOAT:
        return x
    if not x.buffer.is_in_arena:
        x = emitter.once(("in arena", x.key), lambda: copy(emitter, x, View.new(x.shape, x.dtype)))
    x.buffer.slack = 4
    return x


def _in_runs(emitter: CpuEmitter, patches: View, row_axes: int, weights: View) -> _Runs:
    order = patches.memory_order(range(row_axes, patches.ndim))
    outer, length = [axis for axis in order if not surely_equal(patches.shape[axis], 1)], 1
    while outer and surely_equal(patches.strides[outer[-1]], length):
        length *= patches.shape[outer.pop()]
    shape, strides = ([each[axis] for axis in outer] for each in (patches.shape, patches.strides))
    ordered = weights.transpose((0, *(axis - row_axes + 1 for axis in order), weights.ndim - 1))
    return _Runs(offsets(emitter, shape, strides), length, ordered)


def _choose_tile(target: Target, arithmetic: Arithmetic, columns: int, depth: int) -> Tile:
    """The tile that wastes least. It changes no bit, so a free length is taken as a usual one."""
    columns, depth = fixed(columns) or 2 * target.lanes, fixed(depth) or 1

    def cost(tile: Tile) -> float:
        width, products = tile.vectors * target.lanes, tile.rows * tile.vectors
        spills_cache = depth * width * 4 > cache_share()
        loads = (tile.rows + tile.vectors) / products
        return ceil_div(columns, width) * width * (1 + loads / 4) * (1.1 if spills_cache else 1)

    return min(arithmetic.tiles(target), key=cost)


def _choose_unrolling(run_words: int, runs: int) -> int:
    if (words := fixed(run_words)) is None:
        return 1
    return words if words <= _FULLY_UNROLLED and not surely_equal(runs, 1) else 2 - words % 2


def count_blocks(threads: int, tiles: int, panels: int, is_cached: bool) -> int:
    """Blocks of rows: enough for the cache, and for each thread to have two units."""
    blocks = ceil_div(tiles, _BLOCK_OF_CACHED if is_cached else _BLOCK_OF_COLD)
    return blocks if threads == 1 else larger(blocks, smaller(ceil_div(2 * threads, panels), tiles))


def _suits_dots(weights: View) -> bool:
    depth = weights.shape[1]
    return surely_equal(weights.strides[1], 1) and surely_at_most(depth, LONGEST_PLAIN_SUM)


def _dots_launch(emitter: CpuEmitter, task: ProductTask, rows: int) -> Launch:
    weights, lanes = task.weights, emitter.target.lanes
    matrices, depth, columns = weights.shape
    vectors = ceil_div(columns, lanes)
    arguments: Arguments = {
        "rows": rows,
        "columns": columns,
        "vectors": vectors,
        "depth": depth,
        "weights": weights,
        "weights.matrix": weights.strides[0],
        "weights.column": weights.strides[2],
    }
    x = with_adjacent_columns(emitter, task.source)
    kernel = Dots(
        weights.dtype,
        has_ragged_depth=not surely_equal(depth % lanes, 0),
        source=emitter.row_starts("source", x, x.ndim - 1, arguments),
        epilogue=emitter.epilogue_code(task.epilogue, task.head, arguments),
    )
    return Launch(
        kernel, arguments, matrices * vectors, 4 * matrices * vectors * rows * (depth + 16)
    )
