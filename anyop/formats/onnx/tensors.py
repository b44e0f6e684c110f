"""ONNX's dtypes, types and tensors, in both directions."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, TypeProto, helper, numpy_helper

from ...framework import DType, OptionalType, SequenceType, TensorType, Type
from ...framework.errors import FormatError, UnsupportedError


@cache
def read_dtype(code: int) -> DType:
    if code not in TensorProto.DataType.values() or code == TensorProto.UNDEFINED:
        raise FormatError(f"{code} is not an ONNX element type")
    name = helper.tensor_dtype_to_np_dtype(code).name
    if name not in DType.__members__:
        raise UnsupportedError(f"the element type {TensorProto.DataType.Name(code)}")
    return DType[name]


def write_dtype(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype.numpy))


def read_type(proto: TypeProto) -> Type:
    match proto.WhichOneof("value"):
        case "tensor_type":
            tensor = proto.tensor_type
            # Some exporters write a free dimension as -1.
            shape = tuple(
                dim.dim_value
                if dim.HasField("dim_value") and dim.dim_value >= 0
                else dim.dim_param or None
                for dim in tensor.shape.dim
            )
            return TensorType(
                read_dtype(tensor.elem_type), shape if tensor.HasField("shape") else None
            )
        case "sequence_type":
            element = read_type(proto.sequence_type.elem_type)
            if isinstance(element, TensorType):
                return SequenceType(element)
        case "optional_type":
            element = read_type(proto.optional_type.elem_type)
            if not isinstance(element, OptionalType):
                return OptionalType(element)
        case None:
            raise FormatError("a value has no type")
    raise UnsupportedError(f"values of this {proto.WhichOneof('value')}")


def write_type(type: Type) -> TypeProto:
    if isinstance(type, SequenceType):
        return helper.make_sequence_type_proto(write_type(type.element))
    if isinstance(type, OptionalType):
        return helper.make_optional_type_proto(write_type(type.element))
    return helper.make_tensor_type_proto(write_dtype(type.dtype), type.shape)


def read_tensor(proto: TensorProto, folder: Path | None) -> np.ndarray:
    read_dtype(proto.data_type)
    if proto.data_location == TensorProto.EXTERNAL and folder is None:
        fact = f"the tensor {proto.name!r} is kept in another file"
        raise FormatError(fact, hint="Load the model by its path, so that the file can be found.")
    try:
        array = numpy_helper.to_array(proto, str(folder or ""))
    except (ValueError, TypeError, OSError, onnx.checker.ValidationError) as error:
        raise FormatError(f"the tensor {proto.name!r} cannot be read: {error}") from None
    array.flags.writeable = False
    return array


def write_tensor(array: np.ndarray, name: str = "") -> TensorProto:
    return numpy_helper.from_array(array, name)
