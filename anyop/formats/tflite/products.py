"""What layers with weights share: integer products, and the inputs of hybrid layers.

A *hybrid* layer has float inputs and outputs, but int8 weights.
"""

from __future__ import annotations

from collections.abc import Callable

from ...framework import DType, Kind, Value
from ...framework.errors import DTypeError
from ...ops.elementwise import Add
from ...ops.integer_wide import Codes, wide_sums
from ...ops.quantization import Dequantize, Quantize, measure_parameters
from ...ops.support.terms import Term
from . import codes
from .source import SourceNode

#: Takes 8-bit codes a and b, and their zero points, and gives int32 sums.
Product = Callable[[Value, Value, Value | None, Value | None], Value]

_INT32 = 2  # in the schema's TensorType


def weight_zero_point(node: SourceNode, index: int = 1) -> int:
    weight = node.tensor(index)
    codes.scales_of(weight)
    if len(set(weight.zps.tolist())) > 1:
        raise node.unsupported("with a zero point for each channel")
    return int(weight.zps[0])


def integer_sums(
    node: SourceNode, product: Product, x: Codes, weight: Codes, bias: Value | None
) -> Value:
    """The product of the codes plus the bias, in the type of the kernel's own sums.

    That is int32 for 8-bit codes. For int16 codes it is int64, unless the weights have 8 bits and
    the bias, or else the option `quantized_bias_type`, is int32.
    """

    def of_bytes(a: Codes, b: Codes) -> Term:
        zps = (each.value if each else None for each in (a.zp_term, b.zp_term))
        return node.term(product(a.values.value, b.values.value, *zps))

    stated = node.option("quantized_bias_type")
    if DType.int16 not in (x.values.dtype, weight.values.dtype):
        sums = of_bytes(x, weight).value
        return node(Add(), sums, bias) if bias else sums
    sums = wide_sums(of_bytes, x, weight).value
    if bias and bias.dtype not in (DType.int32, DType.int64):
        raise DTypeError(f"the bias must be int32 or int64, not {bias.dtype}")
    is_narrow = bias.dtype is DType.int32 if bias else stated == _INT32
    if is_narrow and weight.values.dtype is not DType.int16:
        sums = node.cast(sums, DType.int32)
    return node(Add(), sums, node.cast(bias, sums.dtype)) if bias else sums


def hybrid_input(
    node: SourceNode, x: Value, weight: int, *, asymmetric: bool, axes: tuple[int, ...] = (-1,)
) -> Value:
    """The float `x` with the rounding that a hybrid layer's kernel applies to it.

    If input number `weight` holds codes, the kernel quantises x to int8, with a scale that it
    measures over `axes`, and with a zero point if `asymmetric`. Otherwise x is returned as it is.
    """
    dtype = node.tensor(weight).dtype
    if dtype.kind is Kind.FLOAT:
        return x
    if x.dtype.kind is not Kind.FLOAT or dtype is not DType.int8:
        raise node.unsupported(f"of {x.dtype} and {dtype} to {node.result.dtype}")
    measured = measure_parameters(node.term(x), DType.int8, axes=axes, symmetric=not asymmetric)
    scale, zp = (each.unsqueeze(*axes).value if each else None for each in measured)
    return node(Dequantize(), node(Quantize(ties="away"), x, scale, zp), scale, zp)
