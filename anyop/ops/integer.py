"""Convolutions and products of 8-bit codes, exact in int32, and requantising of their sums.

A *code* is a quantised value, which stands for the real number (code - zp) * scale.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..framework import Array, Dim, DType, Kind, Namespace, Op, TensorType, op
from ..framework.eager import Literal, call, literal, type_of
from ..framework.errors import DTypeError, InvalidAttributeError, ShapeError
from ..framework.opaque import opaque_converting
from ..framework.types import ArrayT, broadcast, common_dtype, differ
from .convolution import Conv, Convolution, ConvTranspose
from .elementwise import Elementwise, clamp
from .linear import MatMul, product_shape
from .support.fixed_point import Rounding, rescale, split_scale
from .support.slicing import along, convert_layout, slice_axis
from .support.vocabulary import Amounts, AutoPad, DataFormat, Ints, WeightsFormat, rearranged
from .support.window import Slide, padding

#: This many products of at most 255 * 255 stay below 2**24, so float32 sums them exactly.
EXACT_DEPTH = 256
#: A product that needs more pieces of EXACT_DEPTH than this does them as one batched product.
#: Otherwise a tracing compiler such as XLA would have to compile each piece.
_MOST_PRODUCTS = 32


@dataclass(frozen=True, kw_only=True)
class IntegerConvolution(Convolution):
    """A convolution of codes minus their zero points. It reuses the float op `twin`."""

    twin: ClassVar[type[Conv | ConvTranspose]]

    @cached_property
    def real(self) -> Conv | ConvTranspose:
        """The same convolution of real numbers."""
        return self.twin(**self.attributes)

    def infer(
        self,
        x: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        x_zp: TensorType | None = None,
        weight_zp: TensorType | None = None,
    ) -> TensorType:
        _check_codes(x, x_zp)
        _check_codes(weight, weight_zp)
        if bias and bias.dtype is not DType.int32:
            raise DTypeError(f"the bias must be int32, not {bias.dtype}")
        if x_zp and x_zp.shape:
            raise ShapeError("x_zp must be a scalar")
        y = self.result_type(DType.int32, x, weight, bias)
        if weight_zp and weight_zp.shape and y.shape:
            outputs = rearranged(y.shape, self.data_format, "NCX")[1]
            if weight_zp.rank != 1 or differ(weight_zp.shape[0], outputs):
                raise ShapeError(f"weight_zp must be a scalar or a vector of {outputs}")
        return y

    def compute(
        self,
        xp: Namespace,
        x: Array,
        weight: Array,
        bias: Array | None = None,
        x_zp: Array | None = None,
        weight_zp: Array | None = None,
    ) -> Array:
        if weight_zp is not None and weight_zp.ndim:
            weight_zp = self.align_with_weight(xp, weight_zp, weight.shape)
        exact: Any = _WithExactMatmul(xp)
        return self.real.compute(exact, centred(xp, x, x_zp), centred(xp, weight, weight_zp), bias)

    def align_with_weight(self, xp: Namespace, vector: Array, shape: tuple[int, ...]) -> Array:
        """Reshape a vector of output channels, so that it broadcasts with a weight of `shape`."""
        vector = xp.reshape(vector, along(0, len(shape), vector.shape[0]))
        return convert_layout(xp, vector, "OIX", self.weights_format)

    def flops(self, x: TensorType, weight: TensorType, *others: TensorType | None) -> int:
        return self.real.flops(x, weight)


@op
class IntegerConv(IntegerConvolution):
    """Conv of (x - x_zp) with (weight - weight_zp), plus the bias, in int32.

    x and the weight are int8 or uint8, in any mix. Padding is real zero, that is, the code x_zp.
    """

    twin = Conv


@op
class IntegerConvTranspose(IntegerConvolution):
    """ConvTranspose of (x - x_zp) with (weight - weight_zp), plus the bias, in int32."""

    weights_format: WeightsFormat = "IOX"
    output_padding: Amounts = ()
    sizes: Amounts = ()

    twin = ConvTranspose

    def validate(self) -> None:
        self.real.validate()

    def per_axis_defaults(self) -> dict[str, int]:
        return self.real.per_axis_defaults()

    def channels(self, outputs: Dim, inputs: Dim) -> tuple[Dim, Dim]:
        return self.real.channels(outputs, inputs)

    def slide(self, axis: int, size: int, kernel: int) -> Slide:
        return self.real.slide(axis, size, kernel)

    def output_size(self, axis: int, size: int, kernel: int) -> int:
        return self.real.output_size(axis, size, kernel)

    def align_with_weight(self, xp: Namespace, vector: Array, shape: tuple[int, ...]) -> Array:
        inputs, outputs, *kernel = rearranged(shape, self.weights_format, "IOX")
        by_group = xp.reshape(vector, (self.groups, 1, outputs))
        by_input = xp.broadcast_to(by_group, (self.groups, inputs // self.groups, outputs))
        aligned = xp.reshape(by_input, (inputs, outputs, *[1] * len(kernel)))
        return convert_layout(xp, aligned, "IOX", self.weights_format)


@op
class IntegerMatMul(Op):
    """(a - a_zp) @ (b - b_zp) in int32, for int8 or uint8 in any mix. Zero points broadcast."""

    def infer(
        self,
        a: TensorType,
        b: TensorType,
        a_zp: TensorType | None = None,
        b_zp: TensorType | None = None,
    ) -> TensorType:
        for codes, zp in (a, a_zp), (b, b_zp):
            _check_codes(codes, zp)
            both = broadcast(codes.shape, zp.shape) if zp else None
            if both and (len(both) != codes.rank or any(map(differ, both, codes.shape or ()))):
                raise ShapeError(f"a zero point of {zp} is larger than its operand, {codes}")
        return TensorType(DType.int32, product_shape(a.shape, b.shape))

    def compute(
        self,
        xp: Namespace,
        a: Array,
        b: Array,
        a_zp: Array | None = None,
        b_zp: Array | None = None,
    ) -> Array:
        return exact_matmul(xp, centred(xp, a, a_zp), centred(xp, b, b_zp))

    def flops(self, a: TensorType, b: TensorType, *zps: TensorType | None) -> int:
        return MatMul().flops(a, TensorType(a.dtype, b.shape))


@dataclass(frozen=True, kw_only=True)
class Saturating(Elementwise):
    """An op that gives codes, clamped to `dtype` and to [low, high]."""

    dtype: DType = DType.int8
    low: int | None = None
    high: int | None = None

    def validate(self) -> None:
        if self.bounds[0] > self.bounds[1]:
            raise InvalidAttributeError(f"no {self.dtype} lies in [{self.low}, {self.high}]")

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest result."""
        least, most = map(int, self.dtype.limits)
        low, high = (
            least if self.low is None else self.low,
            most if self.high is None else self.high,
        )
        return max(least, low), min(most, high)

    def require_dtypes(
        self, rounding: str, *operands: tuple[str, TensorType | None, DType | None]
    ) -> None:
        """Check each (name, type, wanted dtype). If None is wanted, the operand must be omitted."""
        for name, given, wanted in operands:
            if (given and given.dtype) is not wanted:
                raise DTypeError(
                    f"with rounding={rounding!r} and dtype={self.dtype}, {name} must be "
                    f"{wanted or 'omitted'}, not {given.dtype if given else 'omitted'}"
                )


