"""From nodes to kernel launches: which kernel, on which views, in what units."""

from .planner import Planner, has_kernel

__all__ = ["Planner", "has_kernel"]
