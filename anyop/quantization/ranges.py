"""Chooses the range of real numbers that an activation's 256 codes cover.

A wide range has coarse steps, and a narrow one clips. Both errors can be read from a histogram.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_BINS = 2048
_STEPS = 255
#: Clipping costs more than its square on the samples says. It always errs in one direction, where
#: rounding errors cancel in the next sum, and other inputs will reach further than the samples.
_CLIPPING_WEIGHT = 16
LEAST_SCALE = 2.0**-60  # so that the product of two scales is a normal float32


class Grid(NamedTuple):
    """A uint8 code stands for (code - zero_point) * scale."""

    scale: np.float32
    zero_point: np.uint8

    @staticmethod
    def covering(low: float, high: float) -> Grid:
        """`low` <= 0 <= `high`. A tensor that was always zero gets the range from 0 to 1."""
        scale = max((high - low or 1) / _STEPS, LEAST_SCALE)
        return Grid(np.float32(scale), np.uint8(round(-low / scale)))

    def saturates_within(self, low: float, high: float) -> bool:
        """Whether clipping to these bounds first would change no code."""
        first, last = np.rint(np.array([low, high], np.float32) / self.scale) + self.zero_point
        return bool(first <= 0 and last >= _STEPS)


class Histogram:
    """Counts values between known ends. Zero always has a code of its own, so is not counted."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = min(low, 0.0), max(high, 0.0)
        self.points = np.linspace(self.low, self.high, _BINS)
        self.counts = np.zeros(_BINS)

    def add(self, x: np.ndarray) -> None:
        width = np.float32((self.high - self.low) / (_BINS - 1))
        if width < LEAST_SCALE:
            return
        start = np.float32(0.5 - self.low / width)
        bins = (x.ravel("K") / width + start).astype(np.intp)
        self.counts += np.bincount(bins.clip(0, _BINS - 1, out=bins), minlength=_BINS)
        self.counts[min(int(start), _BINS - 1)] -= x.size - np.count_nonzero(x)


class Use(NamedTuple):
    """A tensor as one reader sees it."""

    histogram: Histogram
    #: What the reader makes of each of the histogram's points. A hard-swish gives 0 for all below
    #: -3, for example, so clipping there costs nothing.
    effect: np.ndarray


def best_grid(uses: Sequence[Use]) -> Grid:
    """The grid with the least squared error over all `uses`."""
    least, most = min(use.histogram.low for use in uses), max(use.histogram.high for use in uses)
    if most - least < LEAST_SCALE * _BINS:
        return Grid.covering(least, most)
    # From wide to narrow, so that the widest wins a tie.
    shares = np.geomspace(1, 1 / 256, 192)
    lows, highs = least * shares, most * shares
    steps = (highs - lows[:, None]) / _STEPS
    errors = np.zeros_like(steps)
    for histogram, effect in uses:
        if not histogram.counts.any():
            continue
        points, counts = histogram.points, histogram.counts
        below = _clipping(-points[::-1], counts[::-1], effect[::-1], -lows)
        above = _clipping(points, counts, effect, highs)
        # Rounding errors are uniform within a step, and the reader scales them by its slope.
        rounding = steps**2 / 12 * (counts @ np.gradient(effect, points) ** 2)
        errors += rounding + _CLIPPING_WEIGHT * (below[:, None] + above)
    i, j = np.unravel_index(errors.argmin(), errors.shape)
    return Grid.covering(lows[i], highs[j])


def _clipping(
    points: np.ndarray, counts: np.ndarray, effect: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """The squared error of clipping from above, for each of `bounds`."""
    moved = effect - np.interp(bounds, points, effect)[:, None]
    return np.asarray(np.where(points > bounds[:, None], moved**2, 0) @ counts)
