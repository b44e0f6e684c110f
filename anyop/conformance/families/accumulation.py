"""Products with an accumulator of their own."""

from __future__ import annotations

import numpy as np

from ...framework import DType
from ...ops.accumulation import SerialMatMul
from . import Call, Draw, Sized, cases, oracle, sized


@oracle(SerialMatMul, raw=True)
def one_at_a_time(op: SerialMatMul, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = (each.astype(DType.of(each.dtype).carrier.numpy) for each in (a, b))
    total = np.zeros(np.matmul(a, b).shape, op.accumulator)
    for k in range(a.shape[-1]):
        product = np.matmul(
            a[..., k : k + 1], b[k : k + 1] if b.ndim == 1 else b[..., k : k + 1, :]
        )
        term = np.rint(product).astype(np.int32) if op.accumulator == "int32" else product
        total = np.asarray(total + term).astype(op.accumulator)
    return total


@cases(SerialMatMul, share=0.5)
def small(draw: Draw) -> Call:
    rows, depth, columns = (draw.length() for _ in range(3))
    a = draw.choice([(rows, depth), (depth,), (2, 1, rows, depth)])
    b = draw.choice([(depth, columns), (depth,), (3, depth, columns)])
    return Call(draw.op(SerialMatMul), draw.uniform(a, -40, 40), draw.weights(b))


@sized(SerialMatMul)
def any_size(draw: Sized) -> Call:
    (depth,), batch = draw.sizes("depth", most=4096), draw.long("batch")
    rows, columns = draw.sizes("rows", "columns")
    stack = (batch,) if batch else ()
    a, b = draw.uniform((*stack, rows, depth), -40, 40), draw.weights((*stack, depth, columns))
    return Call(draw.op(SerialMatMul), a, b)
