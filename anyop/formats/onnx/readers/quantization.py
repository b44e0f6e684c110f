"""Quantisation, and the convolutions and matrix products of codes."""

from __future__ import annotations

from ....framework import DType, Kind, Value
from ....framework.errors import FormatError
from ....framework.op import normalize_axis
from ....framework.types import differ
from ....ops.elementwise import Divide, Multiply
from ....ops.integer import IntegerConv, IntegerMatMul, Requantize
from ....ops.linear import MatMul
from ....ops.quantization import Dequantize, Quantize, measure_parameters
from ....ops.shape import Reshape, vector_length
from ....ops.support.granularity import collapsed, count_blocks
from ....ops.support.slicing import along
from ....ops.support.terms import Term
from ....ops.support.vocabulary import channel_axis
from ..source import Results, SourceNode, reads
from ..tensors import read_dtype
from .elementwise import cast_to
from .network import convolution


@reads("QuantizeLinear", since=10)
def quantize(node: SourceNode) -> Value:
    x, scales, zps = node.input(0), node.input(1), node.optional(2)
    dtype = _dtype(node, "output_dtype", zps.dtype if zps else DType.uint8)
    if zps and zps.dtype is not dtype:
        raise FormatError(f"output_dtype is {dtype}, but the zero point is {zps.dtype}")
    precision = _dtype(node, "precision", scales.dtype)
    if precision is DType.float8_e8m0fnu:  # only powers of two, so no type to divide in
        precision = x.dtype
    if precision.kind is not Kind.FLOAT:
        precision = DType.float64  # holds any int32 exactly
    op = Quantize(
        dtype=dtype,
        saturate=bool(node.attribute("saturate", 1)) or dtype.kind is not Kind.FLOAT,
        precision=precision if precision.is_narrow else None,
        group_shape=_group_shape(node),
    )
    parameters = _spread(node, cast_to(node, scales, precision), zps)
    return node.build(op, cast_to(node, x, precision), *parameters)


@reads("DequantizeLinear", since=10)
def dequantize(node: SourceNode) -> Value:
    scales = node.input(1)
    dtype = _dtype(node, "output_dtype", scales.dtype)
    if dtype is not scales.dtype:
        scales = cast_to(node, scales, DType.float32)
    y = node.build(
        Dequantize(group_shape=_group_shape(node)),
        node.input(0),
        *_spread(node, scales, node.optional(2)),
    )
    return cast_to(node, y, dtype)


def _dtype(node: SourceNode, attribute: str, default: DType) -> DType:
    code = node.attribute(attribute, 0)
    return read_dtype(code) if code else default


def _group_shape(node: SourceNode) -> tuple[int, ...] | None:
    block = node.attribute("block_size", 0)
    if block <= 0 or _is_single(node.input(1)):
        return None
    rank = node.rank()
    return along(_axis(node.attribute("axis", 1), rank), rank, block)


def _axis(axis: int, rank: int) -> int:
    return normalize_axis(axis, rank) if rank != 1 else 0


def _spread(node: SourceNode, *parameters: Value | None) -> list[Value | None]:
    """The scales and zero points, in shapes that broadcast to the first input or to its blocks."""
    axis, block = node.attribute("axis", 1), node.attribute("block_size", 0)
    if block < 0:
        raise FormatError(f"block_size is {block}")
    for i, parameter in enumerate(parameters, start=1):
        if parameter:
            node.rank(i)  # makes sure that the rank is known, to tell a scalar from a vector
    return [
        _scalar(node, v) if v is None or _is_single(v) else _along_axis(node, v, axis, block)
        for v in parameters
    ]


def _along_axis(node: SourceNode, parameter: Value, axis: int, block: int) -> Value:
    x, rank = node.input(0), node.rank()
    axis = _axis(axis, rank)
    size, shape = x.tensor.dims(rank)[axis], parameter.tensor.dims(rank)
    if not block:
        if len(shape) != 1 or differ(shape[0], size):
            raise FormatError(f"{parameter.type} is not a vector along axis {axis} of {x.type}")
        return node.build(Reshape(shape=along(axis, rank)), parameter)
    count = count_blocks(size, block) if isinstance(size, int) else None
    if len(shape) != rank or differ(shape[axis], count):
        raise FormatError(f"{parameter.type} is not blocks of {block} on axis {axis} of {x.type}")
    return parameter


