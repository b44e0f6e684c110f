"""Table look-ups."""

from __future__ import annotations

import numpy as np

from ...framework import DType
from ...ops.tables import Lookup
from . import Call, Draw, cases, oracle
from .quantization import BYTES


@oracle(Lookup)
def entry(op: Lookup, x: np.ndarray) -> np.ndarray:
    return np.asarray(np.array(op.table)[x.astype(int) - np.iinfo(x.dtype).min])


@cases(Lookup, BYTES, share=0.5)
def any_table(draw: Draw) -> Call:
    dtype = draw.choice((*BYTES, DType.int16, DType.int32))
    table = draw.uniform((256,), *dtype.limits, dtype)
    return Call(Lookup.of(table=table, dtype=dtype), draw.array(draw.shape()))
