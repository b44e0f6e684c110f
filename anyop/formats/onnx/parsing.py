"""Bytes to a ModelProto, or to the reason why they are not one."""

from __future__ import annotations

from google.protobuf.message import DecodeError
from onnx import ModelProto

from ...framework.errors import FormatError

_IR_VERSION_TAG = b"\x08"  # with which every writer starts
VARINT, LENGTH_DELIMITED = 0, 2  # the wire types of integers, and of strings and messages
_AGAIN = "Download or copy it again."


def parse_model(content: bytes) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(content)
    except DecodeError:
        if not content.startswith(_IR_VERSION_TAG):
            raise FormatError("this is not an ONNX, TFLite or oneDNN Graph model") from None
        if (stated := _stated_length(content)) > len(content):
            sizes = f"it has {len(content):,} bytes, but needs {stated:,} or more"
            raise FormatError(f"this ONNX model is cut short: {sizes}", hint=_AGAIN) from None
        fact = "this ONNX model is damaged, or nested more deeply than protobuf allows"
        raise FormatError(fact, hint=_AGAIN) from None
    return model


def require_whole(model: ModelProto) -> None:
    """A file that ends between two of its fields still parses."""
    if not model.graph.output:
        raise FormatError(
            "this is not an ONNX model, or is cut short: it has no graph with outputs"
        )
    if model.ir_version >= 3 and not model.opset_import:  # earlier versions named none
        raise FormatError("this ONNX model names no opset, so it may be cut short", hint=_AGAIN)


def _stated_length(content: bytes) -> int:
    """Where the last of the outermost fields says that it ends."""
    at = 0
    while at < len(content):
        tag, at = read_varint(content, at)
        if tag & 7 not in (VARINT, LENGTH_DELIMITED):
            return 0
        value, at = read_varint(content, at)
        at += value if tag & 7 else 0
    return at


def read_varint(content: bytes, start: int) -> tuple[int, int]:
    """A number in protobuf's base 128, and where it ends."""
    digits, value = content[start : start + 10], 0
    for place, digit in enumerate(digits):
        value |= (digit & 127) << 7 * place
        if digit < 128:
            return value, start + place + 1
    return 0, start + len(digits) + 1
