"""What is known of the lengths of one plan while it is being made."""

from __future__ import annotations

import math
from functools import reduce
from typing import Literal

from .expressions import Atom, Guard, Interval
from .polynomials import (
    Polynomial,
    add,
    atom,
    constant,
    exact_quotient,
    factored,
    multiply,
    subtract,
)


class Scope:
    """The atoms of a plan's polynomials, and the guards that have been recorded on them.

    Simplification here only spares guards and arithmetic. What it misses is still checked.
    """

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        #: In the order of recording, so that a guard against dividing by 0 precedes the division.
        self.guards: dict[Polynomial, Guard] = {}
        self._numbers: dict[Atom, int] = {}
        self._atom_bounds: list[Interval] = []
        self._solved: dict[int, Polynomial] = {}  # atoms that guards equate to something else
        self._simplified: dict[Polynomial, Polynomial] = {}
        self._bounds: dict[Polynomial, Interval] = {}

    # Making polynomials

    def atom(self, described: Atom, bounds: Interval = Interval()) -> Polynomial:  # noqa: B008
        if described not in self._numbers:
            self._numbers[described] = len(self.atoms)
            self.atoms.append(described)
            self._atom_bounds.append(bounds)
        number = self._numbers[described]
        return self.simplified(self._solved[number]) if number in self._solved else atom(number)

    def extreme(self, kind: Literal["min", "max"], a: Polynomial, b: Polynomial) -> Polynomial:
        excess = self.bounds(subtract(a, b))
        if excess.low >= 0 or excess.high <= 0:
            return a if (excess.low >= 0) == (kind == "max") else b
        ends = map(min if kind == "min" else max, self.bounds(a), self.bounds(b))
        return self.atom(Atom(kind, tuple(sorted((a, b)))), Interval(*ends))

    def floor_divide(self, a: Polynomial, b: Polynomial) -> Polynomial:
        if b.is_constant and b.constant_term > 0:
            return self._divide_by_number(a, b.constant_term)
        if (quotient := exact_quotient(a, b)) is not None:
            return quotient
        is_natural = self.bounds(a).low >= 0 and self.bounds(b).low >= 0
        bounds = Interval(0, self.bounds(a).high) if is_natural else Interval()
        return self.atom(Atom("//", (a, b)), bounds)

    def _divide_by_number(self, a: Polynomial, divisor: int) -> Polynomial:
        # Multiples of the divisor come out whole: (4x + y + 5) // 4 is x + 1 + (y + 1) // 4.
        whole = Polynomial.of((m, c // divisor) for m, c in a if c % divisor == 0 or not m)
        rest = subtract(a, multiply(whole, constant(divisor)))
        bounds = self.bounds(rest).floor_divided(divisor)
        if bounds.low == bounds.high:
            return add(whole, constant(int(bounds.low)))
        # A common factor cancels: (2y + 1) // 4 is y // 2.
        core, scale, shift = factored(rest)
        common = math.gcd(scale, divisor)
        rest = Polynomial.of((monomial, coefficient // common) for monomial, coefficient in rest)
        divisor, shift = divisor // common, shift // common
        # Two divisions are one: (y // 2 + 1) // 2 is (y + 2) // 4.
        if scale == common and len(core) == 1 and (inner := self._quotient_in(core[0][0])):
            dividend = add(inner[0], constant(shift * inner[1]))
            return add(whole, self._divide_by_number(dividend, inner[1] * divisor))
        return add(whole, self.atom(Atom("//", (rest, constant(divisor))), bounds))

    def _quotient_in(self, monomial: tuple[int, ...]) -> tuple[Polynomial, int] | None:
        """The dividend and the divisor, if `monomial` is one division by a positive number."""
        if len(monomial) == 1 and self.atoms[monomial[0]].kind == "//":
            dividend, divisor = self.atoms[monomial[0]].operands
            if divisor.is_constant and divisor.constant_term > 0:
                return dividend, divisor.constant_term
        return None

    def simplified(self, polynomial: Polynomial) -> Polynomial:
        """`polynomial` without the atoms that guards have been solved for."""
        if not self._solved:
            return polynomial
        if polynomial not in self._simplified:
            terms = (
                reduce(multiply, map(self._simplified_atom, monomial), constant(coefficient))
                for monomial, coefficient in polynomial
            )
            self._simplified[polynomial] = reduce(add, terms, constant(0))
        return self._simplified[polynomial]

    def _simplified_atom(self, number: int) -> Polynomial:
        if number in self._solved:
            return self.simplified(self._solved[number])
        kind, operands = self.atoms[number]
        if kind == "given" or kind == "call":
            return atom(number)
        a, b = map(self.simplified, operands)
        if (a, b) == operands:
            return atom(number)
        return self.floor_divide(a, b) if kind == "//" else self.extreme(kind, a, b)

    # What follows from the guards

    def bounds(self, polynomial: Polynomial) -> Interval:
        """An interval that holds `polynomial` for all sizes that pass the guards so far."""
        if polynomial.is_constant:
            return Interval(polynomial.constant_term, polynomial.constant_term)
        core, scale, shift = factored(polynomial)
        if core not in self._bounds:
            found = self._bounds_by_terms(core).within(self._bounds_without_rounding(core))
            self._bounds[core] = found.within(self._guard(core).interval)
        return self._bounds[core].times(Interval(scale, scale)).plus(Interval(shift, shift))

    def _guard(self, core: Polynomial) -> Guard:
        return self.guards.get(core) or Guard(core)

    def _bounds_by_terms(self, polynomial: Polynomial) -> Interval:
        total = Interval(0, 0)
        for monomial, coefficient in polynomial:
            factors = (self._atom_bounds[i].within(self._guard(atom(i)).interval) for i in monomial)
            total = total.plus(reduce(Interval.times, factors, Interval(coefficient, coefficient)))
        return total

    def _bounds_without_rounding(self, polynomial: Polynomial) -> Interval:
        """Writes each x // d as (x - r) / d with r from 0 to d - 1, so that x can cancel.

        That shows, for one, that x - 2 * (x // 2) is 0 or 1.
        """
        quotients = [(m, c, *found) for m, c in polynomial if (found := self._quotient_in(m))]
        if not quotients or len(polynomial) == 1:
            return Interval()
        scale = math.lcm(*(divisor for *_, divisor in quotients))
        scaled, remainders = multiply(polynomial, constant(scale)), Interval(0, 0)
        for monomial, coefficient, dividend, divisor in quotients:
            factor = coefficient * scale // divisor
            scaled = subtract(scaled, Polynomial([(monomial, coefficient * scale)]))
            scaled = add(scaled, multiply(dividend, constant(factor)))
            remainders = remainders.plus(Interval(0, divisor - 1).times(Interval(-factor, -factor)))
        return self.bounds(scaled).plus(remainders).over(scale)

    # Recording guards

    def require(self, polynomial: Polynomial, interval: Interval) -> None:
        """Guard that `polynomial` lies in `interval`, unless that is known."""
        known = self.bounds(polynomial)
        if known.within(interval) == known:
            return
        core, scale, shift = factored(polynomial)
        guard = self._guard(core)
        wanted = interval.plus(Interval(-shift, -shift)).over(scale)
        self.guards[core] = guard._replace(interval=guard.interval.within(wanted))
        self._bounds.clear()
        low, high = self.bounds(core)
        if low == high:
            self._solve(subtract(core, constant(int(low))))

    def require_nonzero(self, polynomial: Polynomial) -> None:
        low, high = self.bounds(polynomial)
        if low >= 0 or high <= 0:
            self.require(polynomial, Interval(low=1) if low >= 0 else Interval(high=-1))
            return
        core, scale, shift = factored(polynomial)
        if shift % scale == 0:
            guard = self._guard(core)
            self.guards[core] = guard._replace(excluded=guard.excluded | {-shift // scale})

    def _solve(self, zero: Polynomial) -> None:
        """Use a polynomial that is known to be 0 to write one atom in terms of the others."""
        solutions = []
        for monomial, sign in zero:
            if len(monomial) == 1 and abs(sign) == 1:
                value = subtract(atom(monomial[0]), multiply(zero, constant(sign)))
                is_given = self.atoms[monomial[0]].kind == "given"
                if value.is_constant or (is_given and not self._reads(value, monomial[0])):
                    solutions.append((monomial[0], value))
        if solutions:
            # A sum is plainly positive, so "total = past + new" beats "past = total - new".
            number, value = min(solutions, key=lambda each: sum(c < 0 for _, c in each[1]))
            self._solved[number] = value
            self._simplified.clear()

    def _reads(self, polynomial: Polynomial, number: int) -> bool:
        inner = (
            operand
            for other in polynomial.atoms
            for operand in self.atoms[other].operands
            if isinstance(operand, Polynomial)
        )
        return number in polynomial.atoms or any(self._reads(each, number) for each in inner)
