"""Turns the families' declarations into cases, and shrinks a case that fails."""

from __future__ import annotations

import pkgutil
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, reject, settings, strategies
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.errors import Flaky

from ..framework import DType
from ..framework.errors import DTypeError, InputError, InvalidAttributeError, ShapeError
from . import families
from .case import MEMORIES, Case, make_case
from .declare import EDGES, RECIPES, Recipe
from .draw import Data, Draw, Style

#: Cases for each op and recipe in the default run.
EXAMPLES = 16

_STYLES: tuple[Style, ...] = ("normal", "special", "whole", "normal", "special")
_ATTEMPTS = 100  # at a draw that the op accepts
_ENTROPY = 2048  # bytes, of which a choice takes one or two


@dataclass(frozen=True)
class Entry:
    """A case by name, such as "Conv/small/3". Only the seed and the name decide what it is."""

    name: str
    make: Callable[[], Case]
    #: Offers a predicate ever simpler cases for which it may hold, for at most some seconds.
    shrink: Callable[[Callable[[Case], bool], float], None] | None = None


@cache
def load_families() -> None:
    for module in pkgutil.iter_modules(families.__path__):
        import_module(f"{families.__name__}.{module.name}")


def op_names(patterns: Sequence[str] = ()) -> list[str]:
    """The ops with cases whose names match any of `patterns`, in any letter case; else all."""
    load_families()
    names = sorted({each.op.__name__ for each in RECIPES} | {op.__name__ for op, _ in EDGES})
    chosen = set()
    for pattern in patterns or ["*"]:
        matches = [name for name in names if fnmatchcase(name.lower(), pattern.lower())]
        if not matches:
            raise InputError(f"no op matches {pattern!r}", hint=f"There are: {', '.join(names)}.")
        chosen.update(matches)
    return sorted(chosen)


def entries(op: str, seed: int = 0, examples: int = EXAMPLES) -> Iterator[Entry]:
    """The fixed cases of `op`, and then the drawn ones."""
    load_families()
    for function in (function for each, function in EDGES if each.__name__ == op):
        with np.errstate(all="ignore"):
            claims = function(Data(DType.float32))
        for name, claim in claims.items():
            yield Entry(f"{op}/{name}", _quietly(make_case(claim)))
    for recipe in (each for each in RECIPES if each.op.__name__ == op):
        for index in range(int(np.ceil(examples * recipe.share))):
            example = _Example(recipe, seed, index)
            yield Entry(f"{op}/{recipe.name}/{index}", _quietly(example.make), example.shrink)


def _quietly(function: Callable[[], Case]) -> Callable[[], Case]:
    return np.errstate(all="ignore")(function)


class _Fails(Exception):
    """Tells Hypothesis that a case is one to shrink."""


@dataclass(frozen=True)
class _Example:
    """One drawn case.

    Hypothesis decodes it from seeded bytes. Its own search starts with the simplest cases and
    then repeats parts of earlier ones, which a run of a few dozen cannot afford.
    """

    recipe: Recipe
    seed: int
    index: int
    takes_turns: bool = True

    def make(self) -> Case:
        return self._first_valid()[2]()

    def shrink(self, fails: Callable[[Case], bool], seconds: float) -> None:
        example, entropy, _ = self._first_valid()
        deadline = time.monotonic() + seconds

        def visit(make: Callable[[], Case]) -> None:
            if time.monotonic() < deadline and fails(_quietly(make)()):
                raise _Fails

        test = example._test(visit)
        # The first call puts the failure in the database, from which the second shrinks it.
        for run in (partial(test.hypothesis.fuzz_one_input, entropy), test):
            with suppress(_Fails, Flaky):
                run()

    def _first_valid(self) -> tuple[_Example, bytes, Callable[[], Case]]:
        source = random.Random(f"{self.seed}/{self._label}/{self.index}")
        drawn: list[Callable[[], Case]] = []
        decode = self._test(drawn.append).hypothesis.fuzz_one_input
        for _ in range(_ATTEMPTS):
            decode(entropy := source.randbytes(_ENTROPY))
            if drawn:
                return self, entropy, drawn[0]
        if self.takes_turns:  # the options whose turn it is do not go together
            return replace(self, takes_turns=False)._first_valid()
        raise InputError(f"the op refused each of {_ATTEMPTS} draws").at(self._label)

    @property
    def _label(self) -> str:
        return f"{self.recipe.op.__name__}/{self.recipe.name}"

    def _dtype(self) -> DType:
        """Each dtype in turn, and the first as often as the number of cases has room for."""
        first, *others = self.recipe.dtypes
        period = 2 if len(others) < 8 else 3 if self.recipe.share > 1 else len(others) + 1
        if not others or self.index % period == 0:
            return first
        start = random.Random(f"{self.seed}/{self._label}").randrange(len(others))
        return others[(start + self.index - self.index // period) % len(others)]

    def _test(self, visit: Callable[[Callable[[], Case]], None]) -> Any:
        @settings(
            database=InMemoryExampleDatabase(),
            derandomize=False,
            deadline=None,
            phases=(Phase.reuse, Phase.shrink),
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        @given(strategies.composite(lambda source: self._draw(source))())
        def test(make: Callable[[], Case]) -> None:
            visit(make)

        return test

    def _draw(self, source: strategies.DrawFn) -> Callable[[], Case]:
        turn = self.index if self.takes_turns else None
        draw = Draw(source, self._dtype(), _STYLES[self.index % len(_STYLES)], turn)
        try:
            with np.errstate(all="ignore"):
                claim = self.recipe.draw(draw)
            return make_case(
                claim,
                partial(draw.one_in, 3),
                is_symbolic=draw.one_in(6),
                memory=draw.choice(MEMORIES),
            )
        except (InvalidAttributeError, ShapeError, DTypeError):
            reject()
