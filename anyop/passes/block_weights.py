"""Packs the weights that a model dequantises in blocks, for a backend that keeps BlockMatMul."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..framework import DType, Kind, Node
from ..framework.graph import produced_by
from ..ops.blocked import BlockMatMul
from ..ops.linear import MatMul
from ..ops.quantization import Dequantize
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule


@rule(MatMul, exact=False)
def pack_block_weight(op: MatMul, node: Node, build: Rewriter) -> Replacement:
    """A product with a constant matrix that is dequantised in blocks down its columns.

    Half types are left alone, since their weights are rounded before the product.
    """
    x, weight = node.operands
    found = produced_by(weight, Dequantize)
    if not found or weight.dtype is not DType.float32 or (found[0].group_shape or ())[1:] != (1,):
        return None
    given = [each.constant for each in found[1].operands if each.constant is not None]
    dtype, (block_size, _) = found[1].input(0).dtype, found[0].group_shape or (1, 1)
    is_packable = (
        dtype.kind in Kind.INTEGER and dtype.bits <= 8 and block_size * dtype.bits % 8 == 0
    )
    if len(given) < len(found[1].operands) or not (is_packable and given[0].size):
        return None
    if any(zps.dtype != dtype.numpy for zps in given[2:]) or block_size > 2 * len(given[0]):
        return None
    product = BlockMatMul(depth=len(given[0]), block_size=block_size, bits=dtype.bits)
    # Signed codes and their zero points become unsigned by the same shift.
    signed = given[0], given[2] if given[2:] else np.zeros(())
    codes, zps = (each.astype(np.int16) - int(dtype.limits[0]) for each in signed)
    counts = product.blocks, codes.shape[1]
    scales, zps = (np.broadcast_to(each, counts).T.copy() for each in (given[1], zps))
    rows = np.pad(codes.T.astype(np.uint8), ((0, 0), (0, -product.depth % block_size)))
    is_usual = np.all(zps == 2 ** (dtype.bits - 1))
    operands = build.constant(_packed(rows, dtype.bits)), build.constant(scales)
    zero_points = None if is_usual else build.constant(zps, DType.uint8)
    return build.absorbing(found[1])(product, x, *operands, zero_points)


def _packed(codes: np.ndarray, bits: int) -> np.ndarray:
    """The packed bytes from which UnpackCodes would make `codes`."""
    per_byte = 8 // bits
    parts = [codes[:, i::per_byte] << (i * bits) for i in range(per_byte)]
    return np.asarray(np.bitwise_or.reduce(parts))


class PackBlockWeights(RulePass):
    """Makes a BlockMatMul of a MatMul and the Dequantize of its weight."""

    def rules(self) -> Sequence[Rule]:
        return (pack_block_weight,)
