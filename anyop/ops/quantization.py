"""Between real numbers and codes: real = (code - zp) * scale.

Scales and zero points simply broadcast, so both ops are elementwise, and fuse. Per-channel
parameters are reshaped first, by the plain functions or by a loader. With a `group_shape` an op is
instead a composite, made of reshapes round the elementwise form.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..framework import Array, DType, Kind, Namespace, TensorType, Trait, op
from ..framework.eager import call, literal, type_of
from ..framework.errors import DTypeError
from ..framework.types import common_dtype
from .elementwise import (
    Cast,
    Elementwise,
    Equal,
    Maximum,
    Minimum,
    clamp,
    to_integer,
)
from .reduction import ReduceMax, ReduceMin
from .support.composite import run_decomposition
from .support.granularity import Granularity, in_groups, require_groups
from .support.terms import ArrayTerm, Term
from .support.vocabulary import Counts, Ints


@dataclass(frozen=True, kw_only=True)
class _Grouped(Elementwise):
    """What Quantize and Dequantize share: parameters that may serve whole blocks of elements."""

    #: The shape of a block, with an entry for each axis. The last block of an axis may be short.
    #: The scales and zero points then broadcast to the number of blocks along each axis.
    group_shape: Counts | None = None

    @classmethod
    def traits_given(cls, attributes: Mapping[str, Any]) -> Trait:
        return cls.traits if attributes.get("group_shape") is None else Trait.COMPOSITE

    def infer(self, *operands: Any) -> TensorType:
        if self.group_shape is None:
            return super().infer(*operands)
        x, *parameters = filter(None, operands)
        require_groups(x, self.group_shape, *parameters)
        return TensorType(self.result_dtype(*operands), x.dims(len(self.group_shape)))

    def decompose(self, x: Term, scales: Term, zps: Term | None = None) -> Term:
        assert self.group_shape is not None
        return in_groups(replace(self, group_shape=None), self.group_shape, x, scales, zps)


@op
class Quantize(_Grouped):
    """round(x / scales) + zps, saturated to the integer `dtype`. NaN becomes the zero point.

    For a float8 `dtype` it is x / scales + zps, cast as Cast does with `saturate`. A quotient of
    half types is kept in float32, unless `precision` names that half type.
    """

    dtype: DType = DType.int8
    ties: Literal["even", "away"] = "even"
    saturate: bool = True
    precision: DType | None = None
    #: "affine" is oneDNN's round(x * (1 / scales) + zps), which breaks some ties the other way.
    arithmetic: Literal["quotient", "affine"] = "quotient"

    def validate(self) -> None:
        if self.dtype.kind in Kind.INTEGER and self.dtype.bits <= 32:
            if not self.saturate:
                raise DTypeError(f"codes of {self.dtype} always saturate; only float8 need not")
        elif self.dtype.kind is not Kind.FLOAT or self.dtype.bits > 8:
            raise DTypeError(f"codes are integers of up to 32 bits, or float8, not {self.dtype}")
        elif self.ties != "even":
            raise DTypeError(f"codes of {self.dtype} always have their ties rounded to even")

    @property
    def is_usual(self) -> bool:
        """Whether it rounds as ONNX's QuantizeLinear does."""
        return self.ties == "even" and self.arithmetic == "quotient"

    def result_dtype(
        self, x: TensorType, scales: TensorType, zps: TensorType | None = None
    ) -> DType:
        if self.precision not in (None, common_dtype(x, scales, kind=Kind.FLOAT)):
            raise DTypeError(f"precision={self.precision} is not the dtype of x")
        _check_zero_points(self.dtype, zps)
        return self.dtype

    def decompose(self, x: Term, scales: Term, zps: Term | None = None) -> Term:
        real = self.precision or x.dtype  # which the operands had before they were widened
        return super().decompose(x.cast(real), scales.cast(real), zps)

    def compute(self, xp: Namespace, x: Array, scales: Array, zps: Array | None = None) -> Array:
        if self.group_shape is not None:
            return run_decomposition(self, xp, x, scales, zps)
        if self.arithmetic == "affine":
            steps = xp.rounded(x * xp.divide(xp.filled((), 1, scales), scales))
        else:
            steps = xp.divide(x, scales)
        if self.precision and self.precision.is_narrow:
            steps = xp.widen(xp.narrow(steps, self.precision))
        if self.dtype.kind in Kind.INTEGER:
            steps = xp.where(xp.isnan(steps), 0.0, steps)
            if self.arithmetic == "affine" and zps is not None:
                steps, zps = steps + xp.astype(zps, x.dtype), None
            steps = xp.round(steps) if self.ties == "even" else _round_ties_away(xp, steps)
        codes = steps if zps is None else steps + xp.astype(zps, x.dtype)
        if self.dtype.bits == 32:
            return to_integer(xp, codes, self.dtype)
        codes = clamp(xp, codes, *map(float, self.dtype.limits)) if self.saturate else codes
        is_float = self.dtype.kind is Kind.FLOAT
        return codes if is_float else xp.astype(codes, xp.storage(self.dtype.carrier))


