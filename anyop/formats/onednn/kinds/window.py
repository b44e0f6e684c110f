"""Convolution, pooling and interpolation, forward and backward."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ....framework.errors import InvalidAttributeError
from ....framework.types import require_shape
from ....ops.convolution import Conv, ConvTranspose
from ....ops.elementwise import Maximum
from ....ops.pooling import AvgPool, MaxPool, Pool
from ....ops.resampling import Resample
from ....ops.resampling.conventions import convention
from ....ops.support.terms import Term
from ....ops.support.vocabulary import rearranged
from ....ops.training import convolution, separable
from ..schema import REQUIRED, Site, kind

Ints = tuple[int, ...]

_WINDOW = dict.fromkeys(("strides", "pads_begin", "pads_end"), REQUIRED)
_WINDOW |= {"auto_pad": "none", "data_format": "NXC"}
_POOL = _WINDOW | {"kernel": REQUIRED}
_CONV = _WINDOW | {"dilations": REQUIRED, "groups": 1, "weights_format": "XIO"}
_TRANSPOSED = _CONV | {"weights_format": "XOI"}
_CONV_FORMATS, _TRANSPOSED_FORMATS = {"weights_format": "XIO OIX"}, {"weights_format": "XOI IOX"}

#: oneDNN writes a default list of strides or pads with this many entries, whatever the rank.
_MAX_RANK = 12


def _window(x: Term, **attributes: Any) -> dict[str, Any]:
    """The window's attributes as our ops take them. In oneDNN, `auto_pad` overrides the pads."""
    count = max(x.rank - 2, 1)
    for name in ("strides", "dilations", "kernel", "pads_begin", "pads_end", "output_padding"):
        values = attributes.get(name)
        if values and len(values) == _MAX_RANK:
            attributes[name] = values[:count]
        elif values and len(values) != count:
            raise InvalidAttributeError(f"{name} has {len(values)} entries for {count} axes")
    if attributes["auto_pad"] != "none":
        attributes |= {"pads_begin": (), "pads_end": ()}
    return attributes


def _wanted(name: str, shape: Ints, given: Term | None, site: Site) -> Ints:
    """The shape of a gradient, from the attribute `name` or else from the declared output.

    As in oneDNN, a shape that is `given` as an input is not read, and must be declared too.
    """
    if shape:
        return shape
    if not (given and site.dst.is_static):
        also = "a declared output shape" if given else "an input"
        raise InvalidAttributeError(f"it needs {name} as an attribute, or {also}")
    return site.dst.sizes


def _adjoint(dy: Term, weights_format: str, **attributes: Any) -> dict[str, Any]:
    """The attributes of the Conv that a ConvTranspose is the adjoint of."""
    return _window(dy, weights_format=convolution.exchanged(weights_format), **attributes)


@kind("Convolution", "T T T|f32? -> T", _CONV_FORMATS, **_CONV)
def conv(*operands: Term, **attributes: Any) -> Term:
    return _convolve(Conv.of(**_window(operands[0], **attributes)), *operands)


@kind("ConvTranspose", "T T T|f32? -> T", _TRANSPOSED_FORMATS, **_TRANSPOSED, output_padding=())
def conv_transpose(x: Term, weight: Term, *bias: Term, **attributes: Any) -> Term:
    op = ConvTranspose.of(**_window(x, **attributes)).canonical(x.type)
    if op.auto_pad.startswith("same"):
        # Unlike ours, oneDNN's "same" pads ignore output_padding and are never negative, even if
        # the output then falls short of size * stride.
        geometry = zip(op.kernel(weight.sizes), op.dilations, op.strides, strict=False)
        pads = [op.split_padding(max((k - 1) * d + 1 - stride, 0)) for k, d, stride in geometry]
        before, after = zip(*pads, strict=True) if pads else ((), ())
        op = replace(op, auto_pad="none", pads_begin=before, pads_end=after)
    return _convolve(op, x, weight, *bias)


def _convolve(op: Conv | ConvTranspose, *operands: Term) -> Term:
    is_mixed = len({each.dtype for each in operands}) > 1
    x, *others = (each.wide if is_mixed else each for each in operands)
    return x.apply(op, *others)


@kind("ConvolutionBackwardData", "T T s32? -> T", _CONV_FORMATS, **_CONV, output_padding=())
def conv_backward_data(
    dy: Term,
    weight: Term,
    given: Term | None = None,
    *,
    dst_shape: Ints = (),
    site: Site,
    **attributes: Any,
) -> Any:
    window = _window(dy, **attributes)
    if any(window["output_padding"]) and window["auto_pad"] == "none":
        # With a stride, several input lengths give the same dy. output_padding picks one of them,
        # so dst_shape has to agree with it.
        exchanged = convolution.exchanged(window["weights_format"])
        op = ConvTranspose.of(**window | {"weights_format": exchanged}).canonical(dy.type)
        implied = op.infer(dy.type, weight.type)
        stated = dy.type.reshaped(dst_shape or None)
        require_shape("with this output_padding, dst_shape", stated, implied.shape)
        site = site._replace(dst=implied)
    del window["output_padding"]
    shape = _wanted("dst_shape", dst_shape, given, site)
    return convolution.conv_backward_data(dy, weight, src_shape=shape, **window)


