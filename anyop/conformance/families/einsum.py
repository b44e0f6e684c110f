"""Einstein sums."""

from __future__ import annotations

import numpy as np

from ...framework import DType, Kind
from ...ops.einsum import Einsum
from . import Call, Draw, Near, Sized, cases, oracle, sized, summed

_EQUATIONS = (
    "ij,jk->ik", "bij,bjk", "ii->i", "ii", "ij->", "ji", "...ij,...jk->...ik", "i,j", "i,i",
    "bhqd,bhkd->bhqk", "ij,jk,kl->li", "iij,jk->ki", "i...->...", "ab, Ab -> A",
)  # fmt: skip


@oracle(Einsum)
def contract(op: Einsum, *operands: np.ndarray) -> Near:
    value, magnitude = (np.einsum(op.equation, *each) for each in (operands, map(abs, operands)))
    return summed(value, magnitude, np.einsum(op.equation, *map(np.ones_like, operands)).real * 2.0)


@cases(Einsum, [DType.float32, DType.float16, DType.float64, DType.int32])
def equations(draw: Draw) -> Call:
    equation = draw.choice(_EQUATIONS)
    terms = equation.replace(" ", "").replace("...", "yz").partition("->")[0].split(",")
    sizes = {label: min(draw.length(), 5) for label in sorted(set("".join(terms)))}
    return Call(Einsum(equation=equation), *(draw.weights([sizes[k] for k in t]) for t in terms))


_PRODUCTS = ("bik,bkj->bij", "bik,bjk->bji", "ibk,kbj->jib", "bik,bkj->bi")


@sized(Einsum, Kind.NUMBER, between=1)
def products(draw: Sized) -> Call:
    if count := draw.long("operands", 8):
        operands = (draw.uniform((9, 11), 1, 2) for _ in range(count))
        return Call(Einsum(equation=",".join(["ij"] * count) + "->ji"), *operands)
    lengths = dict(zip("bikj", draw.sizes("batch", "rows", "depth", "columns"), strict=True))
    equation = _PRODUCTS[0] if draw.stretch.is_longest else draw.choice(_PRODUCTS)
    terms = equation.partition("->")[0].split(",")
    operands = (draw.weights([lengths[label] for label in term]) for term in terms)
    return Call(Einsum(equation=equation), *operands)
