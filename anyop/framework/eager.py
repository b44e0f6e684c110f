"""Runs one op on the caller's arrays, right away."""

from __future__ import annotations

from functools import lru_cache
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from .dtypes import DType, Kind
from .errors import AnyopError, DTypeError, InputError, ShapeError
from .namespace import library_of
from .op import Op, Trait, check, operand_names
from .registry import select
from .types import Array, TensorType, Type

_HOST_DATA: tuple[type[Any], ...] = (int, float, complex, list, tuple, np.generic)


class Literal(NamedTuple):
    """Host data that goes to the other operands' device, having no library of its own."""

    values: np.ndarray


def literal(given: Any, dtype: DType) -> Any:
    """Python numbers, or lists of them, as an operand of `dtype`. Arrays and None pass through."""
    if not isinstance(given, _HOST_DATA):
        return given
    is_plain = type(given) is int or (type(given) is float and dtype.kind is Kind.FLOAT)
    if is_plain and dtype.limits[0] <= given <= dtype.limits[1]:  # nothing to check
        return Literal(np.array(given, dtype.numpy))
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
    kind: Any = type(x)
    if kind is Literal:
        x = x.values
    elif kind is not np.ndarray:
        library_of(x)  # refuses what is not an array
    return _tensor_type(kind, x.dtype, x.shape)


def call(op: Op, *operands: Any, backend: str | None = None) -> Any:
    """The result of `op`, or a tuple of them, computed by the backend that the call selects."""
    # On small arrays this function is most of the cost, so it makes as few calls as it can.
    given: list[Array] = []
    signature: list[Any] = []
    for x in operands:
        kind = type(x)
        if kind is Literal:
            x = x.values
        elif x is not None:
            given.append(x)
            if kind is not np.ndarray:
                library_of(x)  # refuses what is not an array
        signature.append(None if x is None else (kind, x.dtype, x.shape))
    try:
        op, types, is_view = _checked(op, tuple(signature))
    except DTypeError:
        cast = select(backend, given).reconcile(operands)
        if all(map(is_, cast, operands)):
            raise
        return call(op, *cast, backend=backend)
    chosen = select(backend, given)
    with chosen.scope(given):
        try:
            xp, arrays = chosen.gather(given)
            pending = iter(arrays)
            inputs = [
                x if x is None else xp.constant(x.values) if type(x) is Literal else next(pending)
                for x in operands
            ]
            results = chosen.run(op, xp, inputs, types)
        except AnyopError as error:
            raise error.at(op.name) from None
        owned = [xp.copy(y) if is_view or id(y) in map(id, arrays) else y for y in results]
        if not all(map(is_, arrays, given)):
            chosen.wait(owned)  # the caller may write to the memory that was handed over
    return owned[0] if len(owned) == 1 else tuple(owned)


@lru_cache(maxsize=1024)
def _checked(op: Op, signature: tuple[Any, ...]) -> tuple[Op, tuple[Type, ...], bool]:
    """The canonical op, its result types, and whether its results may be views."""
    operands = [each and _tensor_type(*each) for each in signature]
    try:
        if Trait.ELEMENTWISE not in op.traits and not all(x.is_static for x in operands if x):
            hint = "For a Dask array, call compute_chunk_sizes first."
            raise ShapeError("the length of every axis has to be known", hint=hint)
        return *check(op, operands), Trait.VIEW in op.traits
    except AnyopError as error:
        named = zip(operand_names(op, len(operands)), operands, strict=True)
        raise error.at(op.name, "    ".join(f"{k}: {v}" for k, v in named if v)) from None


@lru_cache(maxsize=1024)
def _tensor_type(kind: Any, dtype: Any, shape: tuple[int, ...]) -> TensorType:
    """`kind` keeps libraries apart, since some warn when their dtypes are compared."""
    lengths = (int(n) if isinstance(n, int | np.integer) else None for n in shape)  # Dask has NaN
    return TensorType(DType.of(dtype), tuple(lengths))
