"""Matrix products: choosing the arithmetic and the tile, and cutting the work into units."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from ....codegen.emitter import DeclinedError, Launch
from ....codegen.epilogue import Epilogue
from ....codegen.moves import elementwise
from ....codegen.tasks import LONGEST_PLAIN_SUM, ProductTask
from ....codegen.views import View
from ....codegen.zero_points import corrected, plus
from ....framework import DType, Kind
from ....framework.lengths import (
    ceil_div,
    example,
    fixed,
    larger,
    smaller,
    surely_at_most,
    surely_equal,
)
from ..emitter import Arguments, CpuEmitter
from ..kernels.gemm import Gemm
from ..kernels.multiplying import (
    CHOICES,
    Arithmetic,
    Choice,
    FlippedQuads,
    SplitOctets,
    SplitQuads,
    Tile,
)
from ..kernels.one_row import OneRowGemm
from ..kernels.skipping import SkippingGemm
from ..kernels.split_bytes import SplitGemm
from ..native.target import Target, cache_share
from . import dots, winograd
from .packing import narrowest_dtype, packed
from .patches import is_mostly_padding, patches_of, unpadded_patches
from .splitting import share_of_extras, split

_FULLY_UNROLLED = 8  # words: the runs of an image's first layer are as short as this
#: For each vector of split bytes. With more, flipping signs is quicker, though it reads twice the
#: bytes, which is all that counts for a few rows.
_MOST_EXTRAS, _MOST_EXTRAS_OF_FEW_ROWS = 0.125, 0.75
_MOST_EXTRAS_OF_OCTETS = 0.125  # with more, quads are quicker
_PAGE_BYTES, _LINES_IN_A_SET = 4096, 8
_FEW_ROWS = 4  # that one tile can have
_MOST_STREAMS = 4  # of weights, for one row; more are no quicker
_MANY_ROWS = 64  # from which a product is bound by arithmetic, not by reading its weights
#: Tiles in a block of rows. Weights that outgrow the cache are read again for each block.
_BLOCK_OF_CACHED, _BLOCK_OF_COLD = 8, 48


def tile_product(emitter: CpuEmitter, task: ProductTask) -> None:
    direct = _choose_arithmetic(emitter.target, task, _MANY_ROWS).arithmetic
    with suppress(DeclinedError), emitter.attempt():
        dots.tile_few_columns(emitter, task)
        return
    if not is_mostly_padding(task) and (filter := winograd.choose_filter(emitter, task, direct)):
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
    if is_plain_array and dots.suits_few_rows(task.weights):
        return dots.few_rows_launch(emitter, task, rows)

    kind: type[Gemm] = Gemm
    arguments: Arguments = {}
    reads = choice.reads or task.source.dtype
    if is_mostly_padding(task):
        kind, (patches, arguments) = SkippingGemm, unpadded_patches(emitter, task, reads)
    else:
        patches = patches_of(emitter, task, reads)
    run_words = ceil_div(patches.run, arithmetic.elements)
    depth = patches.starts.size * run_words
    tile = tile or _choose_tile(target, arithmetic, columns, depth)
    width = tile.vectors * target.lanes
    panels = ceil_div(columns, width)
    arguments |= {
        "rows": rows,
        "columns": columns,
        "groups": groups,
        "panels": panels,
        "runs": patches.starts,
        "run.count": patches.starts.size,
        "run": run_words * arithmetic.elements,
        "depth": depth,
        "source.group": patches.group_stride,
    }
    reading: Any = "streamed" if few and few <= tile.rows else "cached"
    is_as_packed = task.weights.is_adjacent() and task.weights.dtype is arithmetic.stored
    if reading == "streamed" and is_plain_array and is_as_packed:
        reading, weights = "in place", task.weights
        arguments |= {"weights.panel": width, "weights.line": weights.strides[1]}
    else:
        weights = packed(emitter, patches.weights, patches.run, arithmetic, tile.vectors)
        arguments["weights.panel"] = weights.strides[1]
    arguments |= {"weights": weights, "weights.matrix": weights.strides[0]}

    granule = block or tile.rows
    granules = blocks = ceil_div(rows, granule)
    if not block:
        nbytes = weights.size // matrices * 4 * arithmetic.weight_parts
        is_cached = surely_at_most(nbytes, cache_share() // 2)
        blocks = count_blocks(emitter.threads, granules, matrices * panels, is_cached)
    arguments |= {"granule": granule, "granules": granules, "blocks": blocks}

    if isinstance(arithmetic, SplitQuads):
        kind = SplitGemm
        arguments |= split(weights, arithmetic, int(run_words), target.lanes)
    kernel = kind(
        arithmetic,
        tile if reading == "cached" else Tile(few, tile.vectors),
        reading,
        unroll=_choose_unrolling(run_words, patches.starts.size),
        is_ragged=not surely_equal(columns % width, 0),
        is_deep=arithmetic.word is DType.float32 and depth > LONGEST_PLAIN_SUM,
        prefetches_epilogue=_has_cold_residual(task.epilogue),
        source=emitter.row_starts("source", patches.source, task.source.ndim - 1, arguments),
        epilogue=emitter.epilogue_code(_made_up(emitter, task, arithmetic), task.head, arguments),
    )
    vectors = larger(rows, tile.rows) * matrices * ceil_div(columns, target.lanes)
    work = vectors * (depth + len(kernel.epilogue.formula))
    launch = Launch(kernel, arguments, matrices * blocks * panels, work)
    if kind is Gemm and few == 1 and not block and task.weights.values is not None:
        # The sums of further panels take the registers of the rows that the tile lacks.
        streams = min(_MOST_STREAMS, tile.rows, int(panels) // (2 * emitter.threads))
        return _in_streams(launch, streams, width) if streams > 1 else launch
    return launch


def _in_streams(launch: Launch, streams: int, width: int) -> Launch:
    """A product of one row, with each unit taking several panels of `width` columns."""
    old = cast("Mapping[str, int]", launch.arguments)
    panels, stride = ceil_div(old["panels"], streams), old["weights.panel"]
    kernel = replace(
        OneRowGemm(**vars(launch.kernel), streams=streams),
        tile=Tile(1, streams * launch.kernel.tile.vectors),
        is_ragged=old["columns"] % (streams * width) > 0,
    )
    new = {"panels": panels, "weights.panel": streams * stride, "weights.stream": stride}
    return Launch(kernel, {**old, **new}, launch.units // old["panels"] * panels, launch.work)


def _has_cold_residual(epilogue: Epilogue) -> bool:
    """Whether it reads floats that have left the cache. For codes, prefetching does not pay."""
    operands = (view.distinct for view in epilogue.operands if view.dtype.kind is Kind.FLOAT)
    return any(example(view.size) * view.dtype.bits // 8 > cache_share() for view in operands)


def _made_up(emitter: CpuEmitter, task: ProductTask, arithmetic: Arithmetic) -> Epilogue:
    """The task's epilogue, for sums as `arithmetic` takes them."""
    epilogue, weights = corrected(emitter, task, arithmetic.shift), task.weights
    if not isinstance(arithmetic, FlippedQuads):
        return epilogue
    shortfall = weights.derive("shortfall", lambda: arithmetic.shortfall(weights.constant))
    return plus(epilogue, View.of(shortfall.reshape(task.shape_of_columns)))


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
        if not (is_runnable and source in each.sources and stored in each.weights):
            continue
        arithmetic = each.arithmetic
        if not isinstance(arithmetic, SplitQuads) or _can_split(target, arithmetic, weights, rows):
            return each
    raise DeclinedError(f"a product of {source} has no kernel")