def _is_single(parameter: Value) -> bool:
    return vector_length(parameter.tensor) == 1


def _scalar(node: SourceNode, parameter: Value | None) -> Value | None:
    """A parameter of one element as a scalar. Exporters often wrap it in a vector."""
    is_wrapped = parameter and parameter.rank != 0 and _is_single(parameter)
    return node.build(Reshape(shape=()), parameter) if is_wrapped else parameter


def _zero_point(node: SourceNode, index: int) -> Value | None:
    """A zero point, as a scalar if all channels have the same one. Kernels are faster for that."""
    zp = node.optional(index)
    if zp and zp.rank == 1 and zp.constant is not None:
        return node.build.constant(collapsed(zp.constant))
    return _scalar(node, zp)


@reads("DynamicQuantizeLinear", since=11)
def dynamic_quantize(node: SourceNode) -> Results:
    return quantized_to_its_range(node.term(0))


def quantized_to_its_range(x: Term) -> tuple[Term, Term, Term | None]:
    """The uint8 codes of x, with their scale and zero point."""
    scale, zp = measure_parameters(x, DType.uint8)
    return x.apply(Quantize(dtype=DType.uint8), scale, zp), scale, zp


@reads("ConvInteger", since=10)
def conv_integer(node: SourceNode) -> Value:
    x, weight = node.input(0), node.input(1)
    zps = (_zero_point(node, i) for i in (2, 3))
    return node.build(IntegerConv.of(**convolution(node, weight)), x, weight, None, *zps)


@reads("QLinearConv", since=10)
def qlinear_conv(node: SourceNode, data_format: str = "NCX") -> Value:
    x, weight, bias = node.input(0), node.input(3), node.optional(8)
    zps = (_zero_point(node, i) for i in (2, 5))
    op = IntegerConv.of(data_format=data_format, **convolution(node, weight))
    sums, rank = node.build(op, x, weight, bias, *zps), node.rank(3)
    shape = along(channel_axis(op.data_format, rank), rank)
    by_channel = node.build(Reshape(shape=shape), node.input(4))
    return _requantize(node, sums, _scalar(node, node.input(1)), _scalar(node, by_channel))


@reads("MatMulInteger", since=10)
def matmul_integer(node: SourceNode) -> Value:
    zps = _by_row(node, node.optional(2)), _zero_point(node, 3)
    return node.build(IntegerMatMul(), node.input(0), node.input(1), *zps)


@reads("QLinearMatMul", since=10)
def qlinear_matmul(node: SourceNode) -> Value:
    a, b = node.input(0), node.input(3)
    a_scale, a_zp = _by_row(node, _float32(node, 1)), _by_row(node, node.input(2))
    b_scale, b_zp = _scalar(node, _float32(node, 4)), _zero_point(node, 5)
    if all(node.input(i).dtype.kind in Kind.INTEGER for i in (0, 3, 7)):
        return _requantize(node, node.build(IntegerMatMul(), a, b, a_zp, b_zp), a_scale, b_scale)
    a, b = node.build(Dequantize(), a, a_scale, a_zp), node.build(Dequantize(), b, b_scale, b_zp)
    op = Quantize(dtype=node.input(7).dtype)
    parameters = _scalar(node, _float32(node, 6)), _scalar(node, node.input(7))
    return node.build(op, node.build(MatMul(), a, b), *parameters)


def _by_row(node: SourceNode, parameter: Value | None) -> Value | None:
    """For the left matrix, a vector has one entry for each row."""
    if parameter and parameter.rank == 1 and not _is_single(parameter):
        return node.build(Reshape(shape=(-1, 1)), parameter)
    return _scalar(node, parameter)


def _float32(node: SourceNode, index: int) -> Value:
    return cast_to(node, node.input(index), DType.float32)


def _requantize(node: SourceNode, sums: Value, *scales: Value | None) -> Value:
    """Both QLinear ops have the output's scale and zero point as inputs 6 and 7."""
    product = node.build(Multiply(), *scales)
    multiplier = node.build(Divide(), product, _scalar(node, _float32(node, 6)))
    op = Requantize(dtype=node.input(7).dtype)
    return node.build(op, sums, multiplier, None, _scalar(node, node.input(7)))
