"""Draws one case of a recipe from a seed, and shrinks it if it fails."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, reject, settings, strategies
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.errors import Flaky

from ..framework import DType
from ..framework.errors import DTypeError, InputError, InvalidAttributeError, ShapeError
from .case import MEMORIES, Case, make_case
from .declare import Recipe
from .draw import Draw, Style

_STYLES: tuple[Style, ...] = ("normal", "special", "whole", "normal", "special")
_FREE_EVERY = 7  # cases, so that each recipe has free sizes, in every style and dtype by turns
_ATTEMPTS = 100  # at a draw that the op accepts
_ENTROPY = 2048  # bytes, of which a choice takes one or two


def quietly(function: Callable[[], Case]) -> Callable[[], Case]:
    """Without NumPy's warnings, since cases overflow on purpose."""
    return np.errstate(all="ignore")(function)


@cache
def _up_to(most: int) -> strategies.SearchStrategy[int]:
    return strategies.integers(0, most)


class _Fails(Exception):
    """Tells Hypothesis that a case is one to shrink."""


@dataclass(frozen=True)
class Example:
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
            if time.monotonic() < deadline and fails(quietly(make)()):
                raise _Fails

        test = example._test(visit)
        # The first call puts the failure in the database, from which the second shrinks it.
        for run in (partial(test.hypothesis.fuzz_one_input, entropy), test):
            with suppress(_Fails, Flaky):
                run()

    def _first_valid(self) -> tuple[Example, bytes, Callable[[], Case]]:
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
        style = _STYLES[self.index % len(_STYLES)]
        draw = Draw(lambda most: source(_up_to(most)), self._dtype(), style, turn)
        try:
            with np.errstate(all="ignore"):
                claim = self.recipe.draw(draw)
            return make_case(
                claim,
                partial(draw.one_in, 3),
                is_symbolic=draw.one_in(24) or self.index % _FREE_EVERY == 0,
                memory=draw.choice(MEMORIES),
            )
        except (InvalidAttributeError, ShapeError, DTypeError):
            reject()
