"""How an op family declares its cases and its oracles."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..framework import DType, Kind, Op
from ..framework.op import operands_of
from .draw import FLOATS, Data, Draw, dtypes_of, special_values

F = TypeVar("F", bound=Callable[..., Any])


class Call:
    """An op on its operands: arrays, lists of arrays, None for an omitted one, or other calls.

    The very first array is an input of the graph, and each other one an input or a constant.
    `hosted` names attributes that the graph takes as inputs too.
    """

    def __init__(self, op: Op, *operands: Operand, hosted: Sequence[str] = ()) -> None:
        self.op = op
        self.operands = operands
        self.hosted = hosted


class Fixed(NamedTuple):
    """An operand that is always a constant of the graph."""

    array: np.ndarray


class Same(NamedTuple):
    """A law, which needs no oracle: two calls give exactly the same result."""

    left: Call
    right: Call


class Rewritten(NamedTuple):
    """A call whose graph goes through `passes` first, which must leave its meaning alone."""

    call: Call
    passes: Callable[[Any], Any]


Operand: TypeAlias = np.ndarray | list[np.ndarray] | Call | Fixed | None
Claim: TypeAlias = Call | Same | Rewritten


@dataclass(frozen=True)
class Recipe:
    """Draws cases for one op, `share` times as many as the run's number of examples."""

    op: type[Op]
    name: str
    draw: Callable[[Draw], Claim]
    dtypes: Sequence[DType]
    share: float


class Oracle(NamedTuple):
    function: Callable[..., Any]
    raw: bool


RECIPES: list[Recipe] = []
EDGES: list[tuple[type[Op], Callable[[Data], Mapping[str, Claim]]]] = []
ORACLES: dict[type[Op], Oracle] = {}


def cases(
    op: type[Op], dtypes: Sequence[DType] | Kind = FLOATS, *, share: float = 1, name: str = ""
) -> Callable[[F], F]:
    """Declare a function from a `Draw` to a `Call`. `draw.dtype` takes each of `dtypes` in turn.

    A draw that the op's `validate` or type rule refuses is replaced by another.
    """

    def register(function: F) -> F:
        listed = dtypes_of(dtypes) if isinstance(dtypes, Kind) else dtypes
        RECIPES.append(Recipe(op, name or function.__name__, function, listed, share))
        return function

    return register


def edges(op: type[Op]) -> Callable[[F], F]:
    """Declare a function from float32 `Data` to named calls, which are part of every run."""

    def register(function: F) -> F:
        EDGES.append((op, function))
        return function

    return register


def oracle(*ops: type[Op], raw: bool = False) -> Callable[[F], F]:
    """Declare `function(op, *arrays)`, which returns an array, a `Near`, or a tuple of them.

    It reads the op's attributes as the case spelt them, and calls none of its methods. Floats
    arrive as float64, or with `raw` in their own dtype. Results are rounded or wrapped for it.
    """

    def register(function: F) -> F:
        ORACLES.update(dict.fromkeys(ops, Oracle(function, raw)))
        return function

    return register


def declare_elementwise(
    op: type[Op], function: Callable[..., Any], dtypes: Sequence[DType] | Kind | None = None
) -> None:
    """Declare the oracle and the cases of an op whose operands broadcast and share one dtype."""
    if dtypes is None or isinstance(dtypes, Kind):
        dtypes = dtypes_of(dtypes or getattr(op, "accepts", Kind.FLOAT))
    operands, first = operands_of(op), dtypes[0]
    oracle(op)(function)

    @cases(op, dtypes, share=0.5 if len(dtypes) <= len(FLOATS) else 1)
    def broadcast(draw: Draw) -> Call:
        shape = draw.shape()
        arrays = [draw.array(draw.stretchable(shape) if operands[1:] else shape) for _ in operands]
        pairs = zip(operands, arrays, strict=True)
        return Call(draw.op(op), *(draw.maybe(x) if each.is_optional else x for each, x in pairs))

    @edges(op)
    def special(data: Data) -> dict[str, Call]:
        try:
            default = op()
        except TypeError:  # an attribute has no default
            return {}
        grid = np.meshgrid(*[special_values(first)] * min(len(operands), 2))
        others = [data.weights((), first) for _ in operands[2:]]
        sweep = [data.uniform((3, 5471), -12, 12, first) for _ in operands]
        return {
            "special_values": Call(default, *grid, *others),
            "sweep": Call(default, *sweep),
            "empty": Call(default, *(x[:, :0] for x in sweep)),
        }
