"""Resampling: a weighted sum of a few neighbours, along one axis after another."""

from .function import resample
from .op import AxisFilter, Resample

__all__ = ["AxisFilter", "Resample", "resample"]
