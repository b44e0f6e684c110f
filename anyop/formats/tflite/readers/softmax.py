"""Softmax, which has a fixed-point algorithm for each width of codes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ....framework import DType, Value
from ....ops import elementwise as ew
from ....ops.activation import Clip
from ....ops.integer import Requantize
from ....ops.inverse import FixedPointInverse
from ....ops.normalization import Softmax
from ....ops.reduction import ReduceMax, ReduceSum
from ....ops.support import tables8, tables16
from ....ops.support.tables16 import HIGHEST, LOWEST
from .. import codes
from ..rounding import Kernels
from ..source import SourceNode, reads
from .arithmetic import divided_by

_ROW_MAX, _ROW_SUM = ReduceMax(axes=(-1,), keep_dims=True), ReduceSum(axes=(-1,), keep_dims=True)


@reads("SOFTMAX")
def softmax(node: SourceNode) -> Value:
    x, beta = node.input(0), node.option("beta", 0.0)
    if not node.is_quantized:
        return node(Softmax(), x if beta == 1 else node(ew.Multiply(), x, beta))
    # The kernels assume that the result's scale is 2**-bits. They check it only if the input and
    # the result have the same dtype.
    bits = 15 if x.dtype is DType.int16 else node.result.dtype.bits
    is_expected = math.isclose(codes.coding(node).scale, 2.0**-bits, rel_tol=1e-3)
    if not 0 < beta < math.inf or (x.dtype is node.result.dtype and not is_expected):
        raise node.unsupported("with a beta or an output scale that its kernel does not take")
    if x.dtype is DType.int16:
        return _of_int16(node, np.float32(beta) * codes.coding(node, 0).scale)
    weights = tables8.softmax_weights(beta * float(codes.coding(node, 0).scale))
    # The weights are summed with 12 fraction bits fewer, which leaves room for the sum.
    coarse = replace(weights, table=tuple((each + (1 << 11)) >> 12 for each in weights.table))
    gaps = node.cast(node(ew.Subtract(), node(_ROW_MAX, x), x), DType.uint8)
    total = node(_ROW_SUM, node(coarse, gaps))
    zero = node.constant(node.result.dtype.limits[0], node.result.dtype)
    return divided_by(node, node(weights, gaps), total, bits - 12, root=False, zp=zero)


def _of_int16(node: SourceNode, scale: np.float32) -> Value:
    """Softmax of int16 codes, with tables for exp on [-10, 0] and 1 / (1 + x) on [0, 1]."""
    span = HIGHEST - LOWEST
    precision = np.float32 if node.kernels is Kernels.MICRO else np.float64
    unit = (np.float32(2 / span), 0)
    exp = tables16.interpolated(np.exp, (np.float32(10 / span), HIGHEST), unit, precision)
    inverse = tables16.interpolated(
        lambda x: 1 / (1 + x), (np.float32(1 / span), LOWEST), unit, precision
    )

    def interpolate(table: np.ndarray, position: Value, origin: int) -> Value:
        code = node(Clip(), node(ew.Add(), position, origin), LOWEST, HIGHEST)
        return node.cast(codes.looked_up(node, table, code), DType.int32)

    x = node.cast(node.input(0), DType.int32)
    gaps = codes.scaled(node, node(ew.Subtract(), x, node(_ROW_MAX, x)), float(scale) / (10 / span))
    weights = interpolate(exp, gaps, HIGHEST)
    # Write the total as (1 + fraction) * 2**-shift, so that 1 / total is the table's entry for the
    # fraction, times 2**shift. `normalised` is 1 + fraction, with 16 fraction bits.
    total = node(_ROW_SUM, weights)
    shift = node(FixedPointInverse(part="shift"), total)
    half = node.constant(1 << 30, DType.int32)  # the multiplier 1/2, so Requantize only shifts
    to_int32 = Requantize(rounding="single", dtype=DType.int32)
    normalised = node(to_int32, total, half, node(ew.Add(), shift, 17))
    reciprocal = interpolate(inverse, normalised, LOWEST - (1 << 16))
    to_codes = Requantize(rounding="single", dtype=DType.int16, low=0)
    return node(to_codes, node(ew.Multiply(), weights, reciprocal), half, node(ew.Add(), shift, 1))
