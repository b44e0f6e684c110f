"""Rules that take the sums of a QDQ model in integers, where their order cannot matter.

Each leaves a Dequantize of int32 sums, which `requantize_sums` merges with a Quantize after it.
"""

from __future__ import annotations

import math

import numpy as np

from ..framework import DType, Kind, Node, TensorType, Value
from ..framework.evaluate import apply
from ..framework.graph import produced_by
from ..framework.namespace import HOST
from ..framework.types import product
from ..ops.activation import Clip, Relu
from ..ops.convolution import Conv, ConvTranspose
from ..ops.elementwise import Add, Cast, Divide, Multiply, Round, Subtract
from ..ops.integer import IntegerConv, IntegerConvTranspose, IntegerMatMul, Requantize
from ..ops.linear import MatMul
from ..ops.pooling import AvgPool
from ..ops.quantization import Dequantize, Quantize
from ..ops.reduction import ReduceMean, ReduceProd, ReduceSum
from ..ops.shape import Reshape, ShapeOf
from ..ops.support.granularity import collapsed
from ..ops.support.slicing import along, convert_layout
from ..ops.support.vocabulary import channel_axis, layout_order, rearranged
from .coded import Coded, dequantized, folded
from .rewrite import Replacement, Rewriter, rule

_SUMS = (DType.int32,)
_STEP = 255  # the most by which a code differs from its zero point
_BIAS_TOLERANCE = 1e-6  # tools round the product of two scales in their own ways
_LARGEST_COUNT = 8192  # up to which a float32 mean of codes still tells their sum


@rule((Conv, ConvTranspose), exact=False)
def convolve_codes(op: Conv | ConvTranspose, node: Node, build: Rewriter) -> Replacement:
    """Scales that are the same all through a sum can be taken out of it."""
    x, weight, bias = dequantized(node.input(0)), dequantized(node.input(1)), node.optional(2)
    rank = node.input(1).rank
    if not (x and weight and rank and x.is_per_tensor and weight.codes.tensor.is_static):
        return None
    outputs = layout_order(op.weights_format, "OIX", rank)[0]
    if not weight.varying_axes() <= {outputs - rank}:
        return None
    is_transposed = isinstance(op, ConvTranspose)

    def by_channel(values: np.ndarray) -> np.ndarray:
        return np.tile(values.reshape(-1), op.groups if is_transposed else 1)

    scale = x.scale * (by_channel(weight.scale) if weight.scale.ndim else weight.scale)
    summed = tuple(axis for axis in range(rank) if axis != outputs)
    if not _fits(weight.codes, weight.zp, summed):
        return None
    counts = _counts(bias, scale)
    inner = counts if _fits(weight.codes, weight.zp, summed, counts) else None
    weight = weight._replace(zp=by_channel(weight.zp)) if weight.zp.ndim else weight
    kind = IntegerConvTranspose if is_transposed else IntegerConv
    operands = x.codes, weight.codes, inner, x.zero_point(build), weight.zero_point(build)
    sums = build(kind(**op.attributes), *operands)
    shape = along(channel_axis(op.data_format, rank), rank)
    if counts and not inner:
        sums = _add_saturating(build, sums, folded(build, Reshape(shape=shape), counts))
    y = build(Dequantize(), sums, build.constant(scale.reshape(shape) if scale.ndim else scale))
    return build(Add(), y, build(Reshape(shape=shape), bias)) if bias and not counts else y


@rule(MatMul, exact=False)
def multiply_codes(op: MatMul, node: Node, build: Rewriter) -> Replacement:
    """Scales by row of a and by column of b can be taken out of the sums."""
    a, b = dequantized(node.input(0)), dequantized(node.input(1))
    if not (a and b and a.codes.rank and b.codes.rank):
        return None
    if min(a.codes.rank, b.codes.rank) == 1 and not (a.is_per_tensor and b.is_per_tensor):
        return None
    if -1 in a.varying_axes() or -2 in b.varying_axes():
        return None
    if not _fits(b.codes, b.zp, (max(b.codes.rank - 2, 0),)):
        return None
    sums = build(IntegerMatMul(), a.codes, b.codes, a.zero_point(build), b.zero_point(build))
    return build(Dequantize(), sums, build.constant(a.scale * b.scale))


@rule(Add, exact=False)
def add_bias_to_sums(op: Add, node: Node, build: Rewriter) -> Replacement:
    """An int32 bias with the scale of a product's sums can be added to them."""
    for first, bias in (node.operands, node.operands[::-1]):
        sums = dequantized(first, _SUMS)
        found = sums and produced_by(sums.codes, IntegerMatMul)
        if sums and found and not sums.zp.any() and (counts := _counts(bias, sums.scale)):
            b, zp = found[1].input(1), found[1].optional(3)
            zps = zp.constant if zp else np.zeros(())
            if b.rank and zps is not None and _fits(b, zps, (max(b.rank - 2, 0),), counts):
                return sums.dequantize(build, build(op, sums.codes, counts))
            return sums.dequantize(build, _add_saturating(build, sums.codes, counts))
    return None


def _add_saturating(build: Rewriter, sums: Value, counts: Value) -> Value:
    """Quantisers put the bias of a channel whose weights are all but zero next to int32's limit."""
    bias, (least, most) = np.asarray(counts.constant), DType.int32.limits
    ends = least - np.minimum(bias, 0), most - np.maximum(bias, 0)
    return build(Add(), build(Clip(), sums, *map(build.constant, ends)), counts)


def _counts(bias: Value | None, scale: np.ndarray) -> Value | None:
    """The constant int32 codes behind `bias`, if they count in units of `scale`."""
    coded = dequantized(bias, _SUMS)
    if not coded or coded.zp.any() or coded.codes.constant is None:
        return None
    return coded.codes if np.allclose(coded.scale, scale, _BIAS_TOLERANCE, 0) else None


