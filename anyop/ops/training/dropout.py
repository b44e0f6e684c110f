"""Dropout from a counter-based generator, so that every backend drops the same elements."""

from __future__ import annotations

import math

from ...framework import Array, DType, Namespace, Op, TensorType, op
from ...framework.errors import DTypeError, InvalidAttributeError, ShapeError, UnsupportedError
from ...framework.lengths import ceil_div
from ...framework.types import common_dtype, differ
from ..elementwise import clamp
from ..shape import vector_length
from ..support.terms import Term, formula

_MULTIPLIERS = (0xD2511F53 - 2**32, 0xCD9E8D57 - 2**32)
_KEY_STEPS = (0x9E3779B9 - 2**32, 0xBB67AE85 - 2**32)


@op
class DropoutMask(Op):
    """For each element of x, whether its Philox4x32-10 draw exceeds p * (2**32 - 1).

    Philox turns a counter of four 32-bit words and a key of two into four draws, which serve four
    consecutive elements. The counter is the two words of `offset`, the index of the first of those
    elements, and 0. The key is the two words of `seed`.
    """

    #: Reproduces oneDNN. If the offset is 0, the four elements all get the same draw, and the key
    #: is the seed's low word twice.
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
        seed, offset, p = (xp.reshape(each, (1,)) for each in (seed, offset, p))
        if (size := math.prod(x.shape)) >= 2**31:
            raise UnsupportedError("dropout of 2**31 elements or more")
        first = 4 * xp.arange(ceil_div(size, 4), dtype=xp.int32, device=xp.device)
        is_shared = (offset == 0) & self.shares_draws
        words = zip((0, 1, 0, 3), (*_words(xp, offset), first, 0 * first), strict=True)
        counter = [xp.where(is_shared, first + step, word) for step, word in words]
        low, high = _words(xp, seed)
        lanes = _philox(counter, [low, xp.where(is_shared, low, high)])
        draws = xp.stack([xp.where(is_shared, lanes[2], each) for each in lanes], axis=1)
        return xp.reshape(_exceeds(xp, xp.reshape(draws, (-1,))[:size], p), x.shape)


# Words are held in int32, whose arithmetic wraps, because a library may lack uint32 and int64.


def _words(xp: Namespace, x: Array) -> tuple[Array, Array]:
    """The low and the high word of an int64, which a device may hold in 32 bits."""
    return xp.astype(x, xp.int32), xp.astype((x >> 16) >> 16, xp.int32)


def _halves(word: Array) -> tuple[Array, Array]:
    return word & 0xFFFF, (word >> 16) & 0xFFFF


def _multiply(word: Array, factor: int) -> tuple[Array, Array]:
    """The low and the high word of the unsigned product, by long multiplication of halves."""
    (a, b), (c, d) = _halves(word), _halves(factor)
    middle, carry = _halves(b * c + _halves(a * c)[1])
    return word * factor, b * d + carry + _halves(a * d + middle)[1]


def _philox(counter: list[Array], key: list[Array]) -> list[Array]:
    for _ in range(10):
        (low0, high0), (low1, high1) = map(_multiply, counter[::2], _MULTIPLIERS)
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [word + step for word, step in zip(key, _KEY_STEPS, strict=True)]
    return counter


def _exceeds(xp: Namespace, draws: Array, p: Array) -> Array:
    """draws > p * (2**32 - 1), exactly, in float32.

    This is draws - p * 2**32 > -p. The difference is taken separately for the upper and the lower
    16 bits, so that it is exact whenever it is small enough to matter.
    """
    low, high = (xp.astype(each, xp.float32) for each in _halves(draws))
    p = clamp(xp, p, 0.0, 1.0)
    whole = xp.floor(p * 2.0**16)
    return (high - whole) * 2.0**16 + low - (p * 2.0**16 - whole) * 2.0**16 > -p


@formula
def dropout(x: Term, *, p: float, seed: int, offset: int = 0) -> Term:
    """x with a share `p` of its elements zeroed, and the others scaled by 1 / (1 - p).

    `seed` and `offset` decide which, so the same call on a gradient is the backward op.
    """
    if not 0 <= p <= 1:
        raise InvalidAttributeError(f"p must be from 0 to 1, not {p}")
    if not all(hasattr(n, "__index__") and 0 <= n < 2**31 for n in (seed, offset)):
        raise InvalidAttributeError("seed and offset must be integers from 0 to 2**31 - 1")
    keys = (x.constant(each, DType.int64) for each in (seed, offset))
    is_kept = x.apply(DropoutMask(), *keys, x.constant(p, DType.float32))
    return (x * (1 / (1 - p) if p < 1 else 0)).where(is_kept, 0)
