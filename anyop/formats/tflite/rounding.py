"""The families of TFLite kernels, which compute their scales and round in different ways."""

from __future__ import annotations

from collections.abc import Collection
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from ...framework.errors import InvalidAttributeError
from ...ops.support.fixed_point import Rounding


class Kernels(Enum):
    """Whose kernels to reproduce. The values are those of `rounding` in `anyop.load`."""

    REFERENCE = "reference"
    MICRO = "tflite-micro"
    XNNPACK = "xnnpack"

    @staticmethod
    def of(rounding: str | None) -> Kernels:
        names = [each.value for each in Kernels]
        if rounding not in (None, *names):
            listed = ", ".join(map(repr, names))
            raise InvalidAttributeError(f"rounding must be one of {listed}, not {rounding!r}")
        return Kernels(rounding or Kernels.REFERENCE)

    def for_dtypes(self, type_names: Collection[str]) -> Kernels:
        """The family that runs an op on such tensors. XNNPACK leaves int16 to LiteRT."""
        return Kernels.REFERENCE if self is Kernels.XNNPACK and "int16" in type_names else self

    def rounding(self, op_type: str) -> Rounding:
        return _EXCEPTIONS[self].get(op_type, "double")

    def ratio(self, op_type: str, a: np.float32, b: ArrayLike, over: np.float32) -> np.ndarray:
        """The scale a * b / over, in the precision in which the op's kernel forms it."""
        precision = np.float32 if self.rounding(op_type) == "fp32" else np.float64
        return np.asarray(np.multiply(a, b, dtype=precision) / precision(over))


_IN_FLOAT32 = "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED MUL MEAN SUM"

#: For each family, the ops that round in another way than gemmlowp's "double".
_EXCEPTIONS: dict[Kernels, dict[str, Rounding]] = {
    Kernels.REFERENCE: {"FULLY_CONNECTED": "f64"},
    Kernels.MICRO: {},
    Kernels.XNNPACK: {**dict.fromkeys(_IN_FLOAT32.split(), "fp32"), "QUANTIZE": "double-up"},
}
