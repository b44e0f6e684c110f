"""Model files to graphs, and graphs to ONNX. A format translates; it never computes."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..framework import Graph
from ..framework.errors import AnyopError, InvalidAttributeError
from .files import read_file

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["load", "save"]

_TFLITE_IDENTIFIER = b"TFL3"


def load(source: str | PathLike[str] | bytes | ModelProto, *, rounding: str | None = None) -> Graph:
    """Read an ONNX or TFLite model from a path, from a file's bytes, or from an ONNX ModelProto.

    `rounding` says whose integer arithmetic a TFLite model gets: "reference", the default, is that
    of LiteRT's reference kernels, and the others are "tflite-micro" and "xnnpack".
    """
    if not isinstance(source, str | PathLike):
        return _read(source, None, rounding)
    path = Path(source)
    try:
        return _read(read_file(path), path.parent, rounding)
    except AnyopError as error:
        raise error.at(str(path)) from None


def _read(source: bytes | ModelProto, folder: Path | None, rounding: str | None) -> Graph:
    if isinstance(source, bytes | bytearray | memoryview) and source[4:8] == _TFLITE_IDENTIFIER:
        from .tflite.load import read_model as read_tflite

        return read_tflite(bytes(source), rounding)
    if rounding is not None:
        raise InvalidAttributeError("rounding is an option for TFLite models, and this is not one")

    from .onnx.load import parse_model, read_model

    # Rebinding the name frees a large file's bytes before its weights are copied out.
    source = parse_model(source)
    return read_model(source, folder)


def save(graph: Graph, path: str | PathLike[str], *, native: bool = False) -> None:
    """Write `graph` as standard ONNX or, with `native`, with anyop's own ops kept as they are."""
    from .onnx.save import save_model

    save_model(graph, Path(path), native=native)