@op
class Requantize(Saturating):
    """int32 sums times a scale, rounded, plus zp, and clamped to `dtype` and to [low, high].

    For "fp32" the scale is the float32 `multiplier`. For the other roundings it is
    multiplier * 2**(shift - 31), both int32; "f64" takes its 22 further bits from `tail`.
    `split_scale` makes these operands. An int32 result has no zero point.
    """

    rounding: Rounding = "fp32"

    def validate(self) -> None:
        is_short = self.dtype.kind in Kind.INTEGER and self.dtype.bits <= 16
        if not is_short and (self.dtype is not DType.int32 or self.rounding in ("fp32", "f64")):
            raise DTypeError(f"rounding={self.rounding!r} does not give {self.dtype}")
        super().validate()

    def result_dtype(
        self,
        sums: TensorType,
        multiplier: TensorType,
        shift: TensorType | None = None,
        zp: TensorType | None = None,
        tail: TensorType | None = None,
    ) -> DType:
        is_float = self.rounding == "fp32"
        self.require_dtypes(
            self.rounding,
            ("sums", sums, DType.int32),
            ("multiplier", multiplier, DType.float32 if is_float else DType.int32),
            ("shift", shift, None if is_float else DType.int32),
            ("tail", tail, DType.int32 if self.rounding == "f64" else None),
            ("zp", zp, self.dtype if zp and self.dtype is not DType.int32 else None),
        )
        return self.dtype

    def compute(
        self,
        xp: Namespace,
        sums: Array,
        multiplier: Array,
        shift: Array | None = None,
        zp: Array | None = None,
        tail: Array | None = None,
    ) -> Array:
        low, high = self.bounds
        if self.rounding == "fp32":
            y = xp.round(xp.astype(sums, multiplier.dtype) * multiplier)
            y = y if zp is None else y + xp.astype(zp, y.dtype)
            y = xp.minimum(xp.where(y > low, y, float(low)), float(high))  # NaN becomes `low`
        elif zp is None:
            y = clamp(xp, rescale(xp, self.rounding, sums, multiplier, shift, tail), low, high)
        else:
            zp = xp.astype(zp, sums.dtype)  # added after the clamp, so that it cannot overflow
            y = rescale(xp, self.rounding, sums, multiplier, shift, tail)
            y = clamp(xp, y, low - zp, high - zp) + zp
        return xp.astype(y, xp.storage(self.dtype.carrier))


