"""Recurrent layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...framework import DType
from ...ops.recurrent import Recurrent
from . import Call, Draw, Near, Sized, cases, large, oracle, sized

_CELLS = (("LSTM", 4, 3), ("GRU", 3, 2), ("RNN", 1, 1))  # with their gates and functions
_DIRECTIONS = (("forward", 1), ("reverse", 1), ("bidirectional", 2))
_FUNCTIONS: dict[str, Callable[[Any, float, float], Any]] = {
    "Sigmoid": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "Tanh": lambda x, a, b: np.tanh(x),
    "Relu": lambda x, a, b: x.clip(0),
    "Affine": lambda x, a, b: a * x + b,
    "LeakyRelu": lambda x, a, b: x.clip(0) + a * x.clip(None, 0),
    "ScaledTanh": lambda x, a, b: a * np.tanh(b * x),
    "HardSigmoid": lambda x, a, b: (a * x + b).clip(0, 1),
    "Elu": lambda x, a, b: x.clip(0) + a * np.expm1(x.clip(None, 0)),
    "Softsign": lambda x, a, b: x / (1 + abs(x)),
    "Softplus": lambda x, a, b: np.logaddexp(0, x),
}


def _step(op: Recurrent, way: int, x: Any, h: Any, c: Any, w: Any, r: Any, b: Any, p: Any) -> Any:
    """The next hidden and cell states, with a column for each item.

    `w`, `r` and `p` have one entry for each gate.
    """
    count = {"RNN": 1, "GRU": 2, "LSTM": 3}[op.cell]

    def apply(k: int, x: Any) -> Any:
        at = way * count + k
        usual = "Sigmoid" if k == 0 and op.cell != "RNN" else "Tanh"
        x = x if op.clip is None or k == 2 else x.clip(-op.clip, op.clip)
        if not op.activations:
            return _FUNCTIONS[usual](x, 0, 0)
        return _FUNCTIONS[op.activations[at]](x, op.alphas[at], op.betas[at])

    gates = w @ x + r @ h + b.sum(0)
    if op.cell == "RNN":
        return apply(0, gates[0]), c
    if op.cell == "GRU":
        z, reset = apply(0, gates[0]), apply(0, gates[1])
        past = (
            reset * (r[2] @ h + b[1, 2]) if op.linear_before_reset else r[2] @ (reset * h) + b[1, 2]
        )
        return (1 - z) * apply(1, w[2] @ x + b[0, 2] + past) + z * h, c
    i = apply(0, gates[0] + p[0] * c)
    c = (1 - i if op.input_forget else apply(0, gates[2] + p[2] * c)) * c + i * apply(1, gates[3])
    return apply(0, gates[1] + p[1] * c) * apply(2, c), c


@oracle(Recurrent)
def recur(op: Recurrent, x: Any, weight: Any, recurrence: Any, *others: Any) -> tuple[Near, ...]:
    (time, batch, features), (ways, rows, size) = x.shape, recurrence.shape
    defaults = [np.zeros((ways, 2 * rows)), np.full(batch, time)]
    defaults += [*np.zeros((2, ways, batch, size)), np.zeros((ways, 3 * size))]
    given = (*others, *(None,) * 5)
    bias, lengths, h, c, peepholes = (
        d if g is None else g.copy() for d, g in zip(defaults, given, strict=False)
    )
    y = np.zeros((time, ways, batch, size))
    for way in range(ways):
        parameters = (
            weight[way].reshape(-1, size, features),
            recurrence[way].reshape(-1, size, size),
            bias[way].reshape(2, -1, size, 1),
            peepholes[way].reshape(3, size, 1),
        )
        for t in range(time)[:: -1 if way or op.direction == "reverse" else 1]:
            live = t < lengths
            states = _step(op, way, x[t, live].T, h[way, live].T, c[way, live].T, *parameters)
            h[way, live], c[way, live] = (each.T for each in states)
            y[t, way, live] = h[way, live]
    results = (y, h, c) if op.cell == "LSTM" else (y, h)
    magnitude = max(abs(each).max(initial=1) for each in results)
    steps = max(8, math.sqrt(features + size)) * (1 + time)
    return tuple(Near(each, steps, magnitude) for each in results)


@cases(Recurrent, share=2)
def layers(draw: Draw) -> Call:
    cell, gates, count = draw.choice(_CELLS)
    direction, ways = draw.choice(_DIRECTIONS)
    named = count * ways * draw.one_in(3)
    op = Recurrent.of(
        cell=cell,
        direction=direction,
        activations=[draw.choice(_FUNCTIONS) for _ in range(named)],
        alphas=[draw.choice((0.5, 0.25)) for _ in range(named)],
        betas=[draw.choice((0.5, 0.75)) for _ in range(named)],
        clip=0.5 if draw.one_in(3) else None,
        linear_before_reset=cell == "GRU" and draw.one_in(2),
        input_forget=cell == "LSTM" and draw.one_in(3),
    )
    time, (batch, features, size) = draw.choice((3, 1, 5, 0)), draw.integers(3, 1, 3)
    rows, state = gates * size, (ways, batch, size)
    shapes = [(time, batch, features), (ways, rows, features), (ways, rows, size), (ways, 2 * rows)]
    shapes += [state, state, (ways, 3 * size)] if cell == "LSTM" else [state]
    x, weight, recurrence, *others = (draw.uniform(shape, -0.5, 0.5) for shape in shapes)
    others.insert(1, draw.uniform((batch,), 0, time, DType.int32))
    return Call(op, x, weight, recurrence, *map(draw.maybe, others))


def _layer(draw: Sized, cell: str, direction: str, *dimensions: int) -> Call:
    """Weights shrink with their depth, as trained ones do, so that no gate is saturated."""
    time, batch, features, size = dimensions
    ways, rows = dict(_DIRECTIONS)[direction], size * {name: n for name, n, _ in _CELLS}[cell]
    state = (ways, batch, size)
    weights = (draw.uniform((ways, rows, n), -(n**-0.5), n**-0.5) for n in (features, size))
    shapes = [(ways, 2 * rows), state, *([state, (ways, 3 * size)] if cell == "LSTM" else [])]
    others = [draw.uniform(shape, -0.5, 0.5) for shape in shapes]
    lengths = draw.uniform((batch,), 1, time, DType.int32)
    lengths[-1] = time
    others.insert(1, lengths)
    op = Recurrent.of(
        cell=cell, direction=direction, linear_before_reset=cell == "GRU" and draw.one_in(2)
    )
    x = draw.uniform((time, batch, features), -1, 1)
    return Call(op, x, *weights, *map(draw.maybe, others))


@sized(Recurrent, between=3, elements=100_000)
def any_size(draw: Sized) -> Call:
    time, size = draw.long("time", 1024) or draw.few(2, 5), draw.long("hidden", 1024)
    batch, features = draw.sizes("batch", "features")
    cell = "LSTM" if draw.stretch.is_longest else draw.in_turn(_CELLS, "cell")[0]
    direction = "forward" if draw.stretch.is_longest else draw.choice(_DIRECTIONS)[0]
    return _layer(draw, cell, direction, time, batch, features, size or draw.few(1, 5, 17))


# The cell and direction, and then the time, batch, features and hidden size.
_NETWORK_LAYERS = {
    "voice_activity": ("LSTM", "forward", 4, 1, 128, 128),
    "text_line": ("LSTM", "bidirectional", 40, 2, 288, 48),
    "speech": ("GRU", "bidirectional", 9, 3, 161, 272),
    "language": ("LSTM", "forward", 3, 2, 64, 541),
    "wide": ("RNN", "reverse", 3, 9, 64, 1051),
}


@large(Recurrent, _NETWORK_LAYERS)
def layer(draw: Sized, row: tuple[Any, ...]) -> Call:
    return _layer(draw, *row)
