"""Logical element types, whichever library or wider array ends up holding them."""

from __future__ import annotations

from enum import Enum, Flag, auto
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from .errors import DTypeError


class Kind(Flag):
    """A family of dtypes."""

    BOOL = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    FLOAT = auto()
    COMPLEX = auto()
    INTEGER = SIGNED | UNSIGNED
    REAL = INTEGER | FLOAT
    INEXACT = FLOAT | COMPLEX
    NUMBER = REAL | COMPLEX
    ANY = NUMBER | BOOL


class FloatFormat(NamedTuple):
    """What it takes to round to a binary floating-point type by arithmetic alone."""

    fraction_bits: int
    min_exponent: int  # of the smallest normal number
    largest: float
    overflow: float  # what a magnitude beyond `largest` becomes
    signed_zero: bool = True
    is_positive: bool = False  # it has no sign and no zero


class DType(Enum):
    """An element type, named as NumPy and ml_dtypes name it."""

    bool = (Kind.BOOL, 8)
    int2 = (Kind.SIGNED, 2)
    int4 = (Kind.SIGNED, 4)
    int8 = (Kind.SIGNED, 8)
    int16 = (Kind.SIGNED, 16)
    int32 = (Kind.SIGNED, 32)
    int64 = (Kind.SIGNED, 64)
    uint2 = (Kind.UNSIGNED, 2)
    uint4 = (Kind.UNSIGNED, 4)
    uint8 = (Kind.UNSIGNED, 8)
    uint16 = (Kind.UNSIGNED, 16)
    uint32 = (Kind.UNSIGNED, 32)
    uint64 = (Kind.UNSIGNED, 64)
    float4_e2m1fn = (Kind.FLOAT, 4, FloatFormat(1, 0, 6.0, 6.0))
    float8_e4m3fn = (Kind.FLOAT, 8, FloatFormat(3, -6, 448.0, np.nan))
    float8_e4m3fnuz = (Kind.FLOAT, 8, FloatFormat(3, -7, 240.0, np.nan, signed_zero=False))
    float8_e5m2 = (Kind.FLOAT, 8, FloatFormat(2, -14, 57344.0, np.inf))
    float8_e5m2fnuz = (Kind.FLOAT, 8, FloatFormat(2, -15, 57344.0, np.nan, signed_zero=False))
    float8_e8m0fnu = (Kind.FLOAT, 8, FloatFormat(0, -127, 2.0**127, np.nan, is_positive=True))
    float16 = (Kind.FLOAT, 16, FloatFormat(10, -14, 65504.0, np.inf))
    bfloat16 = (Kind.FLOAT, 16, FloatFormat(7, -126, (2 - 2**-7) * 2.0**127, np.inf))
    float32 = (Kind.FLOAT, 32)
    float64 = (Kind.FLOAT, 64)
    complex64 = (Kind.COMPLEX, 64)
    complex128 = (Kind.COMPLEX, 128)

    def __init__(self, kind: Kind, bits: int, narrow_format: FloatFormat | None = None) -> None:
        self.kind = kind
        self.bits = bits
        self.narrow_format = narrow_format
        self.is_narrow = narrow_format is not None or bits < 8  # outside the array API standard
        self.is_half = kind is Kind.FLOAT and bits == 16

    # Dtypes are part of every cache key, and Enum's own hash runs in Python.
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return getattr, (DType, self.name)

    @staticmethod
    def of(spec: object) -> DType:
        """The dtype that a name, or any array library's dtype object, stands for."""
        return spec if isinstance(spec, DType) else _parse(spec)

    @cached_property
    def carrier(self) -> DType:
        """The standard dtype that holds every value of this one, and in which ops compute."""
        if not self.is_narrow:
            return self
        return {Kind.FLOAT: DType.float32, Kind.SIGNED: DType.int8}.get(self.kind, DType.uint8)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.is_narrow and self is not DType.float16:
            import ml_dtypes  # slow to import, and most programs never meet these types

            scalar: type[np.generic] = getattr(ml_dtypes, self.name)
            return np.dtype(scalar)
        return np.dtype(self.name)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest finite value; Python integers for an integer type."""
        if self.kind is Kind.SIGNED:
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        if self.kind is Kind.UNSIGNED:
            return 0, (1 << self.bits) - 1
        if self.kind is Kind.BOOL:
            return False, True
        narrow = self.narrow_format
        largest = narrow.largest if narrow else float(np.finfo(self.numpy).max)
        return 2.0**narrow.min_exponent if narrow and narrow.is_positive else -largest, largest


@lru_cache(maxsize=256, typed=True)
def _parse(spec: Any) -> DType:
    if isinstance(spec, type | np.dtype):
        name = np.dtype(spec).name
    else:
        name = str(spec).rpartition(".")[2]  # "float32", "torch.float32", ...
    if name not in DType.__members__:
        raise DTypeError(
            f"anyop has no dtype {name!r}", hint=f"It has {', '.join(map(str, DType))}."
        )
    return DType[name]
