"""The discrete Fourier transform."""

from __future__ import annotations

import numpy as np

from ...framework import Kind
from ...ops.fourier import Fourier
from . import Call, Draw, Near, cases, oracle, summed


@oracle(Fourier)
def transform(op: Fourier, x: np.ndarray) -> Near:
    axis, is_folded = op.axis % x.ndim, op.inverse and op.onesided
    z = np.moveaxis(x @ np.array([1, 1j][: x.shape[-1]]), axis, -1)
    n = op.length or (2 * z.shape[-1] - 2 if is_folded else z.shape[-1])
    z = z[..., : n // 2 + 1 if is_folded else n]
    given = np.arange(z.shape[-1])
    if is_folded:  # each frequency also stands for its mirror image
        z = z * np.where(2 * given % n, 2, 1)
    made = np.arange(n // 2 + 1 if op.onesided and not op.inverse else n)
    turns = np.outer(given, made) % n / n
    waves = np.exp(2j * np.pi * turns) / n if op.inverse else np.exp(-2j * np.pi * turns)
    y, magnitude = (np.moveaxis(each, -1, axis) for each in (z @ waves, abs(z) @ abs(waves)))
    return summed(np.stack([y.real, y.imag][: 2 - is_folded], -1), magnitude[..., None], n)


@cases(Fourier, Kind.FLOAT)
def signals(draw: Draw) -> Call:
    shape = draw.shape(1, 3, empty=False)
    op = draw.op(
        Fourier, axis=draw.integer(0, len(shape) - 1), length=draw.maybe(draw.integer(1, 9))
    )
    return Call(
        op, draw.weights((*shape, 1 if op.onesided and not op.inverse else draw.integer(1, 2)))
    )
