"""Layers that keep their state in variable tensors."""

from . import lstm, svdf  # noqa: F401
