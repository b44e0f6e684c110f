"""Dropout's draws, and the backward ops.

The backward ops are formulas over other ops and have no class, so their cases are named after their
functions. Their oracles are the derivatives, written out independently.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import ops
from ...framework import DType, Kind
from ...framework.errors import ShapeError
from ...ops.convolution import Conv, ConvTranspose
from ...ops.pooling import AvgPool, MaxPool
from ...ops.resampling import Resample
from ...ops.training.dropout import DropoutMask
from ..case import result_type
from . import Call, Draw, Formula, Near, Sized, cases, oracle, sized, summed
from ._window import meetings, relaid
from .convolution import convolution_tracks, draw_convolution, operand_shapes
from .normalization import sized_image
from .pooling import combined, draw_pool, pool_tracks, sized_pool, window_counts
from .resampling import lines, matrix, times

_WORD = 2**32


def philox(counter: Sequence[Any], key: int) -> np.ndarray:
    """The four words of Philox4x32-10, as [counter, word], for a key of 64 bits."""
    words: Any = np.array(np.broadcast_arrays(*counter), np.uint64)
    a, b, c, d = words
    for turn in range(10):
        (p, q), (r, s) = np.divmod(0xD2511F53 * a, _WORD), np.divmod(0xCD9E8D57 * c, _WORD)
        first, second = key + turn * 0x9E3779B9, (key >> 32) + turn * 0xBB67AE85
        a, b, c, d = r ^ b ^ first % _WORD, s, p ^ d ^ second % _WORD, q
    return np.stack([a, b, c, d], -1)


@oracle(DropoutMask)
def kept(op: DropoutMask, x: np.ndarray, *scalars: np.ndarray) -> np.ndarray:
    seed, offset, p = (each.item() for each in scalars)
    i = np.arange(0, x.size, 4)
    if op.shares_draws and offset == 0:
        draws = philox((i, i + 1, i, i + 3), seed % _WORD * (_WORD + 1))[:, [2] * 4]
    else:
        draws = philox((offset % _WORD, (offset >> 32) % _WORD, i, 0), seed % 2**64)
    return np.reshape(draws.ravel()[: x.size] > p * (_WORD - 1), x.shape)


@cases(DropoutMask, share=0.5)
def any_seed(draw: Draw) -> Call:
    seed, offset = (np.array(draw.choice((0, 0, 7, -1, 2**40 + 5)), np.int64) for _ in range(2))
    p = np.array(draw.choice((0.5, 0.1, 0.9, 0, 1)), np.float32)
    return Call(draw.op(DropoutMask), draw.weights(draw.shape()), seed, offset, p)


@sized(DropoutMask, Kind.ANY)
def many_draws(draw: Sized) -> Call:
    scalars = (
        np.array(7, np.int64),
        np.array(draw.integer(0, 1), np.int64),
        np.array(0.5, np.float32),
    )
    return Call(draw.op(DropoutMask), draw.weights(draw.shape()), *scalars)


def _declare(function: Callable[..., Any], recipe: Callable[[Any], Formula]) -> None:
    cases(function, share=0.25, name="small")(recipe)
    sized(function, [DType.float32])(recipe)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-x)))


def _gelu_slope(x: np.ndarray, mode: str) -> np.ndarray:
    if mode == "gelu_erf":
        below = (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))) / 2
        return np.asarray(below + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))
    k = math.sqrt(2 / math.pi)
    inner = k * (x + 0.044715 * x**3)
    return np.asarray(_sigmoid(2 * inner) + x * k * (1 + 0.134145 * x**2) / np.cosh(inner) ** 2 / 2)


def _mish_slope(x: np.ndarray) -> np.ndarray:
    soft = np.logaddexp(0, x)
    return np.asarray(np.tanh(soft) + x * _sigmoid(x) / np.cosh(soft) ** 2)


def _declare_slope(
    function: Callable[..., Any], slope: Callable[..., Any], **options: Sequence[Any]
) -> None:
    """The gradient of an activation is dy times `slope`, which takes one of each of `options`."""

    def recipe(draw: Draw) -> Formula:
        attributes = {name: draw.in_turn(each, name) for name, each in options.items()}
        shape = draw.shape(empty=False)
        # Sixteenths fall exactly on the corners of the piecewise functions.
        least = 1 if function is ops.sqrt_backward else -80
        x = (draw.uniform(shape, least, 80, DType.int32) / 16).astype(draw.dtype.numpy)

        def gradient(x: np.ndarray, dy: np.ndarray) -> Near:
            # In the tails a slope is the difference of terms near 1, which x may magnify.
            slopes = slope(x, **attributes)
            return Near(dy * slopes, 16, abs(dy) * (1 + abs(x) + abs(slopes)))

        return Formula(
            partial(function, **attributes), [np.asarray(x), draw.weights(shape)], gradient
        )

    _declare(function, recipe)


_EITHER = (False, True)
_declare_slope(ops.abs_backward, np.sign)
_declare_slope(ops.relu_backward, lambda x: 1.0 * (x > 0))
_declare_slope(
    ops.clip_backward, lambda x, low, high: 1.0 * (low < x) * (x < high), low=(0, -2), high=(3, 1)
)
_declare_slope(
    ops.elu_backward,
    lambda x, alpha, use_dst: np.where(x > 0, 1, x + alpha if use_dst else alpha * np.exp(x)),
    alpha=(1.0, 0.5),
    use_dst=_EITHER,
)
_declare_slope(
    ops.sigmoid_backward,
    lambda x, use_dst: x - x * x if use_dst else _sigmoid(x) * _sigmoid(-x),
    use_dst=_EITHER,
)
_declare_slope(
    ops.tanh_backward,
    lambda x, use_dst: (1 - x) * (1 + x) if use_dst else np.cosh(x) ** -2,
    use_dst=_EITHER,
)
_declare_slope(
    ops.sqrt_backward, lambda x, use_dst: 0.5 / x if use_dst else 0.5 * x**-0.5, use_dst=_EITHER
)
_declare_slope(ops.softplus_backward, lambda x, beta: _sigmoid(beta * x), beta=(1.0, 0.5, -2.0))
_declare_slope(ops.mish_backward, _mish_slope)
_declare_slope(
    ops.hard_sigmoid_backward,
    lambda x, alpha, beta: alpha * (abs(alpha * x + beta - 0.5) < 0.5),
    alpha=(0.25, 0.125),
    beta=(0.5, 0.25),
)
_declare_slope(ops.hard_swish_backward, lambda x: np.where(abs(x) < 3, (2 * x + 3) / 6, x > 0))
_declare_slope(ops.gelu_backward, _gelu_slope, mode=("gelu_erf", "gelu_tanh"))


def _total(terms: np.ndarray, axes: Any, sizes: np.ndarray | None = None, **options: Any) -> Near:
    """The sum of `terms`, whose own rounding errors are in proportion to `sizes`."""
    value = terms.sum(axes, **options)
    magnitude = (abs(terms) if sizes is None else sizes).sum(axes, **options)
    return summed(value, 2 * magnitude, terms.size / max(value.size, 1))


def _prelu(draw: Draw) -> Formula:
    shape = draw.shape(1, empty=False)
    shared = tuple(axis for axis in range(len(shape)) if draw.one_in(2))
    per_slope = [1 if axis in shared else n for axis, n in enumerate(shape)]

    def gradients(x: np.ndarray, slope: np.ndarray, dy: np.ndarray) -> tuple[Near, Near]:
        return Near(dy * np.where(x > 0, 1, slope), 1), _total(
            dy * x.clip(None, 0), shared, keepdims=True
        )

    return Formula(
        ops.prelu_backward, list(map(draw.weights, (shape, per_slope, shape))), gradients
    )


def _shape_and_axis(draw: Draw) -> tuple[Sequence[int], int]:
    if isinstance(draw, Sized):
        return draw.shape_and_axis()
    shape = draw.shape(1, empty=False)
    return shape, draw.axis(len(shape))


def _softmax(draw: Draw, *, is_log: bool) -> Formula:
    shape, axis = _shape_and_axis(draw)
    shares = draw.uniform(shape, 0.1, 2, DType.float64) / shape[axis]

    def gradient(y: np.ndarray, dy: np.ndarray) -> Near:
        own, terms, share = (dy, dy, np.exp(y)) if is_log else (y * dy, y * dy, y)
        value = own - share * terms.sum(axis, keepdims=True)
        return summed(
            value, abs(own) + 3 * share * abs(terms).sum(axis, keepdims=True), y.shape[axis]
        )

    y = (np.log(shares) if is_log else shares).astype(draw.dtype.numpy)
    function = ops.log_softmax_backward if is_log else ops.softmax_backward
    return Formula(partial(function, axis=axis), [y, draw.weights(shape)], gradient)


_declare(ops.prelu_backward, _prelu)
_declare(ops.softmax_backward, partial(_softmax, is_log=False))
_declare(ops.log_softmax_backward, partial(_softmax, is_log=True))


def _normalized(draw: Draw, *, is_batch: bool) -> tuple[Sequence[int], tuple[int, ...], Any]:
    """The shape of x, the axes that share statistics, and the attribute that says which."""
    if not is_batch:
        shape = draw.shape(1, empty=False)
        begin = draw.integer(0, len(shape) - 1)
        return shape, tuple(range(begin, len(shape))), {"begin_norm_axis": begin}
    layout = draw.in_turn(("NCX", "NXC"), "data_format")
    shape = sized_image(draw, layout)[0] if isinstance(draw, Sized) else draw.shape(2, empty=False)
    channel = 1 if layout == "NCX" else len(shape) - 1
    return shape, tuple(i for i in range(len(shape)) if i != channel), {"data_format": layout}


def _normalization(draw: Draw, *, is_batch: bool, is_backward: bool) -> Formula:
    shape, axes, attributes = _normalized(draw, is_batch=is_batch)
    others = tuple(i for i in range(len(shape)) if i not in axes)
    # Each of gamma's elements serves all places along these axes.
    shared, epsilon, momentum = axes if is_batch else others, 0.125, 0.75
    per_statistic = [shape[i] for i in others]
    per_gamma = [n for i, n in enumerate(shape) if i not in shared]
    depth = math.prod(shape[i] for i in axes)

    def average(terms: np.ndarray) -> np.ndarray:
        return np.asarray(terms.mean(axes, keepdims=True))

    def forward(x: np.ndarray, *vectors: np.ndarray) -> tuple[Near, ...]:
        gamma, beta = (np.expand_dims(each, shared) for each in vectors[-2:])
        centred, size = x - average(x), abs(x) + average(abs(x))
        scale = gamma / np.sqrt(average(centred**2) + epsilon)
        y = summed(centred * scale + beta, 2 * size * abs(scale) + abs(beta), depth)
        moments = [(x.mean(axes), abs(x).mean(axes)), (x.var(axes), (size**2).mean(axes))]
        running = [
            (momentum * old + (1 - momentum) * new, abs(old) + magnitude)
            for old, (new, magnitude) in zip(vectors[:-2], moments, strict=False)
        ]
        return y, *(summed(*each, depth) for each in (*running, *moments))

    def backward(x: Any, dy: Any, mean: Any, variance: Any, gamma: Any) -> tuple[Near, ...]:
        scale = np.expand_dims(variance + epsilon, axes) ** -0.5
        z, dz = (x - np.expand_dims(mean, axes)) * scale, dy * np.expand_dims(gamma, shared)
        dx = scale * (dz - average(dz) - z * average(dz * z))
        sizes = scale * (abs(dz) + average(abs(dz)) + abs(z) * average(abs(dz * z)))
        return summed(dx, 3 * sizes, depth), _total(dy * z, shared), _total(dy, shared)

    x, gamma = draw.weights(shape), draw.weights(per_gamma)
    statistics = [draw.weights(per_statistic), draw.uniform(per_statistic, 0.5, 2)]
    if is_backward:
        function: Any = ops.batch_norm_backward if is_batch else ops.layer_norm_backward
        operands = [x, draw.weights(shape), *statistics, gamma]
        return Formula(partial(function, epsilon=epsilon, **attributes), operands, backward)
    function = (
        partial(ops.batch_norm_training, momentum=momentum) if is_batch else ops.layer_norm_training
    )
    operands = [x, *(statistics if is_batch else ()), gamma, draw.weights(per_gamma)]
    return Formula(partial(function, epsilon=epsilon, **attributes), operands, forward)


_declare(ops.batch_norm_training, partial(_normalization, is_batch=True, is_backward=False))
_declare(ops.batch_norm_backward, partial(_normalization, is_batch=True, is_backward=True))
_declare(ops.layer_norm_training, partial(_normalization, is_batch=False, is_backward=False))
_declare(ops.layer_norm_backward, partial(_normalization, is_batch=False, is_backward=True))


def _convolution_gradients(op: Any, x: Any, weight: Any, dy: Any) -> tuple[np.ndarray, np.ndarray]:
    """(dx, dweight). Each product x * w of the forward op adds dy * w to dx, and dy * x to dw."""
    is_transposed = isinstance(op, ConvTranspose)
    layout = "IOX" if is_transposed else "OIX"
    x, dy = (relaid(each, op.data_format, "NCX") for each in (x, dy))
    weight = relaid(weight, op.weights_format, layout)
    tracks = convolution_tracks(op, x.shape[2:], weight.shape[2:], transposed=is_transposed)
    shapes = x.shape, weight.shape
    x, dy = (
        each.reshape(len(each), op.groups, each.shape[1] // op.groups, *each.shape[2:])
        for each in (x, dy)
    )
    weight = weight.reshape(op.groups, -1, *weight.shape[1:])
    dx, dweight, filters = np.zeros(x.shape), np.zeros(weight.shape), f"g{layout[:2].lower()}"
    axes = "xyz"[: len(tracks)]
    for tap, windows, places in meetings(tracks):
        read, written = (windows, places) if is_transposed else (places, windows)
        dx[read] += np.einsum(f"ngo{axes},{filters}->ngi{axes}", dy[written], weight[..., *tap])
        dweight[..., *tap] = np.einsum(f"ngo{axes},ngi{axes}->{filters}", dy[written], x[read])
    dx, dweight = dx.reshape(shapes[0]), dweight.reshape(shapes[1])
    return relaid(dx, "NCX", op.data_format), relaid(dweight, layout, op.weights_format)


def _convolution(draw: Draw, function: Any, kind: Any, *, for_weight: bool) -> Formula:
    """Images stay small, since the weight's gradient is a convolution with an image as kernel."""
    draw.style = "normal"
    call: Any = (
        _gradient_layer(draw, kind) if isinstance(draw, Sized) else draw_convolution(draw, kind)
    )
    x, weight = call.operands[:2]
    dy = draw.weights(result_type(call).sizes)
    if 0 in (x.size, dy.size):
        raise ShapeError("there is nothing to differentiate")

    def gradient(first: np.ndarray, second: np.ndarray) -> Near:
        given = (
            (first, np.zeros(weight.shape), second)
            if for_weight
            else (np.zeros(x.shape), second, first)
        )
        value, magnitude = (
            _convolution_gradients(call.op, *each)[for_weight] for each in (given, map(abs, given))
        )
        channels = relaid(dy, call.op.data_format, "NCX").shape[1]
        depth = dy.size / channels if for_weight else weight.size / call.op.groups
        return summed(value, magnitude, depth)

    shape = {"weights_shape": weight.shape} if for_weight else {"src_shape": x.shape}
    operands = [x, dy] if for_weight else [dy, weight]
    return Formula(partial(function, **call.op.attributes, **shape), operands, gradient)


