"""The arithmetic of Winograd's F(m, r): m outputs of a filter of r taps from m + r - 1 products.

Input and filter are read as polynomials, and evaluated at 0, at some pairs of points +p and -p, and
at infinity. The products of those values determine the outputs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from ..native.compiler import KernelFunction
from ..native.ir import Register
from .arithmetic import multiply_add


@dataclass(frozen=True)
class MinimalFilter:
    """With no pairs it is the plain product of one tap and one input, at the point 0."""

    pairs: tuple[float, ...]
    taps: int

    @property
    def inputs(self) -> int:
        """There are as many points, and so products."""
        return 2 * len(self.pairs) + 2 if self.pairs else 1

    @property
    def outputs(self) -> int:
        return self.inputs - self.taps + 1

    def first_tap(self, piece: Any, stride: Any) -> Any:
        """Where in a window a piece begins. These are numbers, or registers that hold them.

        Each run of `stride * taps` taps of the window is dealt out to `stride` pieces.
        """
        return piece // stride * stride * self.taps + piece % stride

    def count_pieces(self, window: int, stride: int) -> int:
        runs, rest = divmod(window, stride * self.taps)
        return runs * stride + min(rest, stride)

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

    @cached_property
    def amplification(self) -> float:
        """How many times a direct sum's rounding error the worst output has, on random data.

        Each product errs in proportion to the norms of its two transforms, and reaches output i
        multiplied by its point to the power i.
        """
        if not self.pairs:
            return 1.0
        inputs = [*map(self._vanishing_but_at, self._points), self._vanishing_but_at()]
        variances = np.sum(self.weights_matrix() ** 2, axis=1) * [each @ each for each in inputs]
        outputs = np.vstack(
            [np.vander(self._points, self.outputs, increasing=True), np.eye(self.outputs)[-1]]
        )
        return float(np.sqrt(np.max(variances @ outputs**2) / self.taps))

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


@dataclass(frozen=True)
class IntegerFilter(MinimalFilter):
    """One whose transforms are whole numbers, so that it is exact. Its outputs are `scale` times
    too large.

    The weight at infinity would outgrow int16, so a `deferred` part of its scale is left to the
    output transform.
    """

    scale: int
    deferred: int = 1

    def weights_matrix(self) -> np.ndarray:
        matrix = super().weights_matrix() * self.scale
        matrix[-1] /= self.deferred
        return np.asarray(matrix.round())

    def transform_output(self, products: Sequence[Register]) -> list[Register]:
        *finite, at_infinity = products
        return super().transform_output([*finite, _combination([self.deferred], [at_infinity])])


DIRECT = MinimalFilter((), taps=1)
F2 = MinimalFilter((1.0,), taps=3)
F4 = MinimalFilter((5 / 8, 3 / 2), taps=3)  # half the rounding error of the usual 1 and 2
INTEGER_F2 = IntegerFilter((1.0,), taps=3, scale=2)
INTEGER_F4 = IntegerFilter((1.0, 2.0), taps=3, scale=24, deferred=4)

#: For windows that lie along one axis. Along two, the amplifications would multiply.
ALONG_ONE_AXIS = (
    *(MinimalFilter(F2.pairs, taps) for taps in (2, 3)),
    *(MinimalFilter(F4.pairs, taps) for taps in (2, 3, 4, 5)),
    *(MinimalFilter((1 / 2, 1.0, 2.0), taps) for taps in (3, 4, 5, 6, 7)),
)


#: Loads one column of a tile, given its number.
_Column = Callable[[int], list[Register]]
_Transform = Callable[[Sequence[Register]], list[Register]]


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
    def scale(self) -> int:
        return math.prod(each.scale for each in self if isinstance(each, IntegerFilter))

    @property
    def lost_bits(self) -> int:
        """The top bits of an int32 sum that multiplying by `scale` shifts out."""
        return (self.scale & -self.scale).bit_length() - 1

    def unscaled(self, output: Register) -> Register:
        """An integer output over `scale`. Its odd factor has an inverse, even after wrapping."""
        inverse = pow(self.scale >> self.lost_bits, -1, 2**32)
        return _combination([inverse], [output]) >> self.lost_bits

    def transform_input(self, f: KernelFunction, column: _Column) -> Iterator[Register]:
        return self._along_both(f, self.down.transform_input, self.across.transform_input, column)

    def transform_output(self, f: KernelFunction, column: _Column) -> Iterator[Register]:
        return self._along_both(f, self.down.transform_output, self.across.transform_output, column)

    def _along_both(
        self, f: KernelFunction, down: _Transform, across: _Transform, column: _Column
    ) -> Iterator[Register]:
        numbers = range(self.across.inputs)
        columns = [list(map(f.pinned, down(column(x)))) for x in numbers]
        for row in zip(*columns, strict=True):
            yield from across(row)


def _combination(factors: Sequence[float] | np.ndarray, values: Sequence[Register]) -> Register:
    """A weighted sum, from the last term back: a last factor of 1 saves a multiplication."""
    *terms, (factor, total) = (pair for pair in zip(factors, values, strict=False) if pair[0])
    total = total if factor == 1 else total * float(factor)
    for factor, x in reversed(terms):
        if abs(factor) == 1:
            total = total + x if factor == 1 else total - x
        else:
            total = multiply_add(*x.f.alike(x, float(factor), total))
    return total
