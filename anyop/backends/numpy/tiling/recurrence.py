"""Recurrences: directions and blocks of items go their own ways, and spare threads join them."""

from __future__ import annotations

from dataclasses import replace

from ....codegen.loop_tasks import RecurrenceTask
from ....codegen.moves import copy
from ....codegen.tasks import ProductTask
from ....codegen.views import View
from ....framework import DType
from ....framework.lengths import ceil_div, fixed, larger, smaller, surely_equal
from ..emitter import Arguments, CpuEmitter
from ..kernels.gemm import Gemm
from ..kernels.multiplying import CHAINS, Tile
from ..kernels.recurrence import Recurrence
from ..kernels.teams import words_of_team
from ..native.compiler import Generator
from .loops import checked
from .products import product_launch

_MOST_ITEMS = 12  # in a block: enough to be bound by arithmetic, not by reading the weights
_LEAST_SHARE = 1 << 15  # products in a round that make up for a member's waiting
_STRIDE = 1 << 12  # weights that are taken in their own order, even when going backwards


def tile_recurrence(emitter: CpuEmitter, task: RecurrenceTask) -> None:
    times, ways, items, width = next(iter(task.arrays.values())).shape
    block = ceil_div(items, ceil_div(items, _MOST_ITEMS))
    blocks = ceil_div(items, block)
    sequences = ways * blocks
    arguments: Arguments = {"times": times, "items": items, "width": width}
    arguments |= {"forwards": task.forwards, "block": block, "blocks": blocks}

    parts, members = [], emitter.threads // sequences
    for i, (product, _) in enumerate(task.updates):
        parts.append(part := product_launch(emitter, product, block, _tile(emitter, product)))
        units, weights = part.units // sequences, product.weights.size // ways
        arguments |= {f"product{i}:{name}": value for name, value in part.arguments.items()}
        arguments[f"product{i}.units"] = units
        arguments[f"product{i}.stride"] = ceil_div(_STRIDE * units, weights)
        members = smaller(members, block * weights // _LEAST_SHARE)
    members = larger(members, 1)
    teams = View.new((sequences, words_of_team(members)), DType.int64)
    copy(emitter, View.number(0, DType.int64), teams)
    arguments |= {"members": members, "teams": teams, "teams.stride": teams.shape[1]}

    arrays = []
    for name, view in task.arrays.items():
        row = view.strided(view.shape[-1:], view.strides[-1:])
        arrays.append(emitter.access(name, row, arguments))
        axes = zip(("time", "way", "item"), view.strides, strict=False)
        arguments |= {f"{name}.{axis}": stride for axis, stride in axes}
    routines = tuple(checked(update.routine) for update in task.updates)
    kernel = Recurrence(tuple(_warm(part.kernel) for part in parts), routines, tuple(arrays))
    emitter.launch(kernel, arguments, sequences * members, times * sum(p.work for p in parts))


def _tile(emitter: CpuEmitter, product: ProductTask) -> Tile | None:
    """A lone item needs a wider tile than the usual one, or each sum would wait for itself."""
    columns = fixed(product.weights.shape[-1])
    if not (
        columns and surely_equal(product.source.shape[-2], 1) and product.head is DType.float32
    ):
        return None
    vectors = ceil_div(columns, emitter.target.lanes)
    return Tile(1, ceil_div(vectors, ceil_div(vectors, CHAINS)))


def _warm(product: Generator) -> Generator:
    if isinstance(product, Gemm) and product.weights == "streamed":
        return replace(product, weights="warm")
    return product
