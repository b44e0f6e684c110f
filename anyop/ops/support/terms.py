"""Terms: the one way to write a computation in terms of other ops.

The same code either runs on arrays at once or adds nodes to a graph. Composite ops, the formulas
of `ops.training` and the loaders are all written with terms.
"""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...framework import Builder, DType, Kind, Op, TensorType
from ...framework.eager import Literal, call, type_of
from ...framework.errors import AnyopError, ShapeError
from ...framework.op import normalize_axis
from ...framework.types import Shape, common_dtype
from ..creation import Range
from ..elementwise import (
    Add,
    Cast,
    Divide,
    FloorDivide,
    Less,
    LessEqual,
    Multiply,
    Negative,
    Round,
    Select,
    Subtract,
)
from ..indexing import Concat, Slice
from ..logic import Logical
from ..shape import Reshape, ShapeOf, Transpose, Unsqueeze
from .slicing import along
from .vocabulary import layout_order

#: The length of an axis: a number, or else an int64 vector of one element that the graph computes.
#: Arithmetic works on both.
Length: TypeAlias = "int | Term"

_TO_THE_END = 2**63 - 1


class UnknownRankError(ShapeError):
    """A term was asked for its shape before even its rank was known."""


def _operator(op: Op, *, reflected: bool = False) -> Callable[[Term, Term | float], Term]:
    def method(self: Term, other: Term | float) -> Term:
        a, b = self, self.term(other)
        return b.apply(op, a) if reflected else a.apply(op, b)

    return method


@dataclass(frozen=True, eq=False)
class Term:
    """A tensor on which ops can be applied: an array in ArrayTerm, a graph value in GraphTerm.

    Arithmetic operators and comparisons work on terms. A term is always true, so `if bias` asks
    whether an optional operand was given.
    """

    value: Any

    @property
    def type(self) -> TensorType:
        raise NotImplementedError

    def run(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        """All the results of `op`."""
        raise NotImplementedError

    def hold(self, values: np.ndarray) -> Any:
        """Turn an array on the host into a `value` for this kind of term."""
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        if self.type.shape is None:
            raise UnknownRankError(f"the rank of {self.type} has to be known here")
        return self.type.shape

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.type.sizes

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, axis: int) -> int:
        return normalize_axis(axis, self.rank)

    def apply(self, op: Op, *others: Term | float | None) -> Self:
        """`op` with this as its first operand. A number takes this term's dtype."""
        return self.apply_all(op, *others)[0]

    def apply_all(self, op: Op, *others: Term | float | None) -> list[Self]:
        """`apply`, for an op that has several results."""
        operands = [None if each is None else self.term(each).value for each in (self, *others)]
        return [replace(self, value=result) for result in self.run(op, operands)]

    def hosted(self, kind: builtins.type[Op], *operands: Term | None, **attributes: Any) -> Self:
        """Apply an op of class `kind` to `operands`. Unlike in `apply`, this term is not one.

        In a graph, a host attribute may be a term, for sizes that are only known at run time.
        """
        values = [each.value if each else None for each in operands]
        return replace(self, value=self.run(kind.of(**attributes), values)[0])

    def term(self, given: Term | float) -> Term:
        """`given` as a term. A number becomes a constant of this term's dtype."""
        return given if isinstance(given, Term) else self.constant(given)

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Self:
        with np.errstate(over="ignore"):
            array = np.asarray(values).astype((dtype or self.dtype).numpy)
        return replace(self, value=self.hold(array))

    def cast(self, dtype: DType) -> Self:
        return self if dtype is self.dtype else self.apply(Cast(dtype=dtype))

    def round_to(self, dtype: DType) -> Self:
        """`cast`, but a float goes to the nearest integer, ties to even."""
        is_rounded = self.dtype.kind is Kind.FLOAT and dtype.kind in Kind.INTEGER
        return (self.apply(Round()) if is_rounded else self).cast(dtype)

    @property
    def wide(self) -> Self:
        """This term in the dtype in which it is computed: float32 for a half type, for example."""
        return self.cast(self.dtype.carrier)

    def length(self, axis: int) -> Length:
        dim = self.shape[self.axis(axis)]
        return dim if isinstance(dim, int) else self.apply(ShapeOf(axes=(axis,)))

    def lengths(self) -> list[Length]:
        return [self.length(axis) for axis in range(self.rank)]

    def vector(self, lengths: Iterable[Length]) -> tuple[int, ...] | Term:
        """Join lengths for a host attribute: a tuple if all are numbers, and otherwise a term."""
        listed = list(lengths)
        numbers = tuple(each for each in listed if not isinstance(each, Term))
        if len(numbers) == len(listed):
            return numbers
        first, *others = map(self.index, listed)
        return first.apply(Concat(), *others)

    def index(self, length: Length) -> Term:
        """A length as a term, even if it is known."""
        return length if isinstance(length, Term) else self.constant([length], DType.int64)

    def positions(self, axis: int) -> Term:
        """0, 1, 2 and so on along `axis`, in a shape that broadcasts with this term."""
        vector = self.hosted(Range, limit=self.length(axis))
        return vector.unsqueeze(*range(1, self.rank - self.axis(axis)))

    def reshape(self, shape: Iterable[Length]) -> Self:
        wanted = self.vector(shape)
        return self if wanted == self.type.shape else self.hosted(Reshape, self, shape=wanted)

    def regroup(self, start: int, stop: int, *lengths: Length) -> Self:
        """Replace the axes `start:stop` by axes of `lengths`, and keep the others."""
        rest = [*lengths, *(self.length(axis) for axis in range(stop, self.rank))]
        if all(isinstance(each, int) and each > 0 for each in rest):
            # The leading axes keep their lengths, and their names, with no shape arithmetic.
            return self.apply(Reshape.of(shape=[0] * start + rest, special_zero=True))
        return self.reshape([*map(self.length, range(start)), *rest])

    def slice(self, axis: int, start: Length, end: Length = _TO_THE_END, step: int = 1) -> Self:
        """`start:end:step` along `axis`."""
        bounds = {"starts": self.vector([start]), "ends": self.vector([end])}
        return self.hosted(Slice, self, steps=step, axes=axis, **bounds)

    def unsqueeze(self, *axes: int) -> Self:
        return self.apply(Unsqueeze(axes=axes)) if axes else self

    def transpose(self, *order: int) -> Self:
        return self.apply(Transpose(order=order))

    def matrix_transpose(self) -> Self:
        """Exchange the last two axes. A vector stays as it is."""
        return self.transpose(*range(self.rank - 2), -1, -2) if self.rank > 1 else self

    def along(self, axis: int, rank: int) -> Self:
        """A vector in the shape in which it broadcasts along `axis`."""
        return self.reshape(along(axis, rank))

    def scaled(self, factor: float) -> Term:
        """This term times `factor`. No op is added if `factor` is 1."""
        return self if factor == 1 else self * factor

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        """This term where `condition` holds, and `otherwise` elsewhere."""
        return condition.apply(Select(), self, self.term(otherwise))

    def __neg__(self) -> Self:
        return self.apply(Negative())

    __add__ = __radd__ = _operator(Add())
    __mul__ = __rmul__ = _operator(Multiply())
    __sub__, __rsub__ = _operator(Subtract()), _operator(Subtract(), reflected=True)
    __truediv__, __rtruediv__ = _operator(Divide()), _operator(Divide(), reflected=True)
    __floordiv__ = _operator(FloorDivide())
    __rfloordiv__ = _operator(FloorDivide(), reflected=True)
    __and__ = _operator(Logical(function="and"))
    __lt__, __gt__ = _operator(Less()), _operator(Less(), reflected=True)
    __le__, __ge__ = _operator(LessEqual()), _operator(LessEqual(), reflected=True)


