"""Lengths that stand for every size at once, so that one plan serves them all.

A plan is made by running ordinary code, such as type rules, on one example of the input sizes. Each
free length is a `Length`, which acts as its example does. Arithmetic on it builds an expression,
and a comparison records a *guard*: a condition under which the code would take the same path again.
The plan then holds for all sizes that pass its guards.

Code that needs the very number, as `range(n)` does, *pins* the length: the guard is `n == example`.
That is always right, but takes a plan for each value. The functions here avoid guards, and work
on plain integers too.
"""

from typing import TYPE_CHECKING

from ..lazy import on_first_use

if TYPE_CHECKING:
    from .expressions import Call, Expression
    from .length import (
        Length,
        at_most,
        ceil_div,
        computed,
        example,
        expression,
        fixed,
        growth,
        larger,
        round_up,
        size_class,
        smaller,
        surely_at_most,
        surely_equal,
    )
    from .scope import Scope
else:
    __getattr__ = on_first_use(
        __name__,
        {
            ".expressions": "Call Expression",
            ".length": "Length at_most ceil_div computed example expression fixed growth larger "
            "round_up size_class smaller surely_at_most surely_equal",
            ".scope": "Scope",
        },
    )

__all__ = [
    "Call",
    "Expression",
    "Length",
    "Scope",
    "at_most",
    "ceil_div",
    "computed",
    "example",
    "expression",
    "fixed",
    "growth",
    "larger",
    "round_up",
    "size_class",
    "smaller",
    "surely_at_most",
    "surely_equal",
]
