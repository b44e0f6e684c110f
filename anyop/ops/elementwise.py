"""Arithmetic, comparisons and casts.

Backends compile these bodies by tracing them, so a body may not branch on an element.
"""

from __future__ import annotations

from typing import Any, ClassVar, Literal

import numpy as np

from ..framework import Array, DType, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.eager import call, literal, type_of
from ..framework.errors import DTypeError, UnsupportedError
from ..framework.opaque import opaque, opaque_converting
from ..framework.types import ArrayT, broadcast, common_dtype


class Elementwise(Op):
    """The base of ops that work element by element, on operands that broadcast together.

    By default all operands have the dtype of the result.
    """

    traits = Trait.ELEMENTWISE
    #: The kinds of dtype that the operands may have.
    accepts: ClassVar[Kind] = Kind.FLOAT

    def infer(self, *operands: TensorType | None) -> TensorType:
        shape = broadcast(*(operand.shape for operand in operands if operand))
        return TensorType(self.result_dtype(*operands), shape)

    def result_dtype(self, *operands: Any, **_: Any) -> DType:
        return common_dtype(*operands, kind=self.accepts)


class Comparison(Elementwise):
    accepts = Kind.REAL

    def result_dtype(self, *operands: TensorType) -> DType:
        common_dtype(*operands, kind=self.accepts)
        return DType.bool


@op
class Add(Elementwise):
    """a + b. Integers wrap."""

    accepts = Kind.NUMBER

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a + b


@op
class Subtract(Elementwise):
    """a - b. Integers wrap."""

    accepts = Kind.NUMBER

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a - b


@op
class Multiply(Elementwise):
    """a * b. Integers wrap."""

    accepts = Kind.NUMBER

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a * b


@op
class Divide(Elementwise):
    """a / b. An integer quotient is truncated toward zero, and is 0 where b is 0."""

    accepts = Kind.NUMBER

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        if DType.of(a.dtype).kind in Kind.INEXACT:
            return xp.divide(a, b)
        divisor = xp.where(b == 0, 1, b)
        floor = a // divisor
        is_negative_fraction = (floor < 0) & (floor * divisor != a)
        return xp.where(b == 0, 0, xp.where(is_negative_fraction, floor + 1, floor))


