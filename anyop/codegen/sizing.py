"""Generates the function that checks a plan's guards and evaluates its expressions.

It is straight-line Python with one line for each distinct expression, such as

    v0 = given[0][1]
    if not 2 <= v0 <= 512: return None
    v1 = 384*v0

Only integers and names that are made here go into the source: nothing from a model.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..framework.lengths.expressions import Call, Expression, Guard
from ..framework.lengths.polynomials import Polynomial
from .plan import Plan

if TYPE_CHECKING:
    from .given import Given

_TEMPLATES = {
    "given": "given[{0}][{1}]",
    "//": "{0} // {1}",
    "min": "{0} if {0} < {1} else {1}",
    "max": "{0} if {0} > {1} else {1}",
    "call": "int({0})",
}


def sizing_function(plan: Plan, wanted: Expression) -> Callable[[Given], Any]:
    """A function that gives the value of `wanted`, or None for sizes that fail a guard."""
    source = _Source(plan)
    source.lines.append(f"if tuple(map(len, given)) != {plan.given_lengths}: return None")
    for guard in plan.guards:
        source.check(guard)
    result = source.of(wanted)
    body = "\n    ".join([*source.lines, f"return {result}"])
    exec(compile(f"def sizing(given):\n    {body}", "<sizing>", "exec"), source.objects)
    function: Callable[[Given], Any] = source.objects.pop("sizing")  # leaves no reference cycle
    return function


class _Source:
    def __init__(self, plan: Plan) -> None:
        self.lines: list[str] = []
        self.objects: dict[str, Any] = {}  # the function's globals
        self._atoms = plan.atoms
        self._names: dict[str, str] = {}  # of the variable that holds each right-hand side
        self._spelt: dict[Polynomial, str] = {}
        self._spelt_atoms: dict[int, str] = {}

    def check(self, guard: Guard) -> None:
        value, (low, high) = self.of(guard.polynomial), guard.interval
        failures = [f"{value} == {int(number)}" for number in sorted(guard.excluded)]
        failures += [f"{value} < {int(low)}"] if low > -math.inf else []
        failures += [f"{value} > {int(high)}"] if high < math.inf else []
        self.lines.append(f"if {' or '.join(failures)}: return None")

    def of(self, thing: Expression) -> str:
        """Python for the value of `thing`, after any lines that it needs."""
        if type(thing) is int:
            return str(thing)
        if type(thing) is Polynomial:
            if thing not in self._spelt:
                self._spelt[thing] = self._variable(" + ".join(map(self._product, thing)) or "0")
            return self._spelt[thing]
        if type(thing) is tuple:
            return f"({''.join(f'{self.of(each)}, ' for each in thing)})"
        if type(thing) is Call:
            keywords = f", **dict({self.of(thing.keywords)})" if thing.keywords else ""
            return self._variable(
                f"{self.of(thing.function)}(*{self.of(thing.arguments)}{keywords})"
            )
        name = f"object{id(thing)}"
        self.objects[name] = thing
        return name

    def _product(self, term: tuple[tuple[int, ...], int]) -> str:
        monomial, coefficient = term
        factors = list(map(self._atom, monomial))
        return "*".join(factors if factors and coefficient == 1 else [str(coefficient), *factors])

    def _atom(self, number: int) -> str:
        """Without recursion, since each offset in the arena may build on the one before it."""
        pending = [number]
        while pending:
            kind, operands = self._atoms[pending[-1]]
            inner = (n for each in operands if type(each) is Polynomial for n in each.atoms)
            if unspelt := [n for n in inner if n not in self._spelt_atoms]:
                pending.append(unspelt[0])
            elif (ready := pending.pop()) not in self._spelt_atoms:
                value = _TEMPLATES[kind].format(*map(self.of, operands))
                self._spelt_atoms[ready] = self._variable(value)
        return self._spelt_atoms[number]

    def _variable(self, value: str) -> str:
        if value.isidentifier():
            return value
        if value not in self._names:
            self._names[value] = f"v{len(self._names)}"
            self.lines.append(f"{self._names[value]} = {value}")
        return self._names[value]
