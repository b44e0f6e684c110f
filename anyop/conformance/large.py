"""Plans and draws the large cases of an op.

Their shapes and attributes are the same for every seed, so that what a run covers is not left to
luck. The seed decides their values.

Kernels change path at certain lengths. Each dimension gets an aligned and a ragged length beyond
the highest of them, and some lengths at the lower ones; `--examples 64` takes all. A recipe's
`most=` stops a dimension sooner, usually because the op's definition takes a step in Python for
each tap, operand or region. With fewer examples than the default, an op gets a seeded sample.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from random import Random

import numpy as np

from ..framework import DType
from ..framework.errors import DTypeError, InputError, InvalidAttributeError, ShapeError
from .case import MEMORIES, Case, make_case
from .declare import LargeRecipe
from .draw import Style
from .sizes import LONGEST, Sized, Stretch, ladder

_ATTEMPTS = 100  # at a draw that the op accepts
_BETWEEN_PER_EFFORT = 5  # so that four times the default effort takes every length
#: What the cases for each dtype take in turn; the second if no other case has lengths between.
_TILE_LENGTHS = (37, 64, 13, 32, 75, 8)
_MIDDLE_LENGTHS = (269, 64, 37, 512, 75, 1051, 256, 32, 541, 1024, 13, 4096, 8)
_STYLES: tuple[Style, ...] = ("normal", "whole", "normal", "special")


@dataclass(frozen=True)
class LargeExample:
    """One large case. `turn` numbers those of its recipe."""

    recipe: LargeRecipe
    seed: int
    title: str
    dtype: DType
    stretch: Stretch
    turn: int = 0
    style: Style = "normal"

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.recipe.op.__name__, self.recipe.name, self.title)))

    def make(self) -> Case:
        return self._first_valid()[1]()

    def dimensions(self) -> dict[str, int]:
        return self._first_valid()[0].dimensions

    def shrink(self, fails: Callable[[Case], bool], seconds: float) -> None:
        """Offer the same dimension at each shorter length, until one fails."""
        for length in ladder(max(self.stretch.length, 8))[:-2]:
            shorter = replace(self, stretch=self.stretch._replace(length=length))
            with np.errstate(all="ignore"):
                case = shorter.make()
            if fails(case):
                return

    @np.errstate(all="ignore")
    def _first_valid(self) -> tuple[Sized, Callable[[], Case]]:
        choices = Random(self.name)
        is_plain = not self.recipe.is_stretched  # with constant weights, as in a network
        for attempt in range(_ATTEMPTS):
            turn = self.turn if attempt < _ATTEMPTS // 4 else None  # those options may not fit
            draw = Sized(choices, self.dtype, self.style, turn, self.stretch, self.recipe.elements)
            draw.rng = np.random.default_rng(Random(f"{self.seed}/{self.name}").getrandbits(64))
            try:
                make = make_case(
                    self.recipe.draw(draw),
                    (lambda: False) if is_plain else partial(draw.one_in, 3),
                    is_symbolic=not is_plain and draw.one_in(6),
                    memory="plain" if is_plain else draw.choice(MEMORIES),
                    runs_again=not is_plain and not self.stretch.is_longest,
                )
            except (InvalidAttributeError, ShapeError, DTypeError):
                continue
            if self.stretch.dimension in ("", *draw.dimensions):
                return draw, make
        raise InputError(f"the op refused each of {_ATTEMPTS} draws").at(self.name)


def large_examples(recipe: LargeRecipe, seed: int, effort: float) -> Iterator[LargeExample]:
    """The cases of `recipe`. `effort` scales the number of lengths that each dimension takes.

    Each dimension takes the two longest lengths of its ladder, which cross all of its thresholds,
    and some of those between. Each dtype has a case whose dimensions all fill a tile.
    """
    first, *others = recipe.dtypes
    unstretched = LargeExample(recipe, seed, "", first, Stretch())
    dimensions = unstretched.dimensions() if recipe.is_stretched else {}
    if not dimensions:
        yield unstretched
        return
    ladders = {name: ladder(most) for name, most in dimensions.items()}

    def stretched(stretch: Stretch, dtype: DType, turn: int, style: Style) -> LargeExample:
        title = f"{stretch.dimension}={stretch.length}"
        return LargeExample(recipe, seed, title, dtype, stretch, turn, style)

    count = math.ceil(recipe.between * effort + _BETWEEN_PER_EFFORT * (effort - 1))
    for i, (name, (*lower, ragged, aligned)) in enumerate(ladders.items()):
        other = others[i % len(others)] if others else first
        yield stretched(Stretch(name, ragged, is_longest=True), first, i, "normal")
        yield stretched(Stretch(name, aligned, is_longest=True), other, i + 1, "normal")
        # The small drawn cases and those for each dtype have the shortest lengths already.
        shuffled = Random(f"{unstretched.name}/{name}").sample(lower, len(lower))
        for k, length in enumerate(sorted(shuffled, key=lambda each: each <= 64)[:count]):
            dtype = other if k % 3 == 2 else first
            yield stretched(Stretch(name, length), dtype, i + k, _STYLES[(i + k) % len(_STYLES)])
    lengths = _TILE_LENGTHS if recipe.between else _MIDDLE_LENGTHS
    for i, dtype in enumerate(dict.fromkeys(recipe.dtypes)):
        name = list(ladders)[i % len(ladders)]
        choices = lengths if dimensions[name] == LONGEST else _TILE_LENGTHS
        stretch = Stretch(name, min(choices[i % len(choices)], ladders[name][-1]), fills_tile=True)
        yield LargeExample(recipe, seed, dtype.name, dtype, stretch, i)
