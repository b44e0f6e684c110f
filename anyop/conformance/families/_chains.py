"""Several ops in a row, as networks have them and as passes and kernels merge them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...framework import DType, Op, Preferences
from ...ops import activation
from ...ops.convolution import Conv, ConvTranspose
from ...ops.elementwise import Add, Multiply, Subtract
from ...ops.indexing import Pad
from ...ops.linear import MatMul
from ...ops.normalization import BatchNorm
from ...ops.pooling import AvgPool, MaxPool
from ...ops.structure import Fused
from ...passes.pipeline import Pipeline, default_pipeline
from ..case import result_type
from . import Call, Draw, Rewritten, cases
from .convolution import draw_convolution, draw_layer
from .normalization import statistics
from .pooling import draw_pool

_DTYPES = (DType.float32, DType.float32, DType.float32, DType.float16)
_ACTIVATIONS: tuple[type[Op], ...] = (
    activation.Relu,
    activation.Sigmoid,
    activation.HardSwish,
    activation.Gelu,
    activation.Tanh,
)


def with_epilogue(draw: Draw, y: Call) -> Call:
    """`y` followed by what follows a layer: some of a batch norm, arithmetic and an activation."""
    shape = result_type(y).sizes
    data_format = getattr(y.op, "data_format", "NXC")
    channel = 1 if data_format == "NCX" else len(shape) - 1
    per_channel = [length if axis == channel else 1 for axis, length in enumerate(shape)]
    if draw.one_in(2):
        y = Call(BatchNorm.of(data_format=data_format), y, *statistics(draw, shape[channel]))
    for _ in range(draw.integer(0, 2)):
        other = draw.weights(draw.choice((per_channel, shape, draw.stretchable(shape))))
        operations: list[Op] = [Add(), Multiply(), Subtract()]
        y = Call(draw.choice(operations), *((other, y) if draw.one_in(4) else (y, other)))
    if draw.one_in(4):
        return Call(activation.Clip(), y, *(np.array(n, draw.dtype.numpy) for n in (0, 6)))
    return Call(draw.op(draw.choice(_ACTIVATIONS)), y)


def _product(draw: Draw) -> Call:
    rows, depth, columns = (draw.choice((1, 3, 17, 64, 70)) for _ in range(3))
    return Call(MatMul(), draw.terms((rows, depth)), draw.weights((depth, columns)))


def _after_pad(draw: Draw, layer: Call) -> Call:
    """Put a Pad before `layer`. A pass may fold it into a convolution, but not into a MaxPool."""
    x, *others = layer.operands
    axes = (2, 3) if getattr(layer.op, "data_format", None) == "NCX" else (1, 2)
    op = Pad(pads_begin=draw.integers(2, 0, 2), pads_end=draw.integers(2, 0, 2), axes=axes)
    return Call(layer.op, Call(op, x), *others)


_LAYERS: dict[type[Op], Callable[[Draw], Call]] = {
    Conv: lambda draw: draw_convolution(draw, Conv, plain=True),
    ConvTranspose: lambda draw: draw_convolution(draw, ConvTranspose, plain=True),
    MatMul: _product,
    MaxPool: lambda draw: draw_pool(draw, MaxPool, plain=True),
    AvgPool: lambda draw: draw_pool(draw, AvgPool, plain=True),
}


def _network(draw: Draw, kind: type[Any]) -> Call:
    # Merged scales may turn an infinity into NaN, or the other way round.
    draw.style = "normal"
    layer = draw_layer(draw, Conv) if kind is Conv and draw.one_in(4) else _LAYERS[kind](draw)
    has_pad = kind not in (MatMul, ConvTranspose) and draw.one_in(2 if kind is MaxPool else 4)
    return with_epilogue(draw, _after_pad(draw, layer) if has_pad else layer)


for _kind in _LAYERS:
    cases(_kind, _DTYPES, share=1.5 if _kind is Conv else 0.5, name="epilogue")(
        lambda draw, kind=_kind: _network(draw, kind)
    )


@cases(Fused, _DTYPES)
def after_each_pass(draw: Draw) -> Rewritten:
    preferences = Preferences(channels_last=True, fuses=True, anchors=tuple(_LAYERS))
    passes = default_pipeline(preferences).passes
    first = Pipeline(passes[: draw.integer(1, len(passes))])
    return Rewritten(_network(draw, draw.choice(_LAYERS)), first)
