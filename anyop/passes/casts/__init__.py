"""Half precision: moving the casts that a graph has, and converting a graph that has none."""

from .precision import MixedPrecision
from .propagate import PropagateCasts, Strategy

__all__ = ["MixedPrecision", "PropagateCasts", "Strategy"]
