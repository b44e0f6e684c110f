"""Model files to graphs, and graphs to ONNX. A format translates; it never computes."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..framework import Graph
from ..framework.errors import AnyopError, InvalidAttributeError
from .files import read_file

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["load", "save"]

_BYTES = (bytes, bytearray, memoryview)
_TFLITE_IDENTIFIER = b"TFL3"
_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")


def load(source: str | PathLike[str] | bytes | ModelProto, *, rounding: str | None = None) -> Graph:
    """Read an ONNX, TFLite or oneDNN Graph model from a path, a file's bytes or a ModelProto.

    `rounding` says whose integer arithmetic a TFLite model gets: "reference", the default, is that
    of LiteRT's reference kernels, and the others are "tflite-micro" and "xnnpack".
    """
    if not isinstance(source, str | PathLike):
        return _read(source, None, rounding)
    path = Path(source)
    try:
        return _read(read_file(path), path, rounding)
    except AnyopError as error:
        raise error.at(str(path)) from None


def _read(source: bytes | ModelProto, path: Path | None, rounding: str | None) -> Graph:
    if isinstance(source, _BYTES) and source[4:8] == _TFLITE_IDENTIFIER:
        from .tflite.load import read_model as read_tflite

        return read_tflite(bytes(source), rounding)
    if rounding is not None:
        raise InvalidAttributeError("rounding is an option for TFLite models, and this is not one")

    is_named_json = path is not None and path.suffix.lower() == ".json"
    if isinstance(source, _BYTES) and (is_named_json or _JSON_OBJECT.match(source)):
        from .onednn.load import read_model as read_onednn

        return read_onednn(bytes(source))

    from .onnx.load import parse_model, read_model

    # Rebinding the name frees a large file's bytes before its weights are copied out.
    source = parse_model(source)
    return read_model(source, path.parent if path else None)


def save(graph: Graph, path: str | PathLike[str], *, native: bool = False) -> None:
    """Write `graph` as standard ONNX or, with `native`, with anyop's own ops kept as they are."""
    from .onnx.save import save_model

    save_model(graph, Path(path), native=native)
