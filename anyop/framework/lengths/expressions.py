"""What a plan stores in place of a length: plain data, with no example in it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from .polynomials import Polynomial

#: A `Polynomial`, a `Call`, a tuple of expressions, or any other value, which stands for itself.
Expression: TypeAlias = Any


@dataclass(frozen=True)
class Call:
    """`function(*arguments, **keywords)`, to be evaluated once the lengths are known.

    `function` is a class or a module's function, never a closure, so that it can be named.
    """

    function: Callable[..., Any]
    arguments: tuple[Expression, ...] = ()
    keywords: tuple[tuple[str, Expression], ...] = ()

    @property
    def has_free_lengths(self) -> bool:
        return _is_free((self.arguments, self.keywords))

    def __call__(self) -> Any:
        """The result of one that has no free lengths."""
        return self.function(*_evaluated(self.arguments), **dict(_evaluated(self.keywords)))


def _is_free(thing: Expression) -> bool:
    if type(thing) is Call:
        return thing.has_free_lengths
    return any(map(_is_free, thing)) if type(thing) is tuple else type(thing) is Polynomial


def _evaluated(thing: Expression) -> Any:
    if type(thing) is Call:
        return thing()
    return tuple(map(_evaluated, thing)) if type(thing) is tuple else thing


class Atom(NamedTuple):
    """A variable of polynomials. The operands of each kind are:

    - "given": (i, j), for number j of the i-th tuple that a call is given, such as a shape;
    - "//", "min" and "max": two polynomials;
    - "call": one `Call`, whose result is an integer.
    """

    kind: Literal["given", "//", "min", "max", "call"]
    operands: tuple[Any, ...]


class Interval(NamedTuple):
    """The integers from `low` to `high`, inclusive. An end may be infinite."""

    low: float = -math.inf
    high: float = math.inf

    def within(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def plus(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, other: Interval) -> Interval:
        corners = [a * b if a and b else 0 for a in self for b in other]  # 0 * inf would be NaN
        return Interval(min(corners), max(corners))

    def floor_divided(self, divisor: int) -> Interval:
        """The quotients by a positive number, rounded down."""
        return Interval(*(end if abs(end) == math.inf else end // divisor for end in self))

    def over(self, divisor: int) -> Interval:
        """The integers whose products with `divisor` lie in this interval."""
        low, high = self if divisor > 0 else (-self.high, -self.low)
        return Interval(low + abs(divisor) - 1, high).floor_divided(abs(divisor))


class Guard(NamedTuple):
    """A condition on sizes: `polynomial` lies in `interval`, and is none of `excluded`."""

    polynomial: Polynomial
    interval: Interval = Interval()
    excluded: frozenset[int] = frozenset()