def _fits(
    weight: Value, zp: np.ndarray, summed: tuple[int, ...], bias: Value | None = None
) -> bool:
    """Whether sums of products along the weight's `summed` axes are sure to stay in int32."""
    depth = product((weight.shape or ())[axis] for axis in summed)
    if not isinstance(depth, int):
        return bias is None  # an axis that varies is a sequence, of far fewer than 33,000 places
    offsets = np.abs(np.asarray(bias.constant if bias else 0, np.float64))
    if _STEP * _STEP * depth + offsets.max(initial=0) < 2**31:
        return True
    if weight.constant is None:
        return False
    totals = np.abs(weight.constant.astype(np.int16) - zp).sum(summed)
    totals = totals if totals.shape == offsets.shape else totals.max(initial=0)
    return bool(np.all(_STEP * totals + offsets < 2**31))


@rule(ReduceMean, exact=False)
def average_codes(op: ReduceMean, node: Node, build: Rewriter) -> Replacement:
    """A mean is a sum, divided by a count that may be known only for each input size."""
    x = dequantized(node.input(0))
    if not (x and x.is_per_tensor and op.axes and x.codes.shape):
        return None
    known = product(x.codes.shape[axis] for axis in op.axes)
    if isinstance(known, int) and not 0 < known * _STEP < 2**31:
        return None
    sums = build(ReduceSum(**op.attributes), _centred(build, x, DType.int32))
    count = build(ReduceProd(), build(ShapeOf(axes=op.axes), x.codes))
    return _mean(build, x, sums, build(Cast(dtype=DType.float32), count))


@rule(AvgPool, exact=False)
def pool_codes(op: AvgPool, node: Node, build: Rewriter) -> Replacement:
    """float32 adds small whole numbers exactly, and rounding undoes the division however done."""
    x = dequantized(node.input(0))
    counts = _window_counts(op, x.codes) if x and x.is_per_tensor else None
    if not x or counts is None or not np.all((counts > 0) & (counts <= _LARGEST_COUNT)):
        return None
    count = build.constant(collapsed(counts), DType.float32)
    sums = build(Round(), build(Multiply(), build(op, _centred(build, x, DType.float32)), count))
    return _mean(build, x, build(Cast(dtype=DType.int32), sums), count)


def _window_counts(op: AvgPool, x: Value) -> np.ndarray | None:
    """The divisor of each window or, while sizes are open, a multiple of any that there can be."""
    if x.shape is None:
        return None
    sizes = rearranged(x.shape, op.data_format, "NCX")[2:]
    if all(isinstance(size, int) for size in sizes):
        shape = tuple(dim if isinstance(dim, int) else 1 for dim in x.shape)
        return np.asarray(convert_layout(HOST, op.counts(shape), "NCX", op.data_format))
    is_padded = op.auto_pad.startswith("same") or any(op.pads_begin + op.pads_end)
    if op.rounding_type == "floor" and not (is_padded and op.exclude_pad):
        return np.asarray(math.prod(op.kernel))
    return np.asarray(math.prod(math.lcm(*range(1, taps + 1)) for taps in op.kernel))


def _centred(build: Rewriter, x: Coded, dtype: DType) -> Value:
    wide = build(Cast(dtype=dtype), x.codes)
    return build(Subtract(), wide, build.constant(x.zp, dtype)) if x.zp else wide


def _mean(build: Rewriter, x: Coded, sums: Value, count: Value) -> Value:
    return build(Divide(), build(Dequantize(), sums, build.constant(x.scale)), count)


@rule(Quantize, exact=False)
def requantize_sums(op: Quantize, node: Node, build: Rewriter) -> Replacement:
    """Sums are scaled once, in float32. Quantising is monotonic, so a clip can come after it."""
    y = Coded.of(node, op.dtype)
    is_plain = op.dtype.kind in Kind.INTEGER and op.dtype.bits <= 16 and op.is_usual
    if not (y and y.is_per_tensor and is_plain):
        return None
    real, count, absorbed = node.input(0), None, []
    requantize = Requantize(dtype=op.dtype)
    if real.producer and (ends := _clip_bounds(real.producer)) is not None:
        absorbed.append(real.producer)
        real = real.producer.input(0)
        ((low, high),) = apply(op, HOST, [ends, y.scale, y.zp], [TensorType(op.dtype, (2,))])
        requantize = Requantize(dtype=op.dtype, low=int(low), high=int(high))
    if quotient := produced_by(real, Divide):
        absorbed.append(quotient[1])
        real, count = quotient[1].operands
    sums = dequantized(real, _SUMS)
    if not sums or sums.zp.any() or (count and not _is_count(count, sums.codes)):
        return None
    build.absorbing(*absorbed[::-1])
    step = build.constant(y.scale)
    step = build(Multiply(), step, count) if count else step
    multiplier = build(Divide(), build.constant(sums.scale), step)
    return build(requantize, sums.codes, multiplier, None, y.zero_point(build))


def _clip_bounds(node: Node) -> np.ndarray | None:
    """The ends of the range to which `node` clips, if it does, and to one range everywhere."""
    if not isinstance(node.op, Relu | Clip):
        return None
    ends = np.array([0 if isinstance(node.op, Relu) else -np.inf, np.inf], np.float32)
    for i, bound in enumerate(node.inputs[1:]):
        if bound:
            ends[i] = np.nan if bound.constant is None or bound.rank else bound.constant
    return ends if ends[0] <= ends[1] else None


def _is_count(divisor: Value, sums: Value) -> bool:
    if divisor.constant is None:
        return produced_by(sums, ReduceSum) is not None
    return bool(np.all(divisor.constant >= 1))
