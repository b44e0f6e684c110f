"""Shapes in which a size is a range, such as 1x3x256-768/32x320, to draw from for each call."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ..framework.errors import InputError

_RANGE = re.compile(r"\s*(\d{1,9})-(\d{1,9})(?:/(\d{1,9}))?\s*")  # low-high/step


def has_ranges(arguments: Sequence[str]) -> bool:
    return any(_RANGE.fullmatch(size) for argument in arguments for size in _split(argument)[1])


def varied_shapes(arguments: Sequence[str]) -> Iterator[list[str]]:
    """The --shape arguments of one call after another, with a number for each range.

    Ranges that are written alike on the same axis get one number, as token ids and their mask need.
    """
    rng = np.random.default_rng(0)
    while True:
        drawn: dict[tuple[int, str], str] = {}
        shapes = []
        for name, sizes in map(_split, arguments):
            numbers = (
                drawn.setdefault((i, text), _draw(text, rng)) for i, text in enumerate(sizes)
            )
            shapes.append(name + "x".join(numbers))
        yield shapes


def _split(argument: str) -> tuple[str, list[str]]:
    name, equals, shape = argument.rpartition("=")
    return name + equals, re.split("[xX,]", shape)


def _draw(size: str, rng: np.random.Generator) -> str:
    if not (found := _RANGE.fullmatch(size)):
        return size
    low, high, step = map(int, found.groups("1"))
    if low > high or step == 0:
        raise InputError(
            f"the range {size!r} has no sizes", hint="Write it as LOW-HIGH or LOW-HIGH/STEP."
        )
    return str(low + step * rng.integers((high - low) // step + 1))
