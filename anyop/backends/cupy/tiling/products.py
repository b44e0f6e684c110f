"""The implicit GEMM: which arithmetic, which tile, and in how many parts of the depth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....codegen.emitter import DeclinedError
from ....codegen.epilogue import Epilogue
from ....codegen.moves import copy, dense, reshaped
from ....codegen.tasks import (
    LONGEST_PLAIN_SUM,
    AttentionTask,
    BlockProductTask,
    ProductTask,
    Windows,
    reduction_along_rows,
)
from ....codegen.views import View
from ....codegen.zero_points import corrected
from ....framework import DType
from ....framework.lengths import ceil_div, round_up, size_class, smaller, surely_equal
from ....ops.support.window import Slide
from ..emitter import CudaEmitter, with_flat_rows
from ..kernels.arguments import Argument, integer, is_packed, lanes_for, size, tensor, windows
from ..kernels.formulas import c_type
from .rows import tile_rows
from .windows import coalesced, laid_out

_SLAB = 16  # words of depth, as in gemm.cuh
_SHORTEST_PART = 8 * _SLAB
_MOST_PARTS = 32
_QUAD = 4  # codes in a word
_LARGEST_CLASS = 1 << 16  # of a free length; from here on any tile keeps the device busy
#: Multiplications from which cuBLAS should repay the split of a CUDA graph and an epilogue's pass.
_CUBLAS_WORK = 1 << 30


class Arithmetic(NamedTuple):
    """When a struct of gemm.cuh applies."""

    sources: tuple[DType, ...]
    product: str
    elements: int = 1  # of depth in a word. More than one need constant int8 weights.
    shift: int = 0  # what is added to each code of the source


#: The first that applies is taken.
ARITHMETIC = (
    Arithmetic((DType.int8,), "Quads<0x0>", _QUAD),
    Arithmetic((DType.uint8,), "Quads<0x80808080>", _QUAD, shift=-128),
    Arithmetic(
        (DType.int8, DType.uint8, DType.int16, DType.float16, DType.float32), "Scalars<Head>"
    ),
)


def tile_product(emitter: CudaEmitter, task: ProductTask) -> None:
    is_real_matmul = task.head is DType.float32 and not task.windows
    if is_real_matmul and task.epilogue.result.size * task.weights.shape[1] >= _CUBLAS_WORK:
        raise DeclinedError("so large a product is left to cuBLAS")
    _multiply(emitter, task)


def tile_attention(emitter: CudaEmitter, task: AttentionTask) -> None:
    _multiply(emitter, task.scores)
    tile_rows(emitter, task.softmax)
    _multiply(emitter, task.mix)


def tile_block_product(emitter: CudaEmitter, task: BlockProductTask) -> None:
    """The source is never rounded, even where it may be."""
    if task.source.dtype.carrier is not DType.float32:
        raise DeclinedError(f"a product of {task.source.dtype} has no kernel")
    usual = View.number(2 ** (task.bits - 1), DType.uint8)
    codes, scales = (dense(emitter, view.transpose((1, 0))) for view in (task.codes, task.scales))
    zero_points = dense(emitter, task.zero_points.transpose((1, 0))) if task.zero_points else usual
    depth, columns = task.source.shape[-1], codes.shape[1]
    weights = Argument(
        f"BlockWeights<{task.bits}, {c_type(scales.dtype)}, {c_type(zero_points.dtype)}>",
        [codes, scales, zero_points],
        [*size(task.block_size).integers, columns, *zero_points.broadcast_to(scales.shape).strides],
    )
    x, (slides, fill, *_) = _as_windows(emitter, task.source, 1)
    operands = coalesced(emitter, x), slides, fill, weights, (1, depth, columns)
    _launch(emitter, *operands, "Scalars<Head>", DType.float32, task.epilogue)


def _multiply(emitter: CudaEmitter, task: ProductTask) -> None:
    arithmetic, weights = _choose_arithmetic(task), task.weights
    (matrices, *_, columns), depth = weights.shape, math.prod(weights.shape[1:-1])
    epilogue = corrected(emitter, task, arithmetic.shift)
    x, (slides, fill, *_), epilogue = _by_matrix(emitter, replace(task, epilogue=epilogue))
    x = coalesced(emitter, x)
    if (values := weights.values) is not None and arithmetic.elements == _QUAD:
        x, fill = _in_quads(emitter, x), _in_quads(emitter, fill.broadcast_to((_QUAD,)))
        weights = weights.derive("quads", lambda: _weights_in_quads(values))
    else:
        weights = laid_out(emitter, weights, (matrices, depth, columns))
    operands = x, slides, fill, tensor(weights, lanes_for(columns)), weights.shape
    _launch(emitter, *operands, arithmetic.product, task.head, epilogue)


def _choose_arithmetic(task: ProductTask) -> Arithmetic:
    weights = task.weights
    can_share_words = weights.dtype is DType.int8 and weights.values is not None
    for each in ARITHMETIC:
        fits = can_share_words and surely_equal(weights.shape[-2] % each.elements, 0)
        if task.source.dtype in each.sources and (each.elements == 1 or fits):
            return each
    raise DeclinedError(f"a product of {task.source.dtype} has no kernel")


def _by_matrix(emitter: CudaEmitter, task: ProductTask) -> tuple[View, Windows, Epilogue]:
    """The source as [matrix, item, *place, channel], and the rows of each matrix in turn."""
    x, matrices = task.source, task.weights.shape[0]

    def groups_first(view: View) -> View:
        share = view.shape[-1] // matrices
        shape, strides = (matrices, *view.shape[:-1], share), view.strides
        return view.strided(shape, (share * strides[-1], *strides))

    if task.windows:
        return groups_first(x), task.windows, task.epilogue.viewed(groups_first)
    return *_as_windows(emitter, x, matrices), task.epilogue


def _as_windows(emitter: CudaEmitter, x: View, matrices: int) -> tuple[View, Windows]:
    """A matrix product is a convolution with one tap, along the rows."""
    rows = math.prod(x.shape[:-1]) // matrices
    slide = Slide(rows, kernel=1, stride=1, dilation=1, before=0, after=0, places=rows)
    x = reshaped(emitter, x, (matrices, 1, rows, x.shape[-1]))
    return x, Windows([slide], View.number(0, x.dtype), ())


def _in_quads(emitter: CudaEmitter, codes: View) -> View:
    if (values := codes.values) is not None:
        codes = View.of(values.copy())
    elif not is_packed(codes, _QUAD):
        codes = copy(emitter, codes, View.new(codes.shape, codes.dtype))
    shape = (*codes.shape[:-1], codes.shape[-1] // _QUAD)
    first = View(codes.buffer, DType.int32, (), (), codes.offset // _QUAD)
    return first.strided(shape, (*(step // _QUAD for step in codes.strides[:-1]), 1))


def _weights_in_quads(weights: np.ndarray) -> View:
    quads = weights.reshape(len(weights), -1, _QUAD, weights.shape[-1]).swapaxes(2, 3)
    return View.of(quads.copy().view(np.int32)[..., 0])


class Tiling(NamedTuple):
    rows: int
    columns: int
    parts: int  # of the depth, each of which one block sums

    @staticmethod
    def choose(matrices: int, height: int, depth: int, width: int, multiprocessors: int) -> Tiling:
        """The largest tile that keeps the device busy; if none does, the depth is split too."""
        if width <= 32:
            tiles = [(256, 16) if width <= 16 else (128, 32)]
        else:
            tiles = [(128, 128)] * (-width % 128 < 64) + [(128, 64), (64, 64)]
        for rows, columns in tiles:
            blocks = matrices * ceil_div(height, rows) * ceil_div(width, columns)
            if blocks >= multiprocessors:
                return Tiling(rows, columns, 1)
        parts = min(2 * multiprocessors // blocks, depth // _SHORTEST_PART, _MOST_PARTS)
        return Tiling(rows, columns, max(parts, 1))


def _launch(
    emitter: CudaEmitter,
    x: View,
    slides: Sequence[Slide],
    fill: View,
    weights: Argument,
    weights_shape: Sequence[int],
    product: str,
    head: DType,
    epilogue: Epilogue,
) -> None:
    matrices, depth, columns = weights_shape
    height = math.prod(epilogue.shape[:-1]) // matrices
    nominal = (size_class(n, 4, _LARGEST_CLASS) for n in (matrices, height, depth, columns))
    tiling = Tiling.choose(*nominal, emitter.multiprocessors)  # type: ignore[call-arg]
    down, across = ceil_div(height, tiling.rows), ceil_div(columns, tiling.columns)
    part, parts = round_up(ceil_div(depth, tiling.parts), _SLAB), 1
    if tiling.parts > 1 or (head is DType.float32 and depth > LONGEST_PLAIN_SUM):
        part = smaller(part, LONGEST_PLAIN_SUM)
        parts = ceil_div(depth, part)
    lanes = lanes_for(x.shape[-1])
    settings: dict[str, int | str] = {
        "Product": product,
        "TILE_ROWS": tiling.rows,
        "TILE_COLUMNS": tiling.columns,
        "SPATIAL": len(slides),
        "CHANNEL_LANES": lanes,
    }
    counts = {"height": height, "depth": depth, "columns": columns, "part": part}
    sizes = {
        "channels": x.shape[-1],
        "matrices": matrices,
        "tiles_down": down,
        "tiles_across": across,
    }
    arguments = {
        **windows(x, slides, fill, lanes),
        "weights": weights,
        **{name: integer(count) for name, count in counts.items()},
        **{name: size(count) for name, count in sizes.items()},
    }
    is_split = not surely_equal(parts, 1)
    sums = Epilogue.to_new((parts, *epilogue.shape), head) if is_split else epilogue
    blocks = parts * matrices * down * across
    emitter.launch("gemm", blocks, settings, arguments, head, with_flat_rows(sums)[0])
    if is_split:  # a second kernel adds the parts in order; atomics would not repeat their bits
        tile_rows(emitter, reduction_along_rows("sum", sums.result.move_axis(0, -1), epilogue))
