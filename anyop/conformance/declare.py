"""How an op family declares its cases and its oracles."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..framework import DType, Kind, Op
from ..framework.attributes import attributes_of
from ..framework.op import operands_of
from .draw import FLOATS, Data, Draw, dtypes_of, special_values, whole_range
from .sizes import Sized
from .tolerance import precision

F = TypeVar("F", bound=Callable[..., Any])

_ELEMENTS = 16_000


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


class Formula(NamedTuple):
    """What `function` builds from the `Term`s of `operands`, which is judged as a whole.

    `oracle` gets the same operands as arrays, and answers as the oracle of an op does.
    """

    function: Callable[..., Any]
    operands: Sequence[np.ndarray | None]
    oracle: Callable[..., Any]


#: What has cases under its own name: an op class, or a function that is a formula over ops.
Tested: TypeAlias = type[Op] | Callable[..., Any]
Operand: TypeAlias = np.ndarray | list[np.ndarray] | Call | Fixed | None
Claim: TypeAlias = Call | Same | Rewritten | Formula


@dataclass(frozen=True)
class Recipe:
    """Draws cases for one op, `share` times as many as the run's number of examples."""

    op: Tested
    name: str
    draw: Callable[[Draw], Claim]
    dtypes: Sequence[DType]
    share: float


@dataclass(frozen=True)
class LargeRecipe:
    """Draws large cases for one op. See `sized` for the fields, and `large` for a single case."""

    op: Tested
    name: str
    draw: Callable[[Sized], Claim]
    dtypes: Sequence[DType]
    between: int = 0
    elements: int = _ELEMENTS
    is_stretched: bool = True


class Oracle(NamedTuple):
    function: Callable[..., Any]
    raw: bool


RECIPES: list[Recipe] = []
LARGE_RECIPES: list[LargeRecipe] = []
EDGES: list[tuple[type[Op], Callable[[Data], Mapping[str, Claim]]]] = []
ORACLES: dict[type[Op], Oracle] = {}


def cases(
    op: Tested, dtypes: Sequence[DType] | Kind = FLOATS, *, share: float = 1, name: str = ""
) -> Callable[[F], F]:
    """Declare a function from a `Draw` to a `Call`. `draw.dtype` takes each of `dtypes` in turn.

    A draw that the op's `validate` or type rule refuses is replaced by another.
    """

    def register(function: F) -> F:
        RECIPES.append(Recipe(op, name or function.__name__, function, _listed(dtypes), share))
        return function

    return register


def sized(
    op: Tested,
    dtypes: Sequence[DType] | Kind = FLOATS,
    *,
    between: int = 0,
    elements: int = _ELEMENTS,
) -> Callable[[F], F]:
    """Declare a function from a `Sized` draw to a `Call`, whose dimensions are long in turn.

    In the default run each takes its two longest lengths and `between` others. The product of all
    dimensions is kept near `elements`. An op that declares none has its first recipe used so.
    """

    def register(function: F) -> F:
        LARGE_RECIPES.append(LargeRecipe(op, "sized", function, _listed(dtypes), between, elements))
        return function

    return register


def large(op: Tested, rows: Mapping[str, Any], dtype: DType = DType.float32) -> Callable[[F], F]:
    """Declare a function from a `Sized` draw and one of `rows` to a `Call`, for a case of each."""

    def register(function: F) -> F:
        for title, row in rows.items():
            draw = partial(_with_row, function, row)
            name = f"{function.__name__}/{title}"
            LARGE_RECIPES.append(LargeRecipe(op, name, draw, [dtype], is_stretched=False))
        return function

    return register


def _with_row(function: Callable[[Sized, Any], Claim], row: Any, draw: Sized) -> Claim:
    return function(draw, row)


def _listed(dtypes: Sequence[DType] | Kind) -> Sequence[DType]:
    return dtypes_of(dtypes) if isinstance(dtypes, Kind) else dtypes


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

    @sized(op, dtypes)
    def any_shape(draw: Sized) -> Call:
        shape = draw.shape()
        whole = draw.integer(0, min(len(operands), 2) - 1)  # the operand that is not broadcast
        shapes = [shape if i == whole else draw.stretchable(shape) for i in range(len(operands))]
        return Call(draw.op(op), *map(draw.array, shapes))

    @large(op, _sweeps(op, dtypes))
    def swept(draw: Sized, row: tuple[DType, dict[str, str]]) -> Call:
        dtype, attributes = row
        x = whole_range(dtype)
        fixed, info = Data(dtype), precision(dtype.carrier)
        others = [fixed.rng.permutation(x) for _ in operands[1:]]
        for other in others:
            # Two extremes mostly give 0, infinity or NaN. What is left over of a tiny divisor is
            # subnormal, and a backend may flush it on the way to a result that is not.
            is_moderate = abs(other) < info.smallest_normal / info.eps
            is_moderate[::2] = True
            other[is_moderate] = fixed.weights(other.shape)[is_moderate]
        return Call(op.of(**attributes), x, *others)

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


def _sweeps(op: type[Op], dtypes: Sequence[DType]) -> dict[str, tuple[DType, dict[str, str]]]:
    """Each float dtype that computes in a way of its own, with each choice of the attributes."""
    choices = {name: each.choices for name, each in attributes_of(op).items() if each.choices}
    floats = [each for each in (DType.float32, DType.float64, DType.float16) if each in dtypes]
    return {
        "_".join((dtype.name, *chosen, "range")): (dtype, dict(zip(choices, chosen, strict=True)))
        for dtype in floats
        for chosen in product(*choices.values())
    }
