"""The steps that quantised operators share: from codes to integer sums, and back to codes.

A *code* is a quantised value, and a *coding* is the dtype, scale and zero point that give it its
meaning. Where a function takes an `index`, it is that of an input, and None means the result.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...framework import DType, Kind, Value
from ...framework.errors import FormatError
from ...ops.activation import Clip, Relu
from ...ops.elementwise import Multiply, Subtract
from ...ops.indexing import Gather
from ...ops.integer import Requantize
from ...ops.integer_wide import RequantizeWide
from ...ops.quantization import Dequantize
from ...ops.shape import Reshape
from ...ops.support.fixed_point import Rounding, split_scale
from ...ops.support.slicing import along
from ...ops.support.tables8 import Coding, round_away
from .rounding import Kernels
from .schema import Blocks, Tensor
from .source import SourceNode

Range = tuple[float, float]

CODES = (DType.int8, DType.uint8, DType.int16)
UNBOUNDED = (-math.inf, math.inf)
#: The real values that each activation lets through, in the order of the schema's enumeration.
ACTIVATIONS: dict[str, Range] = {
    "NONE": UNBOUNDED,
    "RELU": (0, math.inf),
    "RELU_N1_TO_1": (-1, 1),
    "RELU6": (0, 6),
}


def scales_of(tensor: Tensor) -> np.ndarray:
    """The scales of a quantised tensor, after checking them and its zero points."""
    if not tensor.scales.size or not np.all((tensor.scales >= 0) & (tensor.scales < np.inf)):
        raise FormatError(f"the tensor {tensor.name!r} has no usable scale")
    low, high = tensor.dtype.limits
    if not np.all((low <= tensor.zps) & (tensor.zps <= high)):
        raise FormatError(f"the zero point of {tensor.name!r} does not fit {tensor.dtype}")
    return tensor.scales


def coding(node: SourceNode, index: int | None = None) -> Coding:
    """The coding of input `index`, or of the result."""
    return coding_of(node, node.result if index is None else node.tensor(index))


def coding_of(node: SourceNode, tensor: Tensor, dtypes: Collection[DType] = CODES) -> Coding:
    """The coding of `tensor`, which must have a single scale and one of `dtypes`."""
    if tensor.dtype not in dtypes:
        raise node.unsupported(f"on {tensor.dtype} in a quantised model")
    if scales_of(tensor).size > 1:
        raise node.unsupported("on a tensor that has a scale for each channel")
    if not tensor.scales[0]:
        raise FormatError(f"the tensor {tensor.name!r} has a scale of 0")
    return Coding(tensor.dtype, tensor.scales[0], int(tensor.zps[0]))


def parameters(node: SourceNode, tensor: Tensor) -> tuple[Value, Value]:
    """The scales and zero points of `tensor` as constants, reshaped to broadcast with it."""
    scales, zps = scales_of(tensor), tensor.zps
    if scales.size == 1:
        return node.constant(scales[0], DType.float32), node.constant(zps[0], tensor.dtype)
    # For a bias, converters write the quantised axis of its weight, which a vector does not have.
    axis = tensor.axis if len(tensor.shape) > 1 else 0
    if tensor.shape[axis : axis + 1] != scales.shape or zps.size not in (1, scales.size):
        raise FormatError(f"the scales of {tensor.name!r} do not fit its axis {axis}")
    shape = along(axis, len(tensor.shape))
    return (
        node.constant(scales.reshape(shape), DType.float32),
        node.constant(np.broadcast_to(zps, scales.shape).reshape(shape), tensor.dtype),
    )


def real(node: SourceNode, index: int) -> Value:
    """An input as float32, whether the file holds it so, in half precision or as codes."""
    x = node.input(index)
    if x.dtype.kind is Kind.FLOAT:
        return node.cast(x, DType.float32)
    if blocks := node.tensor(index).blocks:
        return _real_of_blocks(node, x, blocks)
    return node(Dequantize(), x, *parameters(node, node.tensor(index)))


def _real_of_blocks(node: SourceNode, x: Value, blocks: Blocks) -> Value:
    shape = x.tensor.sizes
    if not shape or blocks.size < 1 or shape[-1] % blocks.size:
        raise FormatError(f"blocks of {blocks.size} do not divide the rows of {x.type}")
    by_block = Reshape(shape=(*shape[:-1], shape[-1] // blocks.size))
    scales = node.cast(node(by_block, node.scope.lookup(blocks.scales)), DType.float32)
    zps = node(by_block, node.scope.lookup(blocks.zps)) if blocks.zps else None
    return node(
        Dequantize(group_shape=along(len(shape) - 1, len(shape), blocks.size)), x, scales, zps
    )


def looked_up(node: SourceNode, table: np.ndarray, x: Value) -> Value:
    """Look up int16 codes in a table of 65,536 entries. `x` may be int32, within that range."""
    # Gather counts a negative index from the end, so the entries for negative codes go there.
    entries = node.build.constant(np.roll(table, len(table) // 2))
    return node(Gather(), entries, node.cast(x, DType.int32))


def scaled(node: SourceNode, x: Value, scale: ArrayLike) -> Value:
    """int32 `x` times `scale`, with gemmlowp's double rounding, in int32."""
    op = Requantize(rounding="double", dtype=DType.int32)
    return node(op, x, *scale_operands(node, scale, "double"))


