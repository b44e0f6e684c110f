"""Matrix products: choosing the tile, cutting the work into units, and MatMul itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ....codegen.codes import are_constant, centred, less_zero_point
from ....codegen.moves import copy, elementwise, padded, reshaped
from ....codegen.schedule import Lowering
from ....codegen.tail import Tail
from ....codegen.views import View, offsets
from ....framework import DType
from ....ops.integer import IntegerMatMul
from ....ops.linear import MatMul
from ..kernels.gemm import Gemm, Tile, Unit
from ..kernels.products import ByteProduct, Product, ShortProduct
from ..native.target import Target, cache_share
from ..schedule import Arguments, CpuSchedule, Task
from .packing import pack

_FULLY_UNROLLED = 8  # words: the runs of an image's first layer are as short as this

#: A size that changes from call to call, as the rows always may. The code must not depend on it.
FreeSize = Literal["columns", "depth"]


class Patches(NamedTuple):
    """The left side of a product: the axes of `view` before `depth_axis` are rows.

    There are several matrices of weights either side by side, as a convolution's groups are, and
    then each reads the input `group_step` further on; or one for each stretch of rows.
    """

    view: View
    depth_axis: int
    product: Product
    zp: View | None = None
    group_step: int | None = None


def choose_product(schedule: CpuSchedule, x: DType, weights: DType) -> tuple[Product, DType]:
    """The arithmetic for such operands, and the dtype in which it wants the input."""
    if x is DType.float32:
        return Product(), x
    if schedule.target.dot_bytes and weights is DType.int8:
        return ByteProduct(flips=x is not ByteProduct.input_dtype(schedule.target)), x
    return ShortProduct(), DType.int16


def multiply(schedule: CpuSchedule, patches: Patches, weights: View, tail: Tail) -> None:
    """`weights` is [matrix, *depth, column], with the depth axes of the patches."""
    if len(tail.stages) > 1 and weights.shape[-1] <= schedule.target.lanes // 4:
        # So few columns would leave most of each vector empty throughout the formula.
        sums = View.new(tail.result.shape, patches.product.word)
        multiply(schedule, patches, weights, Tail(sums))
        elementwise(schedule, sums, tail)
    else:
        schedule.launch(*product_task(schedule, patches, weights, tail))


def product_task(
    schedule: CpuSchedule,
    patches: Patches,
    weights: View,
    tail: Tail,
    edges: np.ndarray | None = None,
    free: FreeSize | None = None,
) -> Task:
    """Given the `edges` of each matrix's blocks of rows, units go by matrix, block and panel."""
    view, product, lanes = patches.view, patches.product, schedule.target.lanes
    matrices, columns = weights.shape[0], weights.shape[-1]
    if view.dtype is not DType.float32:
        tail = _less_zero_point(schedule, patches, weights, tail)
    weights, runs, run = _in_runs(view, patches.depth_axis, weights)
    run_words = -(-run // product.elements)
    depth = len(runs) * run_words
    tile = choose_tile(schedule.target, 2 * lanes if free == "columns" else columns, depth)
    width = tile.vectors * lanes
    unroll = run_words if run_words <= _FULLY_UNROLLED and len(runs) > 1 else 2 - run_words % 2

    rows = math.prod(view.shape[: patches.depth_axis])
    units = _units(schedule, tile, rows, weights.shape, depth, patches.group_step, edges)
    arguments: Arguments = {
        "units": View.of(units),
        "weights": pack(schedule, weights, run, product, width),
        "runs": View.of(runs),
        "run.count": len(runs),
        "run": run_words * product.elements,
        "depth": depth,
    }
    starts = view.strided(
        (*view.shape[: patches.depth_axis], 1), (*view.strides[: patches.depth_axis], 0)
    )
    kernel = Gemm(
        product,
        tile,
        unroll=1 if free == "depth" else unroll,
        is_ragged=free == "columns" or columns % width > 0,
        source=schedule.access("source", starts, arguments, may_repeat=False),
        epilogue=schedule.epilogue(tail, product.word, arguments),
    )
    side_by_side = 1 if patches.group_step is None else matrices
    vectors = max(rows, tile.rows) * side_by_side * -(-columns // lanes)
    return Task(kernel, arguments, len(units), vectors * (depth + len(kernel.epilogue.formula)))


def _less_zero_point(schedule: CpuSchedule, patches: Patches, weights: View, tail: Tail) -> Tail:
    shift = 0
    if isinstance(patches.product, ByteProduct) and patches.product.flips:
        shift = 128 if patches.view.dtype is DType.int8 else -128
    shape: tuple[int, ...] = tail.result.shape[-1:]
    if patches.group_step is None and weights.shape[0] > 1:
        shape = (*tail.result.shape[:-2], 1, *shape)
    return less_zero_point(schedule, tail, weights, shape, patches.zp, shift)


def _in_runs(view: View, depth_axis: int, weights: View) -> tuple[View, np.ndarray, int]:
    """The weights with their depth in the input's memory order; the runs' starts and length."""
    shape, strides = view.shape[depth_axis:], view.strides[depth_axis:]
    order = sorted(
        range(len(shape)), key=lambda axis: -strides[axis] if shape[axis] > 1 else -math.inf
    )
    outer, run = list(order), 1
    while outer and shape[outer[-1]] and (strides[outer[-1]] == run or shape[outer[-1]] == 1):
        run *= shape[outer.pop()]
    starts = offsets([shape[axis] for axis in outer], [strides[axis] for axis in outer])
    return weights.transpose((0, *(axis + 1 for axis in order), len(order) + 1)), starts, run


def choose_tile(target: Target, columns: int, depth: int) -> Tile:
    """The tile that wastes least."""

    def cost(tile: Tile) -> float:
        width, products = tile.vectors * target.lanes, tile.rows * tile.vectors
        spills_cache = depth * width * 4 > cache_share()
        loads = (tile.rows + tile.vectors) / products
        return -(-columns // width) * width * (1 + loads / 4) * (1.1 if spills_cache else 1)

    widest = 4 if target.registers > 16 else 3
    return min((Tile.tallest(target, vectors) for vectors in range(1, widest + 1)), key=cost)


def _units(
    schedule: CpuSchedule,
    tile: Tile,
    rows: int,
    weights_shape: tuple[int, ...],
    depth: int,
    group_step: int | None,
    edges: np.ndarray | None,
) -> np.ndarray:
    """Blocks of rows, each against every panel. Weights that outgrow the cache get tall blocks."""
    matrices, columns = weights_shape[0], weights_shape[-1]
    width = tile.vectors * schedule.target.lanes
    panels, rows = -(-columns // width), rows if group_step is not None else rows // matrices
    tiles = -(-rows // tile.rows)
    is_cached = panels * depth * width * 4 <= cache_share() // 2
    blocks = -(-tiles // (8 if is_cached else 48))
    is_split = edges is None and blocks * panels * matrices < 2 * schedule.threads > 2
    if is_split:
        blocks = min(-(-2 * schedule.threads // (panels * matrices)), tiles)
    if edges is None:
        edges = np.minimum(np.arange(blocks + 1) * tiles // blocks * tile.rows, rows)

    matrix, block, panel = np.indices((matrices, len(edges) - 1, panels), sparse=True)
    table = np.empty((matrices, len(edges) - 1, panels, len(Unit)), np.int64)
    top = 0 if group_step is not None else matrix * rows
    table[..., Unit.FIRST_ROW], table[..., Unit.END_ROW] = (
        top + edges[block],
        top + edges[block + 1],
    )
    table[..., Unit.COLUMN] = panel * width + (0 if group_step is None else matrix * columns)
    table[..., Unit.WIDTH] = columns - panel * width
    table[..., Unit.INPUT] = matrix * (group_step or 0)
    table[..., Unit.PANEL] = (matrix * panels + panel) * depth * width
    if is_split and not is_cached:  # so that threads share the input rather than the weights
        table = table.transpose(0, 2, 1, 3)
    elif group_step is not None:
        table = table.transpose(1, 0, 2, 3)
    units = table.reshape(-1, len(Unit))
    units[:, Unit.NEXT_PANEL] = np.append(units[1:, Unit.PANEL], units[-1, Unit.PANEL])
    return units


def readable_in_words(schedule: CpuSchedule, x: View) -> View:
    """A run of codes may end inside a word, so `x` needs slack, which only the arena can give."""
    if x.dtype is DType.float32:
        return x
    if x.buffer.is_external or x.buffer.is_constant:
        x = copy(schedule, x, View.new(x.shape, x.dtype))
    x.buffer.slack = 4
    return x


def _matmul(schedule: CpuSchedule, a: View, b: View, tail: Tail, a_zp: View | None = None) -> None:
    if len(b.shape) == 1:
        b, tail = b[:, None], tail.map(lambda view: view[..., None])
    if len(a.shape) == 1:
        a, tail = a[None], tail.map(lambda view: view[..., None, :])
    product, dtype = choose_product(schedule, a.dtype, b.dtype)
    a = padded(schedule, a, [(0, 0)] * len(a.shape), a, dtype=dtype)
    batch = tail.result.shape[:-2]
    a = readable_in_words(schedule, a).broadcast_to((*batch, *a.shape[-2:]))
    if math.prod(b.shape[:-2]) > 1:
        b = b.broadcast_to((*batch, *b.shape[-2:]))
    stacked = reshaped(schedule, b, (-1, *b.shape[-2:]))
    multiply(schedule, Patches(a, len(batch) + 1, product, a_zp), stacked, tail)


def _emit_matmul(schedule: CpuSchedule, op: MatMul, inputs: Sequence[View], tail: Tail) -> None:
    _matmul(schedule, inputs[0], inputs[1], tail)


def _emit_integer(
    schedule: CpuSchedule, op: IntegerMatMul, inputs: Sequence[Any], tail: Tail
) -> None:
    a, b, a_zp, b_zp = inputs
    _matmul(schedule, a, centred(b, b_zp and b_zp.array, b_zp), tail, a_zp)


def _takes_integer(op: IntegerMatMul, inputs: Sequence[Any]) -> bool:
    _, b, a_zp, b_zp = inputs
    return are_constant([b, b_zp]) and (a_zp is None or a_zp.shape[-1:] in ((), (1,)))


LOWERINGS: dict[type, Lowering] = {
    MatMul: Lowering(_emit_matmul, lambda op, inputs: inputs[0].dtype is DType.float32),
    IntegerMatMul: Lowering(_emit_integer, _takes_integer),
}
