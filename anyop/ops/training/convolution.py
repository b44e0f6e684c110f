"""The gradients of convolutions. Each is a convolution itself.

The functions take the keyword arguments that the call of `conv` or `conv_transpose` had.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...framework import TensorType
from ...framework.types import require_shape
from ..convolution import Conv, Convolution, ConvTranspose
from ..indexing import Slice
from ..shape import Expand, Transpose
from ..support.terms import Term, formula, relaid
from ..support.vocabulary import Ints
from ..support.window import Slide, padding


def exchanged(weights_format: str) -> str:
    """`weights_format` with I and O exchanged, which is how the adjoint op reads the weights."""
    return weights_format.translate(str.maketrans("IO", "OI"))


def shaped(like: Term, shape: Ints) -> TensorType:
    """The type of an operand that a backward op knows only by its shape."""
    return like.type.reshaped(Expand.of(shape=shape).shape)


def with_padding(
    *, pads: Ints = (), pads_begin: Ints = (), pads_end: Ints = (), **others: Any
) -> dict[str, Any]:
    """A windowed op's attributes, from the keyword arguments of its plain function."""
    return others | padding(pads, pads_begin, pads_end)


def _forward(
    kind: type[Convolution], x: TensorType, weight: TensorType, dy: Term, attributes: dict[str, Any]
) -> tuple[Convolution, list[Slide]]:
    """Rebuild the forward op and its geometry, and check the shape of `dy` against them."""
    op = kind.of(**with_padding(**attributes)).canonical(x)
    require_shape("dy", dy.type, op.result_type(x.dtype, x, weight, None).shape)
    return op, op.slides(x.sizes, op.kernel(weight.sizes))


def _window(op: Convolution, slides: Sequence[Slide]) -> dict[str, Any]:
    """The attributes of `op`, with pads that reach just as far as its last window does."""
    return {
        "strides": op.strides,
        "dilations": op.dilations,
        "pads_begin": [slide.before for slide in slides],
        "pads_end": [max(slide.reach, 0) for slide in slides],
        "groups": op.groups,
        "data_format": op.data_format,
        "weights_format": exchanged(op.weights_format),
    }


def _cropped(x: Term, sizes: tuple[int, ...]) -> Term:
    return x if x.sizes == sizes else x.apply(Slice(starts=(0,) * len(sizes), ends=sizes))


def _correlate(op: Convolution, slides: Sequence[Slide], image: Term, places: Term) -> Term:
    """The gradient of a convolution's weights, in the layout IXO.

    `image` is what the window slides over, and `places` has a value for each place of the window.
    Leaving out groups and padding:

        dw[i, tap, o] = sum over n and place of
                        places[n, o, place] * image[n, i, place * stride + tap * dilation]

    That is a convolution too, with the batch n as its channels and `places` as its kernel. So the
    strides and the dilations change roles.
    """
    image = relaid(image, op.data_format, "CXN")
    channels, *sizes, batch = image.sizes
    inputs = channels // op.groups
    if op.groups > 1:
        image = image.reshape((op.groups, inputs, *sizes, batch))
        image = image.apply(Transpose(order=(*range(1, len(sizes) + 2), 0, -1)))
        image = image.reshape((inputs, *sizes, op.groups * batch))
    roles = {"strides": op.dilations, "dilations": op.strides, "data_format": "NXC"}
    roles["weights_format"] = op.data_format.translate(str.maketrans("NC", "IO"))
    sums = image.apply(Conv.of(**_window(op, slides) | roles), places)
    return _cropped(sums, (inputs, *(slide.kernel for slide in slides), sums.sizes[-1]))


@formula
def conv_backward_data(dy: Term, weight: Term, *, src_shape: Ints, **attributes: Any) -> Term:
    """The gradient of `conv` for its input, which had `src_shape`."""
    op, slides = _forward(Conv, shaped(dy, src_shape), weight.type, dy, attributes)
    unread = [max(-slide.reach, 0) for slide in slides]
    return dy.apply(ConvTranspose.of(**_window(op, slides), output_padding=unread), weight)


@formula
def conv_backward_weights(x: Term, dy: Term, *, weights_shape: Ints, **attributes: Any) -> Term:
    """The gradient of `conv` for its weight, which had `weights_shape`."""
    op, slides = _forward(Conv, x.type, shaped(x, weights_shape), dy, attributes)
    return relaid(_correlate(op, slides, x, dy), "IXO", op.weights_format)


@formula
def conv_transpose_backward_data(
    dy: Term, weight: Term, *, src_shape: Ints, **attributes: Any
) -> Term:
    """The gradient of `conv_transpose` for its input, which had `src_shape`."""
    x = shaped(dy, src_shape)
    op, slides = _forward(ConvTranspose, x, weight.type, dy, attributes)
    return _cropped(dy.apply(Conv.of(**_window(op, slides)), weight), x.sizes)


@formula
def conv_transpose_backward_weights(
    x: Term, dy: Term, *, weights_shape: Ints, **attributes: Any
) -> Term:
    """The gradient of `conv_transpose` for its weight, which had `weights_shape`."""
    op, slides = _forward(ConvTranspose, x.type, shaped(x, weights_shape), dy, attributes)
    return relaid(_correlate(op, slides, dy, x), "OXI", op.weights_format)