@op
class Dequantize(_Grouped):
    """(codes - zps) * scales, in the dtype of the scales, never fused with a sum that follows."""

    def result_dtype(
        self, codes: TensorType, scales: TensorType, zps: TensorType | None = None
    ) -> DType:
        _check_zero_points(common_dtype(codes, kind=Kind.REAL), zps)
        return common_dtype(scales, kind=Kind.FLOAT)

    def compute(
        self, xp: Namespace, codes: Array, scales: Array, zps: Array | None = None
    ) -> Array:
        if self.group_shape is not None:
            return run_decomposition(self, xp, codes, scales, zps)
        steps = xp.astype(codes, scales.dtype)
        return xp.rounded((steps if zps is None else steps - xp.astype(zps, steps.dtype)) * scales)


def _check_zero_points(codes: DType, zps: TensorType | None) -> None:
    """The dtypes need not be equal, since a library may hold either in a wider one."""
    if zps and zps.dtype.kind not in (Kind.FLOAT if codes.kind is Kind.FLOAT else Kind.INTEGER):
        raise DTypeError(f"codes of {codes} cannot have zero points of {zps.dtype}")


def _round_ties_away(xp: Namespace, x: Array) -> Array:
    """floor(|x| + 0.5) would be wrong just below a half."""
    floor = xp.floor(xp.abs(x))
    magnitude = xp.where(xp.abs(x) - floor >= 0.5, floor + 1.0, floor)
    return xp.where(x < 0, -magnitude, magnitude)


def measure_parameters(
    x: Term, dtype: DType, *, axes: tuple[int, ...] | None = None, symmetric: bool = False
) -> tuple[Term, Term | None]:
    """The scales and zero points with which `dtype` spans zero and all of x along `axes`."""
    low = x.apply(ReduceMin(axes=axes)).apply(Minimum(), 0)
    high = x.apply(ReduceMax(axes=axes)).apply(Maximum(), 0)
    least, most = dtype.limits
    scales = high.apply(Maximum(), -low) / most if symmetric else (high - low) / (most - least)
    scales = x.constant(1).where(scales.apply(Equal(), 0), scales)
    if symmetric:
        return scales, None
    origin = x.constant(least, dtype) if least else None
    return scales, (-low).apply(Quantize(dtype=dtype), scales, origin)


def quantize(
    x: Array,
    scales: Array,
    zps: Array = None,
    *,
    dtype: object = "int8",
    axis: int | None = None,
    group_shape: Ints | None = None,
    ties: str = "even",
    saturate: bool = True,
    backend: str | None = None,
) -> Array:
    """round(x / scales) + zps, saturated to `dtype`.

    Scales and zero points broadcast to x. With `axis` they are vectors along it. With
    `group_shape` they have the rank of x, and one entry for each block of that shape.
    """
    op = Quantize.of(dtype=dtype, ties=ties, saturate=saturate)
    dtype_of_x = common_dtype(type_of(x), kind=Kind.FLOAT)
    granularity = Granularity(type_of(x), axis, group_shape, backend)
    scales = granularity.spread("scales", literal(scales, dtype_of_x.carrier))
    zps = granularity.spread("zps", literal(zps, op.dtype))
    if dtype_of_x.is_narrow and type_of(scales).dtype is DType.float32:
        x = call(Cast(dtype=DType.float32), x, backend=backend)  # a scale may not fit a half type
    if granularity.blocks:
        op = replace(op, group_shape=granularity.blocks)
    return call(op, x, scales, zps, backend=backend)


def dequantize(
    codes: Array,
    scales: Array,
    zps: Array = None,
    *,
    axis: int | None = None,
    group_shape: Ints | None = None,
    backend: str | None = None,
) -> Array:
    """(codes - zps) * scales, in the dtype of `scales`: float32 for plain numbers.

    `axis` and `group_shape` are as for `quantize`.
    """
    granularity = Granularity(type_of(codes), axis, group_shape, backend)
    scales = granularity.spread("scales", literal(scales, DType.float32))
    zps = granularity.spread("zps", literal(zps, type_of(codes).dtype))
    return call(Dequantize.of(group_shape=granularity.blocks), codes, scales, zps, backend=backend)


def dynamic_quantize(
    x: Array,
    *,
    dtype: object = "uint8",
    axis: int | None = None,
    group_shape: Ints | None = None,
    symmetric: bool = False,
    backend: str | None = None,
) -> tuple[Array, Array, Array]:
    """Codes, float32 scales and zero points that span zero and the range of x.

    There is one scale in all, one for each index of `axis`, or one for each block of
    `group_shape`. With `symmetric`, and always for float8, the zero points are None.
    """
    codes = Quantize.of(dtype=dtype).dtype
    if symmetric and codes.kind is Kind.UNSIGNED:
        raise DTypeError(f"symmetric codes need a sign, which {codes} does not have")
    common_dtype(type_of(x), kind=Kind.FLOAT)
    x = call(Cast(dtype=DType.float32), x, backend=backend)
    grouped, axes = Granularity(type_of(x), axis, group_shape, backend).gather_groups(x)
    is_symmetric = symmetric or codes.kind is Kind.FLOAT
    measured = measure_parameters(
        ArrayTerm(grouped, backend), codes, axes=axes, symmetric=is_symmetric
    )
    scales, zps = (each and each.value for each in measured)
    where: dict[str, Any] = {"axis": axis, "group_shape": group_shape, "backend": backend}
    return quantize(x, scales, zps, dtype=codes, **where), scales, zps
