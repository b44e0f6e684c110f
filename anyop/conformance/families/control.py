"""Loops, recurrent layers, sequences and optionals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...framework import Builder, DType, TensorType
from ...ops import containers as ops
from ...ops.elementwise import Add, Less, Maximum, Negative
from ...ops.recurrent import Recurrent
from ...ops.structure import Loop, Scan
from . import Call, Draw, Near, cases, nested, oracle

_EXACT = (DType.float32, DType.int32, DType.float16)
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


def _stacked(rows: Sequence[Sequence[Any]], body_outputs: Sequence[Any]) -> list[np.ndarray]:
    return [
        np.reshape([row[i] for row in rows], (len(rows), *value.shape))
        for i, value in enumerate(body_outputs)
    ]


@oracle(Loop)
def repeat(op: Loop, trips: Any, condition: Any, *operands: Any) -> tuple[Any, ...]:
    state, rows, goes = list(operands[: op.carried]), list[Any](), np.array(True)
    goes = goes if condition is None else condition
    while (trips is None or len(rows) < trips) and (condition is None or goes):
        goes, *results = nested(
            op.body, [np.array(len(rows)), goes, *state, *operands[op.carried :]]
        )
        state, rows = results[: op.carried], [*rows, results[op.carried :]]
    return (*state, *_stacked(rows, list(op.body.outputs.values())[1 + op.carried :]))


@cases(Loop, _EXACT, share=0.5)
def counted_or_not(draw: Draw) -> Call:
    x, build = draw.weights(draw.shape()), Builder()
    step = build.input("step", TensorType(DType.int64, ()))
    build.input("goes", TensorType(DType.bool, ()))
    state, floor = (build.input(name, TensorType.of(x)) for name in ("state", "floor"))
    goes = build(Less(), step, build.constant(draw.integer(0, 4)))
    new = build(Maximum(), build(Negative(), state), floor)
    body = build.finish({"goes": goes, "state": new, "row": state, "step": step})
    trips, condition = np.array(draw.choice((3, 1, 0))), np.array(not draw.one_in(6))
    limits = draw.choice([(trips, None), (trips, condition), (None, condition)])
    return Call(Loop(body=body, carried=draw.integer(0, 2)), *limits, x, draw.weights(x.shape))


@oracle(Scan)
def go_along(op: Scan, *operands: Any) -> tuple[Any, ...]:
    state, rows, end = operands[: op.carried], list[Any](), op.carried + op.scanned
    for items in zip(*operands[op.carried : end], strict=True):
        results = nested(op.body, [*state, *items, *operands[end:]])
        state, rows = results[: op.carried], [*rows, results[op.carried :]]
    return (*state, *_stacked(rows, list(op.body.outputs.values())[op.carried :]))


@cases(Scan, [DType.int32, DType.int8], share=0.5)
def running_sum(draw: Draw) -> Call:
    x, build, scanned = draw.weights(draw.shape(0, 2)), Builder(), draw.integer(1, 2)
    state, a, b = (build.input(name, TensorType.of(x)) for name in ("state", "a", "b"))
    body = build.finish({"state": build(Add(), state, a), "row": build(Maximum(), state, b)})
    carried, length = draw.integer(0, 1), draw.length()
    shapes = [(length, *x.shape) if 0 <= i - carried < scanned else x.shape for i in range(3)]
    return Call(Scan(body=body, carried=carried, scanned=scanned), *map(draw.weights, shapes))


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


def _items(draw: Draw) -> list[np.ndarray]:
    return [draw.array((draw.length(), 2)) for _ in range(draw.integer(1, 4))]


def _container(
    kind: type[Any], meaning: Callable[..., Any], recipe: Callable[[Draw], Call]
) -> None:
    oracle(kind)(meaning)
    cases(kind, _EXACT, share=0.25, name="small")(recipe)


def _at_position(draw: Draw, op: Any, *others: np.ndarray) -> Call:
    items = _items(draw)
    position = np.array(draw.integer(-len(items), len(items) - 1 + len(others)))
    is_omitted = not isinstance(op, ops.SequenceAt) and draw.one_in(3)
    return Call(op, items, *others, None if is_omitted else position)


def _inserted(op: Any, items: list[Any], item: Any, position: Any = None) -> list[Any]:
    items.insert(len(items) if position is None else int(position), item)
    return items


def _erased(op: Any, items: list[Any], position: Any = -1) -> list[Any]:
    del items[int(position)]
    return items


def _split(op: ops.SplitToSequence, x: np.ndarray, sizes: Any = None) -> list[Any]:
    if sizes is None:
        return [x.take([i] if op.keep_dims else i, op.axis) for i in range(x.shape[op.axis])]
    cuts = sizes.cumsum()[:-1] if sizes.ndim else range(sizes, x.shape[op.axis], sizes)
    return list(np.split(x, cuts, op.axis))


def _draw_split(draw: Draw) -> Call:
    sizes = draw.choice((None, np.array(2), np.array([1, 0, 4])))
    return Call(draw.op(ops.SplitToSequence, axis=draw.axis(2)), draw.array((5, 5)), sizes)


def _draw_join(draw: Draw) -> Call:
    items = [draw.array((3, 2)) for _ in range(draw.integer(1, 3))]
    return Call(draw.op(ops.ConcatFromSequence, axis=draw.axis(2)), items)


def _optional(draw: Draw, **given: bool) -> Call:
    return Call(
        draw.op(ops.OptionalOf, **given), _items(draw) if draw.one_in(2) else draw.array((3,))
    )


_container(
    ops.SequenceOf,
    lambda op, *items: list(items),
    lambda draw: Call(ops.SequenceOf(dtype=draw.dtype), *_items(draw)),
)
_container(
    ops.SequenceLength,
    lambda op, items: np.array(len(items)),
    lambda draw: Call(ops.SequenceLength(), _items(draw)),
)
_container(
    ops.SequenceAt,
    lambda op, items, position: items[int(position)],
    lambda draw: _at_position(draw, ops.SequenceAt()),
)
_container(
    ops.SequenceInsert,
    _inserted,
    lambda draw: _at_position(draw, ops.SequenceInsert(), draw.array((1, 2))),
)
_container(ops.SequenceErase, _erased, lambda draw: _at_position(draw, ops.SequenceErase()))
_container(ops.SplitToSequence, _split, _draw_split)
_container(
    ops.ConcatFromSequence,
    lambda op, items: (np.stack if op.new_axis else np.concatenate)(items, op.axis),
    _draw_join,
)
_container(ops.OptionalOf, lambda op, x: None if op.is_empty else x, _optional)
_container(
    ops.HasElement,
    lambda op, x: np.array(x is not None),
    lambda draw: Call(ops.HasElement(), _optional(draw)),
)
_container(
    ops.GetElement,
    lambda op, x: x,
    lambda draw: Call(ops.GetElement(), _optional(draw, is_empty=False)),
)
