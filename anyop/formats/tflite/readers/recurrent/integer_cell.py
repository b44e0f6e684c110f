"""The arithmetic of an integer LSTM's step: int8 inputs, weights and outputs, and an int16 cell.

A gate's sums have 12 fraction bits and its value has 15. Both are held here in int32.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .....framework import DType, Value
from .....framework.errors import FormatError
from .....ops.activation import Clip
from .....ops.elementwise import Sign
from .....ops.indexing import Pad
from .....ops.integer import IntegerMatMul, Requantize
from .....ops.inverse import FixedPointInverse
from .....ops.reduction import ReduceSum
from .....ops.shape import Tile
from .....ops.support import tables16
from .....ops.support.tables8 import Coding
from .....ops.support.tables16 import HIGHEST, LOWEST
from .....ops.support.terms import Term
from ... import codes
from ...source import SourceNode
from .cells import (
    CELL_STATE,
    OUTPUT_STATE,
    PROJECTION,
    Cell,
    Gate,
    clipped,
    side_by_side,
)

_HIDDEN = 4  # the index of the hidden state among the intermediates, after those of the gates


class IntegerCell(Cell):
    """The integer cell. Every scale is computed in float32, as TFLite's kernel computes it."""

    def __init__(self, node: SourceNode, items_at_once: Value) -> None:
        super().__init__(node)
        #: How many items of the batch the kernel takes in one step.
        self.items_at_once = items_at_once
        # The integer kernel always has tanh, and has no inputs to quantise.
        node.ignore("fused_activation_function", "asymmetric_quantize_inputs")
        if len(node.operator.intermediates) != _HIDDEN + 1:
            raise node.unsupported("on codes, with other than five intermediate tensors")
        self.state = codes.coding_of(node, node.tensor(OUTPUT_STATE), [DType.int8])
        self.hidden = self._intermediate(_HIDDEN)
        self.cell_scale = codes.coding_of(node, node.tensor(CELL_STATE), [DType.int16]).scale
        exponent = tables16.power_of_two(self.cell_scale)
        if exponent is None or not -15 <= exponent <= -9:
            wanted = "a power of two from 2**-15 to 2**-9"
            raise FormatError(f"the cell's scale must be {wanted}, not {self.cell_scale}")
        self.cell_bits = -exponent  # the cell state's fraction bits

    def input_sums(self, x: Term) -> Term:
        coding, indices = codes.coding(self.node, 0), [gate.input_weights for gate in self.gates]
        sums = self.with_biases(self._product(x, coding, indices))
        return _saturated(self._scaled(sums, self._scales_to_gates(coding, indices)))

    def with_recurrence(self, sums: Term, output: Term) -> Term:
        indices = [gate.recurrent_weights for gate in self.gates]
        product = self._product(output, self.state, indices)
        return _saturated(sums + self._scaled(product, self._scales_to_gates(self.state, indices)))

    def gate(self, gate: Gate, sums: Term, cell: Term) -> Term:
        if peephole := self.peephole(gate):
            scale = np.float32(2.0**-self.cell_bits) * self._scale(peephole) / self._sum_scale(gate)
            products = cell.cast(DType.int32) * self._peephole_weights(peephole)
            sums = _saturated(sums + self._scaled(products, scale))
        sums = self._normalised(gate, sums) if self.normalises else sums
        table = tables16.gate_tanh(12) if gate is Gate.CELL else tables16.gate_sigmoid()
        return self._looked_up(table, sums)

    def updated(self, cell: Term, forget: Term, write: Term | None, new: Term) -> Term:
        kept = _shifted_right(forget * cell.cast(DType.int32), 15)
        added = _shifted_right((write or HIGHEST - forget) * new, 30 - self.cell_bits)
        limit = _limit_in_codes(self.cell_clip, self.cell_scale, HIGHEST)
        return clipped(_saturated(kept + added), limit).cast(DType.int16)

    def output(self, cell: Term, read: Term) -> Term:
        squashed = self._looked_up(tables16.gate_tanh(self.cell_bits), cell)
        scale = np.float32(2.0**-30) / self.hidden.scale
        hidden = self._to_int8(read * squashed, scale, self.hidden.zp)
        if not self.node.has(PROJECTION):
            return hidden
        sums = self.with_projection_bias(self._product(hidden, self.hidden, [PROJECTION]))
        scale = self._scale(PROJECTION) * self.hidden.scale / self.state.scale
        # The kernel clips the codes themselves, whatever their zero point.
        limit = _limit_in_codes(self.projection_clip, codes.coding(self.node).scale, 127)
        return clipped(self._to_int8(sums, scale, self.state.zp), limit)

    def _peephole_weights(self, index: int) -> Term:
        """The peephole weights as TFLite's kernel applies them: one row, or [items at once, cells].

        The kernel uses the output's length where it should use the cell's. With a projection the
        output is shorter. The kernel then takes that many weights, repeats them once for each item
        along the flattened cells of the batch, and gives the remaining cells no peephole.
        """
        node, weights = self.node, self.operand(index).cast(DType.int32)
        cells, items = node.size(index, 0), node.term(self.items_at_once)
        outputs = node.size(PROJECTION, 0) if node.has(PROJECTION) else cells
        if outputs >= cells:
            return weights
        used = weights.hosted(Tile, weights.slice(0, 0, outputs), repeats=items)
        return used.hosted(Pad, used, pads_end=items * (cells - outputs)).reshape((-1, cells))

    def _normalised(self, gate: Gate, sums: Term) -> Term:
        """Layer normalisation. The mean and the normalised values have 10 more fraction bits."""
        count, scale = self.node.size(gate.input_weights, 0), self._scale(gate.norm_weights)
        wide, row_sum = sums.cast(DType.int64), ReduceSum(axes=(-1,), keep_dims=True)
        mean = wide.apply(row_sum) * 1024 / count
        squares = (wide * wide).apply(row_sum) * (2**20 // count)
        variance = ((squares - mean * mean) / 2**20).cast(DType.int32)
        least = int(np.clip(10000 * scale, 1, 2**30))
        variance = variance.where(variance >= 1, least)
        multiplier = variance.apply(FixedPointInverse(part="multiplier", root=True))
        shift = variance.apply(FixedPointInverse(part="shift", root=True))
        centred = sums * 1024 - mean.cast(DType.int32)
        normalised = centred.apply(
            Requantize(rounding="double", dtype=DType.int32), multiplier, shift
        )
        weighted = normalised * self.operand(gate.norm_weights).cast(DType.int32)
        steps = _shifted_right(weighted + self.operand(gate.bias), 10)
        return _saturated(self._scaled(steps, float(scale) * 2**12))

    def _product(self, x: Term, coding: Coding, indices: Sequence[int]) -> Term:
        weights = side_by_side([self.operand(index) for index in indices])
        return x.apply(IntegerMatMul(), weights, coding.zp)

    def _scales_to_gates(self, x: Coding, indices: Sequence[int]) -> np.ndarray:
        """For each column of x @ the weights at `indices`, the factor to its gate's scale."""
        scales = [
            self._scale(index) * x.scale / self._sum_scale(gate)
            for gate, index in zip(self.gates, indices, strict=True)
        ]
        return np.repeat(scales, self.node.input(indices[0]).tensor.sizes[0])

    def _intermediate(self, index: int) -> Coding:
        return codes.coding_of(self.node, self.node.operator.intermediates[index])

    def _sum_scale(self, gate: Gate) -> np.float32:
        return self._intermediate(gate).scale if self.normalises else np.float32(2.0**-12)

    def _scale(self, index: int) -> np.float32:
        return codes.coding(self.node, index).scale

    def _scaled(self, x: Term, scale: ArrayLike) -> Term:
        return self.node.term(codes.scaled(self.node, x.value, scale))

    def _to_int8(self, x: Term, scale: np.float32, zp: int) -> Term:
        return (self._scaled(x, scale) + zp).apply(Clip(), -128, 127).cast(DType.int8)

    def _looked_up(self, table: np.ndarray, x: Term) -> Term:
        return self.node.term(codes.looked_up(self.node, table, x.value)).cast(DType.int32)


def _shifted_right(x: Term, count: int) -> Term:
    """x / 2**count, with ties away from zero."""
    return (x + x.apply(Sign()) * (1 << (count - 1))) / (1 << count)


def _saturated(x: Term) -> Term:
    return x.apply(Clip(), LOWEST, HIGHEST)


def _limit_in_codes(limit: float, scale: np.float32, most: int) -> int:
    return int(np.minimum(np.float32(limit) / scale, most)) if limit > 0 else 0
