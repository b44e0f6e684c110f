"""Einstein sums."""

from __future__ import annotations

import numpy as np

from ...framework import DType
from ...ops.einsum import Einsum
from . import Call, Draw, Near, cases, oracle, summed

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
