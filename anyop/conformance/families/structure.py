"""Ops that hold arrays, graphs or other ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...framework import Builder, Constant, Deferred, DType, Graph, Op, TensorType
from ...ops.activation import Relu
from ...ops.elementwise import Add, Multiply, Subtract
from ...ops.indexing import Pad, Slice, Split
from ...ops.reduction import ReduceSum
from ...ops.shape import Expand, Reshape, Squeeze, Unsqueeze
from ...ops.structure import Fused, If
from ..declare import RECIPES
from . import Call, Draw, cases, nested, oracle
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


@oracle(Fused)
def run_body(op: Fused, *operands: np.ndarray) -> tuple[Any, ...]:
    return nested(op.body, operands)


@cases(Fused, share=0.25)
def chain(draw: Draw) -> Call:
    x = draw.array(draw.shape())
    return Call(Fused(body=_body(draw, x)), x, draw.array(x.shape))


@oracle(If)
def run_branch(op: If, condition: np.ndarray, *captured: Any) -> tuple[Any, ...]:
    return nested(op.then_branch if condition.all() else op.else_branch, captured)


@cases(If, share=0.5)
def branches(draw: Draw) -> Call:
    x = draw.array(draw.shape())
    op = If(then_branch=_body(draw, x), else_branch=_body(draw, x))
    return Call(op, np.array(draw.one_in(2)), x, draw.array(x.shape))


@cases(Deferred, [DType.float32])
def attributes_as_inputs(draw: Draw) -> Call:
    kind = draw.choice(_HOSTS)
    call = next(each for each in RECIPES if each.op is kind).draw(draw)
    assert isinstance(call, Call)
    hosted = [name for name in kind.host if getattr(call.op, name)]
    return Call(call.op, *call.operands, hosted=hosted)
