"""Convolution and its transpose, over any number of spatial axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..framework import Array, Dim, DType, Kind, Namespace, TensorType, op
from ..framework.eager import call
from ..framework.errors import InvalidAttributeError, ShapeError
from ..framework.opaque import opaque
from ..framework.types import ArrayT, common_dtype, differ, product
from .support.slicing import along, convert_layout, pad_axis, with_size
from .support.vocabulary import (
    Amounts,
    AutoPad,
    Count,
    DataFormat,
    Ints,
    WeightsFormat,
    channel_axis,
    layout_order,
    per_axis,
    rearranged,
)
from .support.window import Slide, Windowed, pad_for, padding, taps, under_tap


@dataclass(frozen=True, kw_only=True)
class Convolution(Windowed):
    """What the kinds of convolution share: the shape rule, groups and the layout of weights."""

    groups: Count = 1
    weights_format: WeightsFormat = "OIX"

    def channels(self, outputs: Dim, inputs: Dim) -> tuple[Dim, Dim]:
        """The total numbers of output and input channels, from the weight's O and I axes."""
        return outputs, product((inputs, self.groups))

    def kernel(self, weight_shape: Sequence[int]) -> tuple[int, ...]:
        return rearranged(weight_shape, self.weights_format, "OIX")[2:]

    def result_type(
        self, dtype: DType, x: TensorType, weight: TensorType, bias: TensorType | None
    ) -> TensorType:
        if x.shape is None:
            return TensorType(dtype, None)
        if weight.rank not in (None, x.rank):
            raise ShapeError(
                f"the input has rank {x.rank}, but the weight has rank {weight.rank}",
                hint=f"The input is {self.data_format}: is its batch axis missing?",
            )
        batch, channels, *sizes = rearranged(x.shape, self.data_format, "NCX")
        o, i, *kernel = rearranged(weight.dims(len(x.shape)), self.weights_format, "OIX")
        outputs, inputs = self.channels(o, i)
        if differ(channels, inputs):
            raise ShapeError(
                f"the input has {channels} channels, but the weight takes {inputs}",
                hint=self._layout_hint(x.shape, inputs),
            )
        if any(isinstance(count, int) and count % self.groups for count in (outputs, inputs)):
            raise ShapeError(f"{inputs} to {outputs} channels do not make {self.groups} groups")
        if 0 in kernel:
            raise ShapeError("the kernel is empty")
        if bias and (len(bias.dims(1)) != 1 or differ(bias.dims(1)[0], outputs)):
            raise ShapeError(f"the bias must be a vector of {outputs}, one for each output channel")
        shape = (batch, outputs, *self.output_sizes(sizes, kernel))
        return TensorType(dtype, rearranged(shape, "NCX", self.data_format))

    def _layout_hint(self, shape: Sequence[Dim], inputs: Dim) -> str:
        other: DataFormat = "NXC" if self.data_format == "NCX" else "NCX"
        hint = f"{self.name} reads channels from axis {channel_axis(self.data_format, len(shape))}."
        if shape[channel_axis(other, len(shape))] == inputs:
            order = layout_order(other, self.data_format, len(shape))
            hint += f" If x is {other}, transpose it with order={order}."
        return hint

    def add_bias(self, xp: Namespace, y: Array, bias: Array | None) -> Array:
        """Finish an NCX sum: add the bias and return to the op's data format."""
        if bias is not None:
            y = y + xp.reshape(bias, along(1, y.ndim, y.shape[1]))
        return convert_layout(xp, y, "NCX", self.data_format)


@op
class Conv(Convolution):
    """Cross-correlation: the kernel is not flipped. The weight's I axis spans one group."""

    def infer(
        self, x: TensorType, weight: TensorType, bias: TensorType | None = None
    ) -> TensorType:
        return self.result_type(common_dtype(x, weight, bias, kind=Kind.INEXACT), x, weight, bias)

    def compute(self, xp: Namespace, x: Array, weight: Array, bias: Array | None = None) -> Array:
        slides = self.slides(x.shape, self.kernel(weight.shape))
        x = convert_layout(xp, x, self.data_format, "NCX")
        weight = convert_layout(xp, weight, self.weights_format, "XOI")
        for axis, slide in enumerate(slides, start=2):
            x = pad_for(xp, x, axis, slide)
        y = None
        for tap in taps(slides):
            met = x
            for axis, (slide, k) in enumerate(zip(slides, tap, strict=True), start=2):
                met = under_tap(met, axis, slide, k)
            term = _mix_channels(xp, met, _by_group(xp, weight[(*tap, ...)], self.groups))
            y = term if y is None else y + term
        return self.add_bias(xp, y, bias)

    def flops(self, x: TensorType, weight: TensorType, *others: TensorType | None) -> int:
        slides = self.slides(x.sizes, self.kernel(weight.sizes))
        return 2 * x.sizes[0] * math.prod(s.places for s in slides) * math.prod(weight.sizes)


