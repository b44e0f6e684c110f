"""Rounds weights so that a layer's results move little, rather than the weights themselves.

A row w of a matrix that is rounded to q moves a result by (w - q) @ x. The mean square of that is
e @ H @ e, where e = w - q and H is the mean of outer(x, x) over the samples. With the Cholesky
factor H = L @ L.T it is the sum over k of

    (e[k] * L[k, k] + e[k + 1:] @ L[k + 1:, k]) ** 2

Going from the last column to the first, only e[k] is still open in term k. So column k is rounded
to the code nearest to w[k] + e[k + 1:] @ L[k + 1:, k] / L[k, k], which makes up for the errors
before it. This is Babai's nearest-plane method, and gives the same codes as GPTQ.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..framework.lengths import ceil_div
from .layers import Layer

#: Errors are fed back within spans of at most this many columns, which bounds time and memory.
_LONGEST_SPAN = 576
#: Added to the diagonal of H, as a share of its mean, since samples never show every direction.
_DAMPING = 0.02
_PATCHES_IN_ALL, _LEAST_PATCHES_OF_A_SAMPLE = 8192, 128
_COLUMNS_AT_ONCE = 48  # whose feedback from all earlier ones is one matrix product


class Moments:
    """The running sums of x and of outer(x, x), over the patches x that one weight multiplies."""

    def __init__(self, layer: Layer, samples: int) -> None:
        groups, _, channels, taps = layer.by_channel().shape
        self.depth = channels * taps
        self.spans = ceil_div(self.depth, _LONGEST_SPAN)
        self.span = ceil_div(self.depth, self.spans)
        self.count = 0
        self._sums = np.zeros((groups, self.depth))
        self._products = np.zeros((groups, self.spans, self.span, self.span), np.float32)
        self._limit = max(_PATCHES_IN_ALL // samples, _LEAST_PATCHES_OF_A_SAMPLE)
        self._rng = np.random.default_rng(0)

    def add(self, layer: Layer, x: np.ndarray) -> None:
        patches = layer.patches(x, self._limit, self._rng)
        self.count += patches.shape[1]
        self._sums += patches.sum(1)
        columns = self.in_spans(patches)
        with np.errstate(over="ignore", invalid="ignore"):
            self._products += columns @ columns.mT

    @property
    def is_usable(self) -> bool:
        return self.count > 0 and bool(np.isfinite(self._products).all())

    def mean_result(self, matrices: np.ndarray) -> np.ndarray:
        """The mean of each output channel, if `matrices` were the weight."""
        return np.asarray(np.matvec(matrices, self._sums / self.count).reshape(-1))

    def squares(self) -> np.ndarray:
        """The damped diagonal of H, as [groups, depth]: how much each column's error counts."""
        return self._damped_diagonal().reshape(len(self._sums), -1)[:, : self.depth]

    def factor(self) -> tuple[np.ndarray, np.ndarray]:
        """An order of each span's columns, and L[j, k] / L[k, k] at [k, j] for that order.

        The columns that count most come last, so they are rounded while most others can still
        make up for them.
        """
        diagonal, products = self._damped_diagonal(), self._products.astype(np.float64)
        products[..., range(self.span), range(self.span)] = diagonal
        order = np.argsort(diagonal, kind="stable")
        products = np.take_along_axis(products, order[..., :, None], -2)
        lower = np.linalg.cholesky(np.take_along_axis(products, order[..., None, :], -1))
        lower /= lower.diagonal(0, -2, -1)[..., None, :]
        return order, np.ascontiguousarray(lower.mT, np.float32)

    def in_spans(self, rows: np.ndarray, fill: float = 0) -> np.ndarray:
        """[groups, rows, depth] as [groups, spans, span, rows]."""
        if missing := self.spans * self.span - self.depth:
            rows = np.pad(rows, [(0, 0), (0, 0), (0, missing)], constant_values=fill)
        return rows.reshape(*rows.shape[:2], self.spans, self.span).transpose(0, 2, 3, 1)

    def _damped_diagonal(self) -> np.ndarray:
        diagonal = self._products.diagonal(0, -2, -1).astype(np.float64)
        mean = diagonal.mean(-1, keepdims=True)
        return np.asarray(diagonal + np.where(mean > 0, _DAMPING * mean, 1))


def round_weights(
    matrices: np.ndarray,
    steps: np.ndarray,
    limits: tuple[ArrayLike, ArrayLike],
    moments: Moments | None,
) -> np.ndarray:
    """Whole numbers within `limits` which, times `steps`, stand for `matrices`.

    Without `moments` they are just the nearest.
    """
    if moments is None:
        return np.asarray(np.clip(np.rint(matrices / steps), *limits))
    order, feedback = moments.factor()

    def ordered(values: ArrayLike, fill: float = 0) -> np.ndarray:
        values = np.asarray(values, np.float32)
        if values.ndim < 3 or values.shape[2] == 1:  # the same in every column
            by_row = np.broadcast_to(values, (*matrices.shape[:2], 1)).mT[:, None]
            return np.broadcast_to(by_row, (*order.shape, matrices.shape[1]))
        return np.take_along_axis(moments.in_spans(values, fill), order[..., None], 2)

    low, high = map(ordered, limits)
    codes = _nearest_plane(ordered(matrices), ordered(steps, 1), low, high, feedback)
    np.put_along_axis(codes, order[..., None], codes.copy(), 2)
    return codes.reshape(len(codes), -1, codes.shape[-1])[:, : moments.depth].mT


def _nearest_plane(
    weights: np.ndarray, steps: np.ndarray, low: np.ndarray, high: np.ndarray, feedback: np.ndarray
) -> np.ndarray:
    """All but `feedback` are [groups, spans, columns, output channels]."""
    codes, errors = np.zeros((2, *weights.shape), np.float32)
    for end in range(weights.shape[2], 0, -_COLUMNS_AT_ONCE):
        start = max(end - _COLUMNS_AT_ONCE, 0)
        targets = weights[:, :, start:end] + feedback[:, :, start:end, end:] @ errors[:, :, end:]
        for k in reversed(range(start, end)):
            recent = feedback[:, :, k, None, k + 1 : end] @ errors[:, :, k + 1 : end]
            target = targets[:, :, k - start] + recent[:, :, 0]
            codes[:, :, k] = np.clip(np.rint(target / steps[:, :, k]), low[:, :, k], high[:, :, k])
            errors[:, :, k] = weights[:, :, k] - codes[:, :, k] * steps[:, :, k]
    return np.asarray(codes)
