"""What ONNX Runtime defines in Python."""

from ..binding import IOBinding
from ..session import InferenceSession
from ..values import OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
