"""Products of 16-bit codes, exact in int64, and requantising of their sums."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Literal, NamedTuple

from ..framework import Array, DType, Kind, Namespace, TensorType, op
from ..framework.errors import DTypeError
from .elementwise import Remainder, clamp
from .integer import Saturating
from .support.fixed_point import require_int64
from .support.terms import Term

MOST_SUM = 2**47  # times a 16-bit multiplier, this still fits int64


@op
class RequantizeWide(Saturating):
    """int64 sums times a scale, rounded, plus zp, and clamped to `dtype` and to [low, high].

    For "single" the scale is multiplier * 2**(shift - 31), both int32 as for Requantize, but the
    multiplier is first rounded to its upper 16 bits. Ties go up, a shift is kept within -31 to 14,
    and sums within 48 bits. For "f64" the scale is the float64 `multiplier`, and ties go away from
    zero. A device without 64-bit types refuses the op.
    """

    rounding: Literal["single", "f64"] = "single"
    dtype: DType = DType.int16

    def validate(self) -> None:
        if self.dtype.kind not in Kind.INTEGER or self.dtype.bits not in (8, 16):
            raise DTypeError(f"the codes must be integers of 8 or 16 bits, not {self.dtype}")
        super().validate()

    def result_dtype(
        self,
        sums: TensorType,
        multiplier: TensorType,
        shift: TensorType | None = None,
        zp: TensorType | None = None,
    ) -> DType:
        is_float = self.rounding == "f64"
        self.require_dtypes(
            self.rounding,
            ("sums", sums, DType.int64),
            ("multiplier", multiplier, DType.float64 if is_float else DType.int32),
            ("shift", shift, None if is_float else DType.int32),
            ("zp", zp, self.dtype if zp else None),
        )
        return self.dtype

    def compute(
        self,
        xp: Namespace,
        sums: Array,
        multiplier: Array,
        shift: Array | None = None,
        zp: Array | None = None,
    ) -> Array:
        require_int64(xp, "sums of 16-bit codes")
        if self.rounding == "f64":
            y = _round_in_float64(xp, xp.rounded(xp.astype(sums, multiplier.dtype) * multiplier))
        else:
            short = xp.minimum((xp.astype(multiplier, sums.dtype) + (1 << 15)) >> 16, 0x7FFF)
            count = 15 - clamp(xp, xp.astype(shift, sums.dtype), -31, 14)
            product = clamp(xp, sums, -MOST_SUM, MOST_SUM) * short
            y = ((product >> (count - 1)) + 1) >> 1
        y = y if zp is None else y + xp.astype(zp, y.dtype)
        return xp.astype(clamp(xp, y, *self.bounds), xp.storage(self.dtype))


def _round_in_float64(xp: Namespace, x: Array) -> Array:
    """The nearest int64, with ties away from zero and NaN as 0. It saturates far beyond int16."""
    x = clamp(xp, xp.where(xp.isnan(x), 0.0, x), -(2.0**20), 2.0**20)
    whole = xp.trunc(x)
    return xp.astype(whole + xp.trunc(2.0 * (x - whole)), xp.storage(DType.int64))


class Codes(NamedTuple):
    """One factor of an integer product: its codes and their zero point."""

    values: Term
    zp: int = 0

    @property
    def zp_term(self) -> Term | None:
        return self.values.constant(self.zp) if self.zp else None


def wide_sums(product: Callable[[Codes, Codes], Term], a: Codes, b: Codes) -> Term:
    """The int64 result of `product` for codes that may be int16. `product` takes only 8-bit codes.

    An int16 code is 256 * high + low, where high is an int8 and low a uint8. A product is linear in
    each factor, so it is the weighted sum of two or four products of bytes, for which backends have
    kernels. Each of those is exact in int32 for at least 33,000 terms.
    """
    pairs = itertools.product(_bytes_of(a), _bytes_of(b))
    first, *others = (
        product(a_byte, b_byte).cast(DType.int64).scaled(a_weight * b_weight)
        for (a_weight, a_byte), (b_weight, b_byte) in pairs
    )
    return sum(others, first)


def _bytes_of(codes: Codes) -> list[tuple[int, Codes]]:
    """Each byte of the codes, with its weight."""
    if codes.values.dtype is not DType.int16:
        return [(1, codes)]
    high, low = codes.values // 256, codes.values.apply(Remainder(), 256)
    return [
        (256, Codes(high.cast(DType.int8), codes.zp // 256)),
        (1, Codes(low.cast(DType.uint8), codes.zp % 256)),
    ]
