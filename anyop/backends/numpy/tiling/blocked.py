"""Products with block-quantised weights: packing the codes, and choosing how to multiply them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ....codegen.emitter import DeclinedError
from ....codegen.moves import copy
from ....codegen.padding import padded
from ....codegen.tasks import LONGEST_PLAIN_SUM, BlockProductTask
from ....codegen.views import View
from ....framework import DType
from ....framework.lengths import ceil_div, larger
from ....framework.memory import allocate
from ..emitter import Arguments, CpuEmitter
from ..kernels.blocked import (
    VECTORS,
    BlockFormat,
    BytesByBlocks,
    FewRowsByBlocks,
    ManyRowsByBlocks,
    RoundToBytes,
    words_of_bytes,
)
from ..kernels.multiplying import Arithmetic, Tile
from ..native.target import Target
from .products import count_blocks, few_rows, tiles_for

_LONGEST_ROUNDED_BLOCK = 256  # its sums of bytes are exact in float32
_LONGEST_SUM_IN_REGISTERS = 8 * LONGEST_PLAIN_SUM
_PANELS_AT_ONCE = 64  # in packing, whose temporary arrays should stay small


def tile_block_product(emitter: CpuEmitter, task: BlockProductTask) -> None:
    target, columns, width = emitter.target, task.epilogue.shape[-1], VECTORS * emitter.target.lanes
    format = BlockFormat(task.bits, task.block_size, task.scales.dtype, bool(task.zero_points))
    if task.block_size % format.codes_per_word or format.scales is DType.float64:
        raise DeclinedError("its blocks are not whole words, or its scales are float64")
    codes = _packed(task, format, width)
    panels, blocks, _ = codes.shape
    rows, depth = math.prod(task.epilogue.shape[:-1]), blocks * task.block_size
    arguments: Arguments = {"codes": codes, "codes.blocks": blocks, "depth": depth}

    kind: Any
    tile = tiles_for(target, Arithmetic(), depth)[VECTORS - 1]
    source = _whole_blocks(emitter, task, depth)
    if task.may_round_source and _multiplies_bytes(target, format):
        kind, source = BytesByBlocks, _rounded_to_bytes(emitter, source, task.block_size)
        tile = Tile(4 if target.registers > 16 else 2, VECTORS)  # it has two sets of sums
    elif 0 < few_rows(rows) <= tile.rows // 2 + 1 and depth <= _LONGEST_SUM_IN_REGISTERS:
        kind, source = FewRowsByBlocks, _as_floats(emitter, source)
    else:
        kind, source = ManyRowsByBlocks, _as_floats(emitter, source)
        arguments["weights"] = View.new((emitter.threads, depth, width), DType.float32)
        arguments |= {"runs": View.number(0, DType.int64), "run.count": 1, "run": depth}
    is_one_tile = kind is not ManyRowsByBlocks and 0 < few_rows(rows) <= tile.rows
    granules = ceil_div(rows, tile.rows)
    row_blocks = count_blocks(emitter.threads, granules, panels, is_cached=False)
    arguments |= {"rows": rows, "columns": columns, "panels": panels, "groups": 1}
    arguments |= {"granule": tile.rows, "granules": granules, "blocks": row_blocks}
    arguments |= {"weights.matrix": 0, "weights.panel": codes.strides[0], "source.group": 0}
    kernel = kind(
        Arithmetic(),
        tile._replace(rows=few_rows(rows)) if is_one_tile else tile,
        "streamed" if is_one_tile else "cached",
        unroll=2,
        is_ragged=columns % width > 0,
        is_deep=depth > LONGEST_PLAIN_SUM,
        prefetches_epilogue=False,
        source=emitter.row_starts("source", source, source.ndim - 1, arguments),
        epilogue=emitter.epilogue_code(task.epilogue, DType.float32, arguments),
        format=format,
    )
    work = larger(rows, 2) * panels * VECTORS * depth
    emitter.launch(kernel, arguments, row_blocks * panels, work)


def _multiplies_bytes(target: Target, format: BlockFormat) -> bool:
    """Codes of up to 4 bits are the same signed or unsigned, and too small to saturate a pair."""
    if format.block_size % 16 or format.block_size > _LONGEST_ROUNDED_BLOCK:
        return False
    return target.dot_bytes == "vpdpbusd" or (format.bits <= 4 and bool(target.dot_bytes))


def _whole_blocks(emitter: CpuEmitter, task: BlockProductTask, depth: int) -> View:
    """The source, with zeros up to the end of its last block."""
    x = task.source
    if x.shape[-1] == depth:
        return x
    whole = View.new((*x.shape[:-1], depth), DType.float32)
    copy(emitter, x, whole.narrow(-1, 0, x.shape[-1]))
    copy(emitter, View.number(0, whole.dtype), whole.narrow(-1, x.shape[-1], depth - x.shape[-1]))
    return whole


def _as_floats(emitter: CpuEmitter, x: View) -> View:
    return padded(emitter, x, [(0, 0)] * x.ndim, x, DType.float32)


def _rounded_to_bytes(emitter: CpuEmitter, x: View, block_size: int) -> View:
    """Products that have the same source share this."""

    def make() -> View:
        blocks = x.shape[-1] // block_size
        words = View.new((*x.shape[:-1], blocks * words_of_bytes(block_size)), DType.int32)
        arguments: Arguments = {"bytes": words, "blocks": blocks}
        kernel = RoundToBytes(block_size, emitter.access("source", x, arguments))
        emitter.launch(kernel, arguments, x.size // block_size, x.size)
        return words

    return emitter.once(("bytes", x.key, block_size), make)


def _packed(task: BlockProductTask, format: BlockFormat, width: int) -> View:
    """The records as [panel, block, word]."""
    numbers = [task.scales, *filter(None, [task.zero_points])]
    if any(view.values is None for view in (task.codes, *numbers)):
        raise DeclinedError("its kernel needs constant weights")

    def make() -> View:
        (columns, blocks), step = task.scales.shape, _PANELS_AT_ONCE * width
        shape = ceil_div(columns, width), blocks, format.record_words(width)
        panels = allocate(shape, np.dtype(np.int32))
        for first in range(0, columns, step):
            parts = (view.constant[first : first + step] for view in (task.codes, *numbers))
            panels[first // width :][:_PANELS_AT_ONCE] = _records(format, width, *parts)
        return View.of(panels)

    packed: View = task.codes.derive((format, width, *(view.key for view in numbers)), make)
    return packed


def _records(
    format: BlockFormat, width: int, codes: np.ndarray, *numbers: np.ndarray
) -> np.ndarray:
    """The panels of some columns. `codes` are bytes as in a file, with neighbours in each."""
    columns, blocks = numbers[0].shape
    by_word = np.ascontiguousarray(codes).view("<u4")
    words = np.zeros_like(by_word)
    for k in range(format.codes_per_word):
        quad, byte = divmod(k, 4)
        words |= (by_word >> k * format.bits & 2**format.bits - 1) << 8 * byte + quad * format.bits

    def as_lines(x: np.ndarray) -> np.ndarray:
        """[column, block * line] as [panel, block, word]."""
        x = np.pad(x, ((0, -columns % width), (0, 0))).reshape(ceil_div(columns, width), width, -1)
        return np.ascontiguousarray(x.swapaxes(1, 2)).reshape(len(x), blocks, -1).view(np.int32)

    lines = [words, *(each.astype(format.scales.numpy) for each in numbers)]
    return np.concatenate(list(map(as_lines, lines)), axis=-1)
