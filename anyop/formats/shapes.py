"""The shapes that a user gives to a model's inputs, in place of those in its file."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

from ..framework import Dim, TensorType, Type
from ..framework.errors import InputError, InvalidAttributeError, ShapeError
from ..framework.types import Shape, format_shape

Shapes: TypeAlias = Mapping[str, Shape]


def read_shapes(given: object) -> Shapes:
    """The `shapes` argument of `load`, checked and in one spelling."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        fact = f"shapes must map the names of inputs to their shapes, not {given!r}"
        raise InvalidAttributeError(fact)
    shapes = {}
    for name, shape in given.items():
        if not isinstance(shape, Sequence) or isinstance(shape, str | bytes):
            raise InvalidAttributeError(f"the shape of {name!r} must be a tuple, not {shape!r}")
        shapes[name] = tuple(_read_length(name, length) for length in shape)
    return shapes


def _read_length(name: str, length: object) -> Dim:
    if length is None or isinstance(length, str):
        return length or None
    if not isinstance(length, Integral) or isinstance(length, bool) or int(length) < -1:
        fact = f"the shape of {name!r} has the length {length!r}"
        raise InvalidAttributeError(
            fact, hint="Give a whole number, or None or a name if it is free."
        )
    return None if length == -1 else int(length)


def require_inputs(shapes: Shapes, inputs: Collection[str]) -> None:
    for name in shapes:
        if name not in inputs:
            hint = f"Its inputs are {', '.join(map(repr, inputs)) or 'none'}."
            raise InputError(f"shapes names {name!r}, which is no input of the model", hint=hint)


def with_shape(shapes: Shapes, name: str, declared: Type) -> Type:
    """The type of the input `name`. Some files declare a scalar where they know no shape."""
    if name not in shapes:
        return declared
    if not isinstance(declared, TensorType):
        raise InputError(f"shapes names {name!r}, which is a {declared} and has no shape")
    if declared.rank not in (None, 0, len(shapes[name])):
        wanted = format_shape(shapes[name])
        raise ShapeError(f"the input {name!r} is {declared}, and {wanted} has another rank")
    return declared.reshaped(shapes[name])
