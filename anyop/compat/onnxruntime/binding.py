"""IOBinding: inputs and outputs that stay attached to a session from call to call."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...framework import Array, TensorType
from ...runtime.signature import guess, map_tensors
from . import devices
from .devices import Device
from .errors import Misuse
from .type_names import numpy_dtype
from .values import OrtValue

if TYPE_CHECKING:
    from .session import InferenceSession


class IOBinding:
    """The inputs and outputs for `run_with_iobinding`.

    Inputs are read where they lie. An output that is bound to memory is copied there.
    """

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | Device] = {}  # memory, or where to allocate it
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        _require("input", name, self._session._input_types)
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory at `buffer_ptr` alive, and answers for its size."""
        device = devices.named(device_type, device_id)
        self.bind_ortvalue_input(name, _value_at(device, buffer_ptr, shape, element_type))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_target(name, ortvalue)
        self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each call gives a new value on that device."""
        device = devices.named(device_type, device_id)
        if buffer_ptr is None:
            self._bind_target(name, device)
        elif element_type is None or shape is None:
            raise Misuse(f"the output {name!r} has a buffer_ptr, so it needs a type and a shape")
        else:
            self.bind_ortvalue_output(name, _value_at(device, buffer_ptr, shape, element_type))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        if waiting := [name for name in self._targets if name not in self._results]:
            raise Misuse(f"the outputs {waiting} have no value until run_with_iobinding is called")
        return [self._results[name] for name in self._targets]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [map_tensors(lambda x: x.copy(), each.numpy()) for each in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        self._session._device.synchronize()

    def synchronize_outputs(self) -> None:
        self._session._device.synchronize()

    def _bind_target(self, name: str, target: OrtValue | Device) -> None:
        _require("output", name, self._session._output_types)
        self._targets[name] = target
        self._results.pop(name, None)

    def _deliver(self, outputs: Mapping[str, Array]) -> None:
        for name, target in self._targets.items():
            y, type = outputs[name], self._session._output_types[name]
            if isinstance(target, OrtValue):
                _fill(target, name, OrtValue(y, type))
            else:
                self._results[name] = OrtValue(map_tensors(target.receive, y), type)


def _fill(target: OrtValue, name: str, result: OrtValue) -> None:
    room, needed = TensorType.of(target._tensor), TensorType.of(result._tensor)
    if room != needed:
        raise Misuse(f"the output {name!r} is {needed}, but it is bound to {room}")
    target.update_inplace(result)


def _require(side: str, name: str, names: Collection[str]) -> None:
    if name not in names:
        raise Misuse(f"the model has no {side} named {name!r}{guess(name, names)}")


def _value_at(device: Device, address: int, shape: Sequence[int], element_type: Any) -> OrtValue:
    sizes, dtype = tuple(map(int, shape)), numpy_dtype(element_type)
    if min(sizes, default=0) < 0:
        raise Misuse(f"memory cannot have the shape {list(sizes)}")
    if 0 in sizes:  # torch gives no address for an empty tensor
        return OrtValue(device.zeros(sizes, dtype))
    if address <= 0:
        raise Misuse(f"{address} is not the address of any memory")
    return OrtValue(device.array_at(int(address), sizes, dtype))
