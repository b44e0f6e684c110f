"""Quantize and Dequantize: ONNX's own ops where they fit, and plain arithmetic elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....framework import DType, Kind, Value
from ....framework.graph import produced_by
from ....framework.types import Shape
from ....ops.quantization import Dequantize, FakeQuantize, Quantize
from ....ops.shape import Reshape
from ....ops.support.terms import Term
from ..target import TargetNode, writes
from ..tensors import write_dtype
from .composite import decomposed, spelt_as

_REALS = (DType.float32, DType.float16, DType.bfloat16)
_OPSETS = {DType.float4_e2m1fn: 23, DType.int2: 25, DType.uint2: 25}

#: The scales and zero points as ONNX takes them, and the attributes that say how they apply.
Parameters = tuple[list[str], dict[str, Any]]


@writes(Quantize)
def quantize(node: TargetNode) -> str | Sequence[str]:
    op: Quantize = node.op
    real = op.precision or node.node.input(0).dtype.carrier
    is_standard = real is node.node.input(0).dtype and real in _REALS and op.is_usual
    if parameters := _parameters(node, op.dtype, is_standard and op.dtype.bits <= 16):
        names, attributes = parameters
        if not names[1:] and op.dtype is not DType.uint8:
            node.out.require_opset(21)
            attributes["output_dtype"] = write_dtype(op.dtype)
        attributes["saturate"] = None if op.saturate else 0
        return node("QuantizeLinear", node.inputs[0], *names, **attributes)
    return _by_arithmetic(node, op, real.carrier) if op.group_shape is None else decomposed(node)


def _by_arithmetic(node: TargetNode, op: Quantize, real: DType) -> str:
    x, scales = node.input_as(0, real), node.input_as(1, real)
    zps = node.input_as(2, real) if node.optional(2) else ""
    is_affine, one = op.arithmetic == "affine", node.constant(1, real)
    steps = node("Mul", x, node("Div", one, scales)) if is_affine else node("Div", x, scales)
    if op.precision and op.precision.is_narrow:
        steps = node.cast(node.cast(steps, op.precision), real)
    if op.dtype.kind in Kind.INTEGER:
        steps = node("Where", node("IsNaN", steps), node.constant(0, real), steps)
        if is_affine and zps:
            steps, zps = node("Add", steps, zps), ""
        steps = node("Round", steps) if op.ties == "even" else round_ties_away(node, steps, real)
    codes = node("Add", steps, zps) if zps else steps
    if op.dtype.kind is Kind.FLOAT:
        return node("Cast", codes, to=write_dtype(op.dtype), saturate=int(op.saturate))
    if op.dtype.bits == 32:  # whose limits float32 cannot hold
        codes = node.cast(codes, real := DType.float64)
    limits = (node.constant(limit, real) for limit in op.dtype.limits)
    return node.cast(node("Clip", codes, *limits), op.dtype)


@writes(Dequantize)
def dequantize(node: TargetNode) -> str | Sequence[str]:
    codes, real = node.node.input(0).dtype, node.node.output.dtype
    is_standard = codes.bits <= (8 if codes.kind is Kind.FLOAT else 16) and real in _REALS
    if codes is DType.int32 and real in _REALS:  # for which a zero point has to be 0
        zps = node.node.optional(2)
        zeros = _before_reshaping(zps).constant if zps else np.zeros(())
        is_standard = zeros is not None and not zeros.any()
    if parameters := _parameters(node, codes, is_standard):
        return node("DequantizeLinear", node.inputs[0], *parameters[0], **parameters[1])
    if node.op.group_shape is not None:
        return decomposed(node)
    steps = node.input_as(0, real.carrier)
    steps = node("Sub", steps, node.input_as(2, real.carrier)) if node.optional(2) else steps
    y = node("Mul", steps, node.input_as(1, real.carrier))
    return node.cast(y, real) if real.is_narrow else y


@writes(FakeQuantize)
def fake_quantize(node: TargetNode) -> Sequence[str]:
    def pair(op: FakeQuantize, x: Term, *parameters: Term) -> Term:
        codes = x.apply(Quantize(**op.attributes), *parameters)
        return codes.apply(Dequantize(group_shape=op.group_shape), *parameters)

    return spelt_as(node, pair)


def require_codes(node: TargetNode, dtype: DType) -> None:
    node.out.require_opset(_OPSETS.get(dtype, 0))


def round_ties_away(node: TargetNode, x: str, dtype: DType) -> str:
    magnitude = node("Abs", x)
    floor = node("Floor", magnitude)
    is_up = node("GreaterOrEqual", node("Sub", magnitude, floor), node.constant(0.5, dtype))
    return node("Mul", node("Sign", x), node("Add", floor, node.cast(is_up, dtype)))


def as_vector(node: TargetNode, value: Value) -> str:
    """The elements of `value` along one axis."""
    source = _before_reshaping(value)
    if source.rank == 1:
        return node.out.names[source]
    if source.constant is not None:
        return node.out.constant(source.constant.reshape(-1))
    return node("Reshape", node.out.names[source], node.constant([-1]))


def long_axes(parameter: Value, rank: int) -> list[int] | None:
    """The axes of an array of `rank` along which `parameter` may vary, if it adds none."""
    if parameter.shape is None or len(parameter.shape) > rank:
        return None
    return [i for i, dim in enumerate(parameter.shape, rank - len(parameter.shape)) if dim != 1]


def _before_reshaping(value: Value) -> Value:
    found = produced_by(value, Reshape)
    return found[1].input(0) if found else value


def _parameters(node: TargetNode, codes: DType, is_standard: bool) -> Parameters | None:
    """Per tensor, per axis or blocked: whichever of ONNX's forms the broadcasting stands for."""
    require_codes(node, codes)
    x, *given = node.node.operands
    if not is_standard or any(zps.dtype is not codes for zps in given[1:]):
        return None
    if all(value.rank == 0 for value in given):
        return list(node.inputs[1:]), {}
    if node.op.group_shape is not None:
        return _blocked(node, x, given)
    if x.shape is None or x.shape != node.node.output.shape:
        return None
    return _per_axis(node, x.shape, given)


def _per_axis(node: TargetNode, shape: Shape, given: list[Value]) -> Parameters | None:
    match [long_axes(value, len(shape)) for value in given]:
        case [[axis], *others] if all(each in ([], [axis]) for each in others):
            if others != [[]]:
                return [as_vector(node, value) for value in given], {"axis": axis}
            scales, zp, length = as_vector(node, given[0]), given[1].constant, shape[axis]
            if zp is not None and isinstance(length, int):  # Expand takes no int4 or float8
                zps = node.out.constant(np.repeat(zp, length))
            else:
                zps = node("Expand", as_vector(node, given[1]), node("Shape", scales))
            return [scales, zps], {"axis": axis}
    return None


def _blocked(node: TargetNode, x: Value, given: list[Value]) -> Parameters | None:
    """ONNX has blocks along one axis, and parameters that do not broadcast along the others."""
    group_shape = node.op.group_shape
    axis, *others = [i for i, block in enumerate(group_shape) if block > 1] or [0]
    dims = x.tensor.dims(len(group_shape))
    for value in given:
        if others or value.shape is None or value.shape != given[0].shape or value.rank != x.rank:
            return None
        for own, dim, block in zip(value.shape, dims, group_shape, strict=True):
            if own == 1 and not (isinstance(dim, int) and dim <= block):
                return None
    node.out.require_opset(21)
    return list(node.inputs[1:]), {"axis": axis, "block_size": group_shape[axis]}
