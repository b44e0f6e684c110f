"""Integer convolution and matrix product on XLA's int8 kernels.

Those kernels know no zero points. So the raw codes x and w are multiplied, and the zero points p
and q are corrected for afterwards:

    sum((x - p) * (w - q)) = sum(x * w) - q * sum(x) - p * sum(w - q)

Both sides wrap in the same way in int32, so the result has the same bits even on overflow.
"""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
from jax import lax

from ...framework import Array, Namespace, Op, Override
from ...ops.integer import IntegerConv, IntegerMatMul
from ...ops.support.slicing import along, convert_layout
from ...ops.support.vocabulary import channel_axis, rearranged
from .windows import add_per_channel, dimension_numbers, has_elements, padding_of_all_axes

_FLOAT_DEPTH = 1024  # this many products of int8 sum exactly in float32


def integer_conv(
    op: IntegerConv,
    xp: Namespace,
    x: Array,
    weight: Array,
    bias: Array = None,
    x_zp: Array = None,
    weight_zp: Array = None,
) -> Array:
    padding = padding_of_all_axes(op, op.slides(x.shape, op.kernel(weight.shape)))
    # For some grouped or short windows, XLA's int8 convolution wraps at 8 bits or gives garbage. So
    # float32 is used wherever it is exact.
    is_float = _depth(op, weight) <= _FLOAT_DEPTH
    operands = jnp.float32 if is_float else jnp.int8
    x, x_zp = _signed(x, x_zp)
    weight, weight_zp = _signed(convert_layout(xp, weight, op.weights_format, "XIO"), weight_zp)
    fill = jnp.asarray(0 if x_zp is None else x_zp, jnp.int8)
    padded = lax.pad(x, fill, [(before, after, 0) for before, after in padding])
    # XLA merges a pad of zeros into the convolution, and then gives garbage for a small int8 image.
    padded = lax.optimization_barrier(padded)

    def convolve(kernel: Array) -> Array:
        sums = lax.conv_general_dilated(
            padded.astype(operands),
            kernel.astype(operands),
            window_strides=op.strides,
            padding="VALID",
            rhs_dilation=op.dilations,
            dimension_numbers=dimension_numbers(op, "XIO", x.ndim),
            feature_group_count=op.groups,
            precision=lax.Precision.HIGHEST,
            preferred_element_type=jnp.float32 if is_float else jnp.int32,
        )
        return sums.astype(jnp.int32)

    sums = convolve(weight)
    if weight_zp is not None:
        axis = channel_axis(op.data_format, x.ndim)
        # sum(x) for each window and group, repeated for each output channel of the group.
        windows = convolve(jnp.ones((*weight.shape[:-1], op.groups), jnp.int8))
        windows = jnp.repeat(windows, weight.shape[-1] // op.groups, axis)
        sums -= windows * weight_zp.reshape(along(axis, x.ndim))
    if x_zp is not None:
        totals = _sum(weight, weight_zp, tuple(range(x.ndim - 1)))
        sums = add_per_channel(op, sums, -x_zp * totals)
    return add_per_channel(op, sums, bias)


def integer_matmul(
    op: IntegerMatMul, xp: Namespace, a: Array, b: Array, a_zp: Array = None, b_zp: Array = None
) -> Array:
    (a, a_zp), (b, b_zp) = _signed(a, a_zp), _signed(b, b_zp)
    sums = jnp.matmul(a, b, preferred_element_type=jnp.int32)
    if b_zp is not None:
        sums -= b_zp * _sum(a, None, -1)
    return sums if a_zp is None else sums - a_zp * _sum(b, b_zp, -2)


def is_on_cpu(op: Op, xp: Namespace, x: Array, weight: Array, *others: Array) -> bool:
    """Whether XLA's integer kernels can be used. On a GPU it has no convolution to int32."""
    return jax.default_backend() == "cpu" and has_elements(op, xp, x, weight)


def has_exact_sums(op: IntegerConv, xp: Namespace, x: Array, weight: Array, *others: Array) -> bool:
    is_exact = op.groups == 1 or _depth(op, weight) <= _FLOAT_DEPTH
    return is_exact and is_on_cpu(op, xp, x, weight)


def _depth(op: IntegerConv, weight: Array) -> int:
    return math.prod(rearranged(weight.shape, op.weights_format, "OIX")[1:])


def has_one_zero_point_per_sum(
    op: IntegerMatMul, xp: Namespace, a: Array, b: Array, a_zp: Array = None, b_zp: Array = None
) -> bool:
    """Whether no zero point varies along the summed axis, as the correction requires."""
    depths = [*jnp.shape(0 if a_zp is None else a_zp)[-1:]]
    depths += jnp.shape(0 if b_zp is None else b_zp)[-2:-1]
    return is_on_cpu(op, xp, a, b) and min(a.ndim, b.ndim) > 1 and set(depths) <= {1}


def _signed(codes: Array, zp: Array) -> tuple[Array, Array]:
    """The same real numbers as int8 codes, with an int32 zero point or none."""
    zp = None if zp is None else zp.astype(jnp.int32)
    if codes.dtype == jnp.int8:
        return codes, zp
    return (codes ^ 128).view(jnp.int8), jnp.int32(-128) if zp is None else zp - 128


def _sum(codes: Array, zp: Array, axes: int | tuple[int, ...]) -> Array:
    centred = codes.astype(jnp.int32) - (0 if zp is None else zp)
    return centred.sum(axes, jnp.int32, keepdims=True)


INTEGER: dict[type[Op], Override] = {
    IntegerConv: Override(integer_conv, has_exact_sums),
    IntegerMatMul: Override(integer_matmul, has_one_zero_point_per_sum),
}
