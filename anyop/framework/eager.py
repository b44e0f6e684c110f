"""Runs one op on the caller's arrays, right away."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .dtypes import DType, Kind
from .errors import AnyopError, DTypeError, InputError
from .namespace import library_of
from .op import Op, Trait, check, operand_names
from .registry import select
from .types import Array, TensorType, Type


class Literal(NamedTuple):
    """Host data that goes to the other operands' device, having no library of its own."""

    values: np.ndarray


def literal(given: Any, dtype: DType) -> Any:
    """Python numbers, or lists of them, as an operand of `dtype`. Arrays and None pass through."""
    if not isinstance(given, int | float | complex | list | tuple | np.generic):
        return given
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(given).astype(dtype.numpy)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{given!r} is not an array of {dtype}: {error}") from None
    if dtype.kind not in Kind.INEXACT and not np.array_equal(values, given):
        raise DTypeError(f"{given!r} cannot be held in {dtype}")
    return Literal(values)


def type_of(x: Array) -> TensorType:
    """The type of what a caller passed as an operand."""
    if isinstance(x, Literal):
        return TensorType.of(x.values)
    library_of(x)  # refuses what is not an array
    return TensorType.of(x)


def call(op: Op, *operands: Any, backend: str | None = None) -> Any:
    """The result of `op`, or a tuple of them, computed by the backend that the call selects."""
    op, types = _checked(op, tuple([None if x is None else type_of(x) for x in operands]))
    given = [x for x in operands if x is not None and not isinstance(x, Literal)]
    chosen = select(backend, given)
    with chosen.scope(given):
        inputs = [x if x is None or isinstance(x, Literal) else chosen.adopt(x) for x in operands]
        arrays = [x for x in inputs if x is not None and not isinstance(x, Literal)]
        xp = chosen.namespace(arrays)
        inputs = [xp.constant(x.values) if isinstance(x, Literal) else x for x in inputs]
        try:
            results = chosen.run(op, xp, inputs, types)
        except AnyopError as error:
            raise error.at(op.name) from None
        is_view = Trait.VIEW in op.traits
        owned = [xp.copy(y) if is_view or any(y is x for x in arrays) else y for y in results]
    return owned[0] if len(owned) == 1 else tuple(owned)


@lru_cache(maxsize=1024)
def _checked(op: Op, operands: tuple[TensorType | None, ...]) -> tuple[Op, tuple[Type, ...]]:
    try:
        return check(op, operands)
    except AnyopError as error:
        named = zip(operand_names(op, len(operands)), operands, strict=True)
        raise error.at(op.name, "    ".join(f"{k}: {v}" for k, v in named if v)) from None
