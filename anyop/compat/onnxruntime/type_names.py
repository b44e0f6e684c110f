"""ONNX's names and numbers for types, repeated here so that `onnx` need not be imported."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...framework import DType, OptionalType, SequenceType, Type
from .errors import Misuse

ONNX_TYPES = {
    DType.float32: ("float", 1),
    DType.uint8: ("uint8", 2),
    DType.int8: ("int8", 3),
    DType.uint16: ("uint16", 4),
    DType.int16: ("int16", 5),
    DType.int32: ("int32", 6),
    DType.int64: ("int64", 7),
    DType.bool: ("bool", 9),
    DType.float16: ("float16", 10),
    DType.float64: ("double", 11),
    DType.uint32: ("uint32", 12),
    DType.uint64: ("uint64", 13),
    DType.complex64: ("complex64", 14),
    DType.complex128: ("complex128", 15),
    DType.bfloat16: ("bfloat16", 16),
    DType.float8_e4m3fn: ("float8e4m3fn", 17),
    DType.float8_e4m3fnuz: ("float8e4m3fnuz", 18),
    DType.float8_e5m2: ("float8e5m2", 19),
    DType.float8_e5m2fnuz: ("float8e5m2fnuz", 20),
    DType.uint4: ("uint4", 21),
    DType.int4: ("int4", 22),
    DType.float4_e2m1fn: ("float4e2m1", 23),
    DType.float8_e8m0fnu: ("float8e8m0", 24),
    DType.uint2: ("uint2", 25),
    DType.int2: ("int2", 26),
}
# ONNX Runtime packs elements of under a byte, and anyop does not, so their memory cannot be shared.
_BY_NUMBER = {number: dtype for dtype, (_, number) in ONNX_TYPES.items() if dtype.bits >= 8}


def type_name(type: Type) -> str:
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    if isinstance(type, SequenceType):
        return f"seq({type_name(type.element)})"
    if isinstance(type, OptionalType):
        return f"optional({type_name(type.element)})"
    return f"tensor({ONNX_TYPES[type.dtype][0]})"


def numpy_dtype(element_type: Any) -> np.dtype[Any]:
    """That of a NumPy type or of an ONNX number."""
    if not isinstance(element_type, int):
        return DType.of(np.dtype(element_type)).numpy
    if element_type not in _BY_NUMBER:
        raise Misuse(f"an OrtValue cannot have the ONNX element type {element_type}")
    return _BY_NUMBER[element_type].numpy
