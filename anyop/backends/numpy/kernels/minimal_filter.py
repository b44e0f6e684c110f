"""The arithmetic of Winograd's F(m, 3): m outputs of a 3-tap filter from m + 2 multiplications.

Input and filter are evaluated at 0, at some pairs of points +p and -p, and at infinity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from ..native.compiler import KernelFunction
from ..native.ir import Register


@dataclass(frozen=True)
class MinimalFilter:
    """With no pairs it is the plain product of one tap and one input, at the point 0."""

    pairs: tuple[float, ...]

    @property
    def taps(self) -> int:
        return 3 if self.pairs else 1

    @property
    def outputs(self) -> int:
        return 2 * len(self.pairs) or 1

    @property
    def inputs(self) -> int:
        return self.outputs + self.taps - 1

    @property
    def _points(self) -> list[float]:
        return [0.0, *(sign * p for p in self.pairs for sign in (1, -1))]

    def _vanishing_but_at(self, *spared: float) -> np.ndarray:
        """The monic polynomial whose roots are the finite points other than `spared`."""
        return polyfromroots([point for point in self._points if point not in spared])

    def weights_matrix(self) -> np.ndarray:
        """Takes the taps to their transform."""
        if not self.pairs:
            return np.ones((1, 1))
        finite = [
            p ** np.arange(self.taps) / np.prod([p - q for q in self._points if q != p])
            for p in self._points
        ]
        return np.array([*finite, np.eye(self.taps)[-1]])

    def transform_input(self, x: Sequence[Register]) -> list[Register]:
        if not self.pairs:
            return list(x)
        result = [_combination(self._vanishing_but_at(0), x)]
        for p in self.pairs:  # a pair shares all factors but one
            shared = self._vanishing_but_at(p, -p)
            low, high = _combination(shared, x), _combination(shared, x[1:])
            result += [_combination((sign * p, 1), (low, high)) for sign in (1, -1)]
        return [*result, _combination(self._vanishing_but_at(), x)]

    def transform_output(self, products: Sequence[Register]) -> list[Register]:
        if not self.pairs:
            return list(products)
        at_zero, *paired, at_infinity = products
        halves = list(zip(paired[::2], paired[1::2], strict=True))
        by_parity = [a + b for a, b in halves], [a - b for a, b in halves]
        result = []
        for power in range(self.outputs):
            ends = [at_zero] * (power == 0) + [at_infinity] * (power == self.outputs - 1)
            factors = [p**power for p in self.pairs] + [1] * len(ends)
            result.append(_combination(factors, [*by_parity[power % 2], *ends]))
        return result


DIRECT = MinimalFilter(())
F2 = MinimalFilter((1.0,))
F4 = MinimalFilter((5 / 8, 3 / 2))  # half the rounding error of the usual 1 and 2


#: Loads one column of a tile, given its number.
_Column = Callable[[int], list[Register]]


class SquareFilter(NamedTuple):
    """A filter down the columns of a tile, and one along its rows. Results go row by row."""

    down: MinimalFilter
    across: MinimalFilter

    @property
    def points(self) -> int:
        return self.down.inputs * self.across.inputs

    @property
    def outputs(self) -> int:
        return self.down.outputs * self.across.outputs

    @property
    def integer_shift(self) -> int:
        """F2 halves some weights. Doubled for each such axis they are whole, and so are exact."""
        return self.count(F2)

    def transform_input(self, f: KernelFunction, column: _Column) -> Iterator[Register]:
        return self._along_both(f, MinimalFilter.transform_input, column)

    def transform_output(self, f: KernelFunction, column: _Column) -> Iterator[Register]:
        return self._along_both(f, MinimalFilter.transform_output, column)

    def _along_both(
        self, f: KernelFunction, transform: Callable[..., list[Register]], column: _Column
    ) -> Iterator[Register]:
        numbers = range(self.across.inputs)
        columns = [list(map(f.pinned, transform(self.down, column(x)))) for x in numbers]
        for row in zip(*columns, strict=True):
            yield from transform(self.across, row)


def _combination(factors: Sequence[float] | np.ndarray, values: Sequence[Register]) -> Register:
    """A weighted sum, from the last term back: a last factor of 1 saves a multiplication."""
    *terms, (factor, total) = (pair for pair in zip(factors, values, strict=False) if pair[0])
    total = total if factor == 1 else total * float(factor)
    for factor, x in reversed(terms):
        if abs(factor) == 1:  # F2 has no others, and so serves integers too
            total = total + x if factor == 1 else total - x
        else:
            total = x.f.math("fmuladd", x, float(factor), total)
    return total
