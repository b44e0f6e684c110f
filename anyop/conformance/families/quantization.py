"""Quantize, Dequantize, and the two in one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops.quantization import Dequantize, FakeQuantize, Quantize
from . import Call, Data, Draw, Fixed, Sized, cases, dtypes_of, edges, large, oracle, sized

BYTES = (DType.uint8, DType.int8)
_INTEGERS = (*BYTES, DType.int16, DType.uint16, DType.int4, DType.uint4, DType.int2, DType.uint2)
_CODES = (
    *BYTES,
    *_INTEGERS,
    DType.int32,
    *(d for d in DType if d.name.startswith(("float8_e4", "float8_e5"))),
)


def _carried(x: np.ndarray) -> np.ndarray:
    return x.astype(DType.of(x.dtype).carrier.numpy)


def of_each_element(parameter: Any, shape: Sequence[int], group_shape: Sequence[int] | None) -> Any:
    """A parameter that has an entry for each block, repeated for the elements of the block."""
    if parameter is None or group_shape is None:
        return parameter
    counts = [math.ceil(n / block) for n, block in zip(shape, group_shape, strict=True)]
    parameter = np.broadcast_to(parameter, counts)
    for axis, block in enumerate(group_shape):
        parameter = parameter.repeat(block, axis)
    return parameter[tuple(map(slice, shape))]


@oracle(Quantize, raw=True)
def nearest_code(op: Quantize, x: np.ndarray, scales: np.ndarray, zps: Any = None) -> np.ndarray:
    scales, zps = (of_each_element(each, x.shape, op.group_shape) for each in (scales, zps))
    x, scales, is_affine = _carried(x), _carried(scales), op.arithmetic == "affine"
    steps = np.asarray(x * (1 / scales) if is_affine else x / scales)
    steps = steps.astype(op.precision.numpy).astype(x.dtype) if op.precision else steps
    offset = 0 if zps is None else zps.astype(x.dtype)
    if op.dtype.kind is Kind.FLOAT:
        codes = steps + offset
        return np.asarray(np.clip(codes, *op.dtype.limits) if op.saturate else codes)
    before, after = (offset, 0) if is_affine else (0, offset)
    fraction, whole = np.modf(np.nan_to_num(steps) + before)
    is_tie_out = op.ties == "away" or whole % 2 == 1
    is_out = (abs(fraction) > 0.5) | (abs(fraction) == 0.5) & is_tie_out
    codes = np.asarray(whole + np.sign(fraction) * is_out + after, np.float64)
    return np.asarray(np.clip(codes, *op.dtype.limits), np.int64)


@oracle(Dequantize, raw=True)
def real_value(op: Dequantize, codes: np.ndarray, scales: np.ndarray, zps: Any = None) -> Any:
    scales, zps = (of_each_element(each, codes.shape, op.group_shape) for each in (scales, zps))
    scales = _carried(scales)
    return (codes.astype(scales.dtype) - (0 if zps is None else zps.astype(scales.dtype))) * scales


@oracle(FakeQuantize, raw=True)
def nearest_real_value(op: Any, x: np.ndarray, scales: np.ndarray, zps: Any = None) -> Any:
    codes = nearest_code(op, x, scales, zps).astype(op.dtype.numpy)
    return real_value(op, codes, scales, zps)


def _parameters(draw: Draw, shape: tuple[int, ...], codes: DType) -> tuple[Any, Any]:
    """Scales that make ties or that do not, and perhaps zero points."""
    shape = draw.stretchable(shape) if draw.maybe(True) else ()
    scales = draw.uniform(shape, 0.003, 0.3)
    scales = np.full_like(scales, draw.choice((0.5, 2, 2**-6))) if draw.one_in(3) else scales
    return scales, draw.maybe(draw.weights(shape, codes)) if codes.bits <= 16 else None


@cases(Quantize, share=2)
def any_codes(draw: Draw, kind: type[Quantize | FakeQuantize] = Quantize) -> Call:
    shape, codes = draw.shape(), draw.choice(_CODES)
    is_float = codes.kind is Kind.FLOAT
    op = kind(
        dtype=codes,
        ties="away" if not is_float and draw.one_in(3) else "even",
        saturate=not (is_float and draw.one_in(2)),
        precision=draw.maybe(draw.dtype),
        arithmetic="affine" if draw.one_in(4) else "quotient",
    )
    return Call(op, draw.array(shape), *_parameters(draw, shape, codes))


@cases(Dequantize, name="any_codes")
def from_any_codes(draw: Draw) -> Call:
    shape, codes = draw.shape(), draw.choice(_CODES)
    return Call(Dequantize(), draw.array(shape, codes), *_parameters(draw, shape, codes))


def _groups(draw: Draw, codes: DType) -> tuple[tuple[int, ...], tuple[int, ...], tuple[Any, Any]]:
    """The shape of an array, that of its blocks, and their parameters."""
    shape = draw.shape(1)
    group_shape = tuple(draw.choice((2, 1, 1, 3, 16)) for _ in shape)
    counts = [math.ceil(n / block) for n, block in zip(shape, group_shape, strict=True)]
    counts = list(draw.stretchable(counts))
    zps = draw.weights(draw.choice((counts, counts, ())), codes)
    return shape, group_shape, (draw.uniform(counts, 0.003, 0.3), draw.maybe(zps))


@cases(Quantize)
def in_blocks(draw: Draw, kind: type[Quantize | FakeQuantize] = Quantize) -> Call:
    codes = draw.choice((*_INTEGERS, DType.float8_e4m3fn))
    shape, group_shape, parameters = _groups(draw, codes)
    op = kind(dtype=codes, precision=draw.maybe(draw.dtype), group_shape=group_shape)
    return Call(op, draw.array(shape), *parameters)


cases(FakeQuantize, share=2, name="any_codes")(partial(any_codes, kind=FakeQuantize))
cases(FakeQuantize, share=0.5, name="in_blocks")(partial(in_blocks, kind=FakeQuantize))


@cases(Dequantize, name="in_blocks")
def from_blocks(draw: Draw) -> Call:
    codes = draw.choice((*_INTEGERS, DType.float8_e4m3fn))
    shape, group_shape, parameters = _groups(draw, codes)
    return Call(Dequantize(group_shape=group_shape), draw.array(shape, codes), *parameters)


def _sized_coding(draw: Sized) -> tuple[tuple[int, ...], DType, Any, tuple[Any, Any]]:
    """A shape, the dtype of the codes, the shape of a block or None, and the parameters."""
    block, shape, codes = draw.long("block"), draw.shape(), draw.in_turn(BYTES, "codes")
    if not block:
        return shape, codes, None, _parameters(draw, shape, codes)
    parameters = draw.uniform((2, 2), 0.003, 0.3), draw.weights((2, 2), codes)
    return (2, block + 5), codes, (1, block), parameters


@sized(Quantize, between=2)
def many_values(draw: Sized, kind: type[Quantize | FakeQuantize] = Quantize) -> Call:
    shape, codes, group_shape, parameters = _sized_coding(draw)
    return Call(kind(dtype=codes, group_shape=group_shape), draw.array(shape), *parameters)


sized(FakeQuantize)(partial(many_values, kind=FakeQuantize))


@sized(Dequantize, between=2)
def many_codes(draw: Sized) -> Call:
    shape, codes, group_shape, parameters = _sized_coding(draw)
    return Call(Dequantize(group_shape=group_shape), draw.array(shape, codes), *parameters)


_EACH_CODE = {codes.name: codes for codes in _CODES}


@large(Quantize, _EACH_CODE)
def to(draw: Sized, codes: DType) -> Call:
    return Call(Quantize(dtype=codes), draw.array((9, 75)), *_parameters(draw, (9, 1), codes))


@large(Dequantize, _EACH_CODE | {codes.name: codes for codes in dtypes_of(Kind.REAL)})
def of(draw: Sized, codes: DType) -> Call:
    return Call(Dequantize(), draw.array((9, 75), codes), *_parameters(draw, (9, 1), codes))


def fixed(scale: Any, zp: Any, dtype: DType) -> tuple[Fixed, Fixed]:
    """A scale and a zero point as constants."""
    return Fixed(np.asarray(scale, np.float32)), Fixed(np.asarray(zp, dtype.numpy))


@edges(Quantize)
def ties(data: Data) -> dict[str, Call]:
    halves = np.arange(-300, 300, dtype=np.float32) + np.float32(0.5)
    calls = {}
    for dtype in BYTES:
        for name, scale in ("ties", 0.25), ("near_ties", 0.3):
            x = halves * np.float32(scale)
            x = np.stack([np.nextafter(x, np.float32(-1e9)), x, np.nextafter(x, np.float32(1e9))])
            calls[f"{name}_{dtype}"] = Call(Quantize(dtype=dtype), x, *fixed(scale, 7, dtype))
        far = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31)], np.float32)
        calls[f"saturation_{dtype}"] = Call(Quantize(dtype=dtype), far, *fixed(0.5, 3, dtype))
    x = np.append(halves, np.array([0.49999997, -0.49999997], np.float32))
    return calls | {
        "ties_away": Call(Quantize(ties="away"), x, *fixed(1, 7, DType.int8)),
        "affine": Call(
            Quantize(arithmetic="affine"), x * np.float32(0.3), *fixed(0.3, 7, DType.int8)
        ),
    }


@edges(Dequantize)
def pairs(data: Data) -> dict[str, Call]:
    x: Any = data.uniform((40, 25), -30, 30)
    for scale, zp in (0.5, 128), (0.1875, 120):
        codes = Call(Quantize(dtype=DType.uint8), x, *fixed(scale, zp, DType.uint8))
        x = Call(Dequantize(), codes, *fixed(scale, zp, DType.uint8))
    return {"two_scales_round_twice": x}
