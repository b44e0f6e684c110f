"""Ops that only training needs."""

from __future__ import annotations

import numpy as np

from ...ops.training.dropout import DropoutMask
from . import Call, Draw, cases, oracle


def philox(counter: int, key: int) -> list[int]:
    """The four words of Philox4x32-10, for a counter of 128 bits and a key of 64."""
    a, b, c, d = (counter >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96))
    for turn in range(10):
        (p, q), (r, s) = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        first, second = key + turn * 0x9E3779B9, (key >> 32) + turn * 0xBB67AE85
        a, b, c, d = r ^ b ^ first % 2**32, s, p ^ d ^ second % 2**32, q
    return [a, b, c, d]


@oracle(DropoutMask)
def kept(op: DropoutMask, x: np.ndarray, *scalars: np.ndarray) -> np.ndarray:
    seed, offset, p = (each.item() for each in scalars)
    draws = []
    for i in range(0, x.size, 4):
        if op.shares_draws and offset == 0:
            counter = i | i + 1 << 32 | i << 64 | i + 3 << 96
            draws += [philox(counter, seed % 2**32 * (2**32 + 1))[2]] * 4
        else:
            draws += philox(offset % 2**64 | i << 64, seed % 2**64)
    return np.reshape(np.array(draws[: x.size]) > p * (2**32 - 1), x.shape)


@cases(DropoutMask, share=0.5)
def any_seed(draw: Draw) -> Call:
    seed, offset = (np.array(draw.choice((0, 0, 7, -1, 2**40 + 5)), np.int64) for _ in range(2))
    p = np.array(draw.choice((0.5, 0.1, 0.9, 0, 1)), np.float32)
    return Call(draw.op(DropoutMask), draw.weights(draw.shape()), seed, offset, p)
