"""ONNX models, read into graphs and written from them."""

from .custom import custom_op

__all__ = ["custom_op"]
