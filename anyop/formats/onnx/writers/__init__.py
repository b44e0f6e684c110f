"""How each of anyop's ops is said in standard ONNX. Importing fills the table."""

from . import control, elementwise, integer, network, quantization, resampling, tensor  # noqa: F401
