"""Dropout from a counter-based generator, so that every backend drops the same elements."""

from __future__ import annotations

import math

from ...framework import Array, DType, Namespace, Op, TensorType, op
from ...framework.errors import DTypeError, InvalidAttributeError, ShapeError, UnsupportedError
from ...framework.types import common_dtype, differ
from ..elementwise import clamp
from ..formulas import Term, formula
from ..shape import vector_length

_WORD = 2**32 - 1
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


@op
class DropoutMask(Op):
    """For each element of x, whether its Philox4x32-10 draw exceeds p * (2**32 - 1).

    Four elements in row-major order share a counter. It is the words of `offset` and of the first
    one's index, and the key is the words of `seed`.
    """

    #: As in oneDNN, with an offset of 0 those four also share a draw, from the seed's low word.
    shares_draws: bool = False

    def infer(
        self, x: TensorType, seed: TensorType, offset: TensorType, p: TensorType
    ) -> TensorType:
        if common_dtype(seed, offset) is not DType.int64 or p.dtype is not DType.float32:
            raise DTypeError("seed and offset must be int64, and p float32")
        if any(differ(vector_length(each), 1) for each in (seed, offset, p)):
            raise ShapeError("seed, offset and p must each be a single element")
        return TensorType(DType.bool, x.shape)

    def compute(self, xp: Namespace, x: Array, seed: Array, offset: Array, p: Array) -> Array:
        if xp.native(DType.int64) is None or xp.native(DType.float64) is None:
            raise UnsupportedError("dropout on a device without 64-bit types")
        seed, offset, p = (xp.reshape(each, (1,)) for each in (seed, offset, p))
        size = math.prod(x.shape)
        first = 4 * xp.arange(-(-size // 4), dtype=xp.int64, device=xp.device)
        is_shared = (offset == 0) & self.shares_draws
        words = zip((0, 1, 0, 3), (*_words(offset), *_words(first)), strict=True)
        counter = [xp.where(is_shared, (first + step) & _WORD, word) for step, word in words]
        low, high = _words(seed)
        lanes = _philox(counter, [low, xp.where(is_shared, low, high)])
        draws = xp.stack([xp.where(is_shared, lanes[2], each) for each in lanes], axis=1)
        bar = clamp(xp, xp.astype(p, xp.float64), 0.0, 1.0) * _WORD
        return xp.reshape(xp.astype(xp.reshape(draws, (-1,))[:size], xp.float64) > bar, x.shape)


def _words(x: Array) -> tuple[Array, Array]:
    """The low and the high half of an int64."""
    return x & _WORD, (x >> 32) & _WORD


def _philox(counter: list[Array], key: list[Array]) -> list[Array]:
    """Ten rounds on 32-bit words that are held in int64, whose products wrap."""
    for _ in range(10):
        (low0, high0), (low1, high1) = (_words(counter[2 * i] * _MULTIPLIERS[i]) for i in (0, 1))
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [(word + step) & _WORD for word, step in zip(key, _KEY_STEPS, strict=True)]
    return counter


@formula
def dropout(x: Term, *, p: float, seed: int, offset: int = 0) -> Term:
    """x with a share `p` of its elements zeroed, and the others scaled by 1 / (1 - p).

    `seed` and `offset` decide which, so the same call on a gradient is the backward op.
    """
    if not 0 <= p <= 1:
        raise InvalidAttributeError(f"p must be from 0 to 1, not {p}")
    keys = (x.constant(each, DType.int64) for each in (seed, offset))
    is_kept = x.apply(DropoutMask(), *keys, x.constant(p, DType.float32))
    return (x * (1 / (1 - p) if p < 1 else 0)).where(is_kept, 0)