@kind("ConvolutionBackwardWeights", "T T s32? -> T", _CONV_FORMATS, **_CONV)
def conv_backward_weights(
    x: Term,
    dy: Term,
    given: Term | None = None,
    *,
    weights_shape: Ints = (),
    site: Site,
    **attributes: Any,
) -> Any:
    shape = _wanted("weights_shape", weights_shape, given, site)
    return convolution.conv_backward_weights(x, dy, weights_shape=shape, **_window(x, **attributes))


@kind("ConvTransposeBackwardData", "T T -> T", _TRANSPOSED_FORMATS, **_TRANSPOSED)
def conv_transpose_backward_data(dy: Term, weight: Term, **attributes: Any) -> Term:
    return dy.apply(Conv.of(**_adjoint(dy, **attributes)), weight)


@kind(
    "ConvTransposeBackwardWeights",
    "T T s32? -> T",
    _TRANSPOSED_FORMATS,
    **_TRANSPOSED,
    weights_shape=(),
)
def conv_transpose_backward_weights(
    x: Term, dy: Term, given: Term | None = None, *, site: Site, **attributes: Any
) -> Any:
    return conv_backward_weights(dy, x, given, site=site, **_adjoint(dy, **attributes))


def _pool(kind: type[Pool], x: Term, rounding_type: str, **attributes: Any) -> Pool:
    """The pool, with oneDNN's "ceil" turned into extra padding at the end.

    Unlike our "ceil", oneDNN's never drops the last window, and treats its overhang as padding.
    """
    op = kind.of(**_window(x, **attributes)).canonical(x.type)
    if rounding_type == "floor" or op.auto_pad.startswith("same"):
        return op
    sizes, after = rearranged(x.shape, op.data_format, "NCX")[2:], []
    for axis, size in enumerate(sizes):
        extent = (op.kernel[axis] - 1) * op.dilations[axis] + 1
        slack = op.pads_begin[axis] + op.pads_end[axis] - extent
        missing = -(size + slack) if isinstance(size, int) else -1
        after.append(op.pads_end[axis] + missing % op.strides[axis])
    return replace(op, auto_pad="none", pads_end=tuple(after))


@kind("MaxPool", "T -> T", **_POOL, dilations=(), rounding_type="floor")
def max_pool(x: Term, **attributes: Any) -> Term:
    """oneDNN starts from the lowest finite value, so an empty window gives that and not -inf."""
    return x.apply(_pool(MaxPool, x, **attributes)).apply(Maximum(), x.dtype.limits[0])


@kind("AvgPool", "T -> T", **_POOL, exclude_pad=REQUIRED, rounding_type="floor")
def avg_pool(x: Term, **attributes: Any) -> Term:
    return x.apply(_pool(AvgPool, x, **attributes))


@kind("MaxPoolBackward", "T T -> T", **_POOL, dilations=())
def max_pool_backward(x: Term, dy: Term, **attributes: Any) -> Any:
    return separable.max_pool_backward(x, dy, **_window(x, **attributes))


@kind("AvgPoolBackward", "T s32? -> T", **_POOL, exclude_pad=REQUIRED)
def avg_pool_backward(
    dy: Term, given: Term | None = None, *, src_shape: Ints = (), site: Site, **attributes: Any
) -> Any:
    shape = _wanted("src_shape", src_shape, given, site)
    return separable.avg_pool_backward(dy, src_shape=shape, **_window(dy, **attributes))


_MODES = {"mode": "nearest linear bilinear trilinear"}
_INTERPOLATE = {
    "mode": REQUIRED,
    "sizes": (),
    "scales": (),
    "coordinate_transformation_mode": "half_pixel",
    "data_format": "NXC",
}


def _resample(
    x: Term, mode: str, sizes: Ints, scales: tuple[float, ...], data_format: str, **others: str
) -> Resample:
    if bool(sizes) == bool(scales):
        raise InvalidAttributeError("give either sizes or scales")
    if len(sizes or scales) != x.rank - 2:
        name = "sizes" if sizes else "scales"
        raise InvalidAttributeError(f"{name} needs an entry for each spatial axis of {x.type}")
    mode, first = "nearest" if mode == "nearest" else "linear", data_format.index("X")
    axes = range(first, first + x.rank - 2)
    attributes = convention("onednn", mode, others)
    return Resample.of(sizes=sizes, factors=scales, axes=axes, mode=mode, **attributes)


@kind("Interpolate", "T s32? -> T", _MODES, **_INTERPOLATE)
def interpolate(x: Term, given: Term | None = None, **attributes: Any) -> Term:
    """As in oneDNN, the attributes set the lengths even where there is an input for them."""
    return x.apply(_resample(x, **attributes))


@kind("InterpolateBackward", "T T s32? -> T", _MODES, **_INTERPOLATE)
def interpolate_backward(x: Term, dy: Term, given: Term | None = None, **attributes: Any) -> Term:
    return separable.unresample(dy.wide, _resample(x, **attributes), x.type)
