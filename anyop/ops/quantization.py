"""Conversion between real numbers and quantised *codes*: real = (code - zp) * scale.

Scales and zero points (zps) simply broadcast, so the ops are elementwise and can be fused. The
plain functions and the loaders reshape per-channel parameters so that they do. With a `group_shape`
an op is a composite instead: the elementwise op between two reshapes.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from ..framework import Array, DType, Kind, Namespace, TensorType, Trait, op
from ..framework.eager import call, literal, type_of
from ..framework.errors import DTypeError
from ..framework.opaque import opaque, opaque_converting
from ..framework.types import ArrayT, common_dtype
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

Ties: TypeAlias = Literal["even", "away"]


@dataclass(frozen=True, kw_only=True)
class _Grouped(Elementwise):
    """An op whose scales and zero points may each apply to a whole block of elements."""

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


@dataclass(frozen=True, kw_only=True)
class _Coding(_Grouped):
    """The base of Quantize and FakeQuantize, which turn real numbers into codes."""

    dtype: DType = DType.int8
    ties: Ties = "even"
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
        real = self.precision or x.dtype  # undo the widening of a composite's operands
        return super().decompose(x.cast(real), scales.cast(real), zps)

    def steps(self, xp: Namespace, x: Array, scales: Array, zps: Array | None) -> Array:
        """The codes as floats, before they are saturated."""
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
        return steps if zps is None else steps + xp.astype(zps, x.dtype)

    def saturated(self, xp: Namespace, steps: Array) -> Array:
        if self.dtype.bits == 32:
            return to_integer(xp, steps, self.dtype)
        codes = clamp(xp, steps, *map(float, self.dtype.limits)) if self.saturate else steps
        is_float = self.dtype.kind is Kind.FLOAT
        return codes if is_float else xp.astype(codes, xp.storage(self.dtype.carrier))


@op
class Quantize(_Coding):
    """round(x / scales) + zps, saturated to the integer `dtype`. NaN becomes the zero point.

    For a float8 `dtype` it is x / scales + zps, cast as Cast does with `saturate`. A quotient of
    half types is kept in float32, unless `precision` names that half type.
    """

    def compute(self, xp: Namespace, x: Array, scales: Array, zps: Array | None = None) -> Array:
        if self.group_shape is not None:
            return run_decomposition(self, xp, x, scales, zps)
        return self.saturated(xp, self.steps(xp, x, scales, zps))


@op
class Dequantize(_Grouped):
    """(codes - zps) * scales, in the dtype of the scales.

    The product is always rounded by itself, and never becomes part of a fused multiply-add.
    """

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


@op
class FakeQuantize(_Coding):
    """Quantize followed by Dequantize, with the derivatives that training needs.

    The derivative for x is 1 where the code is not saturated, and 0 elsewhere. The derivative for a
    scale is that of learned step size quantisation: round(x / scale) - x / scale, or code - zp
    where the code is saturated.
    """

    def result_dtype(
        self, x: TensorType, scales: TensorType, zps: TensorType | None = None
    ) -> DType:
        super().result_dtype(x, scales, zps)
        return x.dtype

    def compute(self, xp: Namespace, x: Array, scales: Array, zps: Array | None = None) -> Array:
        if self.group_shape is not None:
            return run_decomposition(self, xp, x, scales, zps)
        steps = self.steps(xp, xp.detach(x), xp.detach(scales), zps)
        codes = self.saturated(xp, steps)
        if self.dtype.kind is Kind.FLOAT:
            codes = xp.widen(xp.narrow(codes, self.dtype))
        y = Dequantize().compute(xp, codes, scales, zps)
        if not xp.has_autodiff:
            return y
        # So far the codes are constants, so dy/dx = 0 and dy/dscale = code - zp. Where x is in
        # range, add a term that is zero but has the missing derivatives, 1 and -x / scale.
        low, high = map(float, self.dtype.limits)
        passed = xp.where((steps >= low) & (steps <= high) & xp.isfinite(x), x, 0.0)
        slopes = passed - scales * xp.detach(passed / scales)
        zero = slopes - xp.detach(slopes)  # NaN if the quotient overflowed
        return y + xp.where(xp.isnan(zero), 0.0, zero)


def _check_zero_points(codes: DType, zps: TensorType | None) -> None:
    """Compare only kinds of dtype, since a library may store either operand in a wider type."""
    if zps and zps.dtype.kind not in (Kind.FLOAT if codes.kind is Kind.FLOAT else Kind.INTEGER):
        raise DTypeError(f"codes of {codes} cannot have zero points of {zps.dtype}")


def _round_ties_away(xp: Namespace, x: Array) -> Array:
    """Round with ties away from zero. floor(|x| + 0.5) would be wrong just below a half."""
    floor = xp.floor(xp.abs(x))
    magnitude = xp.where(xp.abs(x) - floor >= 0.5, floor + 1.0, floor)
    return xp.where(x < 0, -magnitude, magnitude)


def measure_parameters(
    x: Term, dtype: DType, *, axes: tuple[int, ...] | None = None, symmetric: bool = False
) -> tuple[Term, Term | None]:
    """Choose scales and zero points so that the codes cover zero and x's range along `axes`."""
    low = x.apply(ReduceMin(axes=axes)).apply(Minimum(), 0)
    high = x.apply(ReduceMax(axes=axes)).apply(Maximum(), 0)
    least, most = dtype.limits
    scales = high.apply(Maximum(), -low) / most if symmetric else (high - low) / (most - least)
    scales = x.constant(1).where(scales.apply(Equal(), 0), scales)
    if symmetric:
        return scales, None
    origin = x.constant(least, dtype) if least else None
    return scales, (-low).apply(Quantize(dtype=dtype), scales, origin)


