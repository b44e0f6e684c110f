"""Batch and layer normalisation, and softmax."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...framework import DType
from ...ops.normalization import (
    BatchNorm,
    LayerNorm,
    LocalResponseNorm,
    LogSoftmax,
    RMSNorm,
    Softmax,
)
from . import FLOATS, Call, Data, Draw, Near, cases, edges, oracle, summed
from ._window import relaid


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
def far_logits(data: Data) -> dict[str, Call]:
    masked = data.weights((3, 9))
    masked[:, 4:] = -np.inf
    return {
        "large": Call(Softmax(), data.uniform((3, 1000), 990, 1010)),
        "far_below_zero": Call(Softmax(), data.uniform((3, 17), -1010, -990)),
        "masked": Call(Softmax(), masked),
    }


@oracle(LayerNorm)
def standardize(op: LayerNorm, x: np.ndarray, gamma: Any = None, beta: Any = None) -> Near:
    gamma, beta = 1.0 if gamma is None else gamma, 0.0 if beta is None else beta
    y, magnitude = np.empty_like(x), np.empty_like(x)
    for index in np.ndindex(x.shape[: op.begin_norm_axis]) if x.size else ():
        part = x[index]
        spread = np.sqrt(part.var() + op.epsilon)
        y[index] = (part - part.mean()) / spread
        magnitude[index] = (abs(part) + abs(part).mean()) / spread
    depth = np.prod(x.shape[op.begin_norm_axis :])
    return summed(y * gamma + beta, magnitude * abs(gamma) + abs(beta), depth)


@cases(LayerNorm, share=2, name="small")
def small_layers(draw: Draw) -> Call:
    shape = draw.shape(1)
    op = draw.op(LayerNorm, len(shape))
    parameters = (draw.weights(draw.stretchable(shape[op.begin_norm_axis :])) for _ in range(2))
    return Call(op, draw.terms(shape), *map(draw.maybe, parameters))


@edges(LayerNorm)
def rows(data: Data) -> dict[str, Call]:
    parameters = data.weights((389,)), data.weights((389,))
    return {
        "long": Call(LayerNorm(), data.weights((2, 67, 389)), *parameters),
        "far_from_zero": Call(LayerNorm(), data.uniform((3, 389), 999, 1001), *parameters),
        "constant": Call(LayerNorm(), np.ones((2, 389), np.float32), *parameters),
    }


@oracle(LogSoftmax)
def log_share(op: LogSoftmax, x: np.ndarray) -> Near:
    rows = np.moveaxis(x, op.axis, -1)
    y = np.empty_like(rows)
    for index in np.ndindex(rows.shape[:-1]) if x.size else ():
        gaps = rows[index] - rows[index].max()
        *others, one = np.sort(np.exp(gaps))  # NaN, if there is one, comes last
        y[index] = gaps - np.log1p(sum(others) * one)
    y = np.moveaxis(y, -1, op.axis)
    # exp magnifies the rounding of each gap to the row's largest element.
    widest = np.abs(np.where(np.isfinite(y), y, 0)).max(op.axis, keepdims=True, initial=0)
    return summed(y, abs(y) * (2 + widest / 4), rows.shape[-1])


@cases(LogSoftmax)
def logits(draw: Draw) -> Call:
    shape = draw.shape(1)
    return Call(draw.op(LogSoftmax, len(shape)), draw.terms(shape))


@edges(LogSoftmax)
def certain(data: Data) -> dict[str, Call]:
    return {"next_to_zero": Call(LogSoftmax(), np.array([[0, -20, -25], [3, 3, -40]], np.float32))}


@oracle(RMSNorm)
def divide_by_rms(op: RMSNorm, x: np.ndarray, gamma: Any = None) -> Near:
    y = np.empty_like(x)
    for index in np.ndindex(x.shape[: op.begin_norm_axis]) if x.size else ():
        part = x[index].ravel()
        y[index] = x[index] / np.sqrt(np.dot(part, part) / part.size + op.epsilon)
    y = y if gamma is None else y * gamma
    return summed(y, abs(y), np.prod(x.shape[op.begin_norm_axis :]))


@cases(RMSNorm, share=2, name="small")
def small_rms_norm(draw: Draw) -> Call:
    shape = draw.shape(1)
    gamma = draw.weights(draw.stretchable(shape), draw.choice((draw.dtype, DType.float32)))
    return Call(draw.op(RMSNorm, len(shape)), draw.terms(shape), draw.maybe(gamma))


@edges(RMSNorm)
def hidden_states(data: Data) -> dict[str, Call]:
    large = data.uniform((3, 576), -3000, 3000, DType.float16)  # whose squares float16 cannot hold
    return {
        "long": Call(RMSNorm(), data.weights((2, 67, 576)), data.weights((576,))),
        "half_overflows_inside": Call(RMSNorm(), large, data.weights((576,), DType.float16)),
        "zeros": Call(RMSNorm(), np.zeros((2, 576), np.float32)),
    }


@oracle(LocalResponseNorm)
def damp_by_neighbours(op: LocalResponseNorm, x: np.ndarray) -> Near:
    x = relaid(x, op.data_format, "NCX")
    y = np.empty_like(x)
    for channel in range(x.shape[1]):
        near = x[:, max(channel - (op.size - 1) // 2, 0) : channel + op.size // 2 + 1]
        y[:, channel] = x[:, channel] / (op.bias + op.alpha / op.size * (near**2).sum(1)) ** op.beta
    y = relaid(y, "NCX", op.data_format)
    return summed(y, abs(y) * (2 + op.beta), op.size)


@cases(LocalResponseNorm, name="small")
def small_local_response(draw: Draw) -> Call:
    op = draw.op(
        LocalResponseNorm,
        size=draw.integer(1, 6),
        alpha=draw.choice((1e-4, 0.5, 2.0)),
        beta=draw.choice((0.75, 0.5, 1.5)),
        bias=draw.choice((1.0, 2.0, 0.25)),
    )
    return Call(op, draw.weights(draw.shape(2, 5, empty=False)))
