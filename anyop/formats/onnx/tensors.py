"""ONNX's dtypes, types and tensors, in both directions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import SparseTensorProto, TensorProto, TypeProto, helper, numpy_helper

from ...framework import DType, OptionalType, SequenceType, TensorType, Type
from ...framework.errors import FormatError, UnsupportedError
from ...framework.types import Shape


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


def read_shape(proto: TypeProto.Tensor) -> Shape | None:
    if not proto.HasField("shape"):
        return None
    # Some exporters write a free dimension as -1, or name every one of them "?".
    return tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else (None if dim.dim_param in ("", "?") else dim.dim_param)
        for dim in proto.shape.dim
    )


def read_type(proto: TypeProto) -> Type:
    match proto.WhichOneof("value"):
        case "tensor_type":
            tensor = proto.tensor_type
            return TensorType(read_dtype(tensor.elem_type), read_shape(tensor))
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


class Sparse(NamedTuple):
    """A tensor that is zero but for `values`. `indices` are offsets, or rows of coordinates."""

    values: np.ndarray
    indices: np.ndarray
    shape: tuple[int, ...]

    def dense(self) -> np.ndarray:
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
    """Reads the tensors of a model whose external data, if it has any, lies in `folder`."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._mapped: dict[str, np.ndarray] = {}

    def dense(self, proto: TensorProto) -> np.ndarray:
        dtype = read_dtype(proto.data_type)
        try:
            if proto.data_location == TensorProto.EXTERNAL:
                array = self._external(proto, dtype)
            else:
                array = numpy_helper.to_array(proto)
        except (ValueError, TypeError, OSError) as error:
            fact = f"the tensor {proto.name!r} cannot be read: {error}"
            raise FormatError(fact) from None
        array.flags.writeable = False
        return array

    def sparse(self, proto: SparseTensorProto) -> Sparse:
        indices = self.dense(proto.indices) if proto.HasField("indices") else np.zeros(0, np.int64)
        return Sparse(self.dense(proto.values), indices, tuple(proto.dims))

    def _external(self, proto: TensorProto, dtype: DType) -> np.ndarray:
        where = {entry.key: entry.value for entry in proto.external_data}
        offset, length = int(where.get("offset", 0)), stored_bytes(dtype, proto.dims)
        data = self._map(where.get("location", ""))[offset : offset + length]
        if offset < 0 or len(data) != length or int(where.get("length", length)) != length:
            raise ValueError(f"{where.get('location')!r} does not hold its {length} bytes")
        if dtype.bits < 8:
            packed = TensorProto(
                data_type=proto.data_type, dims=proto.dims, raw_data=data.tobytes()
            )
            return numpy_helper.to_array(packed)
        return np.require(data.view(dtype.numpy).reshape(proto.dims), requirements="A")

    def _map(self, location: str) -> np.ndarray:
        if self.folder is None:
            raise ValueError("it is kept in another file, so the model must be loaded by its path")
        if location not in self._mapped:
            path = (self.folder / location).resolve()
            if not path.is_relative_to(self.folder.resolve()):
                raise ValueError(f"{location!r} is, or links to, a file outside the model's folder")
            is_empty = path.stat().st_size == 0  # which cannot be mapped
            mapped = np.zeros(0, np.uint8) if is_empty else np.memmap(path, np.uint8, "r")
            self._mapped[location] = np.asarray(mapped)
        return self._mapped[location]


def stored_bytes(dtype: DType, shape: Sequence[int]) -> int:
    return -(-math.prod(shape) * dtype.bits // 8)


def write_tensor(array: np.ndarray, name: str = "") -> TensorProto:
    return numpy_helper.from_array(array, name)


def write_sparse(sparse: Sparse) -> SparseTensorProto:
    values, indices = write_tensor(sparse.values), write_tensor(sparse.indices)
    return SparseTensorProto(values=values, indices=indices, dims=sparse.shape)
