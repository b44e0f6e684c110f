"""OrtValue, and the other things that a program may feed to a session."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...framework import Array, DType, OptionalType, SequenceType, TensorType, Type
from ...framework.errors import InputError
from . import devices
from .devices import Cpu, Cuda
from .errors import Misuse
from .type_names import ONNX_TYPES, numpy_dtype, type_name

_DLPACK_CPU = 1  # kDLCPU


class OrtValue:
    """A tensor on the CPU or a GPU, a sequence of tensors, or an empty optional."""

    def __init__(self, content: Array, type: Type | None = None) -> None:
        self._content = content  # a contiguous array, a list of arrays, or None
        self._type = type or TensorType.of(content)

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: np.ndarray,
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """On the CPU, it shares the memory of an array that is contiguous."""
        if not isinstance(numpy_obj, np.ndarray):
            raise Misuse(f"expected a NumPy array, not {type(numpy_obj).__name__}")
        return cls(devices.named(device_type, device_id).receive(numpy_obj))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, /, onnx_element_type: int
    ) -> OrtValue:
        """The bits of `data` as a type of the same width, such as bfloat16."""
        if (dtype := numpy_dtype(onnx_element_type)).itemsize != data.itemsize:
            raise Misuse(f"an array of {data.dtype} cannot hold the bits of {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """New memory. `element_type` is a NumPy type or an ONNX number."""
        return cls(devices.named(device_type, device_id).zeros(shape, numpy_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """It shares the memory of another library's array, if that is contiguous."""
        if not hasattr(data, "__dlpack_device__"):
            raise Misuse(f"expected an array that supports DLPack, not {type(data).__name__}")
        kind, number = data.__dlpack_device__()
        return cls((Cpu() if kind == _DLPACK_CPU else Cuda(number)).from_dlpack(data))

    def numpy(self) -> Any:
        """The elements. On the CPU they are not copied."""
        return on_the_host(self._content)

    def update_inplace(self, data: np.ndarray | OrtValue) -> None:
        """Copy `data`, which has this dtype and as many elements, into this value's memory."""
        source, target = data._tensor if isinstance(data, OrtValue) else data, self._tensor
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise Misuse(f"{TensorType.of(source)} does not fit a value of {TensorType.of(target)}")
        device = devices.holding(target)
        with device.current():
            target[...] = device.receive(source).reshape(target.shape)

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return type_name(self._type)

    def element_type(self) -> int:
        return ONNX_TYPES[DType.of(self._tensor.dtype)][1]

    def data_ptr(self) -> int:
        return devices.holding(self._tensor).address_of(self._tensor)

    def device_name(self) -> str:
        return devices.holding(self._tensor).name

    def tensor_size_in_bytes(self) -> int:
        return int(self._tensor.nbytes)

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return self.has_value() and not self.is_tensor_sequence()

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(on_the_host(self._tensor), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()

    @property
    def _tensor(self) -> Array:
        if not self.is_tensor():
            raise Misuse(f"this OrtValue is a {self.data_type()}, and holds no single tensor")
        return self._content


def on_the_host(content: Array) -> Any:
    if isinstance(content, list):
        return [Cpu().receive(x) for x in content]
    return None if content is None else Cpu().receive(content)


def as_arrays(feed: Mapping[str, Any], types: Mapping[str, Type]) -> dict[str, Array]:
    """`feed` as a model takes it. None stands for an input that is left out."""
    arrays = {}
    for name, given in feed.items():
        try:
            if (x := _as_array(given, types.get(name))) is not None:
                arrays[name] = x
        except (TypeError, ValueError, OverflowError) as error:
            fact = f"the list is not a {types[name]}: {error}"
            raise InputError(fact).at(f"input {name!r}") from None
    return arrays


def _as_array(given: Any, wanted: Type | None) -> Array:
    if isinstance(given, OrtValue):
        return given._content
    if wanted is None or not isinstance(given, list):
        return given
    if isinstance(wanted, OptionalType):
        return _as_array(given, wanted.element)
    if isinstance(wanted, SequenceType):
        return [_as_array(each, wanted.element) for each in given]
    return np.array(given, wanted.dtype.numpy)
