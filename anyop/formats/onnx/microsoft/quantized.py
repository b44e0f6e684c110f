"""The ops that ONNX Runtime's 8-bit quantisers and its optimiser write.

Most are a float op between a Dequantize and a Quantize, which the passes compute on the codes.
"""

from __future__ import annotations

from typing import TypeAlias

from ....framework import DType, Op
from ....framework.errors import FormatError
from ....ops.activation import PRelu, Sigmoid
from ....ops.elementwise import Add, Multiply
from ....ops.indexing import Concat
from ....ops.integer import IntegerMatMul, Requantize
from ....ops.normalization import Softmax
from ....ops.pooling import AvgPool
from ....ops.quantization import Dequantize, Quantize
from ....ops.reduction import ReduceMean
from ....ops.shape import Flatten, vector_length
from ....ops.support.granularity import collapsed
from ....ops.support.terms import Term
from ..readers import quantization as standard
from ..readers.attention import of_rank
from ..readers.network import pool_window
from ..readers.recurrent import recurrent_layer
from ..source import Results, SourceNode
from .domain import reads_contrib

#: Codes, their scales, and perhaps their zero points.
Coded: TypeAlias = tuple[Term, Term, Term | None]

reads_contrib("QuantizeLinear")(standard.quantize)
reads_contrib("DequantizeLinear")(standard.dequantize)


def _coded(node: SourceNode, first: int) -> Coded:
    return node.term(first), node.term(first + 1), node.optional_term(first + 2)


def _real(node: SourceNode, first: int) -> Term:
    """The values of the codes at input `first`, which are followed by one scale and zero point."""
    codes, scale, zp = _coded(node, first)
    return codes.apply(Dequantize(), scale.reshape(()), zp and zp.reshape(()))


def _codes(node: SourceNode, y: Term, first: int, dtype: DType | None = None) -> Term:
    """y quantised by the scale at input `first` and the zero point after it."""
    scale, zp = node.term(first), node.optional_term(first + 1)
    op = Quantize(dtype=zp.dtype if zp else dtype or node.input(0).dtype)
    return y.apply(op, scale.reshape(()), zp and zp.reshape(()))


@reads_contrib("QLinearAdd", "QLinearMul")
def binary(node: SourceNode) -> Term:
    op: Op = Add() if node.op_type == "QLinearAdd" else Multiply()
    return _codes(node, _real(node, 0).apply(op, _real(node, 3)), 6)


@reads_contrib("QLinearSigmoid")
def sigmoid(node: SourceNode) -> Term:
    return _codes(node, _real(node, 0).apply(Sigmoid()), 3)


@reads_contrib("QLinearLeakyRelu")
def leaky_relu(node: SourceNode) -> Term:
    return _codes(node, _real(node, 0).apply(PRelu(), node.attribute("alpha", 0.01)), 3)


@reads_contrib("QLinearSoftmax")
def softmax(node: SourceNode) -> Term:
    x, axis = _real(node, 0), node.attribute("axis", -1)
    if node.attribute("opset") >= 13 or axis == -1:
        return _codes(node, x.apply(Softmax(axis=axis)), 3)
    shares = x.apply(Flatten(axis=axis)).apply(Softmax())  # over all the axes from `axis` on
    return _codes(node, shares, 3).reshape(x.lengths())


@reads_contrib("QLinearAveragePool")
def average_pool(node: SourceNode) -> Term:
    op = AvgPool.of(
        exclude_pad=not node.attribute("count_include_pad", 0),
        data_format=_data_format(node),
        **pool_window(node),
    )
    return _codes(node, _real(node, 0).apply(op), 3)


@reads_contrib("QLinearGlobalAveragePool")
def global_average_pool(node: SourceNode) -> Term:
    x, first = _real(node, 0), _data_format(node).index("X")
    op = ReduceMean.of(axes=range(first, first + x.rank - 2), keep_dims=True)
    return _codes(node, x.apply(op), 3)


def _data_format(node: SourceNode) -> str:
    return "NXC" if node.attribute("channels_last", 0) else "NCX"