def _check_codes(codes: TensorType, zp: TensorType | None) -> None:
    if common_dtype(codes, zp) not in (DType.int8, DType.uint8):
        raise DTypeError(f"codes must be int8 or uint8, not {codes.dtype}")


def centred(xp: Namespace, codes: Array, zp: Array | None) -> Array:
    """codes - zp, in int32."""
    wide = xp.astype(codes, xp.storage(DType.int32))
    return wide if zp is None else wide - xp.astype(zp, wide.dtype)


def exact_matmul(xp: Namespace, a: Array, b: Array) -> Array:
    """a @ b for int32 in [-255, 255].

    Most libraries have no fast integer product. So this multiplies in float32, in pieces of
    EXACT_DEPTH that are short enough to be exact, and adds the pieces in int32.
    """
    depth, sums, done = a.shape[-1], None, 0
    if (blocks := depth // EXACT_DEPTH) > _MOST_PRODUCTS and min(a.ndim, b.ndim) > 1:
        done = blocks * EXACT_DEPTH
        left = xp.reshape(slice_axis(a, a.ndim - 1, 0, done), (*a.shape[:-1], blocks, EXACT_DEPTH))
        stack = (*b.shape[:-2], blocks, EXACT_DEPTH, b.shape[-1])
        right = xp.reshape(slice_axis(b, b.ndim - 2, 0, done), stack)
        sums = xp.sum(exact_matmul(xp, xp.moveaxis(left, -2, -3), right), axis=-3, dtype=a.dtype)
    for start in range(done, max(depth, 1), EXACT_DEPTH):
        count = min(EXACT_DEPTH, depth - start)
        parts = (
            slice_axis(a, a.ndim - 1, start, count),
            slice_axis(b, max(b.ndim - 2, 0), start, count),
        )
        floats = xp.matmul(*(xp.astype(part, xp.storage(DType.float32)) for part in parts))
        term = xp.astype(floats, a.dtype)
        sums = term if sums is None else sums + term
    return sums


@dataclass(frozen=True)
class _WithExactMatmul:
    """A namespace in which the body of a real convolution is exact on centred codes."""

    xp: Namespace

    def __getattr__(self, name: str) -> Any:
        return getattr(self.xp, name)

    def matmul(self, a: Array, b: Array) -> Array:
        return exact_matmul(self.xp, a, b)


@opaque_converting
def integer_conv(
    x: ArrayT,
    weight: Array,
    bias: Array | None = None,
    *,
    x_zp: Array = None,
    weight_zp: Array = None,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    groups: int = 1,
    data_format: DataFormat = "NCX",
    weights_format: WeightsFormat = "OIX",
    backend: str | None = None,
) -> ArrayT:
    """Convolve x - x_zp with weight - weight_zp, for 8-bit codes. The result is exact int32.

    Args:
        x, weight: int8 or uint8 codes, in any combination, shaped as for `conv`. `x` is padded with
            `x_zp`, the code of zero.
        bias: An int32 vector with one number for each output channel.
        x_zp, weight_zp: The zero points, as numbers or 0-d arrays, by default 0. `weight_zp` may
            also be a vector with one for each output channel.
        strides, dilations, groups, data_format, weights_format: As for `conv`.
        pads, pads_begin, pads_end, auto_pad: As for `conv`.

    >>> ops.integer_conv(np.uint8([[[128, 130, 255]]]), np.int8([[[1, 2]]]), x_zp=128)
    array([[[  4, 256]]], dtype=int32)
    """
    op = IntegerConv.of(
        strides=strides,
        dilations=dilations,
        auto_pad=auto_pad,
        groups=groups,
        data_format=data_format,
        weights_format=weights_format,
        **padding(pads, pads_begin, pads_end),
    )
    zps = literal(x_zp, type_of(x).dtype), literal(weight_zp, type_of(weight).dtype)
    return call(op, x, weight, bias, *zps, backend=backend)


@opaque_converting
def integer_matmul(
    a: ArrayT, b: Array, *, a_zp: Array = None, b_zp: Array = None, backend: str | None = None
) -> ArrayT:
    """(a - a_zp) @ (b - b_zp), exactly, in int32.

    Args:
        a, b: int8 or uint8 codes, in any combination, shaped as for `matmul`.
        a_zp, b_zp: The zero points, by default 0: numbers, or arrays that broadcast to `a` and `b`.

    >>> ops.integer_matmul(np.uint8([[255, 255]]), np.int8([[127], [127]]), a_zp=1)
    array([[64516]], dtype=int32)
    """
    zps = literal(a_zp, type_of(a).dtype), literal(b_zp, type_of(b).dtype)
    return call(IntegerMatMul(), a, b, *zps, backend=backend)


@opaque_converting
def requantize(
    sums: ArrayT,
    scales: Array,
    zps: Array = None,
    *,
    dtype: object = "int8",
    rounding: Rounding = "fp32",
    low: int | None = None,
    high: int | None = None,
    backend: str | None = None,
) -> ArrayT:
    """Turn the int32 sums of a quantised layer into codes: round(sums * scales) + zps, clamped.

    Args:
        sums: An int32 array, such as the result of `integer_conv`.
        scales: input scale * weight scale / output scale, as a number or an array that broadcasts
            with `sums`.
        zps: The zero points of the result, in the same form. By default they are 0.
        dtype: The dtype of the result.
        rounding: Which runtime's arithmetic to reproduce: "fp32" for ONNX Runtime and XNNPACK,
            "double" for gemmlowp and LiteRT's reference kernels, "f64" for LiteRT's reference
            FULLY_CONNECTED, "double-up" for ruy on x86, and "single" for ruy on ARM64. All but
            "fp32" read `scales` on the host, to split them into integers.
        low, high: Tighter bounds than those of `dtype`, for example for a fused ReLU.

    >>> ops.requantize(np.int32([100, 10000]), 0.05, 3)
    array([  8, 127], dtype=int8)
    """
    op = Requantize.of(rounding=rounding, dtype=dtype, low=low, high=high)
    if op.rounding == "fp32":
        multiplier, shift, tail = literal(scales, DType.float32), None, None
    else:
        parts = split_scale(np.asarray(scales), op.rounding)
        multiplier, shift, tail = (None if part is None else Literal(part) for part in parts)
    return call(op, sums, multiplier, shift, literal(zps, op.dtype), tail, backend=backend)
