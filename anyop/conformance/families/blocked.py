"""Products and gathers with weights that are quantised in blocks."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops.blocked import BlockGather, BlockMatMul, UnpackCodes
from . import (
    Call,
    Data,
    Draw,
    Fixed,
    Near,
    Sized,
    cases,
    dtypes_of,
    edges,
    large,
    oracle,
    sized,
    summed,
)
from .quantization import of_each_element


def _codes(packed: np.ndarray, bits: int) -> np.ndarray:
    """Unpack the last axis into codes of `bits` bits, lowest bits first."""
    digits = np.unpackbits(packed, axis=-1, bitorder="little")
    digits = digits.reshape(*packed.shape[:-1], digits.shape[-1] // bits, bits)
    return np.asarray(digits @ 2 ** np.arange(bits))


def _weight(codes: np.ndarray, scales: Any, zps: Any, axis: int, block_size: int) -> np.ndarray:
    group_shape = [1] * codes.ndim
    group_shape[axis] = block_size
    scales, zps = (of_each_element(each, codes.shape, group_shape) for each in (scales, zps))
    return np.asarray((codes * 1.0 - zps) * scales)


@oracle(UnpackCodes)
def unpack(op: UnpackCodes, packed: np.ndarray) -> np.ndarray:
    return _codes(packed, op.bits)


@cases(UnpackCodes, [DType.uint8], share=0.5)
def packed(draw: Draw) -> Call:
    return Call(UnpackCodes(bits=draw.choice((4, 2, 8))), draw.uniform(draw.shape(1), 0, 255))


@oracle(BlockMatMul)
def multiply(
    op: BlockMatMul,
    x: np.ndarray,
    codes: np.ndarray,
    scales: Any,
    zps: Any = None,
    bias: Any = None,
) -> Near:
    zps, bias = 2 ** (op.bits - 1) if zps is None else zps, 0.0 if bias is None else bias
    weight = _weight(_codes(codes, op.bits), scales, zps, 1, op.block_size)[:, : op.depth]
    value, magnitude = (
        np.einsum("...k,nk->...n", *ab) for ab in ((x, weight), (abs(x), abs(weight)))
    )
    near = summed(value + bias, magnitude + abs(bias), op.depth + 2)
    return replace(near, slack=np.einsum("...k,nk->...n", _rounding(op, x), abs(weight)))


def _rounding(op: BlockMatMul, x: np.ndarray) -> np.ndarray:
    """How far `activations` lets a kernel move each element."""
    if op.activations is not DType.int8:
        return abs(x) * (2.0**-8 if op.activations else 0.0)
    starts = np.arange(0, op.depth, op.block_size)
    steps = np.maximum.reduceat(abs(x), starts, axis=-1) / 127
    return np.asarray(np.repeat(steps, op.block_size, axis=-1)[..., : op.depth] / 2)


def _layer(data: Data, op: BlockMatMul, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes and scales."""
    blocks = math.ceil(op.depth / op.block_size)
    codes = data.uniform((columns, blocks * op.block_size * op.bits // 8), 0, 255, DType.uint8)
    return codes, data.uniform((columns, blocks), -0.05, 0.05)


@cases(BlockMatMul, share=2)
def small(draw: Draw) -> Call:
    bits, block_size = draw.choice((4, 2, 8)), draw.choice((16, 4, 32, 128))
    depth = draw.integer(1, 3) * block_size - draw.choice((0, 0, 1, 3))
    activations, columns = draw.choice((None, None, DType.int8)), draw.length()
    op = BlockMatMul(depth=depth, block_size=block_size, bits=bits, activations=activations)
    codes, scales = _layer(draw, op, columns)
    zps = draw.uniform(scales.shape, 0, 2**bits - 1, draw.choice((DType.uint8, draw.dtype)))
    x = draw.weights((*draw.shape(0, 2), depth))
    return Call(op, x, codes, scales, draw.maybe(zps), draw.maybe(draw.weights((columns,))))


@sized(BlockMatMul, between=3, elements=300_000)
def any_size(draw: Sized) -> Call:
    block, blocks, batch = draw.long("block"), draw.long("blocks"), draw.long("batch")
    rows, depth, columns = draw.sizes("rows", "depth", "columns")
    block_size = 4 if blocks or batch else 32
    if block:  # any length is a whole number of bytes only with 8-bit codes
        block_size, depth = block, block + 9
    bits = 8 if block else draw.choice((4, 4, 2, 8))
    op = BlockMatMul(
        depth=blocks * block_size if blocks else depth, block_size=block_size, bits=bits
    )
    codes, scales = _layer(draw, op, columns)
    zps = draw.uniform(scales.shape, 0, 2**bits - 1, DType.uint8)
    x = draw.weights((batch or 1, rows, op.depth))
    return Call(op, x, codes, scales, draw.maybe(zps), draw.maybe(draw.weights((columns,))))


@edges(BlockMatMul)
def decoder(data: Data) -> dict[str, Call]:
    op = BlockMatMul(depth=576, block_size=32)
    weight = list(map(Fixed, _layer(data, op, 1536)))
    rounding = replace(op, activations=DType.int8)
    return {
        "token-in-bytes": Call(rounding, data.weights((1, 1, 576)), *weight),
        "prompt-in-bytes": Call(rounding, data.weights((1, 35, 576)), *weight),
        "token": Call(op, data.weights((1, 1, 576)), *weight),
        "prompt": Call(op, data.weights((1, 35, 576)), *weight),
    }


@oracle(BlockGather)
def look_up(
    op: BlockGather, codes: np.ndarray, indices: np.ndarray, scales: Any, zps: Any = None
) -> Near:
    if zps is None:
        zps = 2 ** (op.bits - 1) if op.bits else 0
    codes = _codes(codes, op.bits) if op.bits else codes
    table = _weight(codes, scales, zps, op.block_axis, op.block_size)
    length = table.shape[op.axis]
    with_zeros = np.insert(table, length, 0, op.axis)
    places = np.where((indices >= -length) & (indices < length), indices % length, length)
    return Near(np.take(with_zeros, places, op.axis), 1)


@cases(BlockGather, share=2)
def rows(draw: Draw) -> Call:
    bits, shape = draw.choice((4, 2, 8, None, None)), list(draw.shape(2, 3, empty=False))
    axis = draw.integer(0, len(shape) - 2) if bits else draw.axis(len(shape))
    op = draw.op(BlockGather, len(shape), block_size=draw.choice((4, 16, 3)), axis=axis, bits=bits)
    dtype = DType.uint8 if bits else draw.choice((DType.int4, DType.uint4, DType.float8_e4m3fn))
    codes = draw.uniform(shape, 0, 255, dtype) if bits else draw.weights(shape, dtype)
    shape[-1] *= 8 // (bits or 8)
    reach = shape[axis] + draw.one_in(4)
    indices = draw.uniform(
        draw.shape(0, 2), -reach, reach - 1, draw.choice((DType.int64, DType.int32))
    )
    shape[op.block_axis] = math.ceil(shape[op.block_axis] / op.block_size)
    counts = [1 if draw.one_in(6) else n for n in shape]
    zps = draw.uniform(counts, 0, 2**bits - 1, dtype) if bits else draw.weights(counts, dtype)
    return Call(op, codes, indices, draw.uniform(counts, -0.05, 0.05), draw.maybe(zps))


@sized(BlockGather)
def long_tables(draw: Sized) -> Call:
    lookups, batches = draw.long("indices"), draw.long("batches")
    block, blocks = draw.long("block"), draw.long("blocks")
    entries, lines, width = draw.sizes("entries", "lines", "width")
    block_size = block or (2 if blocks else 16)
    width = block + 3 if block else blocks * block_size if blocks else width
    bits = None if draw.stretch.is_longest or block or width % 2 else 4
    dtype = DType.uint8 if bits else draw.choice((DType.uint4, DType.int8))
    counts = (entries, lines, math.ceil(width / block_size))
    codes = draw.weights((entries, lines, width // 2 if bits else width), dtype)
    zps = draw.uniform(counts, 0, 7, dtype)
    indices = draw.indices((batches or 1, lookups or 3), entries)
    op = BlockGather(block_size=block_size, bits=bits)
    return Call(op, codes, indices, draw.uniform(counts, -0.05, 0.05), draw.maybe(zps))


@large(BlockGather, {dtype.name: dtype for dtype in dtypes_of(Kind.REAL)})
def of(draw: Sized, dtype: DType) -> Call:
    codes, scales = draw.uniform((19, 75), 0, 100, dtype), draw.uniform((19, 5), -0.05, 0.05)
    return Call(BlockGather(block_size=16), codes, draw.indices((5,), 19), scales)


@edges(BlockGather)
def embedding(data: Data) -> dict[str, Call]:
    codes, scales = _layer(data, BlockMatMul(depth=576, block_size=32), 1000)
    ids = data.uniform((2, 35), 0, 999, DType.int64)
    return {"tokens": Call(BlockGather(block_size=32, bits=4), codes, ids, Fixed(scales))}
