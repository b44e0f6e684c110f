"""Reductions, running sums and the search for extremes."""

from functools import partial

from tests.formats.tflite.cases.draw import (
    ALL,
    CODES,
    NUMBERS,
    case,
    like,
)
from tests.formats.tflite.models import Tensor, constant, options

REDUCTIONS = {
    "pixels": {"axes": [1, 2], "keepDims": True},
    "last": {"axes": -1},
    "repeated": {"axes": [0, 2, -2]},
}


@case("MEAN", (*ALL, "int32"), **REDUCTIONS)
def mean(draw, axes, **fields):
    x = draw.x(2, 3, 5, 64)
    return [x, constant(axes)], draw.y(0.01), options("Reducer", **fields)


@case("SUM", (*ALL, "int32"), **REDUCTIONS)
def total(draw, axes, **fields):
    return [draw.x(2, 3, 5, 64), constant(axes)], draw.y(0.2), options("Reducer", **fields)


@case("MEAN", CODES, ties={"ratio": 3})
@case("SUM", CODES, ties={"ratio": 1.5})
def pairs(draw, ratio):
    x = draw.x(400, 2)
    return [x, constant([1])], draw.tying(x, ratio=ratio), options("Reducer")


@case("REDUCE_MAX", **REDUCTIONS)
@case("REDUCE_MIN", **REDUCTIONS)
@case("REDUCE_PROD", NUMBERS, last=REDUCTIONS["last"])
@case("REDUCE_ANY", ("bool",), **REDUCTIONS)
@case("REDUCE_ALL", ("bool",), **REDUCTIONS)
def reduce(draw, axes, **fields):
    x = draw.x(2, 3, 2, 3)
    return [x, constant(axes)], like(x), options("Reducer", **fields)


def arg_max(draw, kind, to, axis):
    table = options(kind, outputType={"int32": 2, "int64": 4}[to])
    return [draw.x(3, 400, 2), constant([axis])], Tensor(to), table


for kind in "Max", "Min":
    variants = {"int32": {"to": "int32", "axis": 1}, "int64": {"to": "int64", "axis": -1}}
    case(f"ARG_{kind.upper()}", **variants)(partial(arg_max, kind=f"Arg{kind}"))


@case("TOPK_V2")
def top_k(draw):
    x = draw.x(2, 400)
    return [x, constant(9)], [like(x), Tensor("int32")]


@case("CUMSUM", NUMBERS, plain={}, backward={"exclusive": True, "reverse": True})
def cumulative_sum(draw, **fields):
    return [draw.x(3, 5), constant(-1)], draw.y(), options("Cumsum", **fields)
