"""Polynomials with integer coefficients. Equal ones are spelt alike, so `==` compares them.

Their variables are numbered, and are called atoms. A `Scope` knows what each one stands for.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

#: A product of atoms, highest number first. The empty one is 1.
Monomial: TypeAlias = tuple[int, ...]

_REMEMBERED = 1 << 12  # a network's layers repeat the same few sums and products


class Polynomial(tuple[tuple[Monomial, int], ...]):
    """Pairs of a monomial and its coefficient, from the highest degree down to the constant."""

    __slots__ = ()

    @staticmethod
    def of(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        totals: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            totals[monomial] = totals.get(monomial, 0) + coefficient
        kept = (term for term in totals.items() if term[1])
        return Polynomial(sorted(kept, key=lambda term: (len(term[0]), term[0]), reverse=True))

    @property
    def is_constant(self) -> bool:
        return not (self and self[0][0])

    @property
    def constant_term(self) -> int:
        return self[-1][1] if self and not self[-1][0] else 0

    @property
    def atoms(self) -> set[int]:
        return {number for monomial, _ in self for number in monomial}


def constant(value: int) -> Polynomial:
    return Polynomial([((), value)] if value else [])


def atom(number: int) -> Polynomial:
    return Polynomial([((number,), 1)])


@lru_cache(_REMEMBERED)
def add(a: Polynomial, b: Polynomial) -> Polynomial:
    return Polynomial.of((*a, *b))


@lru_cache(_REMEMBERED)
def subtract(a: Polynomial, b: Polynomial) -> Polynomial:
    return Polynomial.of((*a, *((monomial, -coefficient) for monomial, coefficient in b)))


@lru_cache(_REMEMBERED)
def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    return Polynomial.of((tuple(sorted(m + n, reverse=True)), c * d) for m, c in a for n, d in b)


def exact_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """The result of long division, or None if that leaves a remainder."""
    quotient, (leading, scale) = constant(0), divisor[0]
    while dividend:
        monomial, coefficient = dividend[0]
        if coefficient % scale or not Counter(leading) <= Counter(monomial):
            return None
        left = tuple((Counter(monomial) - Counter(leading)).elements())
        term = Polynomial([(left, coefficient // scale)])
        quotient, dividend = add(quotient, term), subtract(dividend, multiply(term, divisor))
    return quotient


@lru_cache(_REMEMBERED)
def factored(polynomial: Polynomial) -> tuple[Polynomial, int, int]:
    """(core, scale, shift), such that `polynomial` is core * scale + shift.

    Polynomials that differ only in scale and shift have one core, so they can share one guard.
    """
    varying = [term for term in polynomial if term[0]]
    scale = math.gcd(*(coefficient for _, coefficient in varying))
    scale = scale if varying[0][1] > 0 else -scale
    core = Polynomial((monomial, coefficient // scale) for monomial, coefficient in varying)
    return core, scale, polynomial.constant_term
