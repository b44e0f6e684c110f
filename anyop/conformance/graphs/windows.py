"""Blocks that slide a window over an image: convolutions, pools and resampling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...ops.convolution import Conv, ConvTranspose
from ...ops.elementwise import Add
from ...ops.indexing import Pad
from ...ops.pooling import AvgPool, MaxPool
from ...ops.resampling import Resample
from .arithmetic import CHANNELS, activation
from .draft import Draft, Tensor, require


class Window(NamedTuple):
    kernel: tuple[int, ...]
    attributes: dict[str, Any]  # those that convolutions and pools share

    @property
    def channel_axis(self) -> int:
        return 1 if self.attributes["data_format"] == "NCX" else -1


def spatial_axes(x: Tensor, data_format: str) -> tuple[int, ...]:
    """The axes of an image, none of which may be empty."""
    axes = tuple(range(2, x.rank) if data_format == "NCX" else range(1, x.rank - 1))
    require(1 <= len(axes) <= 3 and all(map(x.shortest, axes)))
    return axes


def draw_window(
    g: Draft, x: Tensor, taps: Sequence[int] = (1, 2, 3, 3, 5), *, is_dense: bool = False
) -> Window:
    """Draw a window for x. With `is_dense` it has no stride or dilation, and keeps x's size."""
    data_format = g.pick("NCX", "NCX", "NXC")
    axes = spatial_axes(x, data_format)

    def for_each_axis(*options: int) -> tuple[int, ...]:
        common = g.pick(*options)
        return tuple(common if g.chance(0.8) else g.pick(*options) for _ in axes)

    kernel = for_each_axis(*taps)
    attributes: dict[str, Any] = {"data_format": data_format}
    attributes["pads_begin"] = attributes["pads_end"] = tuple(k // 2 for k in kernel)
    if is_dense:
        return Window(kernel, attributes)
    attributes["strides"] = for_each_axis(1, 1, 2, 2, 3)
    if g.chance(0.15):
        auto_pad = g.pick("same_upper", "same_lower")
        attributes |= {"auto_pad": auto_pad, "pads_begin": (), "pads_end": ()}
    elif g.chance(0.4):
        for side in ("pads_begin", "pads_end"):
            attributes[side] = tuple(g.between(0, k - 1) for k in kernel)
        attributes["dilations"] = for_each_axis(1, 1, 1, 2)
    return Window(kernel, attributes)


def draw_groups(g: Draft, channels: int) -> tuple[int, int]:
    """Output channels and groups."""
    groups = g.pick(1, 1, channels, g.divisor(channels))
    if groups == channels > 1:
        return channels * g.pick(1, 1, 2), groups
    return groups * max(g.pick(channels, *CHANNELS) // groups, 1), groups


def convolved(g: Draft, x: Tensor, window: Window, outputs: int, groups: int = 1) -> Tensor:
    shape = (outputs, x.length(window.channel_axis) // groups, *window.kernel)
    require(math.prod(shape))
    weight = g.weight(shape, math.prod(shape[1:]) ** -0.5)
    bias = g.weight([outputs], 0.5) if g.chance(0.7) else None
    return g(Conv(groups=groups, **window.attributes), x, weight, bias)


def convolution(g: Draft, x: Tensor, axis: int) -> Tensor:
    window = draw_window(g, x)
    return convolved(g, x, window, *draw_groups(g, x.length(window.channel_axis)))


def pointwise(g: Draft, x: Tensor, axis: int) -> Tensor:
    return convolved(g, x, draw_window(g, x, [1], is_dense=True), g.pick(*CHANNELS))


def three_by_three(g: Draft, x: Tensor, axis: int) -> Tensor:
    """The convolution that Winograd's algorithm takes."""
    return convolved(g, x, draw_window(g, x, [3], is_dense=True), g.pick(16, 24, 33, 64))


def depthwise(g: Draft, x: Tensor, axis: int) -> Tensor:
    window = draw_window(g, x, (3, 3, 5))
    channels = x.length(window.channel_axis)
    require(channels)
    return convolved(g, x, window, channels, channels)


def transposed_convolution(g: Draft, x: Tensor, axis: int) -> Tensor:
    window = draw_window(g, x, (1, 2, 2, 3, 4))
    channels = x.length(window.channel_axis)
    outputs, groups = draw_groups(g, channels)
    extra = tuple(g.between(0, stride - 1) for stride in window.attributes["strides"])
    op = ConvTranspose(groups=groups, output_padding=extra, **window.attributes)
    shape = (channels, outputs // groups, *window.kernel)
    weight = g.weight(shape, (channels // groups * math.prod(window.kernel)) ** -0.5)
    return g(op, x, weight, g.weight([outputs], 0.5) if g.chance(0.6) else None)


def inverted_residual(g: Draft, x: Tensor, axis: int) -> Tensor:
    """MobileNet's block. Its middle is wide, so a backend may compute it in strips."""
    point = Window((1,) * len(spatial_axes(x, "NCX")), {"data_format": "NCX"})
    wide = 6 * x.length(1)
    y = activation(g, convolved(g, x, point, wide), axis)
    window = draw_window(g, y, (3, 3, 5), is_dense=g.chance(0.5))
    require(window.channel_axis == 1)
    y = activation(g, convolved(g, y, window, wide, wide), axis)
    y = convolved(g, y, point, x.length(1))
    return g(Add(), y, x) if y.shapes == x.shapes else y


def _pool_attributes(g: Draft, x: Tensor) -> dict[str, Any]:
    """A pool's attributes. It has no dilation, with which a window could miss all the data."""
    kernel, attributes = draw_window(g, x)
    rounding = "ceil" if "auto_pad" not in attributes and g.chance(0.3) else "floor"
    return attributes | {"kernel": kernel, "dilations": (), "rounding_type": rounding}


def max_pool(g: Draft, x: Tensor, axis: int) -> Tensor:
    return g(MaxPool(**_pool_attributes(g, x)), x)


def average_pool(g: Draft, x: Tensor, axis: int) -> Tensor:
    return g(AvgPool(exclude_pad=g.chance(0.5), **_pool_attributes(g, x)), x)


def padded_window(g: Draft, x: Tensor, axis: int) -> Tensor:
    """A Pad that may become the window's own."""
    axes = spatial_axes(x, "NCX")
    begin, end = (tuple(g.between(0, 2) for _ in axes) for _ in range(2))
    y = g(Pad(pads_begin=begin, pads_end=end, axes=axes), x, g.pick(None, None, 0.0, 0.5))
    return g.pick(convolution, max_pool, average_pool)(g, y, axis)


def resample(g: Draft, x: Tensor, axis: int) -> Tensor:
    """Resizes by 2 or 1/2 only. Positions are then exact, so all libraries break ties alike."""
    require(x.rank == 4)
    axes = spatial_axes(x, g.pick("NCX", "NCX", "NXC"))
    is_even = [all(shape[i] % 2 == 0 for shape in x.shapes) for i in axes]
    op = Resample.of(
        mode=g.pick("nearest", "linear", "linear", "cubic"),
        coordinate_transformation_mode=g.pick("half_pixel", "asymmetric"),
        nearest_mode=g.pick("floor", "round_prefer_floor", "round_prefer_ceil"),
        factors=tuple(g.pick(2.0, 0.5 if halves else 2.0) for halves in is_even),
        axes=axes,
    )
    return g(op, x)
