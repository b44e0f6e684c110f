"""Matrix multiplication, attention and determinants."""

from __future__ import annotations

import math

from ..framework import Array, Kind, Namespace, Op, TensorType, op
from ..framework.eager import call
from ..framework.errors import ShapeError
from ..framework.types import Shape, broadcast, common_dtype, differ
from .normalization import Softmax


@op
class MatMul(Op):
    """a @ b by NumPy's rules: leading axes broadcast, and a vector is a row or a column."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        return TensorType(common_dtype(a, b, kind=Kind.NUMBER), product_shape(a.shape, b.shape))

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.matmul(a, b)

    def flops(self, a: TensorType, b: TensorType) -> int:
        return 2 * math.prod(self.infer(a, b).sizes) * a.sizes[-1]


@op
class Attention(Op):
    """softmax(scale * query @ transpose(key) + mask) @ value, with the softmax over the keys.

    Operands are [..., length, depth], and their leading axes broadcast. `mask` broadcasts with the
    scores, which are [..., queries, keys].
    """

    scale: float = 1.0

    def infer(
        self, query: TensorType, key: TensorType, value: TensorType, mask: TensorType | None = None
    ) -> TensorType:
        dtype = common_dtype(query, key, value, mask, kind=Kind.FLOAT)
        if any(each.rank in (0, 1) for each in (query, key, value)):
            raise ShapeError("query, key and value each need a length and a depth")
        return TensorType(dtype, product_shape(self.scores(query, key, mask), value.shape))

    def scores(self, query: TensorType, key: TensorType, mask: TensorType | None) -> Shape | None:
        columns = key.shape and (*key.shape[:-2], key.shape[-1], key.shape[-2])
        return broadcast(product_shape(query.shape, columns), mask.shape if mask else ())

    def compute(
        self, xp: Namespace, query: Array, key: Array, value: Array, mask: Array | None = None
    ) -> Array:
        scores = xp.matmul(query, xp.matrix_transpose(key)) * self.scale
        return xp.matmul(Softmax().compute(xp, scores if mask is None else scores + mask), value)

    def flops(
        self, query: TensorType, key: TensorType, value: TensorType, mask: TensorType | None = None
    ) -> int:
        pairs = math.prod(query.reshaped(self.scores(query, key, mask)).sizes)
        return 2 * pairs * (query.sizes[-1] + value.sizes[-1])


@op
class Determinant(Op):
    """The determinant of each matrix in the last two axes."""

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.FLOAT)
        if x.rank in (0, 1) or differ(*x.dims(2)[-2:]):
            raise ShapeError("a determinant needs square matrices")
        return x.reshaped(x.shape and x.shape[:-2])

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.linalg.det(x)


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
