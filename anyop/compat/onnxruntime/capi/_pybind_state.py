"""ONNX Runtime's other name for what it defines in C++."""

from .onnxruntime_pybind11_state import *  # noqa: F403