@reads_contrib("QLinearReduceMean")
def reduce_mean(node: SourceNode) -> Term:
    op = ReduceMean(axes=node.attribute("axes") or None, keep_dims=bool(node.attribute("keepdims")))
    return _codes(node, _real(node, 0).apply(op), 3)


@reads_contrib("QLinearConcat")
def concat(node: SourceNode) -> Term:
    first, *others = (_real(node, i) for i in range(2, max(len(node.proto.input), 3), 3))
    joined = first.apply(Concat(axis=node.attribute("axis")), *others)
    return _codes(node, joined, 0, node.input(2).dtype)


@reads_contrib("QLinearWhere")
def where(node: SourceNode) -> Term:
    return _codes(node, _real(node, 1).where(node.term(0), _real(node, 4)), 7, node.input(1).dtype)


@reads_contrib("QLinearConv")
def conv(node: SourceNode) -> Results:
    return [standard.qlinear_conv(node, _data_format(node))]


def _sums(a: Coded, b: Coded) -> Term:
    return a[0].apply(IntegerMatMul(), b[0], _uniform(a[2]), _uniform(b[2]))


def _uniform(parameter: Term | None) -> Term | None:
    """A zero point, as a scalar if all its elements are equal. Kernels are faster for that."""
    if parameter and parameter.value.constant is not None:
        return parameter.constant(collapsed(parameter.value.constant))
    return parameter and _scalar(parameter)


def _scalar(parameter: Term) -> Term:
    """A parameter of one element, without the axes that it may be wrapped in."""
    return parameter.reshape(()) if vector_length(parameter.type) == 1 else parameter


def real_product(a: Coded, b: Coded, bias: Term | None) -> Term:
    """The product of two matrices of codes, in the type of their scales."""
    y = _sums(a, b).cast(DType.float32) * (_scalar(a[1].wide) * _scalar(b[1].wide))
    return (y + bias.wide if bias else y).cast(a[1].dtype)


@reads_contrib("MatMulIntegerToFloat")
def matmul_integer_to_float(node: SourceNode) -> Term:
    a, b = ((node.term(i), node.term(2 + i), node.optional_term(4 + i)) for i in (0, 1))
    return real_product(a, b, node.optional_term(6))


@reads_contrib("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(node: SourceNode) -> Term:
    a = standard.quantized_to_its_range(node.term(0))
    return real_product(a, _coded(node, 1), node.optional_term(4))


@reads_contrib("QGemm")
def gemm(node: SourceNode) -> Term:
    (a, a_scale, a_zp), (b, b_scale, b_zp) = _coded(node, 0), _coded(node, 3)
    a = of_rank(a, 2).matrix_transpose() if node.attribute("transA", 0) else a
    b = of_rank(b, 2).matrix_transpose() if node.attribute("transB", 0) else b
    sums = _sums((a, a_scale, a_zp), (b, b_scale, b_zp))
    if bias := node.optional_term(6):
        sums = sums + bias
    scale = a_scale.reshape(()).scaled(node.attribute("alpha", 1.0)) * b_scale
    y_scale, y_zp = node.optional_term(7), node.optional_term(8)
    if bool(y_scale) != bool(y_zp):
        raise FormatError("y_scale and y_zero_point go together")
    if not (y_scale and y_zp):
        return sums.cast(DType.float32) * scale
    multiplier = scale / y_scale.reshape(())
    return sums.apply(Requantize(dtype=y_zp.dtype), multiplier, None, y_zp.reshape(()))


@reads_contrib("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(node: SourceNode) -> Results:
    """An LSTM on the dequantised weights. Its activations stay floats."""

    def weight(index: int, first_parameter: int) -> Term:
        codes = of_rank(node.term(index), 3)  # [directions, features, gates * hidden]
        shape = codes.length(0), 1, -1
        scales, zps = (node.term(first_parameter + i).reshape(shape) for i in (0, 1))
        return codes.apply(Dequantize(), scales, zps).matrix_transpose()

    operands = [node.input(0), weight(1, 8).value, weight(2, 10).value]
    return recurrent_layer(node, "LSTM", [*operands, *map(node.optional, range(3, 8))])
