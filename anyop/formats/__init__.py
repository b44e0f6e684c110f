"""Model files to graphs, and graphs to ONNX. A format translates; it never computes."""

from .dispatch import load, save

__all__ = ["load", "save"]