def zero_point(node: SourceNode, index: int | None = None) -> Value:
    codes = coding(node, index)
    return node.constant(codes.zp, codes.dtype)


def ratio(node: SourceNode, factor: ArrayLike = 1, index: int = 0) -> np.ndarray:
    """The scale of input `index`, times `factor`, divided by the scale of the result."""
    return node.kernels.ratio(node.op_type, coding(node, index).scale, factor, coding(node).scale)


def centred(node: SourceNode, index: int, factor: int = 1) -> Value:
    """(code - zero point) * factor for input `index`, in int32."""
    steps = node(Subtract(), node.cast(node.input(index), DType.int32), coding(node, index).zp)
    return steps if factor == 1 else node(Multiply(), steps, factor)


def scale_operands(node: SourceNode, scale: ArrayLike, rounding: Rounding) -> list[Value | None]:
    """The multiplier, the shift and the tail for Requantize."""
    parts = split_scale(scale, rounding)
    return [None if part is None else node.build.constant(part) for part in parts]


def rescaled(node: SourceNode, index: int, bits: int, scale: ArrayLike) -> Value:
    """(code - zero point) * 2**bits * scale for input `index`, rounded, in int32."""
    if bits and scale == 0.5:  # this is exact, and needs no Requantize
        return centred(node, index, 1 << (bits - 1))
    return scaled(node, centred(node, index, 1 << bits), scale)


def requantized(
    node: SourceNode,
    sums: Value,
    scale: ArrayLike,
    rounding: Rounding | None = None,
    limits: Range | None = None,
) -> Value:
    """`sums` times `scale`, as codes of the result.

    `rounding` defaults to that of the op's kernel, and `limits` to those of its fused activation.
    """
    rounding = rounding or node.kernels.rounding(node.op_type)
    if sums.dtype is not DType.int64:
        return requantized_by(node, sums, scale_operands(node, scale, rounding), rounding, limits)
    low, high = code_range(coding(node), limits or activation(node))
    op = RequantizeWide(dtype=node.result.dtype, low=low, high=high)
    if rounding == "f64":
        multiplier = node.constant(scale, DType.float64)
        return node(replace(op, rounding="f64"), sums, multiplier, None, zero_point(node))
    return node(op, sums, *scale_operands(node, scale, "double")[:2], zero_point(node))


def requantized_by(
    node: SourceNode,
    sums: Value,
    operands: list[Value | None],
    rounding: Rounding = "double",
    limits: Range | None = None,
) -> Value:
    """`requantized` for a scale that is already split, or that the graph computes."""
    low, high = code_range(coding(node), limits or activation(node))
    op = Requantize(rounding=rounding, dtype=node.result.dtype, low=low, high=high)
    return node(op, sums, *operands[:2], zero_point(node), *operands[2:])


def recoded(node: SourceNode, factor: float = 1) -> Value:
    """The first input times `factor`, as codes of the result.

    XNNPACK rounds the ratio of the scales to 8 fraction bits.
    """
    steps, coarse = centred(node, 0), np.float32(ratio(node)) * np.float32(factor)
    if node.kernels is Kernels.XNNPACK and 2**-8 <= abs(coarse) <= 2**7:
        return requantized(node, steps, np.round(coarse * 256) / 256, "single")
    if factor >= 0:
        return requantized(node, steps, ratio(node, factor))
    # The kernels negate after rounding, which sends ties down.
    return requantized(node, rescaled(node, 0, 0, ratio(node, -factor)), -1)


def activation(node: SourceNode) -> Range:
    return node.choice("fused_activation_function", list(ACTIVATIONS.values()))


def activated(node: SourceNode, y: Value, limits: Range | None = None) -> Value:
    """Clip `y` to the real `limits`, by default those of the fused activation. It may be codes."""
    limits = limits or activation(node)
    if node.is_quantized and limits != UNBOUNDED:
        return node(Clip(), y, *code_range(coding(node), limits))
    return clipped(node, y, limits)


def clipped(node: SourceNode, y: Value, limits: Range) -> Value:
    """Clip `y`, which holds real numbers and not codes, to `limits`."""
    low, high = limits
    if limits == UNBOUNDED:
        return y
    return node(Relu(), y) if high == math.inf else node(Clip(), y, low, high)


def code_range(codes: Coding, limits: Range) -> tuple[int, int]:
    """The codes nearest to two real values."""
    steps = round_away(np.array(limits, np.float32) / codes.scale)
    low, high = np.clip(steps + codes.zp, *codes.dtype.limits)
    return int(low), int(high)