@op
class ConvTranspose(Convolution):
    """The adjoint of Conv: each input element adds a scaled kernel into the output.

    The weight's O axis spans one group. `output_padding` lengthens the end of each axis. The
    output's spatial lengths are `sizes` if given, and the input's times the stride under a "same"
    `auto_pad`; the padding then follows from them.
    """

    weights_format: WeightsFormat = "IOX"
    output_padding: Amounts = ()
    sizes: Amounts = ()

    def validate(self) -> None:
        super().validate()
        if self.sizes and any(self.pads_begin + self.pads_end):
            raise InvalidAttributeError("give either pads or sizes, not both")

    def per_axis_defaults(self) -> dict[str, int]:
        return super().per_axis_defaults() | {"output_padding": 0}

    def channels(self, outputs: Dim, inputs: Dim) -> tuple[Dim, Dim]:
        return product((outputs, self.groups)), inputs

    def slide(self, axis: int, size: int, kernel: int) -> Slide:
        """The geometry of the matching Conv, which has a place for each input of this op."""
        stride, dilation = self.strides[axis], self.dilations[axis]
        before, after = self.pads_begin[axis], self.pads_end[axis]
        full = (size - 1) * stride + (kernel - 1) * dilation + 1 + self.output_padding[axis]
        if self.sizes or self.auto_pad.startswith("same"):
            wanted = per_axis("sizes", self.sizes, len(self.strides), size * stride)[axis]
            before = max(self.split_padding(full - wanted)[0], 0)
            after = full - wanted - before
        if full < before + after:
            raise ShapeError(f"pads of {before} and {after} exceed an output axis of {full}")
        length = full - before - after
        return Slide(length, kernel, stride, dilation, before, after, size).checked(size)

    def output_size(self, axis: int, size: int, kernel: int) -> int:
        return self.slide(axis, size, kernel).size

    def infer(
        self, x: TensorType, weight: TensorType, bias: TensorType | None = None
    ) -> TensorType:
        return self.result_type(common_dtype(x, weight, bias, kind=Kind.INEXACT), x, weight, bias)

    def compute(self, xp: Namespace, x: Array, weight: Array, bias: Array | None = None) -> Array:
        slides = self.slides(x.shape, self.kernel(weight.shape))
        x = convert_layout(xp, x, self.data_format, "NCX")
        weight = convert_layout(xp, weight, self.weights_format, "XIO")
        y = None
        for tap in taps(slides):
            matrices = xp.matrix_transpose(_by_group(xp, weight[(*tap, ...)], self.groups))
            term = _mix_channels(xp, x, matrices)
            for axis, (slide, k) in enumerate(zip(slides, tap, strict=True), start=2):
                term = _scatter_from_tap(xp, term, axis, slide, k)
            y = term if y is None else y + term
        return self.add_bias(xp, y, bias)

    def flops(self, x: TensorType, weight: TensorType, *others: TensorType | None) -> int:
        batch, _, *sizes = rearranged(x.sizes, self.data_format, "NCX")
        return 2 * batch * math.prod(sizes) * math.prod(weight.sizes)


