"""Turns the families' declarations into a list of named cases."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from random import Random

import numpy as np

from ..framework import DType
from ..framework.errors import InputError
from . import families
from .case import Case, make_case
from .declare import EDGES, LARGE_RECIPES, RECIPES, LargeRecipe
from .draw import Data
from .example import Example, quietly
from .large import LargeExample, large_examples

#: Cases for each op and recipe in the default run.
EXAMPLES = 16
_EXAMPLES_PER_LARGE = 4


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


def op_names(patterns: Sequence[str] = (), *, besides: Sequence[str] = ()) -> list[str]:
    """The ops with cases whose names match any of `patterns`, in any letter case; else all."""
    load_families()
    names = sorted({each.op.__name__ for each in RECIPES} | {op.__name__ for op, _ in EDGES})
    names += besides
    chosen = set()
    for pattern in patterns or ["*"]:
        matches = [name for name in names if fnmatchcase(name.lower(), pattern.lower())]
        if not matches:
            raise InputError(f"no op matches {pattern!r}", hint=f"There are: {', '.join(names)}.")
        chosen.update(matches)
    return sorted(chosen)


def entries(op: str, seed: int = 0, examples: int = EXAMPLES) -> Iterator[Entry]:
    """The fixed cases of `op`, then the drawn ones, and then the large ones."""
    load_families()
    for function in (function for each, function in EDGES if each.__name__ == op):
        with np.errstate(all="ignore"):
            claims = function(Data(DType.float32))
        for name, claim in claims.items():
            yield Entry(f"{op}/{name}", quietly(make_case(claim)))
    for recipe in (each for each in RECIPES if each.op.__name__ == op):
        for index in range(int(np.ceil(examples * recipe.share))):
            example = Example(recipe, seed, index)
            yield Entry(f"{op}/{recipe.name}/{index}", quietly(example.make), example.shrink)
    for large in _large(op, seed, examples):
        yield Entry(large.name, quietly(large.make), large.shrink)


def _large(op: str, seed: int, examples: int) -> list[LargeExample]:
    """All large cases of `op`; or, in a run that is smaller than the default, a sample."""
    if examples < _EXAMPLES_PER_LARGE:
        return []
    recipes = [each for each in LARGE_RECIPES if each.op.__name__ == op]
    if not any(each.is_stretched for each in recipes):
        small = [each for each in RECIPES if each.op.__name__ == op][:1]
        recipes += [LargeRecipe(each.op, "sized", each.draw, each.dtypes) for each in small]
    effort = max(examples / EXAMPLES, 1)
    found = [example for each in recipes for example in large_examples(each, seed, effort)]
    if examples >= EXAMPLES:
        return found
    Random(f"{seed}/{op}").shuffle(found)
    return found[: examples // _EXAMPLES_PER_LARGE]
