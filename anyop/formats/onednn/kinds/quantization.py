"""Quantisation and casts. "Dynamic" only means that scales and zero points are tensors."""

from __future__ import annotations

import numpy as np

from ....framework import DType, Kind
from ....framework.errors import DTypeError, InvalidAttributeError, ShapeError
from ....framework.types import differ, product, require_shape
from ....ops.quantization import Dequantize, Quantize
from ....ops.shape import inverse
from ....ops.support.terms import Term
from ....ops.support.vocabulary import layout_order
from ..schema import Site, kind

_CODES = "u8|s8|f8_e4m3|f8_e5m2"
_UNGROUPED = {"qtype": "per_tensor per_channel"}


def _placed(name: str, given: Term, x: Term, qtype: str, axis: int) -> Term:
    """Scales or zero points in a shape that broadcasts to x. One zero point serves all channels."""
    count = product(given.shape)
    if qtype == "per_tensor" or (name == "zps" and count == 1):
        if differ(count, 1):
            raise ShapeError(f"qtype='per_tensor' takes one of {name}, not {count}")
        return given.reshape(())
    require_shape(
        f"{name}, one for each index of axis {axis},", given.type, (x.shape[x.axis(axis)],)
    )
    return given.along(x.axis(axis), x.rank)


def _by_block(name: str, given: Term, x: Term, group_shape: tuple[int, ...]) -> Term:
    if len(group_shape) != x.rank or any(np.remainder(x.sizes, group_shape)):
        raise InvalidAttributeError(f"group_shape={group_shape} does not divide {x.type}")
    counts = tuple(size // block for size, block in zip(x.sizes, group_shape, strict=True))
    require_shape(name, given.type, counts)
    return given


def _constants(codes: DType, scales: tuple[float, ...], zps: tuple[int, ...]) -> list[np.ndarray]:
    """The attributes as arrays. Zero points have the type of the codes, if they fit it."""
    if zps and len(zps) != len(scales):
        raise InvalidAttributeError(f"there are {len(zps)} zps for {len(scales)} scales")
    if not any(zps):
        return [np.array(scales, np.float32)]
    if codes.kind is Kind.FLOAT:
        raise InvalidAttributeError(f"codes of {codes} take no zps")
    for dtype in codes, DType.int32:
        if dtype.limits[0] <= min(zps) and max(zps) <= dtype.limits[1]:
            return [np.array(scales, np.float32), np.array(zps, dtype.numpy)]
    raise InvalidAttributeError("each of zps must fit s32")


def _held(x: Term, values: np.ndarray) -> Term:
    return x.constant(values, DType.of(values.dtype))


@kind("DynamicQuantize", "f32 f32 u8|s8|s32? -> u8|s8", _UNGROUPED)
def dynamic_quantize(
    x: Term, *parameters: Term, qtype: str = "per_tensor", axis: int = 1, site: Site
) -> Term:
    named = zip(("scales", "zps"), parameters, strict=False)
    codes = site.dst.dtype
    op = Quantize(dtype=codes, arithmetic="affine", saturate=codes.kind is not Kind.FLOAT)
    return x.apply(op, *(_placed(name, each, x, qtype, axis) for name, each in named))


@kind("DynamicDequantize", "u8|s8|u4|s4 T u4|s4|u8|s8|s32? -> T")
def dynamic_dequantize(
    x: Term,
    *parameters: Term,
    qtype: str = "per_tensor",
    axis: int = 1,
    group_shape: tuple[int, ...] = (),
) -> Term:
    if bool(group_shape) != (qtype == "per_group"):
        raise InvalidAttributeError("group_shape and qtype='per_group' go together")
    placed = (
        _by_block(name, each, x, group_shape)
        if group_shape and not (name == "zps" and product(each.shape) == 1)
        else _placed(name, each, x, qtype, axis)
        for name, each in zip(("scales", "zps"), parameters, strict=False)
    )
    return x.apply(Dequantize(group_shape=group_shape or None), *placed)


@kind("Quantize", f"f32 -> {_CODES}", _UNGROUPED)
def quantize(
    x: Term,
    *,
    scales: tuple[float, ...],
    zps: tuple[int, ...] = (),
    qtype: str = "per_tensor",
    axis: int = 1,
    site: Site,
) -> Term:
    if 0 in scales:
        raise InvalidAttributeError("each of scales must be other than 0")
    parameters = (_held(x, each) for each in _constants(site.dst.dtype, scales, zps))
    return dynamic_quantize(x, *parameters, qtype=qtype, axis=axis, site=site)


@kind("Dequantize", f"{_CODES} -> f32", _UNGROUPED)
def dequantize(
    x: Term,
    *,
    scales: tuple[float, ...],
    zps: tuple[int, ...] = (),
    qtype: str = "per_tensor",
    axis: int = 1,
    site: Site,
) -> Term:
    arrays = _constants(x.dtype, scales, zps)
    if qtype == "per_channel" and (spread := _by_output_channel(arrays, x, axis, site)):
        return x.apply(Dequantize(), *(_held(x, each) for each in spread))
    return dynamic_dequantize(x, *(_held(x, each) for each in arrays), qtype=qtype, axis=axis)


def _by_output_channel(
    arrays: list[np.ndarray], x: Term, axis: int, site: Site
) -> list[np.ndarray]:
    """The parameters for the weight of a grouped ConvTranspose, or [] if x is no such weight.

    There is a scale for each output channel of the op, but the weight's O axis spans only one
    group. So the scale of an element also depends on its index along the I axis.
    """
    for op in site.readers:
        if op.kind == "ConvTranspose" and op.inputs[1].id == site.op.outputs[0].id and x.rank > 2:
            groups, layout = op.attributes["groups"], op.attributes["weights_format"]
            order = layout_order(layout, "IOX", x.rank)
            inputs, outputs = (x.sizes[each] for each in order[:2])
            if groups > 1 and x.axis(axis) == order[1] and len(arrays[0]) == groups * outputs:
                shape = (groups, outputs, *(1,) * (x.rank - 2))
                rows = (each.reshape(shape).repeat(inputs // groups, axis=0) for each in arrays)
                return [each.transpose(inverse(order)) for each in rows]
    return []


@kind("TypeCast", "F -> F")
def type_cast(x: Term, *, site: Site) -> Term:
    if (x.dtype is DType.float32) == (site.dst.dtype is DType.float32):
        raise DTypeError(f"it casts to or from f32 only, not {x.dtype} to {site.dst.dtype}")
    return x.cast(site.dst.dtype)
