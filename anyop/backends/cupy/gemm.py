"""The implicit GEMM: which arithmetic, which tile, and in how many parts of the depth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...codegen.codes import less_zero_point
from ...codegen.moves import copy, reshaped, with_adjacent_columns, zero
from ...codegen.tail import Tail
from ...codegen.views import View
from ...framework import DType, Kind
from ...ops.reduction import ReduceSum
from ...ops.support.window import Slide
from .kernels.arguments import integer, is_packed, lanes_for, size, tensor, windows
from .launch import launch, with_flat_rows
from .rows import along_rows
from .windows import coalesced

if TYPE_CHECKING:
    from .schedule import CupySchedule

_SLAB = 16  # words of depth, as in gemm.cuh
_SHORTEST_PART = 8 * _SLAB
_MOST_PARTS = 32
_QUAD = 4  # codes in a word


class Patches(NamedTuple):
    """The left side of a product: windows over `x`, which is [matrix, item, *place, channel]."""

    x: View
    slides: Sequence[Slide]
    zp: View | None = None  # only with constant weights


def sum_dtype(x: View) -> DType:
    return DType.float32 if x.dtype.kind is Kind.FLOAT else DType.int32


def multiply(schedule: CupySchedule, patches: Patches, weights: View, tail: Tail) -> None:
    """`weights` is [matrix, *tap, channel, column], and `tail` has the rows of each matrix."""
    x, slides, zp = patches
    x, head = coalesced(schedule, x), sum_dtype(x)
    matrices, columns = weights.shape[0], weights.shape[-1]
    is_signed_byte = weights.values is not None and weights.dtype is DType.int8
    in_quads = is_signed_byte and x.dtype.bits == 8 and x.shape[-1] % _QUAD == 0
    flips = in_quads and x.dtype is DType.uint8
    if zp or flips:
        shape = tail.result.shape
        lead = next(i for i in range(len(shape)) if math.prod(shape[:i]) == matrices)
        each = (*shape[:lead], *[1] * (len(shape) - lead - 1), columns)
        tail = less_zero_point(schedule, tail, weights, each, zp, -128 * flips)
    padding = zp or zero(x.dtype)
    if in_quads:
        x, padding = _in_quads(schedule, x), _in_quads(schedule, padding.broadcast_to((_QUAD,)))
        weights = weights.derive("quads", lambda: _weights_in_quads(weights.array))
        product = f"Quads<{0x80808080 * flips:#x}>"
    else:
        weights = laid_out(schedule, weights, (matrices, -1, columns))
        product = "Scalars<Head>"
    _launch(schedule, Patches(x, slides, padding), weights, product, head, tail)


def laid_out(schedule: CupySchedule, weights: View, shape: tuple[int, ...]) -> View:
    """`weights` in `shape`, with adjacent columns. A constant is laid out once, on the host."""
    if weights.values is None:
        return with_adjacent_columns(schedule, reshaped(schedule, weights, shape))
    dense: View = weights.derive("dense", lambda: View.of(np.ascontiguousarray(weights.array)))
    return dense.reshape(shape)


def _in_quads(schedule: CupySchedule, codes: View) -> View:
    if codes.values is not None:
        codes = View.of(codes.array.copy())
    elif not is_packed(codes, _QUAD):
        codes = copy(schedule, codes, View.new(codes.shape, codes.dtype))
    return codes.map(lambda array: array.view(np.int32))


def _weights_in_quads(weights: np.ndarray) -> View:
    quads = weights.reshape(len(weights), -1, _QUAD, weights.shape[-1]).swapaxes(2, 3)
    return View.of(quads.copy().view(np.int32)[..., 0])


class Tiling(NamedTuple):
    rows: int
    columns: int
    part: int  # words of depth that one block sums

    @staticmethod
    def choose(matrices: int, height: int, depth: int, width: int, multiprocessors: int) -> Tiling:
        """The largest tile that keeps the device busy; if none does, the depth is split too."""
        if width <= 32:
            tiles = [(256, 16) if width <= 16 else (128, 32)]
        else:
            tiles = [(128, 128)] * (-width % 128 < 64) + [(128, 64), (64, 64)]
        for rows, columns in tiles:
            blocks = matrices * -(-height // rows) * -(-width // columns)
            if blocks >= multiprocessors:
                return Tiling(rows, columns, depth)
        parts = max(min(2 * multiprocessors // blocks, depth // _SHORTEST_PART, _MOST_PARTS), 1)
        return Tiling(rows, columns, -(-depth // (parts * _SLAB)) * _SLAB)


def _launch(
    schedule: CupySchedule, patches: Patches, weights: View, product: str, head: DType, tail: Tail
) -> None:
    x, slides, padding = patches
    assert padding
    matrices, depth, columns = weights.shape
    height = tail.result.array.size // (matrices * columns)
    tiling = Tiling.choose(matrices, height, depth, columns, schedule.multiprocessors)
    down, across = -(-height // tiling.rows), -(-columns // tiling.columns)
    parts = -(-depth // tiling.part)
    lanes = lanes_for(x.shape[-1])
    settings: dict[str, int | str] = {
        "Product": product,
        "TILE_ROWS": tiling.rows,
        "TILE_COLUMNS": tiling.columns,
        "SPATIAL": len(slides),
        "CHANNEL_LANES": lanes,
    }
    counts = {"height": height, "depth": depth, "columns": columns, "part": tiling.part}
    sizes = {
        "channels": x.shape[-1],
        "matrices": matrices,
        "tiles_down": down,
        "tiles_across": across,
    }
    arguments = {
        **windows(x, slides, padding, lanes),
        "weights": tensor(weights, lanes_for(columns)),
        **{name: integer(count) for name, count in counts.items()},
        **{name: size(count) for name, count in sizes.items()},
    }
    sums = Tail(View.new((parts, *tail.result.shape), head)) if parts > 1 else tail
    blocks = parts * matrices * down * across
    schedule.steps.append(
        launch("gemm", blocks, settings, arguments, head, with_flat_rows(sums)[0])
    )
    if parts > 1:  # a second kernel adds the parts in order; atomics would not repeat their bits
        total = tail.map(lambda view: view[..., None]).after(ReduceSum(axes=(0,)), head)
        along_rows(schedule, sums.result.map(lambda array: np.moveaxis(array, 0, -1)), total)
