"""Folds batch normalisation, and any other per-channel scale or shift, into weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..framework import Kind, Node, Op, Value
from ..framework.graph import produced_by
from ..framework.namespace import HOST
from ..ops.convolution import Conv, Convolution, ConvTranspose
from ..ops.elementwise import Add, Cast, Divide, Multiply, Subtract
from ..ops.linear import MatMul
from ..ops.normalization import BatchNorm
from ..ops.support.slicing import along, convert_layout
from ..ops.support.vocabulary import channel_axis
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule

_AFFINE = (Add, Subtract, Multiply, Divide)
# The product of two factors within these bounds is still a normal float32.
_LEAST_FACTOR, _LARGEST_AMOUNT = 2.0**-60, 2.0**60


@rule(BatchNorm, exact=False)
def expand_batch_norm(op: BatchNorm, node: Node, build: Rewriter) -> Replacement:
    """With constant statistics it is a scale and a shift, which can fold or fuse.

    Narrow types take both steps in float32, so that they are still rounded only once.
    """
    x, *vectors = node.operands
    constants = [
        value.constant.astype(np.float64) for value in vectors if value.constant is not None
    ]
    if x.rank is None or len(constants) < len(vectors):
        return None
    gamma, beta, mean, variance = constants
    with np.errstate(all="ignore"):
        scale = op.scale(HOST, gamma, variance)
        shift = beta - mean * scale
    if not np.isfinite(shift).all():
        return None
    shape = along(channel_axis(op.data_format, x.rank), x.rank, len(scale))
    wide = build(Cast(dtype=x.dtype.carrier), x) if x.dtype.is_narrow else x
    scaled = build(Multiply(), wide, build.constant(scale.reshape(shape), wide.dtype))
    y = build(Add(), scaled, build.constant(shift.reshape(shape), wide.dtype))
    return build(Cast(dtype=x.dtype), y) if x.dtype.is_narrow else y


class _Step(NamedTuple):
    """A node that scales or shifts `x` by a constant."""

    node: Node
    x: Value
    amount: np.ndarray  # a factor, or a term
    scales: bool

    def applied(self, values: np.ndarray, amount: np.ndarray) -> np.ndarray:
        return np.asarray(values * amount if self.scales else values + amount)

    def along(self, axis: int) -> np.ndarray | None:
        """The amount as a vector, if it varies only along that axis of x and stretches none."""
        shape = self.x.shape
        if shape is None or self.amount.ndim > len(shape):
            return None
        length = shape[axis]
        aligned = (1,) * (len(shape) - self.amount.ndim) + self.amount.shape
        if not isinstance(length, int):
            return None
        is_vector = self.amount.size == 1 or aligned == along(axis, len(shape), length)
        return np.broadcast_to(self.amount.reshape(-1), length) if is_vector else None


def _step(node: Node | None) -> _Step | None:
    """Narrow types are left alone, since each step rounds. So are amounts that could overflow."""
    if node is None or not isinstance(node.op, _AFFINE):
        return None
    x, other = node.operands
    if x.constant is not None and isinstance(node.op, Add | Multiply):
        x, other = other, x
    amount = other.constant
    if amount is None or x.dtype.kind is not Kind.FLOAT or x.dtype.is_narrow:
        return None
    with np.errstate(all="ignore"):
        amount = np.asarray(1 / amount if isinstance(node.op, Divide) else amount)
    scales = isinstance(node.op, Multiply | Divide)
    size = np.abs(amount)
    if not np.all(size <= _LARGEST_AMOUNT) or (scales and 0 < size.max(initial=0) < _LEAST_FACTOR):
        return None
    return _Step(node, x, -amount if isinstance(node.op, Subtract) else amount, scales)


@rule(_AFFINE, exact=False)
def fold_affine_into_conv(op: Op, node: Node, build: Rewriter) -> Replacement:
    """A convolution is linear in its weights and bias, one output channel at a time."""
    step = _step(node)
    if not (step and step.x.rank and build.is_sole_use(step.x)):
        return None
    found = produced_by(step.x, Convolution)
    if not found or type(found[0]) not in (Conv, ConvTranspose):
        return None
    conv, conv_node = found
    x, weight, bias = conv_node.input(0), conv_node.input(1), conv_node.optional(2)
    vector = step.along(channel_axis(conv.data_format, step.x.rank))
    old = bias.constant if bias else np.zeros_like(vector)
    if vector is None or old is None:
        return None
    if step.scales:
        if weight.constant is None:
            return None
        weight = build.constant(_scale_outputs(conv, weight.constant, vector))
    if bias or not step.scales:
        bias = build.constant(step.applied(old, vector))
    return build.absorbing(conv_node)(conv, x, weight, bias)


@rule(_AFFINE, exact=False)
def fold_affine_into_matmul(op: Op, node: Node, build: Rewriter) -> Replacement:
    """x @ weight + bias is linear in the weight and the bias, one column at a time."""
    step = _step(node)
    if not (step and step.x.rank and build.is_sole_use(step.x)):
        return None
    shift = _step(step.x.producer)
    shift = shift if shift and not shift.scales and build.is_sole_use(shift.x) else None
    found = produced_by(shift.x if shift else step.x, MatMul)
    if not found or not (shift or step.scales):
        return None
    y, (x, weight) = found[1].output, found[1].operands
    if weight.constant is None or weight.rank == 1 or y.rank != step.x.rank:
        return None
    vector, bias = (each.along(step.x.rank - 1) for each in (step, shift or step))
    if vector is None or bias is None:
        return None
    if step.scales:
        y = build.absorbing(found[1])(MatMul(), x, build.constant(weight.constant * vector))
    if not shift:
        return y
    return build.absorbing(shift.node)(Add(), y, build.constant(step.applied(bias, vector)))


@rule((Conv, ConvTranspose, MatMul), exact=False)
def fold_input_scale(op: Op, node: Node, build: Rewriter) -> Replacement:
    """Scaling the whole input by one number is scaling the weight by it."""
    scaled, weight = node.input(0), node.input(1).constant
    step = _step(scaled.producer)
    if not (step and step.scales and build.is_sole_use(scaled)) or weight is None:
        return None
    if step.amount.size != 1 or step.x.rank != scaled.rank:
        return None
    folded = build.constant(weight * step.amount.reshape(()))
    return build.absorbing(step.node)(op, step.x, folded, *node.inputs[2:])


@rule((Multiply, Divide), exact=False)
def merge_scales(op: Op, node: Node, build: Rewriter) -> Replacement:
    """Two constant factors in a row are one, unless that takes a larger constant."""
    second = _step(node)
    first = second and _step(second.x.producer)
    if not (second and first and first.scales and build.is_sole_use(second.x)):
        return None
    size = math.prod(np.broadcast_shapes(first.amount.shape, second.amount.shape))
    if size > max(first.amount.size, second.amount.size):
        return None
    factor = build.constant(first.amount * second.amount)
    return build.absorbing(first.node)(Multiply(), first.x, factor)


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
    """Folds BatchNorm, and constant scales and shifts, into convolutions and matrix products."""

    def rules(self) -> Sequence[Rule]:
        return (
            expand_batch_norm,
            fold_affine_into_conv,
            fold_affine_into_matmul,
            fold_input_scale,
            merge_scales,
        )
