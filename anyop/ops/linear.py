"""Matrix multiplication, attention and determinants."""

from __future__ import annotations

import math

from ..framework import Array, Kind, Namespace, Op, TensorType, op
from ..framework.eager import call
from ..framework.errors import ShapeError, UnsupportedError
from ..framework.opaque import opaque
from ..framework.types import ArrayT, Shape, broadcast, common_dtype, differ
from .normalization import Softmax
from .support.composite import Composite
from .support.terms import Term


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
class Gemm(Composite):
    """alpha * a @ b + beta * c, where a and b may first have their last two axes exchanged.

    Leading axes broadcast, and so does c. With a `beta` of 0, c is not read.
    """

    alpha: float = 1.0
    beta: float = 1.0
    transpose_a: bool = False
    transpose_b: bool = False

    def infer(self, a: TensorType, b: TensorType, c: TensorType | None = None) -> TensorType:
        dtype = common_dtype(a, b, c, kind=Kind.NUMBER)
        if dtype.kind in Kind.INTEGER and (self.alpha % 1 or (c and self.beta % 1)):
            raise UnsupportedError("Gemm on integers with a factor that is not whole")
        product = MatMul().infer(*self.factors(a, b))
        return product.reshaped(broadcast(product.shape, c.shape)) if c and self.beta else product

    def factors(self, a: TensorType, b: TensorType) -> tuple[TensorType, TensorType]:
        """The types of a and b after any transposes."""
        return (
            a.reshaped(_transposed(a.shape)) if self.transpose_a else a,
            b.reshaped(_transposed(b.shape)) if self.transpose_b else b,
        )

    def decompose(self, a: Term, b: Term, c: Term | None = None) -> Term:
        a = a.matrix_transpose() if self.transpose_a else a
        b = b.matrix_transpose() if self.transpose_b else b
        product = a.apply(MatMul(), b).scaled(self.alpha)
        return product + c.scaled(self.beta) if c and self.beta else product

    def flops(self, a: TensorType, b: TensorType, c: TensorType | None = None) -> int:
        return MatMul().flops(*self.factors(a, b))


@op
class Attention(Composite):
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
        product = product_shape(query.shape, _transposed(key.shape))
        return broadcast(product, mask.shape if mask else ())

    def decompose(self, query: Term, key: Term, value: Term, mask: Term | None = None) -> Term:
        scores = query.apply(MatMul(), key.matrix_transpose()).scaled(self.scale)
        return (scores + mask if mask else scores).apply(Softmax()).apply(MatMul(), value)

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
    """The shape of a @ b. None is a shape of unknown rank."""
    if a == () or b == ():
        raise ShapeError("a matrix product takes no scalars")
    if a is None or b is None:
        return None
    depth, columns = (b[-2], b[-1:]) if len(b) > 1 else (b[0], ())
    if differ(a[-1], depth):
        raise ShapeError(f"a has {a[-1]} columns, but b has {depth} rows")
    return (*(broadcast(a[:-2], b[:-2]) or ()), *a[-2:-1], *columns)


def _transposed(shape: Shape | None) -> Shape | None:
    return shape and (*shape[:-2], *reversed(shape[-2:]))


@opaque
def matmul(a: ArrayT, b: Array, *, backend: str | None = None) -> ArrayT:
    """a @ b, by NumPy's rules. Half types accumulate in float32.

    Args:
        a, b: Arrays of the same dtype. Their last two axes are the matrices, and any leading axes
            broadcast. A vector is taken as a row on the left, and as a column on the right.

    >>> ops.matmul(np.float32([[1, 2]]), np.float32([[3], [4]]))
    array([[11.]], dtype=float32)
    """
    return call(MatMul(), a, b, backend=backend)
