"""Folds batch normalisation, and any other per-channel scale or shift, into weights."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..framework import Node, Op, Value
from ..framework.graph import produced_by
from ..framework.namespace import HOST
from ..ops.convolution import Conv, Convolution, ConvTranspose
from ..ops.elementwise import Add, Multiply, Subtract
from ..ops.normalization import BatchNorm
from ..ops.slicing import along, convert_layout
from ..ops.vocabulary import channel_axis
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule


@rule(BatchNorm, exact=False)
def expand_batch_norm(op: BatchNorm, node: Node, build: Rewriter) -> Replacement:
    """With constant statistics it is a scale and a shift, which can fold or fuse.

    Narrow types are left alone, since the two steps would round twice.
    """
    x, *vectors = node.operands
    constants = [
        value.constant.astype(np.float64) for value in vectors if value.constant is not None
    ]
    if x.rank is None or x.dtype.is_narrow or len(constants) < len(vectors):
        return None
    gamma, beta, mean, variance = constants
    with np.errstate(all="ignore"):
        scale = op.scale(HOST, gamma, variance)
        shift = beta - mean * scale
    if not np.isfinite(shift).all():
        return None
    shape = along(channel_axis(op.data_format, x.rank), x.rank, len(scale))
    scaled = build(Multiply(), x, build.constant(scale.reshape(shape), x.dtype))
    return build(Add(), scaled, build.constant(shift.reshape(shape), x.dtype))


@rule((Add, Subtract, Multiply), exact=False)
def fold_affine_into_conv(op: Op, node: Node, build: Rewriter) -> Replacement:
    """A convolution is linear in its weights and bias, one output channel at a time."""
    a, b = node.operands
    if a.constant is not None and not isinstance(op, Subtract):
        a, b = b, a
    found = produced_by(a, Convolution)
    if not found or type(found[0]) not in (Conv, ConvTranspose) or not build.is_sole_use(a):
        return None
    conv, conv_node = found
    x, weight, bias = conv_node.input(0), conv_node.input(1), conv_node.optional(2)
    vector = _per_channel(b, a, conv)
    if vector is None or a.dtype.is_narrow or (bias and bias.constant is None):
        return None
    if isinstance(op, Multiply):
        if weight.constant is None:
            return None
        weight = build.constant(_scale_outputs(conv, weight.constant, vector))
    if bias or not isinstance(op, Multiply):
        old = bias.constant if bias else np.zeros_like(vector)
        bias = build.constant(op.compute(HOST, old, vector))
    return build.absorbing(conv_node)(conv, x, weight, bias)


def _per_channel(operand: Value, result: Value, conv: Convolution) -> np.ndarray | None:
    """A finite constant that varies only along the channels of `result`, as a vector of them."""
    values, shape = operand.constant, result.shape
    if values is None or shape is None or values.ndim > len(shape):
        return None
    axis = channel_axis(conv.data_format, len(shape))
    channels = shape[axis]
    aligned = (1,) * (len(shape) - values.ndim) + values.shape
    if not isinstance(channels, int) or not np.isfinite(values).all():
        return None
    if values.size != 1 and aligned != along(axis, len(shape), channels):
        return None
    return np.broadcast_to(values.reshape(-1), channels)


def _scale_outputs(conv: Convolution, weight: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Whichever of O and I spans all the groups leads; the other spans one group."""
    is_transposed = isinstance(conv, ConvTranspose)
    layout = "IOX" if is_transposed else "OIX"
    plain = convert_layout(HOST, weight, conv.weights_format, layout)
    grouped = plain.reshape(conv.groups, plain.shape[0] // conv.groups, *plain.shape[1:])
    shape = (conv.groups, *along(int(is_transposed), plain.ndim, len(scale) // conv.groups))
    scaled = (grouped * scale.reshape(shape)).reshape(plain.shape)
    return np.asarray(convert_layout(HOST, scaled, layout, conv.weights_format))


class FoldAffine(RulePass):
    """Folds BatchNorm, and constant scales and shifts, into the convolution before them."""

    def rules(self) -> Sequence[Rule]:
        return (expand_batch_norm, fold_affine_into_conv)
