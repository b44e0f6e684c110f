"""Matrix multiplication."""

import numpy as np

from ...framework import DType, Kind
from ...ops.linear import MatMul
from . import Call, Data, Draw, Near, cases, edges, oracle, summed


@oracle(MatMul)
def multiply(op: MatMul, a: np.ndarray, b: np.ndarray) -> Near | np.ndarray:
    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left, right = "...mk" if a.ndim > 1 else "k", "...kn" if b.ndim > 1 else "k"
        result = "..." + "m" * (a.ndim > 1) + "n" * (b.ndim > 1)
        return np.asarray(np.einsum(f"{left},{right}->{result}", a, b))

    if a.dtype.kind not in "fc":
        return product(a, b)
    return summed(product(a, b), product(abs(a), abs(b)), a.shape[-1], exact_if_whole=True)


@cases(MatMul, Kind.NUMBER, share=2)
def small(draw: Draw) -> Call:
    batch, depth = draw.shape(0, 2), draw.length()
    a = (depth,) if draw.one_in(8) else (*draw.stretchable(batch), draw.length(), depth)
    b = (depth,) if draw.one_in(8) else (*draw.stretchable(batch), depth, draw.length())
    return Call(MatMul(), draw.terms(a), draw.terms(b))


@cases(MatMul, [DType.float32], share=0.5)
def tiled(draw: Draw) -> Call:
    rows, depth, columns = (draw.choice((1, 13, 64, 67, 130, 259)) for _ in range(3))
    batch = draw.choice([(), (2,)])
    b = (*draw.choice([(), batch]), depth, columns)
    return Call(MatMul(), draw.terms((*batch, rows, depth)), draw.weights(b))


@edges(MatMul)
def probes(data: Data) -> dict[str, Call]:
    just_over_one = np.full((64, 64), 1 + 2**-12, np.float32)  # which TF32 reads as 1
    ones = np.ones((2, 4096), np.float16)  # a sum in float16 stops growing at 2048
    return {
        "tf32_probe": Call(MatMul(), just_over_one, just_over_one.copy()),
        "half_accumulates_in_float32": Call(MatMul(), ones, ones.T.copy()),
        "no_depth": Call(MatMul(), data.weights((3, 0)), data.weights((0, 5))),
    }
