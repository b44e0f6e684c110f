"""Logic on booleans, and on the bits of integers."""

from __future__ import annotations

from typing import Literal

from ..framework import Array, DType, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.errors import DTypeError
from .elementwise import Elementwise


@op
class Not(Elementwise):
    """~x."""

    accepts = Kind.BOOL | Kind.INTEGER

    def compute(self, xp: Namespace, x: Array) -> Array:
        return ~x


@op
class Logical(Elementwise):
    """a & b, a | b or a ^ b."""

    function: Literal["and", "or", "xor"]

    accepts = Kind.BOOL | Kind.INTEGER

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        if self.function == "and":
            return a & b
        return a | b if self.function == "or" else a ^ b


@op
class Shift(Elementwise):
    """x << count or x >> count. A count that is negative or too large shifts every bit out."""

    direction: Literal["left", "right"]

    accepts = Kind.INTEGER

    def compute(self, xp: Namespace, x: Array, count: Array) -> Array:
        most = DType.of(x.dtype).bits - 1
        is_beyond = (count < 0) | (count > most)
        count = xp.where(is_beyond, most, count)
        if self.direction == "left":
            return xp.where(is_beyond, 0, x << count)
        return xp.where(is_beyond, (x >> count) >> 1, x >> count)


@op
class BitCast(Op):
    """The bits of x, read as another dtype of the same width. It runs on the host."""

    dtype: DType

    traits = Trait.MOVES_DATA | Trait.DYNAMIC

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype.bits != self.dtype.bits:
            raise DTypeError(f"{x.dtype} and {self.dtype} differ in width")
        return TensorType(self.dtype, x.shape)

    def compute(self, xp: Namespace, x: Array) -> Array:
        if DType.of(x.dtype).bits != self.dtype.bits:
            raise DTypeError(f"this device holds no {self.dtype.bits}-bit form of the operand")
        return xp.constant(xp.to_host(x).view(self.dtype.numpy).copy())