def _can_split(target: Target, arithmetic: SplitQuads, weights: View, rows: int) -> bool:
    most_extras = _MOST_EXTRAS_OF_FEW_ROWS if few_rows(rows) else _MOST_EXTRAS
    if isinstance(arithmetic, SplitOctets):
        if few_rows(rows) or weights.shape[-2] % 8:  # each run must be whole steps
            return False
        most_extras = _MOST_EXTRAS_OF_OCTETS
    return share_of_extras(weights, arithmetic, target.lanes) < most_extras


def _choose_tile(target: Target, arithmetic: Arithmetic, columns: int, depth: int) -> Tile:
    """The tile that wastes least. It changes no bit, so a free length is taken as a usual one."""
    columns, depth = fixed(columns) or 2 * target.lanes, fixed(depth) or 1

    def cost(tile: Tile) -> float:
        width, products = tile.vectors * target.lanes, tile.rows * tile.vectors
        spills_cache = depth * width * 4 > cache_share()
        loads = (tile.rows + tile.vectors) / products
        each_column = (1 + loads / 4) * max(loads, 1)  # more loads than products set the pace
        return ceil_div(columns, width) * width * each_column * (1.05 if spills_cache else 1)

    return min(tiles_for(target, arithmetic, depth), key=cost)


def tiles_for(target: Target, arithmetic: Arithmetic, depth: int) -> list[Tile]:
    """Rows that lie whole pages apart share one set of the first-level cache, which holds few."""
    tiles = arithmetic.tiles(target)
    if depth * arithmetic.word.bits % (8 * _PAGE_BYTES):
        return tiles
    return [tile._replace(rows=min(tile.rows, _LINES_IN_A_SET)) for tile in tiles]


def _choose_unrolling(run_words: int, runs: int) -> int:
    if (words := fixed(run_words)) is None:
        return 1
    return words if words <= _FULLY_UNROLLED and not surely_equal(runs, 1) else 2 - words % 2


def count_blocks(threads: int, tiles: int, panels: int, is_cached: bool) -> int:
    """Blocks of rows: enough for the cache, and for each thread to have two units."""
    blocks = ceil_div(tiles, _BLOCK_OF_CACHED if is_cached else _BLOCK_OF_COLD)
    return blocks if threads == 1 else larger(blocks, smaller(ceil_div(2 * threads, panels), tiles))
