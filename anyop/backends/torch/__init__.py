"""The torch backend."""

from .backend import TorchBackend

__all__ = ["TorchBackend"]