@opaque_converting
def quantize(
    x: ArrayT,
    scales: Array,
    zps: Array = None,
    *,
    dtype: object = "int8",
    axis: int | None = None,
    group_shape: Ints | None = None,
    ties: Ties = "even",
    saturate: bool = True,
    backend: str | None = None,
) -> ArrayT:
    """round(x / scales) + zps, saturated to `dtype`. NaN becomes the zero point.

    Args:
        x: An array of floats.
        scales: The real distance between two codes: a number, or an array that broadcasts to `x`.
        zps: The zero points, which are the codes of 0, in the same form. By default they are 0.
        dtype: The dtype of the codes: an integer type of 2 to 32 bits, or a float8 type.
        axis: For per-channel quantisation. `scales` and `zps` are then vectors along this axis.
        group_shape: For block quantisation, the shape of a block. `scales` and `zps` then have the
            rank of `x`, and one entry for each block.
        ties: Where a value halfway between two codes goes: to the "even" one, or "away" from zero.
        saturate: For float8 only. If true, a value that would overflow becomes the largest code.

    >>> ops.quantize(np.float32([0.25, 0.75, 100]), scales=0.5, zps=3)
    array([  3,   5, 127], dtype=int8)
    """
    op = Quantize.of(dtype=dtype, ties=ties, saturate=saturate)
    return _call_coding(op, x, scales, zps, Granularity(type_of(x), axis, group_shape, backend))


@opaque
def fake_quantize(
    x: ArrayT,
    scales: Array,
    zps: Array = None,
    *,
    dtype: object = "int8",
    axis: int | None = None,
    group_shape: Ints | None = None,
    ties: Ties = "even",
    backend: str | None = None,
) -> ArrayT:
    """`quantize` followed by `dequantize`, in the dtype of `x`, for quantisation-aware training.

    The gradient passes straight through to each element whose code is not saturated. Scales get the
    gradient of learned step size quantisation (Esser et al., 2020), without that paper's constant
    factor.

    Args:
        x, scales, zps, dtype, axis, group_shape, ties: As for `quantize`.

    >>> ops.fake_quantize(np.float32([0.3, 100]), scales=0.5)
    array([ 0.5, 63.5], dtype=float32)
    """
    op = FakeQuantize.of(dtype=dtype, ties=ties)
    y = _call_coding(op, x, scales, zps, Granularity(type_of(x), axis, group_shape, backend))
    return ArrayTerm(y, backend).cast(type_of(x).dtype).value


def _call_coding(
    op: _Coding, x: Array, scales: Array, zps: Array, granularity: Granularity
) -> Array:
    dtype_of_x, backend = common_dtype(type_of(x), kind=Kind.FLOAT), granularity.backend
    scales = granularity.spread("scales", literal(scales, dtype_of_x.carrier))
    zps = granularity.spread("zps", literal(zps, op.dtype))
    if dtype_of_x.is_narrow and type_of(scales).dtype is DType.float32:
        x = call(Cast(dtype=DType.float32), x, backend=backend)  # a scale may not fit a half type
    if granularity.blocks:
        op = replace(op, group_shape=granularity.blocks)
    return call(op, x, scales, zps, backend=backend)


@opaque_converting
def dequantize(
    codes: ArrayT,
    scales: Array,
    zps: Array = None,
    *,
    axis: int | None = None,
    group_shape: Ints | None = None,
    backend: str | None = None,
) -> ArrayT:
    """(codes - zps) * scales. The result has the dtype of `scales`, or float32 for a number.

    Args:
        codes: An array of integers or of a float8 type.
        scales, zps, axis, group_shape: As for `quantize`.

    >>> ops.dequantize(np.int8([3, 5]), scales=0.5, zps=3)
    array([0., 1.], dtype=float32)
    """
    granularity = Granularity(type_of(codes), axis, group_shape, backend)
    scales = granularity.spread("scales", literal(scales, DType.float32))
    zps = granularity.spread("zps", literal(zps, type_of(codes).dtype))
    return call(Dequantize.of(group_shape=granularity.blocks), codes, scales, zps, backend=backend)


@opaque
def dynamic_quantize(
    x: Array,
    *,
    dtype: object = "uint8",
    axis: int | None = None,
    group_shape: Ints | None = None,
    symmetric: bool = False,
    backend: str | None = None,
) -> tuple[Array, Array, Array]:
    """Quantise `x` with scales and zero points that are chosen from its own range.

    Returns (codes, scales, zero points). The scales are float32, and the codes always cover zero.

    Args:
        x: An array of floats.
        dtype: The dtype of the codes.
        axis: If given, there is one scale for each index of this axis, instead of one for all.
        group_shape: If given, there is one scale for each block of this shape.
        symmetric: If true, the range is centred on zero, and the zero points are returned as None.
            float8 codes are always symmetric.

    >>> codes, scale, zp = ops.dynamic_quantize(np.float32([-51, 0, 459]))
    >>> codes.tolist(), float(scale), int(zp)
    ([0, 26, 255], 2.0, 26)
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
