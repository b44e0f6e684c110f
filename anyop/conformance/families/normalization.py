"""Batch and layer normalisation, and softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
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
from . import FLOATS, Call, Data, Draw, Near, Sized, cases, edges, large, oracle, sized, summed
from ._window import laid_out, relaid


@oracle(BatchNorm)
def normalize(op: BatchNorm, x: np.ndarray, *vectors: np.ndarray) -> Near:
    x, (gamma, beta, mean, variance) = relaid(x, op.data_format, "NXC"), vectors
    scale = gamma / np.sqrt(variance + op.epsilon)
    y, magnitude = scale * (x - mean) + beta, abs(scale) * (abs(x) + abs(mean)) + abs(beta)
    return Near(relaid(y, "NXC", op.data_format), 4, relaid(magnitude, "NXC", op.data_format))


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


def sized_image(draw: Sized, data_format: str) -> tuple[tuple[int, ...], int]:
    """The shape of a batch of images, and its number of channels."""
    shape = draw.sizes("batch", "channels", "height", "width")
    return laid_out(shape, "NCX", data_format), shape[1]


@sized(BatchNorm, between=3)
def images(draw: Sized) -> Call:
    op = draw.op(BatchNorm)
    shape, channels = sized_image(draw, op.data_format)
    return Call(op, draw.terms(shape), *statistics(draw, channels))


@oracle(Softmax)
def share_out(op: Softmax, x: np.ndarray) -> Near:
    gaps = x.max(op.axis, keepdims=True, initial=-np.inf) - x
    y = np.exp(-gaps) / np.exp(-gaps).sum(op.axis, keepdims=True)
    # exp magnifies the rounding of each gap to the row's largest element.
    return summed(y, y * (2 + np.nan_to_num(gaps) / 4), x.shape[op.axis])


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
    depth = math.prod(x.shape[op.begin_norm_axis :])
    axes = tuple(range(op.begin_norm_axis % x.ndim, x.ndim))

    def average(terms: np.ndarray) -> np.ndarray:
        return np.asarray(terms.sum(axes, keepdims=True) / depth)

    spread = np.sqrt(average((x - average(x)) ** 2) + op.epsilon)
    y, magnitude = (x - average(x)) / spread, (abs(x) + average(abs(x))) / spread
    return summed(y * gamma + beta, magnitude * abs(gamma) + abs(beta), depth)


@cases(LayerNorm, share=2, name="small")
def small_layers(draw: Draw) -> Call:
    shape = draw.shape(1)
    op = draw.op(LayerNorm, len(shape))
    parameters = (draw.weights(draw.stretchable(shape[op.begin_norm_axis :])) for _ in range(2))
    return Call(op, draw.terms(shape), *map(draw.maybe, parameters))


def _sized_rows(draw: Sized, kind: type[LayerNorm | RMSNorm], parameters: int) -> Call:
    """Normalises one axis, called "row", or two, called "lines" and "line"."""
    batch, rows, lines = draw.long("batch"), draw.long("rows"), draw.long("lines")
    line = draw.long("line")
    row = draw.long("row") or line or draw.few(3, 9, 17, 19)
    normalized = (lines or 2, row) if lines or line else (row,)
    leading = [batch or 1, rows or draw.few(1 if batch else 2, 5, 19)][len(normalized) - 1 :]
    op = draw.op(kind, begin_norm_axis=-len(normalized))
    given = (draw.maybe(draw.weights(normalized)) for _ in range(parameters))
    return Call(op, draw.terms((*leading, *normalized)), *given)


sized(LayerNorm, between=4)(partial(_sized_rows, kind=LayerNorm, parameters=2))
sized(RMSNorm, between=3)(partial(_sized_rows, kind=RMSNorm, parameters=1))


@large(LayerNorm, {"bert": (1, 128, 768), "decoder": (1, 9, 4096), "convnext": (1, 28, 28, 96)})
def layer(draw: Sized, shape: tuple[int, ...]) -> Call:
    return Call(LayerNorm(), draw.terms(shape), draw.weights(shape[-1:]), draw.weights(shape[-1:]))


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
    gaps = rows - rows.max(-1, keepdims=True, initial=-np.inf)
    terms = np.sort(np.exp(gaps))  # the last is 1, or NaN if there is one
    y = gaps - np.log1p(terms[..., :-1].sum(-1, keepdims=True) * terms[..., -1:])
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
    axes = tuple(range(op.begin_norm_axis % x.ndim, x.ndim))
    count = math.prod(x.shape[op.begin_norm_axis :])
    y = x / np.sqrt((x * x).sum(axes, keepdims=True) / count + op.epsilon)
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
    squares, channels = np.zeros_like(x), x.shape[1]
    for step in range(max(-((op.size - 1) // 2), 1 - channels), min(op.size // 2 + 1, channels)):
        first, end = max(-step, 0), min(channels - step, channels)
        squares[:, first:end] += x[:, first + step : end + step] ** 2
    y = relaid(x / (op.bias + op.alpha / op.size * squares) ** op.beta, "NCX", op.data_format)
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


@sized(LocalResponseNorm)
def sized_local_response(draw: Sized) -> Call:
    size = draw.long("size", 1024)
    shape = draw.sizes("batch", "channels", "height", "width")
    shape[1] += size or 0
    op = draw.op(LocalResponseNorm, size=size or 5, alpha=2.0, beta=0.75, bias=1.0)
    return Call(op, draw.weights(laid_out(shape, "NCX", op.data_format)))


_NETWORK_LOGITS = {
    "attention": ((1, 12, 128, 128), -1),
    "classes": ((32, 1000), -1),
    "vocabulary": ((3, 50257), -1),
    "pixels": ((1, 21, 65, 65), 1),
}


def _declare_large(kind: type[Softmax | LogSoftmax]) -> None:
    @sized(kind, between=4)
    def lines(draw: Sized) -> Call:
        shape, axis = draw.shape_and_axis()
        return Call(kind(axis=axis), draw.peaked(shape, axis))

    @large(kind, _NETWORK_LOGITS)
    def layer(draw: Sized, row: tuple[tuple[int, ...], int]) -> Call:
        shape, axis = row
        return Call(kind(axis=axis), draw.terms(shape))

    @large(kind, {"last_axis": -1, "first_axis": 0})
    def late_peak(draw: Sized, axis: int) -> Call:
        """The last element is by far the largest, so exp overflows if the maximum misses it."""
        x = draw.weights((3, 4133))
        x[1, -1] = 200
        return Call(kind(axis=axis), x if axis else x.T.copy())


_declare_large(Softmax)
_declare_large(LogSoftmax)
