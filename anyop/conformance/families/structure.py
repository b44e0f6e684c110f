"""Ops that hold arrays, graphs or other ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...framework import Builder, Constant, Deferred, DType, Graph, Kind, Op, TensorType
from ...ops.activation import Relu
from ...ops.elementwise import Add, Less, Maximum, Multiply, Negative, Subtract
from ...ops.indexing import Pad, Slice, Split
from ...ops.reduction import ReduceSum
from ...ops.shape import Expand, Reshape, Squeeze, Unsqueeze
from ...ops.structure import Fused, If, Loop, Require, Scan
from ..declare import RECIPES
from . import Call, Draw, Fixed, Sized, cases, nested, oracle, sized
from .containers import EXACT
from .shape import MOVABLE

_HOSTS: tuple[type[Op], ...] = (Reshape, Squeeze, Unsqueeze, Expand, Slice, Split, Pad, ReduceSum)


@cases(Constant, MOVABLE, share=0.5)
def as_output(draw: Draw) -> Call:
    return Call(Constant(value=draw.array(draw.shape())))


def _body(draw: Draw, x: np.ndarray) -> Graph:
    """A little arithmetic on two inputs of the type of `x`."""
    build = Builder()
    a, b = (build.input(name, TensorType.of(x)) for name in "ab")
    operations: list[Op] = [Add(), Subtract(), Multiply()]
    return build.finish({"y": build(Relu(), build(draw.choice(operations), a, b))})


def _many_operands(draw: Sized, most: int = 256) -> list[np.ndarray]:
    count, shape = draw.long("operands", most), draw.shape()
    return [draw.weights(shape) for _ in range(count or 2)]


def _body_of_all(operands: Sequence[np.ndarray], combine: Op) -> Graph:
    build = Builder()
    inputs = [build.input(f"x{i}", TensorType.of(x)) for i, x in enumerate(operands)]
    return build.finish({"y": reduce(partial(build, combine), inputs)})


@oracle(Fused)
def run_body(op: Fused, *operands: np.ndarray) -> tuple[Any, ...]:
    return nested(op.body, operands)


@cases(Fused, share=0.25)
def chain(draw: Draw) -> Call:
    x = draw.array(draw.shape())
    return Call(Fused(body=_body(draw, x)), x, draw.array(x.shape))


@sized(Fused, Kind.REAL)
def long_chain(draw: Sized) -> Call:
    operands = _many_operands(draw, 64)
    return Call(Fused(body=_body_of_all(operands, Subtract())), *operands)


@oracle(If)
def run_branch(op: If, condition: np.ndarray, *captured: Any) -> tuple[Any, ...]:
    return nested(op.then_branch if condition.all() else op.else_branch, captured)


@cases(If, share=0.5)
def branches(draw: Draw) -> Call:
    x = draw.array(draw.shape())
    op = If(then_branch=_body(draw, x), else_branch=_body(draw, x))
    return Call(op, np.array(draw.one_in(2)), x, draw.array(x.shape))


@oracle(Require)
def pass_on(op: Require, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
    return x


@sized(Require, Kind.ANY)
@cases(Require, share=0.25)
def met(draw: Draw) -> Call:
    op = draw.choice((Require(), Require(fault="the sizes do not agree")))
    return Call(op, draw.array(draw.shape()), Fixed(np.array(True)))


@sized(If, EXACT)
def many_captured(draw: Sized) -> Call:
    operands = _many_operands(draw, 64)
    then, otherwise = (_body_of_all(operands, each) for each in (Add(), Subtract()))
    return Call(If(then_branch=then, else_branch=otherwise), np.array(draw.one_in(2)), *operands)


@sized(Deferred, [DType.float32])
def long_with_attributes_as_inputs(draw: Sized) -> Call:
    shape = draw.shape(1)
    return Call(Reshape.of(shape=shape[::-1]), draw.array(shape), hosted=["shape"])


@cases(Deferred, [DType.float32])
def attributes_as_inputs(draw: Draw) -> Call:
    kind = draw.choice(_HOSTS)
    call = next(each for each in RECIPES if each.op is kind).draw(draw)
    assert isinstance(call, Call)
    hosted = [name for name in kind.host if getattr(call.op, name)]
    return Call(call.op, *call.operands, hosted=hosted)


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


@cases(Loop, EXACT, share=0.5)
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


@sized(Loop, EXACT)
def many_trips(draw: Sized) -> Call:
    """Each state becomes the larger of its negation and the state before it."""
    trips, states, build = draw.long("trips", 256), _many_operands(draw), Builder()
    step = build.input("step", TensorType(DType.int64, ()))
    goes = build.input("goes", TensorType(DType.bool, ()))
    old = [build.input(f"x{i}", TensorType.of(x)) for i, x in enumerate(states)]
    new = {
        f"y{i}": build(Maximum(), build(Negative(), value), old[i - 1])
        for i, value in enumerate(old)
    }
    body = build.finish({"goes": goes, **new, "step": step})
    return Call(Loop(body=body, carried=len(states)), np.array(trips or 2), None, *states)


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


@sized(Scan, [DType.int32, DType.int8])
def many_steps(draw: Sized) -> Call:
    steps, states, build = draw.long("steps", 256), _many_operands(draw), Builder()
    totals, items = (
        [build.input(f"{name}{i}", TensorType.of(x)) for i, x in enumerate(states)] for name in "ab"
    )
    sums = {f"y{i}": build(Add(), *pair) for i, pair in enumerate(zip(totals, items, strict=True))}
    op = Scan(body=build.finish(sums | {"row": totals[-1]}), carried=len(sums), scanned=len(sums))
    return Call(op, *states, *(draw.weights((steps or 2, *x.shape)) for x in states))
