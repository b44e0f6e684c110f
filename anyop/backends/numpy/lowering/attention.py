"""Attention in one kernel: a few queries at a time go from their scores to their results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....codegen.moves import reshaped, with_adjacent_columns
from ....codegen.rows import scaled_and_masked, takes_attention
from ....codegen.schedule import Lowering
from ....codegen.tail import Tail
from ....codegen.views import View
from ....ops.linear import Attention
from ....ops.normalization import Softmax
from ..kernels.epilogue import RING_ROWS
from ..kernels.products import Product
from ..schedule import CpuSchedule, Task
from .products import FreeSize, Patches, product_task
from .reductions import rows_task


def _emit(schedule: CpuSchedule, op: Attention, inputs: Sequence[Any], tail: Tail) -> None:
    query, key, value, mask = inputs
    *batch, queries, _ = tail.result.shape
    scores = schedule.ring((*batch, queries, key.shape[-2]), query.dtype)
    edges = np.append(np.arange(0, queries, RING_ROWS), queries)

    def product(left: View, right: View, tail: Tail, keys: FreeSize) -> Task:
        left, right = (view.broadcast_to((*batch, *view.shape[-2:])) for view in (left, right))
        stacked = reshaped(schedule, right, (-1, *right.shape[-2:]))
        patches = Patches(left, len(batch) + 1, Product())
        return product_task(schedule, patches, stacked, tail, edges, keys)

    query, key = with_adjacent_columns(schedule, query), key.map(np.matrix_transpose)
    tasks = (
        product(query, key, scaled_and_masked(op, mask, Tail(scores)), "columns"),
        rows_task(schedule, scores, Tail(scores).after(Softmax(axis=0), scores.dtype)),
        product(scores, value, tail, "depth"),
    )
    # Each block of queries is a few units of a product, and a row is a unit of the softmax.
    first_rows = np.add.outer(np.arange(math.prod(batch)) * queries, edges[:-1])
    rows, blocks = np.append(first_rows, tasks[1].units), np.arange(first_rows.size + 1)
    before, after = (blocks * (tasks[i].units // first_rows.size) for i in (0, 2))
    schedule.chain(tasks, np.stack([before, rows, after], axis=1))


LOWERINGS: dict[type, Lowering] = {Attention: Lowering(_emit, takes_attention)}