def _gradient_layer(draw: Sized, kind: Any) -> Call:
    batch, inputs, outputs = draw.sizes("batch", "inputs", "outputs")
    width = draw.long("width", 64) or draw.few(3, 7)
    op = kind.of(strides=draw.integer(1, 2), pads_begin=1, data_format=draw.choice(("NCX", "NXC")))
    shapes = operand_shapes(
        op, batch, inputs, outputs, (draw.few(2, 4), width), (draw.few(2, 3), 2)
    )
    return Call(op, *map(draw.weights, shapes[:2]))


for _function, _kind, _for_weight in (
    (ops.conv_backward_data, Conv, False),
    (ops.conv_backward_weights, Conv, True),
    (ops.conv_transpose_backward_data, ConvTranspose, False),
    (ops.conv_transpose_backward_weights, ConvTranspose, True),
):
    _declare(
        _function, partial(_convolution, function=_function, kind=_kind, for_weight=_for_weight)
    )


def _pool(draw: Draw, kind: type[MaxPool | AvgPool]) -> Formula:
    draw.style = "whole" if kind is MaxPool and draw.one_in(2) else "normal"  # to make ties
    call: Any = (
        sized_pool(draw, kind, widest=32) if isinstance(draw, Sized) else draw_pool(draw, kind)
    )
    op, (x,) = call.op, call.operands
    dy, tracks = draw.weights(result_type(call).sizes), pool_tracks(op, x)
    if 0 in (x.size, dy.size):
        raise ShapeError("there is nothing to differentiate")

    def spread(dy: np.ndarray, wide: np.ndarray) -> np.ndarray:
        """Each window hands out its gradient: in equal shares, or all to its first maximum."""
        if kind is MaxPool:
            left = relaid(combined(op, wide, tracks, np.maximum, -np.inf), op.data_format, "NCX")
        else:
            dy = dy / np.maximum(window_counts(op, wide), 1)
        wide, dy = (relaid(each, op.data_format, "NCX") for each in (wide, dy))
        dx = np.zeros(wide.shape)
        for _, windows, places in meetings(tracks):
            takes: Any = True
            if kind is MaxPool:
                takes = wide[places] == left[windows]
                left[windows][takes] = np.nan
            dx[places] += dy[windows] * takes
        return relaid(dx, "NCX", op.data_format)

    def gradient(*operands: np.ndarray) -> Near:
        value, magnitude = (
            spread(each, x.astype(float)) for each in (operands[-1], abs(operands[-1]))
        )
        return summed(value, 2 * magnitude, math.prod(each.kernel for each in tracks))

    if kind is MaxPool:
        return Formula(partial(ops.max_pool_backward, **op.attributes), [x, dy], gradient)
    return Formula(
        partial(ops.avg_pool_backward, src_shape=x.shape, **op.attributes), [dy], gradient
    )


