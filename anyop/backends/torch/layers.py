"""Products, attention, normalisations and activations, each as one of torch's operators."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional

from ...framework import Array, Namespace, Op, Override
from ...framework.bridges.torch import host_number
from ...ops.activation import Clip, Gelu, HardSwish, Relu, Sigmoid
from ...ops.linear import Attention, MatMul
from ...ops.normalization import BatchNorm, LayerNorm, RMSNorm, Softmax
from ...ops.support.slicing import convert_layout


def are_floats(op: Op, xp: Namespace, x: Array, *others: Array) -> bool:
    """Whether all operands have the same float dtype, and none is empty."""
    alike = (each is None or (each.dtype == x.dtype and each.numel()) for each in (x, *others))
    return x.is_floating_point() and all(alike)


def _calling(function: Callable[..., Array]) -> Override:
    """An override that just calls `function` on the operands, for an op without attributes."""
    return Override(lambda op, xp, *operands: function(*operands), are_floats)


def clip(
    op: Clip, xp: Namespace, x: Array, low: Array, high: Array, inplace: bool = False
) -> Array:
    return functional.hardtanh(x, host_number(low), host_number(high), inplace)


def has_known_bounds(op: Clip, xp: Namespace, x: Array, *bounds: Array) -> bool:
    match [None if each is None else host_number(each) for each in bounds]:
        case [float(low), float(high)]:
            return low < high and x.itemsize > 2  # half types take the definition's path
    return False


def gelu(op: Gelu, xp: Namespace, x: Array) -> Array:
    if op.mode == "gelu_tanh":
        return functional.gelu(x, approximate="tanh")
    return x * torch.special.ndtr(x)  # torch's gelu overflows for large finite x


def hard_swish(x: Array) -> Array:
    return x * functional.hardsigmoid(x)  # torch's hardswish overflows for large finite x


def softmax(op: Softmax, xp: Namespace, x: Array) -> Array:
    return torch.softmax(x, op.axis)


def attention(
    op: Attention, xp: Namespace, query: Array, key: Array, value: Array, mask: Array = None
) -> Array:
    y = functional.scaled_dot_product_attention(query, key, value, mask, scale=op.scale)
    if mask is None:
        return y
    # torch gives zeros to a query that sees no key, where a softmax gives NaN.
    return y.masked_fill(mask.amax(-1, keepdim=True).isneginf(), torch.nan)


def has_one_batch(
    op: Attention, xp: Namespace, query: Array, key: Array, value: Array, mask: Array = None
) -> bool:
    """Whether only the mask broadcasts, which is all that torch's fused kernels allow."""
    if not (query.shape[:-2] == key.shape[:-2] == value.shape[:-2] and op.scale > 0):
        return False
    scores = (*query.shape[:-1], key.shape[-2])
    fits = mask is None or (mask.ndim > 1 and torch.broadcast_shapes(mask.shape, scores) == scores)
    return fits and are_floats(op, xp, query, key, value, mask)


def batch_norm(
    op: BatchNorm, xp: Namespace, x: Array, gamma: Array, beta: Array, mean: Array, variance: Array
) -> Array:
    x = convert_layout(xp, x, op.data_format, "NCX")
    y = functional.batch_norm(x, mean, variance, gamma, beta, eps=op.epsilon)
    return convert_layout(xp, y, "NCX", op.data_format)


def has_fixed_statistics(op: BatchNorm, xp: Namespace, x: Array, *vectors: Array) -> bool:
    """Whether the mean and variance need no gradient. torch's operator has none for them."""
    is_fixed = not any(each.requires_grad for each in vectors[2:])
    return is_fixed and op.epsilon > 0 and are_floats(op, xp, x, *vectors)


def layer_norm(
    op: LayerNorm, xp: Namespace, x: Array, gamma: Array = None, beta: Array = None
) -> Array:
    shape = x.shape[op.begin_norm_axis :]
    gamma, beta = (each if each is None else each.expand(shape) for each in (gamma, beta))
    return functional.layer_norm(x, shape, gamma, beta, op.epsilon)


def rms_norm(op: RMSNorm, xp: Namespace, x: Array, gamma: Array = None) -> Array:
    y = functional.rms_norm(x, x.shape[op.begin_norm_axis :], eps=op.epsilon)
    return y if gamma is None else y * gamma.to(y.dtype)


LAYERS: dict[type[Op], Override] = {
    Relu: _calling(torch.relu),
    Sigmoid: _calling(torch.sigmoid),
    HardSwish: _calling(hard_swish),
    MatMul: _calling(torch.matmul),
    Clip: Override(clip, has_known_bounds),
    Gelu: Override(gelu, are_floats),
    Softmax: Override(softmax, are_floats),
    Attention: Override(attention, has_one_batch),
    BatchNorm: Override(batch_norm, has_fixed_statistics),
    LayerNorm: Override(layer_norm, are_floats),
    RMSNorm: Override(rms_norm, are_floats),
}

#: Overrides that overwrite their first operand. The session uses them if nothing else reads it.
IN_PLACE: dict[type[Op], Override] = {
    Relu: _calling(torch.relu_),
    Clip: Override(partial(clip, inplace=True), has_known_bounds),
}
