"""Matrix products, real and integer, and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ...framework import DType, Kind, Op
from ...framework.lengths import surely_equal
from ...ops.blocked import BlockMatMul
from ...ops.elementwise import Add, Cast, Multiply
from ...ops.integer import IntegerMatMul
from ...ops.linear import Attention, MatMul
from ...ops.normalization import Softmax
from ..emitter import DeclinedError, Emitter
from ..epilogue import Epilogue
from ..moves import reshaped
from ..tasks import AttentionTask, BlockProductTask, ProductTask, RowTask, Task
from ..views import View
from ..zero_points import factors, plus
from .site import Lowerings, Site


def rounded(epilogue: Epilogue, dtype: DType) -> Epilogue:
    """A sum of halves is float32, but what follows it sees the op's own result."""
    return epilogue.preceded_by(Cast(dtype=dtype), dtype) if dtype.is_half else epilogue


def summable_factors(
    emitter: Emitter, x: View, zp: View | None, weights: View, weights_zp: View | None
) -> tuple[View, View | None, View]:
    """The source, its zero point and the weights of a `ProductTask`."""
    if x.dtype.kind in Kind.INEXACT:
        return x, None, weights
    if x.dtype.bits != 8 or weights.dtype.bits != 8:
        raise DeclinedError(f"integer products take 8-bit codes, not {x.dtype} by {weights.dtype}")
    return factors(emitter, x, zp, weights, weights_zp)


def as_product(op: Op, site: Site) -> None:
    a, b, *zero_points = site.operands
    if a.dtype.kind in Kind.INTEGER and not zero_points:
        raise DeclinedError("a product that wraps in its own integer type has no kernel")
    a_zp, b_zp = zero_points or (None, None)
    a, a_zp, b = summable_factors(site.emitter, a, a_zp, b, b_zp)
    epilogue = rounded(site.epilogue, a.dtype)
    if b.ndim == 1:
        b, epilogue = b.unsqueeze(1), epilogue.viewed(lambda view: view.unsqueeze(-1))
    if a.ndim == 1:
        a, epilogue = a.unsqueeze(0), epilogue.viewed(lambda view: view.unsqueeze(-2))
    task = _product(site.emitter, a, b, epilogue, _varying_axes(b, epilogue))
    if a_zp and task.weights.values is None:
        raise DeclinedError("its weights are repeated along a free axis")
    site.emitter.add(replace(task, zero_point=a_zp))


def as_block_product(op: BlockMatMul, site: Site) -> None:
    x, codes, scales, zps, bias = site.operands
    epilogue = rounded(site.epilogue, x.dtype)
    epilogue = plus(epilogue, bias) if bias else epilogue
    if x.ndim == 1:
        x, epilogue = x.unsqueeze(0), epilogue.viewed(lambda view: view.unsqueeze(0))
    may_round = op.activations is DType.int8
    task = BlockProductTask(x, codes, scales, zps, op.bits, op.block_size, may_round, epilogue)
    site.emitter.add(task)


def _varying_axes(b: View, epilogue: Epilogue) -> int:
    """How many of the result's batch axes choose a matrix of `b`. The later ones are just rows."""
    strides = b.broadcast_to((*epilogue.shape[:-2], *b.shape[-2:])).strides[:-2]
    return max((i + 1 for i, step in enumerate(strides) if not surely_equal(step, 0)), default=0)


def _product(emitter: Emitter, a: View, b: View, epilogue: Epilogue, varying: int) -> ProductTask:
    batch = epilogue.shape[:-2]
    a, b = (view.broadcast_to((*batch, *view.shape[-2:])) for view in (a, b))
    while b.ndim > varying + 2:
        b = b.at(varying, 0)
    stacked = reshaped(emitter, b, (math.prod(batch[:varying]), *b.shape[-2:]))
    return ProductTask(a, stacked, epilogue)


def as_attention(op: Attention, site: Site) -> None:
    query, key, value, mask = site.operands
    epilogue, dtype = rounded(site.epilogue, query.dtype), query.dtype.carrier
    if epilogue.shape[-2] != query.shape[-2] or key.shape[-2] != value.shape[-2]:
        raise DeclinedError("its mask stretches the scores")
    shape = (*epilogue.shape[:-1], key.shape[-2])
    scores, weights = Epilogue.to_new(shape, dtype), Epilogue.to_new(shape, dtype)
    scaled = scores.preceded_by(Add(), dtype, mask) if mask else scores
    scaled = scaled.preceded_by(Multiply(), dtype, View.number(op.scale, dtype))
    # Heads that share their keys and values become more rows for the same matrix.
    varying = max(_varying_axes(view, epilogue) for view in (key, value))
    task = AttentionTask(
        _product(site.emitter, query, key.move_axis(-1, -2), scaled, varying),
        RowTask(scores.result, weights.preceded_by(Softmax(axis=0), dtype)),
        _product(site.emitter, weights.result, value, epilogue, varying),
    )
    site.emitter.add(task)


def joined_as_attention(tasks: Sequence[Task]) -> AttentionTask:
    """The tasks of a product, a softmax and a product, if each feeds the next one row for row."""
    match tasks:
        case [ProductTask() as scores, RowTask() as softmax, ProductTask() as mix] if (
            scores.epilogue.result.key == softmax.source.key
            and softmax.epilogue.result.key == mix.source.key
            and surely_equal(scores.weights.shape[0], mix.weights.shape[0])
            and scores.head is softmax.source.dtype.carrier is mix.head
        ):
            return AttentionTask(scores, softmax, mix)
    raise DeclinedError("its products do not have the rows of its softmax")


LOWERINGS: Lowerings = {
    MatMul: [as_product],
    IntegerMatMul: [as_product],
    BlockMatMul: [as_block_product],
    Attention: [as_attention],
}
