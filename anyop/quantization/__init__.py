"""Post-training quantisation. `quantizer.py` runs the steps; start reading there."""

from .quantizer import NodeError, Quantized, Quantizer
from .quantizer import quantize as quantize

__all__ = ["NodeError", "Quantized", "Quantizer"]
