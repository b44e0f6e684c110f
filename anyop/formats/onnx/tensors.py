"""ONNX's dtypes, types and tensors, in both directions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import SparseTensorProto, TensorProto, TypeProto, helper, numpy_helper

from ...framework import DType, OptionalType, SequenceType, TensorType, Type
from ...framework.errors import FormatError, ShapeError, UnsupportedError
from ...framework.lengths import ceil_div
from ...framework.limits import Limit
from ...framework.memory import release_pages
from ...framework.types import AxisName, Shape, require_possible
from .external import ExternalData
from .refusals import NO_STRINGS


@cache
def read_dtype(code: int) -> DType:
    if code not in TensorProto.DataType.values() or code == TensorProto.UNDEFINED:
        raise FormatError(f"{code} is not an ONNX element type")
    name = helper.tensor_dtype_to_np_dtype(code).name
    if name not in DType.__members__:
        reason = f" ({NO_STRINGS})" if code == TensorProto.STRING else ""
        raise UnsupportedError(f"the element type {TensorProto.DataType.Name(code)}{reason}")
    return DType[name]


def write_dtype(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype.numpy))


def read_shape(proto: TypeProto.Tensor, port: str = "") -> Shape | None:
    """`port` is the name of the model's input or output that has this shape, if it is one."""

    def free(name: str, axis: int) -> AxisName | None:
        return None if name in ("", "?") else AxisName(name, (port, axis) if port else None)

    if not proto.HasField("shape"):
        return None
    # Some exporters write a free dimension as -1, or name every one of them "?".
    return tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else free(dim.dim_param, i)
        for i, dim in enumerate(proto.shape.dim)
    )


def read_type(proto: TypeProto, port: str = "") -> Type:
    match proto.WhichOneof("value"):
        case "tensor_type":
            tensor = proto.tensor_type
            return TensorType(read_dtype(tensor.elem_type), read_shape(tensor, port))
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
        case "map_type":
            raise UnsupportedError("maps (the array API has no place for them)")
    raise UnsupportedError(f"values of this {proto.WhichOneof('value')}")


def write_type(type: Type) -> TypeProto:
    if isinstance(type, SequenceType):
        return helper.make_sequence_type_proto(write_type(type.element))
    if isinstance(type, OptionalType):
        return helper.make_optional_type_proto(write_type(type.element))
    return helper.make_tensor_type_proto(write_dtype(type.dtype), type.shape)


class Sparse(NamedTuple):
    """A tensor that is zero but for `values`. `indices` are offsets, or rows of coordinates."""

    values: np.ndarray
    indices: np.ndarray
    shape: tuple[int, ...]

    def dense(self) -> np.ndarray:
        require_possible(self.shape)
        size = math.prod(self.shape) * self.values.itemsize
        Limit.constant_bytes.spend(size, "the sparse tensors, made dense,")
        try:
            array = np.zeros(self.shape, self.values.dtype)
            shape = self.shape if self.indices.ndim > 1 else (array.size,)
            if self.values.size or self.indices.size:
                coordinates = self.indices.reshape(self.values.size, len(shape))
                array.ravel()[np.ravel_multi_index(tuple(coordinates.T), shape)] = self.values
        except (ValueError, TypeError):
            raise FormatError("a sparse tensor's indices do not fit its values and shape") from None
        return array


class TensorReader:
    """Reads the tensors of a model, whose external data can be found only if it has a `path`."""

    def __init__(self, path: Path | None = None, apart: Sequence[np.ndarray] = ()) -> None:
        self._external = ExternalData(path, apart)

    def dense(self, proto: TensorProto) -> np.ndarray:
        type = TensorType(read_dtype(proto.data_type), tuple(proto.dims))
        subject = f"the tensor {proto.name!r} cannot be read"
        try:
            require_possible(type.shape)
            array = self._elements(proto, type)
        except (FormatError, ShapeError) as error:
            raise FormatError(f"{subject}: {error.args[0]}", hint=error.hint) from None
        except OSError as error:
            raise FormatError(f"{subject}: {error}") from None
        except (ValueError, TypeError):
            raise FormatError(f"{subject}: its data do not make {type}") from None
        if type.dtype is DType.bool:  # kernels count on each byte being 0 or 1
            array = np.asarray(array.view(np.uint8) != 0)
        array.flags.writeable = False
        return array

    def sparse(self, proto: SparseTensorProto) -> Sparse:
        indices = self.dense(proto.indices) if proto.HasField("indices") else np.zeros(0, np.int64)
        return Sparse(self.dense(proto.values), indices, tuple(proto.dims))

    def _elements(self, proto: TensorProto, type: TensorType) -> np.ndarray:
        length = ceil_div(math.prod(type.sizes) * type.dtype.bits, 8)
        is_packed = type.dtype.bits < 8
        if proto.data_location == TensorProto.EXTERNAL:
            data = self._external.read(proto, length)
            if not is_packed:
                aligned = np.require(data.view(type.dtype.numpy), requirements="A")
                release_pages(data)  # which were read if that made a copy
                return aligned.reshape(type.sizes)
            proto = TensorProto(data_type=proto.data_type, dims=type.sizes, raw_data=data.tobytes())
        if is_packed and len(proto.raw_data or proto.int32_data) < length:  # onnx would pad it
            raise FormatError(f"its data do not make {type}")
        return numpy_helper.to_array(proto)


def tensors_in(message: Any) -> Iterator[TensorProto]:
    """Tensors lie in graphs, attributes, functions and sparse tensors, so this looks everywhere."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from tensors_in(inner)


def write_tensor(array: np.ndarray, name: str = "") -> TensorProto:
    return numpy_helper.from_array(array, name)


def write_sparse(sparse: Sparse) -> SparseTensorProto:
    values, indices = write_tensor(sparse.values), write_tensor(sparse.indices)
    return SparseTensorProto(values=values, indices=indices, dims=sparse.shape)
