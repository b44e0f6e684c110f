"""Ops and models on CuPy arrays. CuPy itself is imported only when the backend is opened."""

from .backend import CupyBackend

__all__ = ["CupyBackend"]
