"""An integer that remembers how it was computed, and arithmetic that records no guard."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, Literal

import numpy as np

from . import polynomials
from .expressions import Atom, Call, Expression, Interval
from .polynomials import Polynomial
from .scope import Scope

_Combine = Callable[[Scope, Polynomial, Polynomial], Polynomial]


def _arithmetic(on_numbers: Callable[[Any, Any], Any], combine: _Combine) -> tuple[Any, Any]:
    """An operator and its reflection. An operand that is no integer pins the length."""

    def apply(a: Any, b: Any) -> Any:
        if type(a) is int and type(b) is int:
            return on_numbers(a, b)
        a, b = _settled(a), _settled(b)
        if type(a) not in _INTEGERS or type(b) not in _INTEGERS:
            return on_numbers(_pinned(a), _pinned(b))
        result = on_numbers(example(a), example(b))
        scope = a.scope if type(a) is Length else b.scope if type(b) is Length else None
        if scope is None:
            return result
        return _length(scope, combine(scope, _polynomial(a), _polynomial(b)), result)

    return apply, lambda self, other: apply(other, self)


def _quotient(scope: Scope, a: Polynomial, b: Polynomial) -> Polynomial:
    scope.require_nonzero(b)
    return scope.floor_divide(a, b)


def _remainder(scope: Scope, a: Polynomial, b: Polynomial) -> Polynomial:
    return polynomials.subtract(a, polynomials.multiply(b, _quotient(scope, a, b)))


def _comparison(compare: Callable[[Any, Any], bool], true_from: int) -> Any:
    """An ordering whose outcome changes when the difference of its sides reaches `true_from`."""

    def method(self: Length, other: Any) -> Any:
        difference = self - other
        if type(difference) is Length:
            is_above = difference.example >= true_from
            side = Interval(low=true_from) if is_above else Interval(high=true_from - 1)
            difference.scope.require(difference.polynomial, side)
        return compare(example(difference), 0)

    return method


def _pinning(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return (
        lambda self, other: function(int(self), _pinned(other)),
        lambda self, other: function(other, int(self)),
    )


class Length:
    """A length that is free. It is annotated as `int`, and passes for one.

    It says that it is an `int` when asked by `isinstance`, which is how type rules tell a known
    length from a name. It does not derive from `int`, or C code would read it without a guard.
    """

    __slots__ = ("_polynomial", "example", "scope")
    __array_ufunc__ = None  # makes NumPy leave arithmetic to the methods here

    def __init__(self, scope: Scope, polynomial: Polynomial, example: int) -> None:
        self.scope, self._polynomial, self.example = scope, polynomial, example

    @staticmethod
    def given(scope: Scope, place: tuple[int, int], value: int, *, is_free: bool = True) -> Any:
        """The number that a call is given at `place`, which is `value` in the example.

        Ops treat -1, 0 and 1 specially, so those are always pinned.
        """
        polynomial = scope.atom(Atom("given", place))
        if not is_free or abs(value) <= 1:
            scope.require(polynomial, Interval(value, value))
            return value
        scope.require(polynomial, Interval(low=2) if value > 0 else Interval(high=-2))
        return _length(scope, polynomial, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    @property
    def polynomial(self) -> Polynomial:
        self._polynomial = self.scope.simplified(self._polynomial)
        return self._polynomial

    __add__, __radd__ = _arithmetic(operator.add, lambda _, a, b: polynomials.add(a, b))
    __sub__, __rsub__ = _arithmetic(operator.sub, lambda _, a, b: polynomials.subtract(a, b))
    __mul__, __rmul__ = _arithmetic(operator.mul, lambda _, a, b: polynomials.multiply(a, b))
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, _quotient)
    __mod__, __rmod__ = _arithmetic(operator.mod, _remainder)
    __lt__, __ge__ = _comparison(operator.lt, 0), _comparison(operator.ge, 0)
    __le__, __gt__ = _comparison(operator.le, 1), _comparison(operator.gt, 1)
    __truediv__, __rtruediv__ = _pinning(operator.truediv)
    __pow__, __rpow__ = _pinning(operator.pow)
    __lshift__, __rlshift__ = _pinning(operator.lshift)
    __rshift__, __rrshift__ = _pinning(operator.rshift)
    __and__, __rand__ = _pinning(operator.and_)
    __or__, __ror__ = _pinning(operator.or_)

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, int | float | np.generic | np.ndarray):
            return NotImplemented
        difference = self - other
        return not difference if type(difference) is Length else difference == 0

    def __bool__(self) -> bool:
        if self.example:
            self.scope.require_nonzero(self.polynomial)
        else:
            self.scope.require(self.polynomial, Interval(0, 0))
        return bool(self.example)

    def __index__(self) -> int:
        self.scope.require(self.polynomial, Interval(self.example, self.example))
        self._polynomial = polynomials.constant(self.example)
        return self.example

    def __hash__(self) -> int:
        """It pins, since what a cache holds under this key was not made under this plan's eyes."""
        return hash(int(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(int, name):
            raise AttributeError(name)
        return getattr(int(self), name)

    # Messages speak of the example, since that is what the user gave.

    def __repr__(self) -> str:
        return repr(self.example)

    def __format__(self, specification: str) -> str:
        return format(self.example, specification)


_INTEGERS = (int, Length)
_CLOSE = 64  # a bound further off than this may follow only from the limits on memory


def _length(scope: Scope, polynomial: Polynomial, example: int) -> Any:
    return example if polynomial.is_constant else Length(scope, polynomial, example)


def _settled(n: Any) -> Any:
    """`n` as a plain `int` if it is a constant integer of any kind."""
    if type(n) is Length:
        return n.example if n.polynomial.is_constant else n
    return int(n) if isinstance(n, int | np.integer) else n


def _pinned(n: Any) -> Any:
    return int(n) if type(n) is Length else n


def _polynomial(n: Any) -> Polynomial:
    return n.polynomial if type(n) is Length else polynomials.constant(n)


def _bounds(n: Any) -> Interval:
    return n.scope.bounds(n.polynomial) if type(n) is Length else Interval(n, n)


# Questions that record no guard


def example(n: Any) -> Any:
    """The value of `n` now. Use it only for a choice that is right for every value."""
    return n.example if type(n) is Length else n


def fixed(n: int) -> int | None:
    """`n`, if it is the same for every size."""
    if type(n) is int:
        return n
    low, high = _bounds(n)
    return int(low) if low == high else None


def at_most(n: int) -> int:
    """A number that `n` never exceeds if there is one close to it, and otherwise `n` itself."""
    high = _bounds(n).high
    return int(high) if high <= example(n) + _CLOSE else n


def surely_equal(a: int, b: int) -> bool:
    """Whether a == b for every size. False may only mean that there is no proof."""
    return example(a) == example(b) and fixed(a - b) == 0


def surely_at_most(a: int, b: int) -> bool:
    return example(a) <= example(b) and _bounds(a - b).high <= 0


def growth(n: Any) -> tuple[int, int]:
    """A key that orders magnitudes as they compare when all free lengths are large."""
    polynomial = _polynomial(n)
    return (len(polynomial[0][0]), abs(polynomial[0][1])) if polynomial else (0, 0)


def size_class(n: int, ratio: int, most: float = math.inf) -> int:
    """A number near `n`, for a cost model. Sizes in one class get the same, under one guard.

    Classes end at the powers of `ratio`, and the last one takes all from `most` upwards.
    """
    if (known := fixed(n)) is not None:
        return known
    low = 1
    while low < most and n >= low * ratio:
        low *= ratio
    return low * math.isqrt(ratio)


# Arithmetic


def _extreme(kind: Literal["min", "max"]) -> Callable[[int, int], int]:
    choose = min if kind == "min" else max
    function: Callable[[int, int], int] = _arithmetic(
        choose, lambda s, a, b: s.extreme(kind, a, b)
    )[0]
    return function


#: `min` and `max` as expressions. The built-in ones compare, and so record a guard.
smaller, larger = _extreme("min"), _extreme("max")


def ceil_div(a: int, b: int) -> int:
    """The quotient by a positive number, rounded up."""
    return (a + b - 1) // b


def round_up(n: int, multiple: int) -> int:
    return ceil_div(n, multiple) * multiple


def computed(function: Callable[..., Any], *arguments: Any) -> int:
    """`function(*arguments)`, an integer. With free lengths it is called again for each size.

    This is for what polynomials cannot say, such as a rounding in floating point.
    """
    scopes: list[Scope] = []

    def note(length: Length) -> int:
        scopes.append(length.scope)
        return length.example

    value = int(_mapped(Call(function, arguments), note)())
    if not scopes:
        return value
    described = Atom("call", (expression(Call(function, arguments)),))
    result: int = _length(scopes[0], scopes[0].atom(described), value)
    return result


def expression(thing: Any) -> Expression:
    """`thing` as data. Equal expressions are equal for every size, so they can be keys."""
    return _mapped(thing, lambda length: length.polynomial)


def _mapped(thing: Any, convert: Callable[[Length], Any]) -> Any:
    """`thing` with its free lengths converted. A record that holds any becomes a `Call`."""
    if type(thing) is Length:
        known = fixed(thing)  # type: ignore[arg-type]
        return convert(thing) if known is None else known
    if type(thing) is tuple or type(thing) is list:
        return tuple([each if type(each) is int else _mapped(each, convert) for each in thing])
    if type(thing) is Call:
        arguments, keywords = _mapped((thing.arguments, thing.keywords), convert)
        return Call(thing.function, arguments, keywords)
    if is_dataclass(thing) and not isinstance(thing, type):
        values = tuple((field.name, getattr(thing, field.name)) for field in fields(thing))
        if any(_holds_lengths(value) for _, value in values):
            return Call(type(thing), (), _mapped(values, convert))
    return thing


def _holds_lengths(value: Any) -> bool:
    return type(value) is Length or (type(value) is tuple and any(map(_holds_lengths, value)))
