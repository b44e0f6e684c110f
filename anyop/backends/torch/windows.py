"""Convolutions and pools, on the one to three spatial axes for which torch has them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch.nn import functional

from ...framework import Array, DType, Namespace, Op, Override
from ...framework.bridges.torch import autocast_type
from ...ops.convolution import Conv, Convolution, ConvTranspose
from ...ops.pooling import AvgPool, MaxPool, MinPool, Pool
from ...ops.support.slicing import convert_layout
from ...ops.support.window import Slide

_MAX_POOLS = {3: functional.max_pool1d, 4: functional.max_pool2d, 5: functional.max_pool3d}
#: A larger window is quicker one axis after another.
_MOST_TAPS_AT_ONCE = 16


def conv(op: Conv, xp: Namespace, x: Array, weight: Array, bias: Array = None) -> Array:
    slides, pads = _geometry(op, x.shape, weight.shape)
    x = convert_layout(xp, x, op.data_format, "NCX")
    weight = convert_layout(xp, weight, op.weights_format, "OIX")
    if pads is None:
        x, pads = _padded(x, slides, 0), [0] * len(slides)
    y = _convolve(op, x, weight, bias, pads, is_transposed=False)
    return convert_layout(xp, y, "NCX", op.data_format)


@lru_cache(maxsize=1024)
def _geometry(
    op: Conv, shape: tuple[int, ...], weight_shape: tuple[int, ...]
) -> tuple[list[Slide], list[int] | None]:
    """The slides, and their padding if torch can do it: that is, if both ends have the same."""
    slides = op.slides(shape, op.kernel(weight_shape))
    is_even = all(slide.before == slide.after for slide in slides)
    return slides, [slide.before for slide in slides] if is_even else None


def conv_transpose(
    op: ConvTranspose, xp: Namespace, x: Array, weight: Array, bias: Array = None
) -> Array:
    """Compute the transposed convolution without padding, then crop or extend each end."""
    slides = op.slides(x.shape, op.kernel(weight.shape))
    x = convert_layout(xp, x, op.data_format, "NCX")
    weight = convert_layout(xp, weight, op.weights_format, "IOX")
    y = _convolve(op, x, weight, None, [0] * len(slides), is_transposed=True)
    if any(slide.before or slide.reach for slide in slides):
        y = _padded(y, slides, 0, grows=False)
    return op.add_bias(xp, y, bias)


def _convolve(
    op: Convolution, x: Array, weight: Array, bias: Array, pads: list[int], *, is_transposed: bool
) -> Array:
    geometry = op.strides, pads, op.dilations, is_transposed, [0] * len(pads), op.groups
    if x.dtype is torch.float32 and (narrow := autocast_type(x.device)):
        x, weight, bias = (each if each is None else each.to(narrow) for each in (x, weight, bias))
    if not x.is_cuda:
        return torch.convolution(x, weight, bias, *geometry)
    # cuDNN uses TF32 by default. Only this call can turn that off without a global setting.
    cudnn = torch.backends.cudnn
    settings = cudnn.benchmark, cudnn.deterministic, cudnn.enabled
    return torch.ops.aten._convolution(x, weight, bias, *geometry, *settings, False)


def max_pool(op: MaxPool | MinPool, xp: Namespace, x: Array) -> Array:
    slides = op.slides(x.shape, op.kernel)
    x = convert_layout(xp, x, op.data_format, "NCX")
    if math.prod(op.kernel) <= _MOST_TAPS_AT_ONCE:
        x = _largest(x, slides)
    else:
        for axis in reversed(range(len(slides))):  # of equals, the first in row-major order wins
            x = _largest(x, _along(axis, slides, x))
    return convert_layout(xp, x, "NCX", op.data_format)


def min_pool(op: MinPool, xp: Namespace, x: Array) -> Array:
    return -max_pool(op, xp, -x)


def _largest(x: Array, slides: Sequence[Slide]) -> Array:
    _, kernel, strides, dilations, pads, *_ = zip(*slides, strict=True)
    if not all(s.before == s.after <= s.kernel // 2 and s.reach <= s.after for s in slides):
        x, pads = _padded(x, slides, -math.inf), (0,) * len(slides)
    return _MAX_POOLS[x.ndim](x, kernel, strides, pads, dilations)


def avg_pool(op: AvgPool, xp: Namespace, x: Array) -> Array:
    slides, shape = op.slides(x.shape, op.kernel), x.shape
    x = convert_layout(xp, x, op.data_format, "NCX")
    if math.prod(op.kernel) <= _MOST_TAPS_AT_ONCE:
        x = _sums(x, slides)
    else:
        for axis in range(len(slides)):
            x = _sums(x, _along(axis, slides, x))
    means = x / xp.constant(op.counts(shape), DType.of(x.dtype))
    return convert_layout(xp, means, "NCX", op.data_format)


def _sums(x: Array, slides: Sequence[Slide]) -> Array:
    x = _padded(x, slides, 0)
    _, kernel, strides, *_ = zip(*slides, strict=True)
    if len(slides) == 1:  # avg_pool1d takes no divisor
        window = (*kernel, 1), (*strides, 1)
        return functional.avg_pool2d(x[..., None], *window, divisor_override=1)[..., 0]
    pool = functional.avg_pool2d if len(slides) == 2 else functional.avg_pool3d
    return pool(x, kernel, strides, divisor_override=1)


def _along(axis: int, slides: Sequence[Slide], x: Array) -> list[Slide]:
    """The geometry of a window that slides along just one axis of `x`."""
    return [
        slides[i] if i == axis else Slide(n, 1, 1, 1, 0, 0, n) for i, n in enumerate(x.shape[2:])
    ]


def _padded(x: Array, slides: Sequence[Slide], fill: float, *, grows: bool = True) -> Array:
    """Pad or crop `x` to exactly what the windows cover. `grows=False` does the reverse."""
    amounts = [n if grows else -n for s in reversed(slides) for n in (s.before, s.reach)]
    if any(amount < 0 for amount in amounts):  # pad first: torch cannot crop more than x has
        x = functional.pad(x, [max(amount, 0) for amount in amounts], value=fill)
        return functional.pad(x, [min(amount, 0) for amount in amounts])
    return functional.pad(x, amounts, value=fill) if any(amounts) else x


def has_torch_kernel(op: Op, xp: Namespace, x: Array, *others: Array) -> bool:
    """Whether the operands are floats, not empty, and have at most three spatial axes."""
    is_filled = all(each is None or each.numel() for each in (x, *others))
    return is_filled and x.ndim <= 5 and x.is_floating_point()


def is_dense(op: Pool, xp: Namespace, x: Array) -> bool:
    return has_torch_kernel(op, xp, x) and max(op.dilations) == 1


WINDOWED: dict[type[Op], Override] = {
    Conv: Override(conv, has_torch_kernel),
    ConvTranspose: Override(conv_transpose, has_torch_kernel),
    MaxPool: Override(max_pool, has_torch_kernel),
    MinPool: Override(min_pool, has_torch_kernel),
    AvgPool: Override(avg_pool, is_dense),
}
