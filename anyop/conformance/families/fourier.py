"""The discrete Fourier transform."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...framework import Kind
from ...ops.fourier import Fourier
from . import Call, Draw, Near, Sized, cases, judged_places, oracle, sized, summed


@oracle(Fourier)
def transform(op: Fourier, x: np.ndarray) -> Near:
    axis, is_folded = op.axis % x.ndim, op.inverse and op.onesided
    z = np.moveaxis(x @ np.array([1, 1j][: x.shape[-1]]), axis, -1)
    n = op.length or (2 * z.shape[-1] - 2 if is_folded else z.shape[-1])
    z = z[..., : n // 2 + 1 if is_folded else n]
    given = np.arange(z.shape[-1])
    if is_folded:  # each frequency also stands for its mirror image
        z = z * np.where(2 * given % n, 2, 1)
    count = n // 2 + 1 if op.onesided and not op.inverse else n
    made = judged_places(count)
    roots = np.exp((2j if op.inverse else -2j) * np.pi * np.arange(n) / n)
    roots = roots / (n if op.inverse else 1)
    y, slack = np.zeros((*z.shape[:-1], count), complex), np.full(count, np.inf)
    y[..., made], slack[made] = z @ roots[np.outer(given, made) % n], 0
    magnitude = abs(z).sum(-1, keepdims=True) * abs(roots[0])
    y, magnitude, slack = (
        np.moveaxis(np.broadcast_to(each, y.shape), -1, axis) for each in (y, magnitude, slack)
    )
    parts = [y.real] if is_folded else [y.real, y.imag]
    near = summed(np.stack(parts, -1), magnitude[..., None], n)
    return replace(near, slack=slack[..., None])


@cases(Fourier, Kind.FLOAT)
def signals(draw: Draw) -> Call:
    shape = draw.shape(1, 3, empty=False)
    op = draw.op(
        Fourier, axis=draw.integer(0, len(shape) - 1), length=draw.maybe(draw.integer(1, 9))
    )
    return Call(
        op, draw.weights((*shape, 1 if op.onesided and not op.inverse else draw.integer(1, 2)))
    )


@sized(Fourier, Kind.FLOAT)
def long_signals(draw: Sized) -> Call:
    shape, axis = draw.shape_and_axis()
    op = draw.op(Fourier, axis=axis % len(shape), length=draw.maybe(shape[axis]))
    parts = 1 if op.onesided and not op.inverse else draw.integer(1, 2)
    return Call(op, draw.weights((*shape, parts)))
