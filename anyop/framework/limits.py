"""Bounds on what a model may ask for, since a small file can describe more than any machine has."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum
from numbers import Real
from types import MappingProxyType

from .container import memory_limit
from .errors import InvalidAttributeError, LimitError

SECONDS_VARIABLE = "ANYOP_MAX_SECONDS"

_chosen: ContextVar[Mapping[Limit, int]] = ContextVar("limits", default=MappingProxyType({}))
_spent: ContextVar[Counter[Limit] | None] = ContextVar("spent", default=None)
_seconds: ContextVar[float | None] = ContextVar("seconds", default=None)


class Limit(Enum):
    """Each has a default, and a unit."""

    nesting_depth = 32, "levels"
    expanded_nodes = 1_000_000, "nodes"
    constant_bytes = 4 << 30, "bytes"
    arena_bytes = 16 << 30, "bytes"

    def __init__(self, default: int, unit: str) -> None:
        self.default, self.unit = default, unit
        self.variable = f"ANYOP_MAX_{self.name.upper()}"

    def current(self) -> int:
        """That of `use_limits`, else the environment's, else the default or the container's."""
        if self in (chosen := _chosen.get()):
            return chosen[self]
        if not (text := os.environ.get(self.variable)):
            return int(min(self.default, memory_limit())) if self.unit == "bytes" else self.default
        if not text.isdecimal():
            raise InvalidAttributeError(f"{self.variable} must be a whole number, not {text!r}")
        return int(text)

    def require(self, amount: int, what: str) -> None:
        """Refuse `what` if it takes more than is allowed."""
        if amount > (allowed := self.current()):
            raise LimitError(
                f"{what} would take {amount:,} {self.unit}, and the limit is {allowed:,}",
                hint=f"To allow it, set {self.variable} or anyop.use_limits({self.name}=...).",
            )

    def spend(self, amount: int, what: str) -> None:
        """`require`, of `amount` and all that was spent before it within `adding_up`."""
        if (spent := _spent.get()) is not None:
            spent[self] += amount
            amount = spent[self]
        self.require(amount, what)


def allowed_seconds() -> float:
    """How long one call may take: as `use_limits` says, else the environment, else for ever."""
    if (chosen := _seconds.get()) is not None:
        return chosen
    if not (text := os.environ.get(SECONDS_VARIABLE)):
        return math.inf
    given: object = text
    with suppress(ValueError):
        given = float(text)
    return _duration(SECONDS_VARIABLE, given)


def _duration(name: str, given: object) -> float:
    if not (isinstance(given, Real) and float(given) > 0):
        raise InvalidAttributeError(f"{name} must be a number above 0, not {given!r}")
    return float(given)


@contextmanager
def adding_up() -> Iterator[None]:
    """Hold all that one model spends, in however many steps, to the limits."""
    token = _spent.set(Counter())
    try:
        yield
    finally:
        _spent.reset(token)


@contextmanager
def use_limits(
    *,
    nesting_depth: int | None = None,
    expanded_nodes: int | None = None,
    constant_bytes: int | None = None,
    arena_bytes: int | None = None,
    seconds: float | None = None,
) -> Iterator[None]:
    """Change, in this thread or task, how much a model may ask for before it is refused.

    `nesting_depth` counts subgraphs and functions inside each other, and `expanded_nodes` the
    nodes that functions expand to. `constant_bytes` bounds the constants that are computed rather
    than read from the file. `arena_bytes` bounds the arrays that a call needs at one time.
    `seconds` is how long each call of a model or a stream may take.
    """
    amounts = nesting_depth, expanded_nodes, constant_bytes, arena_bytes
    given = {limit: n for limit, n in zip(Limit, amounts, strict=True) if n is not None}
    for limit, amount in given.items():
        if not (isinstance(amount, int) and amount >= 0):
            raise InvalidAttributeError(f"{limit.name} must be a whole number, not {amount!r}")
    time_token = _seconds.set(_seconds.get() if seconds is None else _duration("seconds", seconds))
    token = _chosen.set({**_chosen.get(), **given})
    try:
        yield
    finally:
        _seconds.reset(time_token)
        _chosen.reset(token)
