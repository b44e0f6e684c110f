"""Cases of real size: one dimension at a time is long, and the others stay small.

A recipe names its dimensions by asking a `Sized` draw for their lengths. It is run once to learn
them, and then once for each `Stretch`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import NamedTuple, TypeVar

import numpy as np

from ..framework import DType, Kind
from .draw import Draw, Shape, Style

T = TypeVar("T")

#: Lengths at which kernels change path, each with a length just past it that fills no vector.
_RAGGED = {8: 13, 32: 37, 64: 75, 256: 269, 512: 541, 1024: 1051, 4096: 4133, 65536: 65579}
THRESHOLDS = tuple(_RAGGED)
LONGEST = THRESHOLDS[-1]

_FILLERS = (1, 2, 3, 5, 7, 9, 13, 17, 19)


def ladder(most: int) -> list[int]:
    """An aligned and a ragged length for each threshold up to `most`, in ascending order.

    The last two both exceed their threshold, so that what starts only beyond it meets both.
    """
    *lower, top = (each for each in THRESHOLDS if each <= most)
    aligned = top + max(min(top, 64), top // 64)
    return [*(n for each in lower for n in (each, _RAGGED[each])), _RAGGED[top], aligned]


def judged_places(length: int) -> np.ndarray:
    """The places along an axis that a slow oracle computes.

    They are all of a short axis, and of a long one both ends, each threshold's neighbours and
    some that are evenly spread.
    """
    if length <= 160:
        return np.arange(length)
    near = np.add.outer([*THRESHOLDS, 2**15], [-1, 0, 1]).ravel()
    ends = [*range(8), *range(length - 24, length)]
    spread = np.linspace(0, length - 1, 31).astype(int)
    return np.unique(np.concatenate([ends, near[near < length], spread]))


class Stretch(NamedTuple):
    """Which dimension of a recipe is long, and how long."""

    dimension: str = ""
    length: int = 1
    is_longest: bool = False  # at the top of the dimension's ladder
    fills_tile: bool = False  # the other dimensions are as long as they may be


class Sized(Draw):
    """A `Draw` in which no axis is empty and one dimension has the length of `stretch`.

    The other dimensions share what that leaves of `elements`. The longest cases leave out no
    operand and broadcast none, so that the long axis is one of every operand that can have it.
    """

    def __init__(
        self,
        choices: Random,
        dtype: DType,
        style: Style,
        turn: int | None,
        stretch: Stretch,
        elements: int,
    ) -> None:
        super().__init__(lambda most: choices.randint(0, most), dtype, style, turn)
        self.stretch = stretch
        #: The dimensions that the recipe has asked for, each with its highest threshold.
        self.dimensions: dict[str, int] = {}
        self._room = max(elements / stretch.length, 2)
        self._unnamed = Counter[str]()

    def long(self, dimension: str, most: int = LONGEST) -> int | None:
        """The length of `dimension` if it is the long one. It crosses thresholds up to `most`."""
        self.dimensions[dimension] = most
        return self.stretch.length if dimension == self.stretch.dimension else None

    def few(self, *options: int) -> int:
        """One of `options` for a dimension that is not long; the least if none has room."""
        fitting = [each for each in options if each <= self._room] or [min(options)]
        length = max(fitting) if self.stretch.fills_tile else self.choice(fitting)
        self._room /= length
        return length

    def fillers(self, count: int) -> list[int]:
        """Ragged lengths for dimensions that are not long, which share the room evenly."""
        lengths: list[int] = []
        for left in range(count, 0, -1):
            fitting = [each for each in _FILLERS if each**left <= self._room] or [1]
            length = self.few(*fitting[-2 if fitting[-1] > 3 else -1 :])
            lengths.insert(self.integer(0, len(lengths)), length)
        return lengths

    def sizes(self, *dimensions: str, most: int = LONGEST) -> list[int]:
        """The lengths of some dimensions, any of which may be the long one."""
        lengths = [self.long(name, most) for name in dimensions]
        fillers = self.fillers(lengths.count(None))
        return [length or fillers.pop() for length in lengths]

    def length(self, *, empty: bool = True) -> int:
        return self.long(self._numbered("length")) or self.few(2, 3, 9, 17, 1)

    def shape(self, min_rank: int = 0, max_rank: int = 4, *, empty: bool = True) -> tuple[int, ...]:
        """Its dimensions are its last axis, its first, and one between them."""
        names = [self._numbered(name) for name in ("last", "first", "middle")[:max_rank]]
        is_long = [bool(self.long(name)) for name in names]
        least = max(min_rank, is_long.index(True) + 1 if any(is_long) else min(max_rank, 1))
        if self.stretch.is_longest and any(is_long):
            # In rank 3 the middle axis is both the second and the last but one.
            rank = min(max(least, 4 if is_long[0] and self.stretch.length % 8 else 3), max_rank)
        elif max_rank >= 4 and self.one_in(6):
            rank = self.integer(5, 6)
        else:
            rank = self.integer(max(least, min(2 * self.stretch.fills_tile, max_rank)), max_rank)
        if not any(is_long):
            return tuple(self.fillers(rank))
        shape = self.fillers(rank - 1)
        places = (rank - 1, 0, self.integer(1, max(rank - 2, 1)))
        shape.insert(places[is_long.index(True)], self.stretch.length)
        return tuple(shape)

    def shape_and_axis(self, *, along: int | None = None, most: int = LONGEST) -> tuple[Shape, int]:
        """A shape for an op that works along one axis, whose length `along` may fix.

        Kernels differ by whether that axis is the last, so its dimensions are the length of a
        "row" and of a "column", and the number of "rows" and of "columns".
        """
        row, column = self.long("row", most), self.long("column", most)
        rows, columns = self.long("rows"), self.long("columns")
        is_last = bool(row or rows) or (not (column or columns) and self.one_in(2))
        length = along or row or column or self.few(3, 9, 17, 19)
        others = rows or columns or self.few(2, 5, 17, 19)
        outer = [] if self.stretch.is_longest else self.fillers(self.integer(0, 2))
        shape = (*outer, others, length) if is_last else (*outer, length, others)
        return shape, (-1 if is_last else -2) + len(shape) * self.one_in(2)

    def stretchable(self, shape: Shape) -> tuple[int, ...]:
        return tuple(shape) if self.stretch.is_longest else super().stretchable(shape)

    def maybe(self, value: T) -> T | None:
        return value if self.stretch.is_longest else super().maybe(value)

    def indices(self, shape: Shape, size: int, dtype: DType = DType.int64) -> np.ndarray:
        """Indices into an axis of `size`, among them those that need the most bits."""
        indices = self.uniform(shape, -size, size - 1, dtype)
        widest = [size // 2, -size, size - 1][-indices.size :]
        indices.reshape(-1)[-len(widest) :] = widest
        return indices

    def peaked(self, shape: Shape, axis: int) -> np.ndarray:
        """Values in which every other line along `axis` ends with its least and its largest.

        A kernel that misses the end of a long line would otherwise still find its extremes.
        """
        x = self.terms(shape)
        lines = np.moveaxis(x, axis, -1)
        numbers = np.arange(lines[..., 0].size).reshape(lines.shape[:-1])
        if self.dtype.kind is Kind.BOOL:
            lines[...] = (numbers % 2 == 1)[..., None]
            lines[..., -1] ^= numbers % 4 < 2
            return x
        extremes: Sequence[float] = (-12, 12)
        if self.dtype.kind not in Kind.INEXACT:
            extremes = low, high = self.dtype.limits
            np.clip(x, low + 1, high - 1, out=x)
        lines[numbers % 2 == 0, -2:] = np.array(extremes, x.dtype)
        return x

    def _numbered(self, name: str) -> str:
        """`name` the first time, then `name2`, and so on."""
        self._unnamed[name] += 1
        return name if self._unnamed[name] == 1 else f"{name}{self._unnamed[name]}"
