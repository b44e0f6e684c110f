"""Typed attributes: an op's dataclass annotations, read as data.

Validation, printing, saving and test generation all work from `Attribute`, so an annotation such
as `Annotated[tuple[int, ...], AtLeast(1)]` is the only place where a range is stated.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass, fields
from functools import cache
from numbers import Real
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from .dtypes import DType
from .errors import InvalidAttributeError
from .lengths import Length

T = TypeVar("T")


@dataclass(frozen=True)
class AtLeast:
    """Marks the least value that a number, or each number of a tuple, may have."""

    bound: float


class NamesAxis:
    """Marks integers that are axes of the op's first operand."""


Axis: TypeAlias = Annotated[int, NamesAxis]
Axes: TypeAlias = Annotated[tuple[int, ...], NamesAxis]

_NOUNS = {int: "an integer", float: "a number", bool: "true or false", str: "a string"}


@dataclass(frozen=True)
class Attribute:
    """One field of an op class."""

    name: str
    element: type
    default: object = MISSING
    is_tuple: bool = False
    is_optional: bool = False
    is_axis: bool = False
    choices: tuple[str, ...] = ()
    minimum: float | None = None

    @property
    def is_required(self) -> bool:
        return self.default is MISSING

    def convert(self, value: object) -> object:
        """The one hashable spelling of `value`. A lone element stands for a tuple of one."""
        if value is None and self.is_optional:
            return None
        if self.element is np.ndarray:
            array: Any = self._convert_element(value)
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if not self.is_tuple:
            return self._convert_element(value)
        if isinstance(value, str) or not isinstance(value, Iterable):
            value = (value,)
        return tuple(map(self._convert_element, value))

    def _convert_element(self, value: Any) -> object:
        if self.choices:
            for choice in self.choices:
                if isinstance(value, str) and value.lower() == choice.lower():
                    return choice
            raise self._refusal(value, f"one of {', '.join(map(repr, self.choices))}")
        if self.element is DType:
            return DType.of(value)
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise self._refusal(value, "a number that fits 64 bits")
        if type(value) is Length and self.element in (int, float):
            pass  # it stays free
        elif self.element is int and hasattr(value, "__index__"):
            value = operator.index(value)
        elif self.element is float and isinstance(value, Real):
            value = float(value)
        elif self.element is bool and value in (0, 1):
            value = bool(value)
        elif not isinstance(value, self.element):
            raise self._refusal(value, _NOUNS.get(self.element, f"a {self.element.__name__}"))
        if self.minimum is not None and not value >= self.minimum:
            raise self._refusal(value, f"at least {self.minimum}")
        return value

    def _refusal(self, value: object, wanted: str) -> InvalidAttributeError:
        subject = f"each of {self.name}" if self.is_tuple else self.name
        return InvalidAttributeError(f"{subject} must be {wanted}, not {value!r}")


def per_class(function: Callable[[Any], T]) -> Callable[[type], T]:
    """`functools.cache`, which mypy will not let take a dataclass's class."""
    return cache(function)


@per_class
def attributes_of(op_class: type) -> dict[str, Attribute]:
    hints = get_type_hints(op_class, include_extras=True)
    return {
        field.name: Attribute(field.name, default=field.default, **_read(hints[field.name]))
        for field in fields(op_class)
    }


def _read(hint: Any) -> dict[str, Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        inner, mark = arguments
        facts = {"is_axis": True} if mark is NamesAxis else {"minimum": mark.bound}
        return _read(inner) | facts
    if origin in (Union, UnionType):
        (inner,) = set(arguments) - {NoneType}
        return _read(inner) | {"is_optional": True}
    if origin is tuple:
        return _read(arguments[0]) | {"is_tuple": True}
    if origin is Literal:
        return {"element": str, "choices": arguments}
    return {"element": origin or hint}
