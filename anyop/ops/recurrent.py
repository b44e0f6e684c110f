"""Recurrent layers: the simple RNN, GRU and LSTM."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from ..framework import Array, AtLeast, DType, Kind, Namespace, Op, TensorType, op
from ..framework.errors import InvalidAttributeError, ShapeError
from ..framework.types import Shape, common_dtype, product, require_shape
from .activation import Elu, HardSigmoid, Sigmoid, SoftPlus
from .elementwise import clamp
from .support.vocabulary import per_axis

#: Each activation as a function of (xp, alpha, beta, x).
ACTIVATIONS: dict[str, Callable[[Namespace, float, float, Array], Array]] = {
    "Affine": lambda xp, a, b, x: a * x + b,
    "Elu": lambda xp, a, b, x: Elu(alpha=a).compute(xp, x),
    "HardSigmoid": lambda xp, a, b, x: HardSigmoid(alpha=a, beta=b).compute(xp, x),
    "LeakyRelu": lambda xp, a, b, x: xp.where(x < 0, a * x, x),
    "Relu": lambda xp, a, b, x: xp.maximum(x, 0),
    "ScaledTanh": lambda xp, a, b, x: a * xp.tanh(b * x),
    "Sigmoid": lambda xp, a, b, x: Sigmoid().compute(xp, x),
    "Softplus": lambda xp, a, b, x: SoftPlus().compute(xp, x),
    "Softsign": lambda xp, a, b, x: x / (1 + xp.abs(x)),
    "Tanh": lambda xp, a, b, x: xp.tanh(x),
    "ThresholdedRelu": lambda xp, a, b, x: xp.where(x > a, x, 0.0),
}
_DEFAULT_ACTIVATIONS = {
    "RNN": ("Tanh",),
    "GRU": ("Sigmoid", "Tanh"),
    "LSTM": ("Sigmoid", "Tanh", "Tanh"),
}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}

#: Given a hidden state h and a range of gates, returns h @ recurrence + bias for each such gate.
Recur: TypeAlias = Callable[[Array, range], list[Array]]


@op
class Recurrent(Op):
    """A recurrent layer over x, which is [time, batch, features]. Gates are in ONNX's order.

    `weight` is [directions, gates * hidden, features], and `recurrence` is [directions, gates *
    hidden, hidden]. `bias` is the bias of the first followed by that of the second. An item's state
    stops changing after its number of steps in `lengths`.

    The results are every hidden state, as [time, directions, batch, hidden], then the last hidden
    state, and for an LSTM the last cell state.

    `activations`, `alphas` and `betas` have one entry for each of the cell's functions in each
    direction. `clip` bounds the inputs of the gates' functions.
    """

    cell: Literal["RNN", "GRU", "LSTM"]
    direction: Literal["forward", "reverse", "bidirectional"] = "forward"
    activations: tuple[str, ...] = ()
    alphas: tuple[float, ...] = ()
    betas: tuple[float, ...] = ()
    clip: Annotated[float, AtLeast(0)] | None = None
    linear_before_reset: bool = False
    input_forget: bool = False

    def validate(self) -> None:
        if unknown := set(self.activations) - set(ACTIVATIONS):
            raise InvalidAttributeError(f"there is no activation {unknown.pop()!r}")
        count = len(_DEFAULT_ACTIVATIONS[self.cell]) * self.directions
        if len(self.activations) not in (0, count):
            raise InvalidAttributeError(f"it needs {count} activations, not {self.activations}")
        if (self.linear_before_reset and self.cell != "GRU") or (
            self.input_forget and self.cell != "LSTM"
        ):
            raise InvalidAttributeError("linear_before_reset is for GRU, and input_forget for LSTM")

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def gates(self) -> int:
        return _GATES[self.cell]

    def is_reversed(self, way: int) -> bool:
        """Whether direction number `way`, which is 0 or 1, runs backwards in time."""
        return way == 1 or self.direction == "reverse"

    def functions_of(self, way: int) -> list[tuple[str, float, float]]:
        count = len(_DEFAULT_ACTIVATIONS[self.cell])
        return self.functions()[way * count : (way + 1) * count]

    def functions(self) -> list[tuple[str, float, float]]:
        """Each activation with its alpha and beta."""
        names = self.activations or _DEFAULT_ACTIVATIONS[self.cell] * self.directions
        alphas = per_axis("alphas", self.alphas, len(names), 0.0)
        return list(zip(names, alphas, per_axis("betas", self.betas, len(names), 0.0), strict=True))

    def infer(self, x: TensorType, *others: TensorType | None) -> tuple[TensorType, ...]:
        given = dict(zip(_OPERANDS, others, strict=False))
        lengths, recurrence = given.get("lengths"), others[1]
        common_dtype(x, *(v for k, v in given.items() if k != "lengths"), kind=Kind.FLOAT)
        if lengths:
            common_dtype(lengths, kind=Kind.INTEGER)
        if self.cell != "LSTM" and (given.get("cell") or given.get("peepholes")):
            raise ShapeError("only an LSTM has a cell state and peepholes")
        if x.rank not in (None, 3) or not recurrence or recurrence.rank == 0:
            raise ShapeError("x must be [time, batch, features], and the weights have rank 3")
        (time, batch, features), hidden = x.dims(3), recurrence.dims(3)[-1]
        ways, rows = self.directions, product((self.gates, hidden))
        state = (ways, batch, hidden)
        wanted: tuple[Shape, ...] = (
            (ways, rows, features), (ways, rows, hidden), (ways, product((2, rows))), (batch,),
            state, state, (ways, product((3, hidden))),
        )  # fmt: skip
        for (name, operand), shape in zip(given.items(), wanted, strict=False):
            require_shape(name, operand, shape)
        states = (x.reshaped(state),) * (2 if self.cell == "LSTM" else 1)
        return x.reshaped((time, *state)), *states

    def compute(
        self,
        xp: Namespace,
        x: Array,
        weight: Array,
        recurrence: Array,
        bias: Array | None = None,
        lengths: Array | None = None,
        hidden: Array | None = None,
        cell: Array | None = None,
        peepholes: Array | None = None,
    ) -> tuple[Array, ...]:
        (time, batch, _), (ways, rows, size) = x.shape, recurrence.shape
        bias = xp.filled((ways, 2 * rows), 0, x) if bias is None else bias
        initial = [
            xp.filled((ways, batch, size), 0, x) if state is None else state
            for state in ((hidden, cell) if self.cell == "LSTM" else (hidden,))
        ]
        if time == 0:
            return xp.filled((0, ways, batch, size), 0, x), *initial
        runs = []
        for way in range(ways):
            inputs = xp.matmul(x, xp.matrix_transpose(weight[way, ...])) + bias[way, :rows]
            state = [each[way, ...] for each in initial]
            recur = partial(_recur, xp, xp.matrix_transpose(recurrence[way, ...]), bias[way, rows:])
            own = [] if peepholes is None else _parts(peepholes[way, :], 3)
            runs.append(self._run(xp, way, state, inputs, recur, own, lengths))
        every, *last = (list(results) for results in zip(*runs, strict=True))
        return xp.stack(every, axis=1), *map(xp.stack, last)

    def _run(
        self,
        xp: Namespace,
        way: int,
        state: Sequence[Array],
        inputs: Array,
        recur: Recur,
        peepholes: Sequence[Array],
        lengths: Array | None,
    ) -> tuple[Array, ...]:
        """Every hidden state of one direction, and then its last state."""

        def advance(state: Sequence[Array], items: Sequence[Array]) -> tuple[Any, Any]:
            shares = _parts(items[0], self.gates)
            state, output = self.step(xp, way, state, shares, recur, peepholes, *items[1:])
            return state, [output]

        sequences = [inputs]
        if lengths is not None:
            times = xp.constant(np.arange(inputs.shape[0])[:, None, None], DType.of(lengths.dtype))
            sequences.append(times < lengths[:, None])
        if self.is_reversed(way):
            sequences = [xp.flip(each, axis=0) for each in sequences]
        last, (every,) = xp.scan(advance, state, sequences)
        return xp.flip(every, axis=0) if self.is_reversed(way) else every, *last

    def step(
        self,
        xp: Namespace,
        way: int,
        state: Sequence[Array],
        inputs: Sequence[Array],
        recur: Recur,
        peepholes: Sequence[Array],
        is_live: Array | None = None,
    ) -> tuple[list[Array], Array]:
        """One time step: the next state and the output.

        `inputs` holds x @ weight + bias for each gate. Apart from `recur` the step is elementwise,
        so a backend can trace it.
        """
        own = self.functions_of(way)
        functions = [partial(ACTIVATIONS[name], xp, alpha, beta) for name, alpha, beta in own]

        def gate(which: int, x: Array) -> Array:
            return functions[which](x if self.clip is None else clamp(xp, x, -self.clip, self.clip))

        def plain(h: Array) -> list[Array]:
            return [gate(0, inputs[0] + recur(h, range(1))[0])]

        def gru(h: Array) -> list[Array]:
            past = recur(h, range(3 if self.linear_before_reset else 2))
            keep, reset = (gate(0, inputs[i] + past[i]) for i in range(2))
            kept = reset * past[2] if self.linear_before_reset else recur(reset * h, range(2, 3))[0]
            return [(1 - keep) * gate(1, inputs[2] + kept) + keep * h]

        def lstm(h: Array, c: Array) -> list[Array]:
            # The input, output and forget gates, and the candidate for the cell.
            write, read, keep, new = map(operator.add, inputs, recur(h, range(4)))
            if peepholes:
                write, keep = write + peepholes[0] * c, keep + peepholes[2] * c
            write = gate(0, write)
            c = (1 - write if self.input_forget else gate(0, keep)) * c + write * gate(1, new)
            return [gate(0, read + peepholes[1] * c if peepholes else read) * functions[2](c), c]

        cells: dict[str, Callable[..., list[Array]]] = {"RNN": plain, "GRU": gru, "LSTM": lstm}
        new = cells[self.cell](*state)
        if is_live is None:
            return new, new[0]
        held = [xp.where(is_live, a, b) for a, b in zip(new, state, strict=True)]
        return held, xp.where(is_live, new[0], 0.0)


_OPERANDS = ("weight", "recurrence", "bias", "lengths", "hidden", "cell", "peepholes")


def _parts(x: Array, count: int) -> list[Array]:
    size = x.shape[-1] // count
    return [x[..., i * size : (i + 1) * size] for i in range(count)]


def _recur(xp: Namespace, matrix: Array, bias: Array, h: Array, gates: range) -> list[Array]:
    columns = slice(gates.start * h.shape[-1], gates.stop * h.shape[-1])
    return _parts(xp.matmul(h, matrix[:, columns]) + bias[columns], len(gates))
