"""oneDNN Graph: its JSON dumps, and graphs built by op kind and attributes."""

from .builder import GraphBuilder
from .tensors import LogicalTensor

__all__ = ["GraphBuilder", "LogicalTensor"]
