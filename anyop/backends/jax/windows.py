"""Windowed ops as `lax` primitives."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ...framework import Array, DType, Kind, Namespace, Op, Override
from ...ops.convolution import Conv, Convolution, ConvTranspose
from ...ops.pooling import AvgPool, MaxPool, MinPool, Pool
from ...ops.support.slicing import along, convert_layout
from ...ops.support.vocabulary import channel_axis, layout_order, rearranged
from ...ops.support.window import Slide, Windowed
from .namespace import with_nans

_MOST_SHIFTS = 49  # taps for `_sum_of_shifts`; each is one more op for XLA to compile


def conv(op: Conv, xp: Namespace, x: Array, weight: Array, bias: Array = None) -> Array:
    slides = op.slides(x.shape, op.kernel(weight.shape))
    if _is_on_cpu() and _is_small_and_depthwise(op, weight):
        return add_per_channel(op, _sum_of_shifts(op, xp, x, weight, slides), bias)
    y = lax.conv_general_dilated(
        x,
        weight,
        op.strides,
        _padding(slides),
        rhs_dilation=op.dilations,
        dimension_numbers=dimension_numbers(op, op.weights_format, x.ndim),
        feature_group_count=op.groups,
    )
    return add_per_channel(op, _fusion_barrier(y), bias)


def conv_transpose(
    op: ConvTranspose, xp: Namespace, x: Array, weight: Array, bias: Array = None
) -> Array:
    """A convolution of the input, spread out by the strides, with the mirrored kernel."""
    slides = op.slides(x.shape, op.kernel(weight.shape))
    weight = convert_layout(xp, weight, op.weights_format, "XIO")
    *kernel, inputs, outputs = weight.shape
    grouped = weight.reshape(*kernel, op.groups, inputs // op.groups, outputs).swapaxes(-3, -2)
    weight = grouped.reshape(*kernel, inputs // op.groups, op.groups * outputs)
    y = lax.conv_general_dilated(
        x,
        lax.rev(weight, range(len(kernel))),
        (1,) * len(kernel),
        [(slide.extent - 1 - slide.before, slide.extent - 1 - slide.reach) for slide in slides],
        lhs_dilation=op.strides,
        rhs_dilation=op.dilations,
        dimension_numbers=dimension_numbers(op, "XIO", x.ndim),
        feature_group_count=op.groups,
    )
    return add_per_channel(op, _fusion_barrier(y), bias)


def _is_on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _fusion_barrier(y: Array) -> Array:
    """`y` unchanged, behind an op that the kernel library of XLA's CPU backend does not support.

    XLA gives that library a reduction together with all the supported ops that lead up to it. For a
    network that ends in a mean this is nearly the whole network, which then takes twice as long.
    """
    if not (_is_on_cpu() and y.dtype == np.float32):
        return y
    return lax.reduce_precision(y, exponent_bits=8, mantissa_bits=23)


def _is_small_and_depthwise(op: Conv, weight: Array) -> bool:
    outputs, inputs, *kernel = rearranged(weight.shape, op.weights_format, "OIX")
    return op.groups == outputs > 1 and inputs == 1 and math.prod(kernel) <= _MOST_SHIFTS


def _sum_of_shifts(
    op: Conv, xp: Namespace, x: Array, weight: Array, slides: Sequence[Slide]
) -> Array:
    """A depthwise convolution as one fused loop, which is many times quicker than XLA's own."""
    x = convert_layout(xp, x, op.data_format, "NXC")
    padded = jnp.pad(x, ((0, 0), *_padding(slides), (0, 0)))
    weight = convert_layout(xp, weight, op.weights_format, "XIO")

    def term(taps: tuple[int, ...]) -> Array:
        shifted = padded
        for axis, (tap, slide) in enumerate(zip(taps, slides, strict=True), start=1):
            first = tap * slide.dilation
            end = first + (slide.places - 1) * slide.stride + 1
            shifted = lax.slice_in_dim(shifted, first, end, slide.stride, axis)
        return shifted * weight[taps].reshape(along(x.ndim - 1, x.ndim))

    total = reduce(jnp.add, map(term, np.ndindex(weight.shape[:-2])))
    return convert_layout(xp, total, "NXC", op.data_format)


def extreme_pool(op: MaxPool | MinPool, xp: Namespace, x: Array) -> Array:
    pick, identity = (lax.max, xp.lowest) if isinstance(op, MaxPool) else (lax.min, xp.highest)
    y = _reduce_windows(op, x, pick, identity(x))
    return with_nans(x, y, lambda is_nan: _reduce_windows(op, is_nan, lax.bitwise_or, False))


def avg_pool(op: AvgPool, xp: Namespace, x: Array) -> Array:
    counts = xp.constant(op.counts(x.shape), DType.of(x.dtype))
    return _reduce_windows(op, x, lax.add, 0) / convert_layout(xp, counts, "NCX", op.data_format)


def has_elements(op: Op, xp: Namespace, x: Array, weight: Array, *others: Array) -> bool:
    """`lax` refuses a convolution without channels."""
    return bool(x.size and weight.size)


def keeps_groups_apart(op: Convolution, xp: Namespace, x: Array, *others: Array) -> bool:
    """XLA pads a grouped float64 kernel with zeros, so one group's NaN would reach the others."""
    return has_elements(op, xp, x, *others) and (op.groups == 1 or x.dtype.itemsize < 8)


def is_dense(op: Pool, xp: Namespace, x: Array) -> bool:
    """JAX cannot differentiate every dilated window."""
    return max(op.dilations) == 1 and x.size > 0


def is_dense_float(op: Pool, xp: Namespace, x: Array) -> bool:
    return is_dense(op, xp, x) and DType.of(x.dtype).kind is Kind.FLOAT


def _padding(slides: Sequence[Slide]) -> list[tuple[int, int]]:
    return [(slide.before, max(slide.reach, 0)) for slide in slides]


def padding_of_all_axes(op: Windowed, slides: Sequence[Slide]) -> Sequence[tuple[int, int]]:
    return rearranged(((0, 0), (0, 0), *_padding(slides)), "NCX", op.data_format)


def dimension_numbers(op: Convolution, weights_format: str, rank: int) -> Any:
    data = layout_order(op.data_format, "NCX", rank)
    return lax.ConvDimensionNumbers(data, layout_order(weights_format, "OIX", rank), data)


def add_per_channel(op: Convolution, y: Array, vector: Array) -> Array:
    axis = channel_axis(op.data_format, y.ndim)
    return y if vector is None else y + vector.reshape(along(axis, y.ndim))


def _reduce_windows(op: Pool, x: Array, combine: Callable[..., Array], identity: float) -> Array:
    return lax.reduce_window(
        x,
        np.array(identity, x.dtype),  # given a JAX array, JAX picks a form with no derivative
        combine,
        rearranged((1, 1, *op.kernel), "NCX", op.data_format),
        rearranged((1, 1, *op.strides), "NCX", op.data_format),
        padding_of_all_axes(op, op.slides(x.shape, op.kernel)),
    )


WINDOWED: dict[type[Op], Override] = {
    Conv: Override(conv, keeps_groups_apart),
    ConvTranspose: Override(conv_transpose, keeps_groups_apart),
    MaxPool: Override(extreme_pool, is_dense),
    MinPool: Override(extreme_pool, is_dense),
    AvgPool: Override(avg_pool, is_dense_float),
}
