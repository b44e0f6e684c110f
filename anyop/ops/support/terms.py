"""Ops that are written in terms of other ops, once for arrays and for graphs.

A formula needs no kernel, no gradient and no ONNX writer of its own.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...framework import Builder, DType, Kind, Op, TensorType
from ...framework.eager import Literal, call, type_of
from ...framework.errors import AnyopError, ShapeError
from ...framework.op import normalize_axis
from ...framework.types import Shape, common_dtype
from ..elementwise import (
    Add,
    Cast,
    Divide,
    Less,
    LessEqual,
    Multiply,
    Negative,
    Round,
    Select,
    Subtract,
)
from ..shape import Reshape
from .slicing import along


def _operator(op: Op, *, reflected: bool = False) -> Callable[[Term, Term | float], Term]:
    def method(self: Term, other: Term | float) -> Term:
        a, b = self, self.term(other)
        return b.apply(op, a) if reflected else a.apply(op, b)

    return method


@dataclass(frozen=True, eq=False)
class Term:
    """An operand of a formula. An op on it either runs at once or becomes a node of a graph."""

    value: Any

    @property
    def type(self) -> TensorType:
        raise NotImplementedError

    def run(self, op: Op, operands: list[Any]) -> Any:
        raise NotImplementedError

    def hold(self, values: np.ndarray) -> Any:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        if self.type.shape is None:
            raise ShapeError(f"the rank of {self.type} has to be known here")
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
        operands = [None if each is None else self.term(each).value for each in (self, *others)]
        return replace(self, value=self.run(op, operands))

    def term(self, given: Term | float) -> Term:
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
        return self.cast(self.dtype.carrier)

    def reshape(self, shape: Iterable[int]) -> Self:
        wanted = tuple(shape)
        return self if wanted == self.type.shape else self.apply(Reshape(shape=wanted))

    def along(self, axis: int, rank: int) -> Self:
        """A vector in the shape in which it broadcasts along `axis`."""
        return self.reshape(along(axis, rank))

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        return condition.apply(Select(), self, self.term(otherwise))

    def __neg__(self) -> Self:
        return self.apply(Negative())

    __add__ = __radd__ = _operator(Add())
    __mul__ = __rmul__ = _operator(Multiply())
    __sub__, __rsub__ = _operator(Subtract()), _operator(Subtract(), reflected=True)
    __truediv__, __rtruediv__ = _operator(Divide()), _operator(Divide(), reflected=True)
    __lt__, __gt__ = _operator(Less()), _operator(Less(), reflected=True)
    __le__, __ge__ = _operator(LessEqual()), _operator(LessEqual(), reflected=True)


@dataclass(frozen=True, eq=False)
class ArrayTerm(Term):
    backend: str | None

    @property
    def type(self) -> TensorType:
        return type_of(self.value)

    def run(self, op: Op, operands: list[Any]) -> Any:
        return call(op, *operands, backend=self.backend)

    def hold(self, values: np.ndarray) -> Any:
        return Literal(values)


@dataclass(frozen=True, eq=False)
class GraphTerm(Term):
    build: Builder

    @property
    def type(self) -> TensorType:
        type: TensorType = self.value.tensor
        return type

    def run(self, op: Op, operands: list[Any]) -> Any:
        return self.build(op, *operands)

    def hold(self, values: np.ndarray) -> Any:
        return self.build.constant(values)


def formula(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let a function of float terms take arrays too, and a `backend` for them.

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
            error.where = function.__name__
            raise
        first, *others = made if isinstance(made, tuple) else (made,)
        results = [each.value if is_eager else each for each in (first.cast(dtypes[0]), *others)]
        return tuple(results) if others else results[0]

    backend = inspect.Parameter("backend", inspect.Parameter.KEYWORD_ONLY, default=None)
    public = sorted([*parameters, backend], key=lambda each: each.kind)
    run.__signature__ = signature.replace(parameters=public)  # type: ignore[attr-defined]
    return run