def _by_group(xp: Namespace, matrix: Array, groups: int) -> Array:
    return xp.reshape(matrix, (groups, matrix.shape[0] // groups, matrix.shape[1]))


def _mix_channels(xp: Namespace, x: Array, matrices: Array) -> Array:
    """Multiply the channels of an NCX array by one [outputs, inputs] matrix for each group."""
    (batch, _, *sizes), (groups, outputs, inputs) = x.shape, matrices.shape
    columns = xp.reshape(x, (batch, groups, inputs, math.prod(sizes)))
    mixed = matrices * columns if inputs == 1 else xp.matmul(matrices, columns)
    return xp.reshape(mixed, (batch, groups * outputs, *sizes))


def _scatter_from_tap(xp: Namespace, x: Array, axis: int, slide: Slide, tap: int) -> Array:
    """Move each element of `axis` to the position where `tap` puts it, with zeros between."""
    spread = pad_axis(xp, xp.expand_dims(x, axis=axis + 1), axis + 1, 0, slide.stride - 1)
    length = slide.places * slide.stride
    spread = xp.reshape(spread, with_size(x.shape, axis, length))
    first = slide.position(0, tap)
    return pad_axis(xp, spread, axis, first, slide.size - first - length)


@opaque
def conv(
    x: ArrayT,
    weight: Array,
    bias: Array | None = None,
    *,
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
    """Convolve `x` with `weight`, along any number of spatial axes.

    As in other neural-network libraries the kernel is not flipped, so this is a cross-correlation.
    Strides, dilations and pads take one number for each spatial axis, or one number for all.

    Args:
        x: Floats or complex numbers, as [batch, channels, *spatial].
        weight: The filters, as [outputs, channels / groups, *kernel], in the dtype of `x`.
        bias: A vector with one number for each output channel.
        strides: The step from one position of the kernel to the next, by default 1.
        dilations: The distance between the kernel's elements, by default 1.
        pads: How many zeros to add at both ends of each axis, by default none.
        pads_begin, pads_end: Instead of `pads`, how many zeros to add at the start and at the end.
        auto_pad: Instead of explicit pads, "same_upper" or "same_lower" pads so that an axis has
            ceil(length / stride) outputs. If the total is odd, "same_upper" puts the extra zero at
            the end and "same_lower" at the start. "valid" adds no padding.
        groups: The channels and the outputs are each divided into this many groups, and a group of
            outputs reads only its own group of channels.
        data_format: "NCX" has the channels before the spatial axes, and "NXC" after them. It
            applies to `x` and to the result.
        weights_format: The order of the weight's axes: outputs (O), channels (I) and kernel (X).

    >>> ops.conv(np.float32([[[1, 2, 4, 8]]]), np.float32([[[-1, 1]]]))
    array([[[1., 2., 4.]]], dtype=float32)
    """
    op = Conv.of(
        strides=strides,
        dilations=dilations,
        auto_pad=auto_pad,
        groups=groups,
        data_format=data_format,
        weights_format=weights_format,
        **padding(pads, pads_begin, pads_end),
    )
    return call(op, x, weight, bias, backend=backend)


@opaque
def conv_transpose(
    x: ArrayT,
    weight: Array,
    bias: Array | None = None,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    output_padding: Ints = (),
    sizes: Ints = (),
    groups: int = 1,
    data_format: DataFormat = "NCX",
    weights_format: WeightsFormat = "IOX",
    backend: str | None = None,
) -> ArrayT:
    """The transposed convolution: each element of `x` adds a scaled kernel into the result.

    Args:
        x: Floats or complex numbers, as [batch, channels, *spatial].
        weight: The filters, as [channels, outputs / groups, *kernel], in the dtype of `x`.
        bias: A vector with one number for each output channel.
        strides, dilations, groups, data_format, weights_format: As for `conv`.
        pads, pads_begin, pads_end: How much to crop from the result: at both ends of each spatial
            axis, at its start, or at its end.
        auto_pad: "same_upper" and "same_lower" crop each spatial axis to length * stride.
        output_padding: How many elements to add at the end of each spatial axis of the result.
        sizes: Instead of pads, the spatial lengths that the result should have.

    >>> ops.conv_transpose(np.float32([[[1, 2]]]), np.float32([[[1, 1]]]), strides=2)
    array([[[1., 1., 2., 2.]]], dtype=float32)
    """
    op = ConvTranspose.of(
        strides=strides,
        dilations=dilations,
        auto_pad=auto_pad,
        output_padding=output_padding,
        sizes=sizes,
        groups=groups,
        data_format=data_format,
        weights_format=weights_format,
        **padding(pads, pads_begin, pads_end),
    )
    return call(op, x, weight, bias, backend=backend)
