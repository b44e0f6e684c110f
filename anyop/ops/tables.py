"""Any function of one 8-bit code, as a table of its results."""

from __future__ import annotations

import numpy as np

from ..framework import Array, DType, Kind, Namespace, TensorType, op
from ..framework.errors import DTypeError, InvalidAttributeError
from .elementwise import Elementwise


@op
class Lookup(Elementwise):
    """The entry of `table` for each int8 or uint8 code. The first entry is for the lowest code."""

    table: tuple[int, ...]
    dtype: DType = DType.int8

    def validate(self) -> None:
        if self.dtype.kind not in Kind.INTEGER or self.dtype.is_narrow:
            raise DTypeError(f"a table holds integers of whole bytes, not {self.dtype}")
        low, high = self.dtype.limits
        if len(self.table) != 256 or not all(low <= entry <= high for entry in self.table):
            raise InvalidAttributeError(f"the table must have 256 entries that fit {self.dtype}")

    def result_dtype(self, x: TensorType) -> DType:
        if x.dtype not in (DType.int8, DType.uint8):
            raise DTypeError(f"codes must be int8 or uint8, not {x.dtype}")
        return self.dtype

    def compute(self, xp: Namespace, x: Array) -> Array:
        indices = xp.astype(x, xp.storage(DType.int32)) - DType.of(x.dtype).limits[0]
        return xp.lookup(np.array(self.table, self.dtype.numpy), indices)
