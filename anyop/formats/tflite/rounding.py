"""How each family of TFLite kernels forms a scale and rounds with it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...framework.errors import InvalidAttributeError
from ...ops.fixed_point import Rounding


@dataclass(frozen=True)
class Rule:
    """The rounding of one op, and the precision of the product and the quotient in its scale."""

    rounding: Rounding = "double"
    product: type[np.floating[Any]] = np.float64
    quotient: type[np.floating[Any]] = np.float64

    def ratio(self, a: ArrayLike, b: ArrayLike = 1, *, over: ArrayLike) -> np.ndarray:
        product = np.multiply(a, b, dtype=self.product)
        return np.asarray(np.divide(product, over, dtype=self.quotient), np.float64)


@dataclass(frozen=True)
class Kernels:
    """A family of kernels, with a rule for each op that does not follow the default one."""

    name: str
    rules: Mapping[str, Rule]

    def rule(self, op_type: str, *, per_channel: bool = False) -> Rule:
        general = self.rules.get(op_type, Rule())
        return self.rules.get(f"{op_type} per channel", general) if per_channel else general


_FLOAT32_SCALE = Rule("double", np.float32, np.float32)
_FLOAT32_PRODUCT = Rule("double", np.float32, np.float64)
_ALL_FLOAT32 = Rule("fp32", np.float32, np.float32)

_REFERENCE = Kernels("reference", {"FULLY_CONNECTED": Rule("f64")})
MICRO = Kernels(
    "tflite-micro", {"FULLY_CONNECTED": _FLOAT32_PRODUCT, "FULLY_CONNECTED per channel": Rule()}
)
XNNPACK = Kernels(
    "xnnpack",
    {
        **_REFERENCE.rules,
        **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"), _ALL_FLOAT32),
        **dict.fromkeys(("FULLY_CONNECTED", "BATCH_MATMUL", "MUL"), _ALL_FLOAT32),
        "QUANTIZE": Rule("double-up"),
    },
)


def find_kernels(rounding: str | None) -> Kernels:
    families = {kernels.name: kernels for kernels in (_REFERENCE, MICRO, XNNPACK)}
    if rounding is not None and rounding not in families:
        listed = ", ".join(map(repr, families))
        raise InvalidAttributeError(f"rounding must be one of {listed}, not {rounding!r}")
    return families[rounding or _REFERENCE.name]
