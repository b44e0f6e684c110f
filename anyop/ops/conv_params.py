"""A convolution with the calling convention of the kernels in ruy, LiteRT and Samsung ONE."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..framework import Array, AtLeast, DType, Kind
from ..framework.attributes import attributes_of
from ..framework.eager import call, literal, type_of
from ..framework.errors import InvalidAttributeError, ShapeError
from ..framework.opaque import opaque
from ..framework.types import ArrayT, require_shape
from .activation import clip
from .convolution import Conv
from .integer import IntegerConv, Requantize
from .integer_wide import Codes, RequantizeWide, wide_sums
from .support.fixed_point import split_scale
from .support.terms import ArrayTerm, Term
from .support.vocabulary import Amounts, Count


class PaddingType(IntEnum):
    """How a convolution is padded. NONE means explicit padding, given by `padding_values`."""

    NONE = 0
    SAME = 1
    VALID = 2


class PaddingValues(NamedTuple):
    """The padding on the left and at the top."""

    width: int
    height: int


@dataclass(frozen=True, kw_only=True)
class ConvParams:
    """The options of `conv_with_params`, named as in the ConvParams struct of LiteRT and ruy.

    A float convolution uses the padding, strides, dilations and float bounds. A quantised one uses
    everything except the float bounds.
    """

    padding_type: int = PaddingType.NONE
    #: The padding (left, top). SAME and VALID compute their own, and only check this against it.
    padding_values: Amounts | None = None
    stride_width: Count = 1
    stride_height: Count = 1
    dilation_width_factor: Count = 1
    dilation_height_factor: Count = 1
    #: Added to each input code: minus the input's zero point.
    input_offset: int = 0
    #: Added to each weight: minus the weights' zero point.
    weights_offset: int = 0
    #: The output's zero point.
    output_offset: int = 0
    #: The scale is multiplier * 2**(shift - 31). Each is one number, or one for each channel.
    output_multiplier: Annotated[tuple[int, ...], AtLeast(0)] = (2**30,)
    output_shift: tuple[int, ...] = (1,)
    quantized_activation_min: int | None = None
    quantized_activation_max: int | None = None
    float_activation_min: float = -math.inf
    float_activation_max: float = math.inf
    #: Accepted for compatibility, and has no effect. Those kernels set it once weights are packed.
    is_replaced_weights: bool = False

    def __post_init__(self) -> None:
        values = self.__dict__
        given = self.padding_type
        if isinstance(given, str):
            values["padding_type"] = PaddingType.__members__.get(given.upper(), -1)
        for field, attribute in attributes_of(type(self)).items():
            values[field] = attribute.convert(values[field])
        if self.padding_type not in list(PaddingType):
            raise InvalidAttributeError(f"padding_type must be NONE, SAME or VALID, not {given!r}")
        values["padding_type"] = PaddingType(self.padding_type)
        if self.padding_values is not None:
            if len(self.padding_values) != 2:
                raise InvalidAttributeError("padding_values must be (width, height)")
            values["padding_values"] = PaddingValues(*self.padding_values)
        if not self.float_activation_min <= self.float_activation_max:
            raise InvalidAttributeError("float_activation_min exceeds float_activation_max")


def multiplier_and_shift(
    input_scale: ArrayLike, weights_scale: ArrayLike = 1.0, output_scale: ArrayLike = 1.0
) -> tuple[Any, Any]:
    """The `output_multiplier` and `output_shift` of a quantised convolution, from its scales.

    They stand for input_scale * weights_scale / output_scale, which is computed in float64, as in
    LiteRT 2.4.1.

    Args:
        input_scale, weights_scale, output_scale: The scales of the three tensors. If one is a
            vector, with an entry for each channel, both results are lists.

    >>> ops.multiplier_and_shift(0.5, 0.25, 1.0)
    (1073741824, -2)
    """
    with np.errstate(all="ignore"):
        scale = np.multiply(input_scale, weights_scale, dtype=np.float64) / np.asarray(output_scale)
    multiplier, shift, _ = split_scale(scale, "double")
    return multiplier.tolist(), np.asarray(shift).tolist()


@opaque
def conv_with_params(
    params: ConvParams,
    x: ArrayT,
    weight: Array,
    bias: Array | None = None,
    *,
    output_size: tuple[int, int] | None = None,
    rounding: Literal["double", "double-up", "single"] = "double",
    backend: str | None = None,
) -> ArrayT:
    """A 2-D convolution with the arguments of ruy's and LiteRT's. The result has x's dtype.

    Args:
        params: The padding, strides, quantisation and output bounds.
        x: Floats or integer codes, as [batch, height, width, channels]. int16 codes are summed in
            int64 unless the bias is int32, and `rounding` does not apply to such sums.
        weight: The filters, as [outputs, height, width, channels].
        bias: A vector with one number for each output channel.
        output_size: The (height, width) of the result. With `PaddingType.NONE` it determines the
            padding at the bottom and right, which otherwise equals that at the top and left.
        rounding: How the scaled sums of codes are rounded, as for `requantize`.

    >>> x, weight = np.ones((1, 2, 2, 1), np.float32), np.ones((1, 2, 2, 1), np.float32)
    >>> ops.conv_with_params(ops.ConvParams(float_activation_max=3), x, weight)
    array([[[[3.]]]], dtype=float32)
    """
    dtype = type_of(x).dtype
    geometry = _geometry(params, type_of(x).sizes, type_of(weight).sizes, output_size)
    if dtype.kind is Kind.FLOAT:
        y = call(Conv(**geometry), x, weight, bias, backend=backend)
        return clip(y, params.float_activation_min, params.float_activation_max, backend=backend)
    low, high = params.quantized_activation_min, params.quantized_activation_max
    requantize = Requantize.of(rounding=rounding, dtype=dtype, low=low, high=high)
    if requantize.rounding in ("fp32", "f64"):
        raise InvalidAttributeError(f"rounding={rounding!r} takes a real scale: use requantize")
    image = _codes(ArrayTerm(x, backend), "input_offset", params.input_offset)
    filters = _codes(ArrayTerm(weight, backend), "weights_offset", params.weights_offset)
    multiplier, shift = (
        _per_channel(name, getattr(params, name), weight.shape[0])
        for name in ("output_multiplier", "output_shift")
    )
    sums = _sums(
        IntegerConv(**geometry), image, filters, None if bias is None else ArrayTerm(bias, backend)
    )
    op = RequantizeWide(low=low, high=high) if sums.dtype is DType.int64 else requantize
    zp = literal(params.output_offset, dtype)
    return call(op, sums.value, multiplier, shift, zp, backend=backend)


def _sums(conv: IntegerConv, image: Codes, filters: Codes, bias: Term | None) -> Term:
    """The convolution's sums. For an int16 image they are int64, unless the bias is int32."""

    def convolve(a: Codes, b: Codes, bias: Term | None = None) -> Term:
        return a.values.apply(conv, b.values, bias, a.zp_term, b.zp_term)

    if image.values.dtype is not DType.int16:
        return convolve(image, filters, bias)
    sums = wide_sums(convolve, image, filters)
    if bias is None:
        return sums
    require_shape("the bias", bias.type, filters.values.shape[:1])
    return (sums.cast(DType.int32) if bias.dtype is DType.int32 else sums) + bias


