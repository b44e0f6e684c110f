"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...framework import DType
from ...ops.recurrent import Recurrent
from . import Call, Draw, Near, cases, oracle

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
    """One item's next hidden and cell state. `w`, `r` and `p` have one entry for each gate."""
    count = {"RNN": 1, "GRU": 2, "LSTM": 3}[op.cell]

    def apply(k: int, x: Any) -> Any:
        at, usual = way * count + k, "Sigmoid" if k == 0 < count - 1 else "Tanh"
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
    for way, item in np.ndindex(ways, batch):
        parameters = (
            weight[way].reshape(-1, size, features),
            recurrence[way].reshape(-1, size, size),
            bias[way].reshape(2, -1, size),
            peepholes[way].reshape(3, size),
        )
        for t in range(lengths[item])[:: -1 if way or op.direction == "reverse" else 1]:
            at = way, item
            h[at], c[at] = _step(op, way, x[t, item], h[at], c[at], *parameters)
            y[t, way, item] = h[at]
    results = (y, h, c) if op.cell == "LSTM" else (y, h)
    magnitude = max(abs(each).max(initial=1) for each in results)
    return tuple(Near(each, 8 * (1 + time), magnitude) for each in results)


@cases(Recurrent, share=2)
def layers(draw: Draw) -> Call:
    cell, gates, count = draw.choice([("LSTM", 4, 3), ("GRU", 3, 2), ("RNN", 1, 1)])
    direction, ways = draw.choice([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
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
