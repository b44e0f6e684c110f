"""Experimental ops of the first opsets. ONNX has dropped their schemas, but old models have them.

Their meaning is that of ONNX Runtime.
"""

from __future__ import annotations

from typing import Any

from onnx import AttributeProto

from ....framework import DType, Value
from ....framework.errors import FormatError
from ....ops.activation import SoftPlus, Tanh
from ....ops.indexing import Slice
from ....ops.support.terms import GraphTerm, Term
from ..attributes import kind_name
from ..source import SourceNode, reads
from .indexing import along
from .normalization import standardize

_FLOAT, _INT = AttributeProto.FLOAT, AttributeProto.INT
_FLOATS, _INTS = AttributeProto.FLOATS, AttributeProto.INTS


def _attribute(node: SourceNode, name: str, kind: int, *default: object) -> Any:
    """An attribute whose kind no schema has checked."""
    if node.has(name) and (found := node.attributes[name].attribute.kind) != kind:
        raise FormatError(f"its attribute {name} must be {kind_name(kind)}, not {kind_name(found)}")
    return node.attribute(name, *default)


def _number(node: SourceNode, name: str, *default: float) -> float:
    return float(_attribute(node, name, _FLOAT, *default))


@reads("Affine")
def affine(node: SourceNode) -> Term:
    alpha, beta = _number(node, "alpha", 1.0), _number(node, "beta", 0.0)
    x = node.term(0)
    return (x.wide * alpha + beta).cast(x.dtype)


@reads("Scale")
def scale(node: SourceNode) -> Term:
    x = node.term(0)
    return (x.wide * _number(node, "scale", 1.0)).cast(x.dtype)


@reads("ImageScaler")
def image_scaler(node: SourceNode) -> Term:
    x = node.term(0)
    y = x.wide * _number(node, "scale", 1.0)
    if bias := _attribute(node, "bias", _FLOATS, ()):
        y = y + GraphTerm(along(node, y.constant(bias).value, 1), node.build)
    return y.cast(x.dtype)


@reads("ScaledTanh", "ParametricSoftplus")
def scaled_activation(node: SourceNode) -> Term:
    x, curve = node.term(0), Tanh() if node.op_type == "ScaledTanh" else SoftPlus()
    alpha, beta = (_number(node, name) for name in ("alpha", "beta"))
    return ((x.wide * beta).apply(curve) * alpha).cast(x.dtype)


@reads("ThresholdedRelu")
def thresholded_relu(node: SourceNode) -> Term:
    """It became standard at opset 10, with the same meaning."""
    x = node.term(0)
    return x.where(x.wide > _number(node, "alpha", 1.0), 0)


@reads("MeanVarianceNormalization")
def mean_variance_normalization(node: SourceNode) -> Term:
    """The experimental form, which opset 9 replaced."""
    channels = (1,) if _attribute(node, "across_channels", _INT, 0) else ()
    axes = (0, *channels, *range(2, node.rank()))
    return standardize(node, axes, scales=_attribute(node, "normalize_variance", _INT, 1))


@reads("Crop")
def crop(node: SourceNode) -> Value:
    """Cut `border` off the left, top, right and bottom. `scale` gives a (height, width) instead."""
    border, kept = _attribute(node, "border", _INTS), _attribute(node, "scale", _INTS, ())
    if len(border) != 4 or len(kept) not in (0, 2) or min(*border, *kept) < 0:
        raise FormatError("it takes four borders, and two lengths or none, that are not negative")
    left, top, right, bottom = border
    last = int(DType.int64.limits[1])
    ends = (top + kept[0], left + kept[1]) if kept else (-bottom or last, -right or last)
    return node.build(Slice(starts=(top, left), ends=ends, axes=(2, 3)), node.input(0))


@reads("DynamicSlice")
def dynamic_slice(node: SourceNode) -> Value:
    bounds = {"starts": node.input(1), "ends": node.input(2), "axes": node.optional(3)}
    return node.hosted(Slice, node.input(0), **bounds)
