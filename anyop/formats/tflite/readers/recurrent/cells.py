"""An LSTM cell: the indices of its operands, the parts of a step, and their float arithmetic."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum

from .....ops.activation import Clip, Sigmoid
from .....ops.indexing import Concat
from .....ops.linear import MatMul
from .....ops.normalization import LayerNorm
from .....ops.support.terms import Term
from ... import codes
from ...products import hybrid_input
from ...source import SourceNode
from .state import activation

PROJECTION, PROJECTION_BIAS, OUTPUT_STATE, CELL_STATE = 16, 17, 18, 19


class Gate(IntEnum):
    """A gate of the LSTM. Its properties give the indices of its operands among the op's inputs."""

    INPUT = 0
    FORGET = 1
    CELL = 2
    OUTPUT = 3

    @property
    def input_weights(self) -> int:
        return 1 + self

    @property
    def recurrent_weights(self) -> int:
        return 5 + self

    @property
    def peephole(self) -> int | None:
        return {Gate.INPUT: 9, Gate.FORGET: 10, Gate.OUTPUT: 11}.get(self)

    @property
    def bias(self) -> int:
        return 12 + self

    @property
    def norm_weights(self) -> int:
        return 20 + self


class Cell(ABC):
    """The parts of one LSTM step, which RealCell and IntegerCell implement.

    *Sums* are the gates' inputs, before their activations. Those of all gates are side by side on
    the last axis.
    """

    def __init__(self, node: SourceNode) -> None:
        self.node = node
        #: The input gate is optional. Without it, 1 - forget takes its place.
        self.gates = [g for g in Gate if g is not Gate.INPUT or node.has(g.input_weights)]
        #: With layer normalisation, the biases are added after it.
        self.normalises = node.has(Gate.FORGET.norm_weights)
        self.cell_clip, self.projection_clip = node.option("cell_clip"), node.option("proj_clip")

    @abstractmethod
    def input_sums(self, x: Term) -> Term:
        """x @ input weights + biases, for all steps at once."""

    @abstractmethod
    def with_recurrence(self, sums: Term, output: Term) -> Term:
        """One step's sums, plus the previous output @ recurrent weights."""

    @abstractmethod
    def gate(self, gate: Gate, sums: Term, cell: Term) -> Term:
        """The gate's value, from its own sums and, through a peephole, the cell state."""

    @abstractmethod
    def updated(self, cell: Term, forget: Term, write: Term | None, new: Term) -> Term:
        """The next cell state, forget * cell + write * new. `write` is the input gate, if any."""

    @abstractmethod
    def output(self, cell: Term, read: Term) -> Term:
        """The step's result, given the value of the output gate."""

    def operand(self, index: int) -> Term:
        return self.node.term(self.node.input(index))

    def peephole(self, gate: Gate) -> int | None:
        """The index of the gate's peephole weights, if it has any."""
        return gate.peephole if gate.peephole and self.node.has(gate.peephole) else None

    def with_biases(self, sums: Term) -> Term:
        if self.normalises:
            return sums
        return sums + joined([self.operand(gate.bias) for gate in self.gates], axis=0)

    def with_projection_bias(self, sums: Term) -> Term:
        return sums + self.operand(PROJECTION_BIAS) if self.node.has(PROJECTION_BIAS) else sums


def joined(parts: Sequence[Term], axis: int) -> Term:
    return parts[0].apply(Concat(axis=axis), *parts[1:])


def side_by_side(matrices: Sequence[Term]) -> Term:
    """Weights of [outputs, inputs] as one matrix of [inputs, all outputs]."""
    return joined(matrices, axis=0).transpose(1, 0)


def clipped(x: Term, limit: float) -> Term:
    """x clipped to [-limit, limit]. A limit of 0 means no clipping."""
    return x.apply(Clip(), -limit, limit) if limit > 0 else x


class RealCell(Cell):
    """The float cell. With int8 weights it is hybrid, and rounds each product's input to 8 bits."""

    def __init__(self, node: SourceNode) -> None:
        super().__init__(node)
        self._activation = activation(node)

    def input_sums(self, x: Term) -> Term:
        return self.with_biases(self._product(x, [gate.input_weights for gate in self.gates]))

    def with_recurrence(self, sums: Term, output: Term) -> Term:
        indices = [gate.recurrent_weights for gate in self.gates]
        if self.node.option("diagonal_recurrent_tensors"):
            return sums + joined([output * self._weights(index) for index in indices], axis=-1)
        return sums + self._product(output, indices)

    def gate(self, gate: Gate, sums: Term, cell: Term) -> Term:
        if peephole := self.peephole(gate):
            sums += cell * self._weights(peephole)
        if self.normalises:
            weights, bias = self.operand(gate.norm_weights), self.operand(gate.bias)
            sums = sums.apply(LayerNorm(epsilon=1e-8), weights, bias)
        return self._activated(sums) if gate is Gate.CELL else sums.apply(Sigmoid())

    def updated(self, cell: Term, forget: Term, write: Term | None, new: Term) -> Term:
        return clipped(forget * cell + (write or 1 - forget) * new, self.cell_clip)

    def output(self, cell: Term, read: Term) -> Term:
        hidden = read * self._activated(cell)
        if not self.node.has(PROJECTION):
            return hidden
        projected = self.with_projection_bias(self._product(hidden, [PROJECTION]))
        return clipped(projected, self.projection_clip)

    def _activated(self, x: Term) -> Term:
        return self.node.term(self._activation(x.value))

    def _weights(self, index: int) -> Term:
        return self.node.term(codes.real(self.node, index))

    def _product(self, x: Term, indices: Sequence[int]) -> Term:
        node, asymmetric = self.node, self.node.option("asymmetric_quantize_inputs")
        seen = node.term(hybrid_input(node, x.value, indices[0], asymmetric=asymmetric))
        return seen.apply(MatMul(), side_by_side([self._weights(index) for index in indices]))
