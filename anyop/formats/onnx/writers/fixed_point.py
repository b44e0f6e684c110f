"""Fixed-point inverses and integer resizing, in standard ops that give the same bits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partialmethod, reduce
from typing import Any

import numpy as np

from ....framework import DType
from ....framework.errors import UnsupportedError
from ....ops.integer_bilinear import IntegerBilinear, Neighbour
from ....ops.inverse import FixedPointInverse
from ..target import TargetNode, writes
from .quantization import round_ties_away


@writes(IntegerBilinear)
def bilinear(node: TargetNode) -> str:
    x = node.node.input(0)
    height, width = x.tensor.dims(4)[1:3]
    if node.hosted or not isinstance(height, int) or not isinstance(width, int):
        raise UnsupportedError("it cannot be written without the sizes of its input and its result")
    op: IntegerBilinear = node.op
    dtype = DType.float32 if op.weights == "float32" else DType.float64  # which holds the integers

    def weighted(name: str, axis: int, neighbour: Neighbour) -> str:
        samples = node("Gather", name, node.constant(neighbour.indices), axis=axis)
        return node("Mul", samples, node.constant(neighbour.weights / op.one, dtype))

    bands = [weighted(node.input_as(0, dtype), 1, row) for row in op.neighbours(1, height)]
    terms = [weighted(band, 2, column) for column in op.neighbours(2, width) for band in bands]
    total = reduce(lambda a, b: node("Add", a, b), terms)
    if op.weights == "fixed_point_10":
        return node.cast(round_ties_away(node, total, dtype), x.dtype)
    return node.cast(node("Floor", node("Add", total, node.constant(0.5, dtype))), x.dtype)


@writes(FixedPointInverse)
def inverse(node: TargetNode) -> str:
    """Some hundred steps, which the op's own body spells out."""
    x = _Integers(node, node.input_as(0, DType.int64))
    return node.cast(node.op.compute(x, x).name, DType.int32)


@dataclass(eq=False)
class _Integers:
    """An int64 tensor whose arithmetic adds ONNX nodes. It serves as its own namespace too."""

    node: TargetNode
    name: str

    def _apply(self, op_type: str, *operands: Any) -> _Integers:
        names = (self.node.constant(x) if isinstance(x, int) else x.name for x in operands)
        return _Integers(self.node, self.node(op_type, *names))

    def _binary(self, op_type: str, other: Any) -> _Integers:
        return self._apply(op_type, self, other)

    __add__ = __radd__ = partialmethod(_binary, "Add")
    __sub__ = partialmethod(_binary, "Sub")
    __mul__ = __rmul__ = partialmethod(_binary, "Mul")
    __lt__ = partialmethod(_binary, "Less")
    where = partialmethod(_apply, "Where")

    def __rsub__(self, other: int) -> _Integers:
        return self._apply("Sub", other, self)

    def __lshift__(self, count: Any) -> Any:
        if isinstance(count, int):
            return self * (1 << count)
        powers = _Integers(self.node, self.node.constant(1 << np.arange(32)))
        return self * self._apply("Gather", powers, count)

    def __rshift__(self, count: int) -> _Integers:
        """Div truncates, but Mod has the sign of the divisor."""
        return self._apply("Div", self - self._binary("Mod", 1 << count), 1 << count)

    def maximum(self, a: Any, b: Any) -> Any:
        return self.where(a < b, b, a)

    def minimum(self, a: Any, b: Any) -> Any:
        return self.where(a < b, a, b)

    def filled(self, shape: tuple[()], value: int, like: Any) -> int:
        return value

    def multiply_q31(self, a: Any, b: Any, *, rounds: bool) -> Any:
        return (a * b + (rounds << 30)) >> 31
