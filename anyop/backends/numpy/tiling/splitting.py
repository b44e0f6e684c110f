"""Finds the int8 weights that could overflow an int16 sum, and moves them to SplitGemm's extras."""

from __future__ import annotations

import numpy as np

from ....codegen.views import View
from ..emitter import Arguments
from ..kernels.multiplying import SplitQuads

_LARGEST_SAFE_SUM = 128  # of weights of one sign: 255 times it fits int16
_SAMPLE = 1 << 16  # weights, from which the share of extras is estimated


def _could_overflow(*weights: np.ndarray) -> np.ndarray:
    """Whether the sum of their products with uint8 codes could leave int16."""
    positive = sum(np.maximum(each, 0, dtype=np.int16) for each in weights)
    negative = sum(np.minimum(each, 0, dtype=np.int16) for each in weights)
    return np.asarray(np.maximum(positive, -negative) > _LARGEST_SAFE_SUM)


def share_of_extras(weights: View, arithmetic: SplitQuads, lanes: int) -> float:
    """About how many extra vectors `split` will make of these weights, for each vector of them."""
    terms = 2 * arithmetic.words_per_step  # of an int16 sum

    def share_of_sums() -> float:
        some = weights.constant[..., :: weights.size // _SAMPLE + 1]
        depths = np.moveaxis(some, -1, 0).ravel()
        sums = depths[: depths.size - depths.size % terms].reshape(-1, terms)
        return float(np.mean(_could_overflow(*sums.T))) if sums.size else 0.0

    share: float = weights.derive(("overflowing sums", terms), share_of_sums)
    return (1 - (1 - share) ** (2 * lanes)) / arithmetic.words_per_step


def split(panels: View, arithmetic: SplitQuads, run_words: int, lanes: int) -> Arguments:
    """Makes packed bytes safe for SplitGemm, in place, and gives the arguments for its extras."""

    def make() -> Arguments:
        _, _, depth, width = panels.shape
        by_line = panels.constant.view(np.int8).reshape(-1, depth, width // lanes, 2 * lanes, 2)
        pairs = by_line.swapaxes(1, 2)  # [panel, vector, line, int16 lane, term]
        moved = [_take_second_weights(pairs)]
        if arithmetic.words_per_step == 2:
            moved.append(_take_second_pairs(pairs))
        numbers, extras = map(np.concatenate, zip(*moved, strict=True))
        order = np.argsort(numbers)
        bounds = np.searchsorted(numbers[order], np.arange(0, panels.size // lanes + 1, depth))
        run, word = np.divmod(numbers[order] % depth, run_words)
        return {
            "extra.bounds": View.of(bounds.astype(np.int64)),
            "extra.places": View.of(np.stack([run, word * 4], axis=1).astype(np.int32)),
            "extra.weights": View.of(extras[order].reshape(-1).view(np.int32)),
            "panel.words": depth * width,
        }

    arguments: Arguments = panels.derive("extras", make)
    return arguments


def _take_second_weights(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums = np.add(pairs[..., 0], pairs[..., 1], dtype=np.int16)
    is_unsafe = np.abs(sums) > _LARGEST_SAFE_SUM  # which takes two weights of one sign
    return _take(pairs, is_unsafe, terms=slice(1, 2))


def _take_second_pairs(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Out of each two lines. Every pair must already be safe by itself."""
    is_unsafe = np.zeros_like(pairs[..., 0], bool)
    is_unsafe[:, :, 1::2] = _could_overflow(
        *(pairs[:, :, line::2, :, term] for line in (0, 1) for term in (0, 1))
    )
    return _take(pairs, is_unsafe, terms=slice(0, 2))


def _take(pairs: np.ndarray, chosen: np.ndarray, terms: slice) -> tuple[np.ndarray, np.ndarray]:
    """Zeroes those `terms` of the `chosen` pairs. For each vector that this changes, it gives the
    number, counted in [panel, vector, line], and a vector of what was taken."""
    is_changed = np.count_nonzero(chosen, axis=-1) > 0
    vectors = pairs[is_changed]
    taken = np.zeros_like(vectors)
    taken[..., terms] = vectors[..., terms] * chosen[is_changed][..., None]
    pairs[is_changed] = vectors - taken
    return np.flatnonzero(is_changed), taken