@dataclass(frozen=True, eq=False)
class ArrayTerm(Term):
    """A term whose value is an array. Ops run at once, on `backend`."""

    backend: str | None

    @property
    def type(self) -> TensorType:
        return type_of(self.value)

    def run(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        results = call(op, *operands, backend=self.backend)
        return results if type(results) is tuple else (results,)

    def hold(self, values: np.ndarray) -> Any:
        return Literal(values)


@dataclass(frozen=True, eq=False)
class GraphTerm(Term):
    """A term whose value belongs to a graph. Ops are added to `build` as nodes."""

    build: Builder

    @property
    def type(self) -> TensorType:
        type: TensorType = self.value.tensor
        return type

    def run(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        return self.build.node(op, operands).outputs

    def hosted(self, kind: builtins.type[Op], *operands: Term | None, **attributes: Any) -> Self:
        given = {k: v.value if isinstance(v, Term) else v for k, v in attributes.items()}
        node = self.build.hosted(
            kind, *(each.value if each else None for each in operands), **given
        )
        return replace(self, value=node.output)

    def hold(self, values: np.ndarray) -> Any:
        return self.build.constant(values)


def relaid(x: Term, source: str, target: str) -> Term:
    """x transposed from the layout `source` to `target`, such as "NCX" to "NXC"."""
    return x if source == target else x.apply(Transpose(order=layout_order(source, target, x.rank)))


def formula(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function of float terms, so that it also takes arrays and a `backend` for them.

    Positional parameters are operands, and the others attributes. Half types compute in float32.
    The first result is rounded to the first operand's dtype, and any others are left as they are.
    """
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    @wraps(function)
    def run(*operands: Any, backend: str | None = None, **named: Any) -> Any:
        bound = signature.bind(*operands, **named)
        given = bound.arguments
        is_eager = not isinstance(given[names[0]], Term)
        try:
            dtypes = []
            for name in names:
                if given.get(name) is not None or signature.parameters[name].default is not None:
                    term = ArrayTerm(given[name], backend) if is_eager else given[name]
                    dtypes.append(common_dtype(term.type, kind=Kind.FLOAT))
                    given[name] = term.wide
            made = function(*bound.args, **bound.kwargs)
        except AnyopError as error:
            error.where = function.__name__.lstrip("_")
            raise
        first, *others = made if isinstance(made, tuple) else (made,)
        results = [each.value if is_eager else each for each in (first.cast(dtypes[0]), *others)]
        return tuple(results) if others else results[0]

    return run
