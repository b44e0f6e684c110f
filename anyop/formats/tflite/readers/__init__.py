"""How each TFLite op is said in anyop's ops."""

from . import activation, arithmetic, indexing, network, reduction, structure, tensor

__all__ = ["activation", "arithmetic", "indexing", "network", "reduction", "structure", "tensor"]
