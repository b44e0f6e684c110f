"""Matrix multiplication."""

from __future__ import annotations

import math

from ..framework import Array, Kind, Namespace, Op, TensorType, op
from ..framework.eager import call
from ..framework.errors import ShapeError
from ..framework.types import Shape, broadcast, common_dtype, differ


@op
class MatMul(Op):
    """a @ b by NumPy's rules: leading axes broadcast, and a vector is a row or a column."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        return TensorType(common_dtype(a, b, kind=Kind.NUMBER), product_shape(a.shape, b.shape))

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.matmul(a, b)

    def flops(self, a: TensorType, b: TensorType) -> int:
        return 2 * math.prod(self.infer(a, b).sizes) * a.sizes[-1]


def product_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    if a == () or b == ():
        raise ShapeError("a matrix product takes no scalars")
    if a is None or b is None:
        return None
    depth, columns = (b[-2], b[-1:]) if len(b) > 1 else (b[0], ())
    if differ(a[-1], depth):
        raise ShapeError(f"a has {a[-1]} columns, but b has {depth} rows")
    return (*(broadcast(a[:-2], b[:-2]) or ()), *a[-2:-1], *columns)


def matmul(a: Array, b: Array, *, backend: str | None = None) -> Array:
    """a @ b. Half types accumulate in float32."""
    return call(MatMul(), a, b, backend=backend)