def _resample(draw: Draw) -> Formula:
    lengths = (
        [*draw.sizes("batch", "channels"), *draw.sizes("height", "width", most=256)]
        if isinstance(draw, Sized)
        else draw.shape(4, 4, empty=False)
    )
    attributes: dict[str, Any] = {
        "axes": (2, 3),
        "sizes": [max(int(n * draw.choice((2, 0.5, 1.5))), 1) for n in lengths[2:]],
        "mode": draw.in_turn(("linear", "nearest", "cubic"), "mode"),
    }
    op, shape = Resample.of(**attributes), tuple(lengths)

    def gradient(dy: np.ndarray) -> Near:
        value, magnitude, depth = dy, abs(dy), 1
        for line in lines(op, shape):
            samples, weights = matrix(op, line, np.arange(line.m))
            adjoint = np.zeros((line.n, line.m))
            adjoint[samples] = weights.T
            value, magnitude = (
                times(adjoint, value, line.axis),
                times(abs(adjoint), magnitude, line.axis),
            )
            depth *= np.count_nonzero(adjoint, 1).max()
        near = summed(value, 2 * magnitude, depth)
        # The slack allows for the rounding of the weights, which are computed in float64.
        return replace(near, slack=np.finfo(float).eps * sum(shape) * abs(dy).max())

    dy = draw.weights((*shape[:2], *attributes["sizes"]))
    return Formula(partial(ops.resample_backward, src_shape=shape, **attributes), [dy], gradient)


_declare(ops.max_pool_backward, partial(_pool, kind=MaxPool))
_declare(ops.avg_pool_backward, partial(_pool, kind=AvgPool))
_declare(ops.resample_backward, _resample)