def _codes(values: Term, name: str, offset: int) -> Codes:
    dtype = values.dtype
    if not dtype.limits[0] <= -offset <= dtype.limits[1]:
        raise InvalidAttributeError(
            f"{name}={offset} means a zero point of {-offset}, which does not fit {dtype}"
        )
    return Codes(values, -offset)


def _per_channel(name: str, values: tuple[int, ...], channels: int) -> Any:
    if len(values) not in (1, channels):
        raise ShapeError(f"{name} must be one number, or one for each of {channels} channels")
    return literal(values, DType.int32)


def _geometry(
    params: ConvParams,
    x: tuple[int, ...],
    weight: tuple[int, ...],
    output_size: tuple[int, int] | None,
) -> dict[str, Any]:
    """The attributes of the Conv that `params` describe, with the padding made explicit."""
    if len(x) != 4 or len(weight) != 4:
        raise ShapeError(f"x must be NHWC and the weight OHWI, not {list(x)} and {list(weight)}")
    geometry: dict[str, Any] = {
        "strides": (params.stride_height, params.stride_width),
        "dilations": (params.dilation_height_factor, params.dilation_width_factor),
        "groups": max(x[3] // max(weight[3], 1), 1),
        "data_format": "NXC",
        "weights_format": "OXI",
    }
    kind = PaddingType(params.padding_type)
    before = after = (params.padding_values or (0, 0))[::-1]
    same = Conv(auto_pad="same_upper", pads_begin=(0, 0), pads_end=(0, 0), **geometry)
    slides = same.slides(x, weight[1:3])
    if kind is not PaddingType.NONE:
        pads = [(s.before, s.after) if kind is PaddingType.SAME else (0, 0) for s in slides]
        given, (before, after) = before, zip(*pads, strict=True)
        if params.padding_values not in (None, before[::-1]):
            raise ShapeError(f"{kind.name} pads the top and left by {before} here, not by {given}")
    elif output_size is not None and len(output_size) == 2:
        wanted = zip(slides, before, output_size, strict=True)
        after = tuple(max(s._replace(before=top, places=n).reach, 0) for s, top, n in wanted)
    geometry |= {"pads_begin": before, "pads_end": after}
    sizes = tuple(Conv(**geometry).output_sizes(x[1:3], weight[1:3]))
    if output_size is not None and sizes != tuple(output_size):
        raise ShapeError(f"these parameters give an output of {sizes}, not {output_size}")
    return geometry
