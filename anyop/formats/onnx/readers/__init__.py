"""How each ONNX op, at each opset version, is said in anyop's ops."""

from . import elementwise, network, quantization, resampling, tensor

__all__ = ["elementwise", "network", "quantization", "resampling", "tensor"]
