"""ndonnx, whose arrays are nodes of an ONNX graph, with values only if all their inputs have."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..dtypes import DType
from ..errors import UnsupportedError
from ..namespace import Namespace
from ..types import Array


class NdonnxBridge(Namespace):
    def find_dtype(self, dtype: DType) -> Any:
        return getattr(self.library, dtype.name, None)

    def to_host(self, x: Array) -> np.ndarray:
        try:
            return np.asarray(x.unwrap_numpy())
        except ValueError:
            raise UnsupportedError(
                "this needs the elements of an array that has none yet"
            ) from None

    def holds(self, condition: Array) -> bool:
        try:
            return bool(self.to_host(condition).all())
        except UnsupportedError:
            return True

    def bitwise_right_shift(self, x: Array, count: Array) -> Array:
        """ndonnx divides by 2**count, which overflows for the longest shift of a signed type."""
        return (x >> count // 2) >> (count - count // 2)
