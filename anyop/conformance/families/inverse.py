"""Fixed-point inverses. The oracles go an element at a time."""

from __future__ import annotations

import numpy as np

from ...framework import DType
from ...ops.inverse import FixedPointInverse
from . import Call, Data, Draw, Sized, cases, edges, oracle, sized


def _q31(a: int, b: int) -> int:
    return (a * b + 2**30) // 2**31


def _reciprocal(x: int) -> tuple[int, int]:
    fraction = x * 2 ** (31 - x.bit_length())
    v = 1515870810 + _q31(fraction, -1010580540)
    for _ in range(3):
        v += 4 * _q31(v, 2**29 - _q31(fraction, v))
    return min(2 * v, 2**31 - 1), 1 - x.bit_length()


def _inverse_root(x: int) -> tuple[int, int]:
    if x == 1:
        return 2**31 - 1, 0
    right = 11
    while x >= 2**29:
        x, right = x // 4, right + 1
    while x < 2**27:
        x, right = x * 4, right - 1
    v = 2**28
    for _ in range(5):
        v = 8 * (_q31(3 * 2**27, v) - _q31((x // 2 + 1) // 2, 64 * _q31(_q31(v, v), v)))
    return _q31(v, 1518500250) << max(-right, 0), -max(right, 0)


@oracle(FixedPointInverse)
def newton(op: FixedPointInverse, x: np.ndarray) -> np.ndarray:
    distinct, which = np.unique(x, return_inverse=True)
    parts = [(_inverse_root if op.root else _reciprocal)(max(int(each), 1)) for each in distinct]
    return np.array([pair[op.part == "shift"] for pair in parts], np.int64)[which].reshape(x.shape)


@cases(FixedPointInverse, [DType.int32], share=0.25)
def of_any_size(draw: Draw) -> Call:
    return Call(draw.op(FixedPointInverse), draw.array(draw.shape(0, 2)) >> draw.integer(0, 30))


@edges(FixedPointInverse)
def powers_of_two(data: Data) -> dict[str, Call]:
    x = np.array([min(2**k + step, 2**31 - 1) for k in range(32) for step in (-1, 0, 1)], np.int32)
    return {
        f"{part}_{name}": Call(FixedPointInverse.of(part=part, root=name == "root"), x)
        for part in ("multiplier", "shift")
        for name in ("plain", "root")
    }


@sized(FixedPointInverse, [DType.int32])
def many(draw: Sized) -> Call:
    """The oracle is slow, so elements repeat."""
    values = draw.weights((499,)) >> draw.uniform((499,), 0, 30)
    return Call(draw.op(FixedPointInverse), draw.rng.choice(values, draw.shape()))