@op
class FloorDivide(Elementwise):
    """floor(a / b). An integer quotient is 0 where b is 0."""

    traits = Trait.ELEMENTWISE | Trait.JUMPS
    accepts = Kind.REAL

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        if DType.of(a.dtype).kind is Kind.FLOAT:
            return xp.floor(xp.divide(a, b))
        return xp.where(b == 0, 0, a // xp.where(b == 0, 1, b))


@op
class Remainder(Elementwise):
    """The remainder of a / b. It has the sign of b, or with `truncate` the sign of a, as in C.

    An integer remainder is 0 where b is 0.
    """

    truncate: bool = False

    traits = Trait.ELEMENTWISE | Trait.JUMPS
    accepts = Kind.REAL

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        if DType.of(a.dtype).kind is Kind.FLOAT:
            left = xp.remainder(xp.abs(a), xp.abs(b))  # exact, and alike in every library
            if self.truncate:
                return xp.copysign(left, a)
            crosses = (left != 0) & ((a < 0) != (b < 0))
            return xp.copysign(xp.where(crosses, xp.abs(b) - left, left), b)
        left = xp.remainder(a, xp.where(b == 0, 1, b))
        return (
            xp.where((left != 0) & ((a < 0) != (b < 0)), left - b, left) if self.truncate else left
        )


@op
class Pow(Elementwise):
    """a to the power b."""

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.pow(a, b)


@op
class Maximum(Elementwise):
    """The larger of a and b, or NaN if either is."""

    traits = Trait.ELEMENTWISE | Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.maximum(a, b)


@op
class Minimum(Elementwise):
    """The smaller of a and b, or NaN if either is."""

    traits = Trait.ELEMENTWISE | Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.minimum(a, b)


@op
class Negative(Elementwise):
    """-x."""

    traits = Trait.ELEMENTWISE | Trait.KEEPS_MAGNITUDES
    accepts = Kind.SIGNED | Kind.INEXACT

    def compute(self, xp: Namespace, x: Array) -> Array:
        return -x


@op
class Abs(Elementwise):
    """|x|."""

    traits = Trait.ELEMENTWISE | Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.abs(x)


@op
class Sign(Elementwise):
    """-1, 0 or 1, and NaN for NaN."""

    accepts = Kind.REAL

    def compute(self, xp: Namespace, x: Array) -> Array:
        capped = xp.where(x > 0, 1, x)
        return capped if DType.of(x.dtype).kind is Kind.UNSIGNED else xp.where(x < 0, -1, capped)


@op
class Floor(Elementwise):
    """The nearest whole number at or below x."""

    traits = Trait.ELEMENTWISE | Trait.JUMPS

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.floor(x)


@op
class Ceil(Elementwise):
    """The nearest whole number at or above x."""

    traits = Trait.ELEMENTWISE | Trait.JUMPS

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.ceil(x)


@op
class Round(Elementwise):
    """The nearest whole number, ties to even."""

    traits = Trait.ELEMENTWISE | Trait.JUMPS

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.round(x)


@op
class Sqrt(Elementwise):
    """The square root."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.sqrt(x)


@op
class Exp(Elementwise):
    """e to the power x."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.exp(x)


@op
class Log(Elementwise):
    """The natural logarithm."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.log(x)


@op
class Elementary(Elementwise):
    """One of the array API's other elementary functions."""

    function: Literal[
        "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh",
        "expm1", "log1p",
    ]  # fmt: skip

    def compute(self, xp: Namespace, x: Array) -> Array:
        return getattr(xp, self.function)(x)


@op
class Atan2(Elementwise):
    """The angle of the point (x, y), from -pi to pi. As in C, the sign of a zero picks the side."""

    def compute(self, xp: Namespace, y: Array, x: Array) -> Array:
        return xp.atan2(y, x)


@op
class Erf(Elementwise):
    """The error function."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.erf(x)


@op
class Equal(Comparison):
    """a == b."""

    accepts = Kind.ANY

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a == b


@op
class Less(Comparison):
    """a < b."""

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a < b


@op
class LessEqual(Comparison):
    """a <= b."""

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a <= b


@op
class Select(Elementwise):
    """a where the condition holds, and b elsewhere."""

    traits = Trait.ELEMENTWISE | Trait.KEEPS_MAGNITUDES

    def result_dtype(self, condition: TensorType, a: TensorType, b: TensorType) -> DType:
        common_dtype(condition, kind=Kind.BOOL)
        return common_dtype(a, b)

    def compute(self, xp: Namespace, condition: Array, a: Array, b: Array) -> Array:
        return xp.where(condition, a, b)


@op
class Cast(Elementwise):
    """x in another dtype.

    Floats round to nearest, ties to even; with `saturate`, what would overflow becomes the largest
    finite value. A float becomes an integer by truncation, saturating, with NaN as 0. An integer
    becomes a shorter one by dropping its high bits.
    """

    dtype: DType
    saturate: bool = False

    def result_dtype(self, x: TensorType) -> DType:
        if x.dtype.kind is Kind.COMPLEX and self.dtype.kind is not Kind.COMPLEX:
            raise DTypeError(f"a cast from {x.dtype} to {self.dtype} would drop the imaginary part")
        return self.dtype

    def compute(self, xp: Namespace, x: Array) -> Array:
        is_float = DType.of(x.dtype).kind is Kind.FLOAT
        if is_float and self.dtype.kind in Kind.INTEGER:
            return to_integer(xp, x, self.dtype)
        if not (is_float and self.dtype.kind is Kind.FLOAT):
            x = xp.astype(x, xp.storage(self.dtype.carrier))
        if self.saturate and self.dtype.kind is Kind.FLOAT:
            x = clamp(xp, x, *self.dtype.limits)
        return x  # the caller of `compute` rounds to the result's dtype, as for every op


def clamp(xp: Namespace, x: Array, low: Array, high: Array) -> Array:
    """Unlike `xp.clip`, this is defined when low > high, and alike in every library."""
    return xp.at_most(xp.at_least(x, low), high)


def to_integer(xp: Namespace, x: Array, dtype: DType) -> Array:
    """Truncate floats to `dtype`, saturating, with NaN as 0.

    Libraries disagree on how to convert NaN and values out of range, so both are replaced first.
    """
    low, high = (dtype if dtype.is_narrow else xp.stored_as(dtype)).limits
    # `high` may round up as a float. `inside` is the largest float that does not exceed it.
    nearest = DType.of(x.dtype).numpy.type(high)
    inside = float(nearest if int(nearest) <= high else np.nextafter(nearest, nearest * 0))
    safe = clamp(xp, xp.where(xp.isnan(x), 0.0, x), float(low), inside)
    whole = xp.astype(safe, xp.storage(dtype.carrier))
    return whole if inside == high else xp.where(x > inside, xp.filled((), high, whole), whole)


def filtering_type(xp: Namespace, dtype: DType) -> Any:
    """The library's float type in which integers of `dtype` are interpolated."""
    found = xp.native(DType.float32 if dtype.bits <= 16 else DType.float64)
    if found is None:
        hint = "Cast x to float32 or to a 16-bit integer."
        raise UnsupportedError(f"filtering {dtype} on a device without float64", hint=hint)
    return found


def _binary(op: Op, a: Any, b: Any, backend: str | None) -> Array:
    """Either operand may be a Python number, which takes the other's dtype."""
    dtype = type_of(b if isinstance(a, int | float | complex) else a).dtype
    return call(op, literal(a, dtype), literal(b, dtype), backend=backend)


@opaque
def add(a: ArrayT | complex, b: ArrayT | complex, *, backend: str | None = None) -> ArrayT:
    """a + b. Integers wrap.

    Args:
        a, b: Arrays of the same dtype that broadcast together. Either may be a plain number.

    >>> ops.add(np.uint8([1, 255]), 1)
    array([2, 0], dtype=uint8)
    """
    return _binary(Add(), a, b, backend)


@opaque
def subtract(a: ArrayT | complex, b: ArrayT | complex, *, backend: str | None = None) -> ArrayT:
    """a - b. Integers wrap.

    Args:
        a, b: Arrays of the same dtype that broadcast together. Either may be a plain number.

    >>> ops.subtract(10, np.int8([1, 2]))
    array([9, 8], dtype=int8)
    """
    return _binary(Subtract(), a, b, backend)


@opaque
def multiply(a: ArrayT | complex, b: ArrayT | complex, *, backend: str | None = None) -> ArrayT:
    """a * b. Integers wrap.

    Args:
        a, b: Arrays of the same dtype that broadcast together. Either may be a plain number.

    >>> ops.multiply(np.float32([1, 2]), 0.5)
    array([0.5, 1. ], dtype=float32)
    """
    return _binary(Multiply(), a, b, backend)


@opaque
def divide(a: ArrayT | complex, b: ArrayT | complex, *, backend: str | None = None) -> ArrayT:
    """a / b. A quotient of integers is truncated toward zero, and is 0 where b is 0.

    Args:
        a, b: Arrays of the same dtype that broadcast together. Either may be a plain number.

    >>> ops.divide(np.int8([7, -7]), 2)
    array([ 3, -3], dtype=int8)
    """
    return _binary(Divide(), a, b, backend)


@opaque
def erf(x: ArrayT, *, backend: str | None = None) -> ArrayT:
    """The error function.

    Args:
        x: An array of floats.

    >>> ops.erf(np.float64([0, 1])).round(4)
    array([0.    , 0.8427])
    """
    return call(Erf(), x, backend=backend)


@opaque_converting
def cast(x: ArrayT, dtype: object, *, saturate: bool = False, backend: str | None = None) -> ArrayT:
    """`x` in another dtype. Floats become integers by truncation and saturate, with NaN as 0.

    Args:
        x: The array to convert.
        dtype: The new dtype, as a name or as any library's dtype. If the library of `x` lacks a
            narrow type, such as int4, the result holds its values in a wider one.
        saturate: If true, a float that would overflow becomes the largest finite value instead.

    >>> ops.cast(np.float32([1.9, 300, np.nan]), "uint8")
    array([  1, 255,   0], dtype=uint8)
    """
    return call(Cast.of(dtype=dtype, saturate=saturate), x, backend=backend)
