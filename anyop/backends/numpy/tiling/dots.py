"""Products with so few rows or columns that their vectors should lie along the depth."""

from __future__ import annotations

import math

from ....codegen.emitter import DeclinedError, Launch
from ....codegen.epilogue import Epilogue
from ....codegen.moves import dense, elementwise, new_in_order, with_adjacent_columns
from ....codegen.tasks import LONGEST_PLAIN_SUM, ProductTask
from ....codegen.views import View
from ....framework import Kind
from ....framework.lengths import ceil_div, fixed, surely_at_most, surely_equal
from ..emitter import Arguments, CpuEmitter
from ..kernels.dots import Dots, FewColumns
from .patches import patches_of

_STEPS_TO_ADD_LANES = 4  # for each result, counted in multiply-adds


def suits_few_rows(weights: View) -> bool:
    depth = weights.shape[1]
    return surely_equal(weights.strides[1], 1) and surely_at_most(depth, LONGEST_PLAIN_SUM)


def few_rows_launch(emitter: CpuEmitter, task: ProductTask, rows: int) -> Launch:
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
    units = matrices * vectors
    return Launch(kernel, arguments, units, 4 * units * rows * (depth + 16))


def tile_few_columns(emitter: CpuEmitter, task: ProductTask) -> None:
    """Declines unless it is quicker than a product whose vectors are mostly empty."""
    lanes, (matrices, *depth, columns) = emitter.target.lanes, task.weights.shape
    is_narrow = surely_equal(matrices, 1) and surely_at_most(columns, lanes // 2)
    is_short = surely_at_most(math.prod(depth), lanes * LONGEST_PLAIN_SUM)  # in each lane
    if not (is_narrow and is_short and task.head.kind is Kind.FLOAT):
        raise DeclinedError("it has enough columns")
    patches, epilogue = patches_of(emitter, task, task.source.dtype), task.epilogue
    steps = patches.starts.size * ceil_div(patches.run, lanes) + _STEPS_TO_ADD_LANES
    if fixed(steps) is None or not surely_at_most(columns * steps, math.prod(depth) * 3 // 4):
        raise DeclinedError("its runs are too short")

    rows, weights = math.prod(epilogue.shape[:-1]), dense(emitter, patches.weights.move_axis(-1, 1))
    last, others = len(epilogue.shape) - 1, range(len(epilogue.shape) - 1)
    order = [*others, last] if epilogue.result.is_adjacent() else [last, *others]
    sums = new_in_order(epilogue.shape, task.head, order)
    arguments: Arguments = {"rows": rows, "columns": columns, "weights": weights}
    arguments |= {"runs": patches.starts, "run.count": patches.starts.size, "depth": patches.run}
    transposed = Epilogue(sums.reshape((rows, columns)).transpose((1, 0)))
    kernel = FewColumns(
        weights.dtype,
        has_ragged_depth=not surely_equal(patches.run % lanes, 0),
        source=emitter.row_starts("source", patches.source, task.source.ndim - 1, arguments),
        epilogue=emitter.epilogue_code(transposed, task.head, arguments),
    )
    emitter.launch(kernel, arguments, ceil_div(rows, lanes), 2 * rows * columns * steps)
    elementwise(emitter, sums, epilogue)
