"""CuPy, whose remainder of floats is inexact, and whose memory is not the machine's."""

from __future__ import annotations

from ..dtypes import DType, Kind
from ..errors import AnyopError, BackendError
from ..namespace import Namespace
from ..types import Array


class DeviceMemoryError(BackendError, MemoryError):
    """The GPU has no room for an array."""


class CupyBridge(Namespace):
    def remainder(self, a: Array, b: Array) -> Array:
        """CuPy's own is `a - floor(a / b) * b`, in which the quotient and the product round."""
        if DType.of(a.dtype).kind is not Kind.FLOAT:
            return self.library.remainder(a, b)
        left = self.library.fmod(a, b)
        return self.where((left != 0) & ((left < 0) != (b < 0)), left + b, left)

    def out_of_memory(self, error: MemoryError) -> AnyopError:
        if type(error).__module__.partition(".")[0] != "cupy":
            return super().out_of_memory(error)
        fact = f"GPU {self.device.id} is out of memory: {error}"
        return DeviceMemoryError(fact, hint="Run the batch in parts.")
