"""Batch normalisation and softmax."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...framework import DType
from ...ops.normalization import BatchNorm, Softmax
from . import FLOATS, Call, Data, Draw, Near, cases, edges, oracle, summed
from .window import relaid


@oracle(BatchNorm)
def normalize(op: BatchNorm, x: np.ndarray, *vectors: np.ndarray) -> Near:
    x = relaid(x, op.data_format, "NCX")
    y, magnitude = np.empty_like(x), np.empty_like(x)
    for channel, (gamma, beta, mean, variance) in enumerate(zip(*vectors, strict=True)):
        scale = gamma / np.sqrt(variance + op.epsilon)
        y[:, channel] = scale * (x[:, channel] - mean) + beta
        magnitude[:, channel] = abs(scale) * (abs(x[:, channel]) + abs(mean)) + abs(beta)
    return Near(relaid(y, "NCX", op.data_format), 4, relaid(magnitude, "NCX", op.data_format))


def statistics(data: Data, channels: int, dtype: DType | None = None) -> Sequence[np.ndarray]:
    """Gamma, beta, mean and variance."""
    gamma, beta, mean = (data.uniform((channels,), -2, 2, dtype) for _ in range(3))
    return gamma, beta, mean, data.uniform((channels,), 0.01, 2, dtype)


@cases(BatchNorm)
def small(draw: Draw) -> Call:
    op, shape = draw.op(BatchNorm), draw.shape(2, 5)
    channels = shape[1 if op.data_format == "NCX" else -1]
    dtype = draw.choice((draw.dtype, draw.dtype, *FLOATS[:2]))
    return Call(op, draw.terms(shape), *statistics(draw, channels, dtype))


@oracle(Softmax)
def share_out(op: Softmax, x: np.ndarray) -> Near:
    rows = np.moveaxis(x, op.axis, -1)
    y, gaps = np.empty_like(rows), np.empty_like(rows)
    for index in np.ndindex(rows.shape[:-1]):
        gaps[index] = rows[index].max(initial=-np.inf) - rows[index]
        y[index] = np.exp(-gaps[index]) / np.exp(-gaps[index]).sum()
    y, gaps = np.moveaxis(y, -1, op.axis), np.moveaxis(gaps, -1, op.axis)
    # exp magnifies the rounding of each gap to the row's largest element.
    return summed(y, y * (2 + np.nan_to_num(gaps) / 4), rows.shape[-1])


@cases(Softmax, name="small")
def small_softmax(draw: Draw) -> Call:
    shape = draw.shape(1)
    return Call(draw.op(Softmax, len(shape)), draw.terms(shape))


@edges(Softmax)
def logits(data: Data) -> dict[str, Call]:
    masked = data.weights((3, 9))
    masked[:, 4:] = -np.inf
    return {
        "large": Call(Softmax(), data.uniform((3, 1000), 990, 1010)),
        "far_below_zero": Call(Softmax(), data.uniform((3, 17), -1010, -990)),
        "masked": Call(Softmax(), masked),
    }
