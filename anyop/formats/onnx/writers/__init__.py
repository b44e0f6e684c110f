"""How each of anyop's ops is said in standard ONNX."""

from . import elementwise, network, quantization, resampling, tensor

__all__ = ["elementwise", "network", "quantization", "resampling", "tensor"]
