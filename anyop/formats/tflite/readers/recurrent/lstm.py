"""The LSTM, with its optional parts: coupled gates, peepholes, layer norm and a projection."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .....framework import Value
from .....framework.errors import ShapeError
from .....framework.types import require_shape
from .....ops.indexing import Split
from .....ops.shape import Transpose
from ...source import SourceNode, reads
from .cells import CELL_STATE, OUTPUT_STATE, PROJECTION, Cell, Gate, RealCell
from .integer_cell import IntegerCell
from .state import read_state, scan, write_state

_SWAP_TIME_AND_BATCH = Transpose(order=(1, 0, 2))


@reads("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(node: SourceNode) -> Value:
    require_shape("the input", node.input(0).tensor, (None, None, None))
    is_time_major = node.option("time_major")
    batch = node.length(0, 1 if is_time_major else 0)
    cell, state = _cell(node, batch if is_time_major else node.vector(1)), _state(node, batch)
    x = node.input(0) if is_time_major else node(_SWAP_TIME_AND_BATCH, node.input(0))
    *last, every = scan(node, partial(_step, cell), state, cell.input_sums(node.term(x)).value)
    _store_state(node, last)
    return every if is_time_major else node(_SWAP_TIME_AND_BATCH, every)


@reads("LSTM")
def lstm(node: SourceNode) -> Value:
    """A single LSTM step. The option for the "basic" kernel is left unread, and so is refused."""
    require_shape("the input", node.input(0).tensor, (None, None))
    batch = node.length(0, 0)
    cell = _cell(node, batch)
    state = _step(cell, _state(node, batch), cell.input_sums(cell.operand(0)).value)
    _store_state(node, state)
    return state[0]


def _cell(node: SourceNode, items_at_once: Value) -> Cell:
    cell = IntegerCell(node, items_at_once) if node.is_quantized else RealCell(node)
    size = node.size(Gate.OUTPUT.input_weights, 0)
    for gate in cell.gates:
        name = f"the {gate.name.lower()} gate's"
        require_shape(f"{name} weights", node.input(gate.input_weights).tensor, (size, None))
        require_shape(f"{name} bias", node.input(gate.bias).tensor, (size,))
        if node.size(gate.recurrent_weights, 0) != size or not size:
            raise ShapeError(f"{name} weights must have one row for each cell, and some cells")
    return cell


def _state(node: SourceNode, batch: Value) -> list[Value]:
    """The previous output and the cell state."""
    cells = node.size(Gate.OUTPUT.input_weights, 0)
    outputs = node.size(PROJECTION, 0) if node.has(PROJECTION) else cells
    return [
        read_state(node, OUTPUT_STATE, batch, outputs),
        read_state(node, CELL_STATE, batch, cells),
    ]


def _store_state(node: SourceNode, state: Sequence[Value]) -> None:
    write_state(node, OUTPUT_STATE, state[0])
    write_state(node, CELL_STATE, state[1])


def _step(cell: Cell, state: Sequence[Value], input_sums: Value) -> list[Value]:
    last_output, memory, sums = map(cell.node.term, (*state, input_sums))
    parts = cell.with_recurrence(sums, last_output).apply_all(Split(parts=len(cell.gates), axis=1))
    of_gate = dict(zip(cell.gates, parts, strict=True))
    values = {g: cell.gate(g, of_gate[g], memory) for g in cell.gates if g is not Gate.OUTPUT}
    memory = cell.updated(memory, values[Gate.FORGET], values.get(Gate.INPUT), values[Gate.CELL])
    # The output gate's peephole sees the updated cell state.
    read = cell.gate(Gate.OUTPUT, of_gate[Gate.OUTPUT], memory)
    return [cell.output(memory, read).value, memory.value]
