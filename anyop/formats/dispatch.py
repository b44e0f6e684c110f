"""`load` and `save`, which hand a model to its format. A format is imported when it is needed."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..framework import Array, Graph
from ..framework.errors import AnyopError, InvalidAttributeError, LimitError, too_little_memory
from ..framework.limits import adding_up
from ..framework.spilling import LEAST_TOTAL_BYTES, spill_constants
from .files import read_file
from .mistakes import refuse_mistaken
from .shapes import Shapes, read_shapes
from .tuned import with_constants

if TYPE_CHECKING:
    from onnx import ModelProto

_TFLITE_IDENTIFIER = b"TFL3"
_JSON = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*[{\[]")  # after any byte-order mark


def load(
    source: str | PathLike[str] | bytes | ModelProto,
    *,
    rounding: str | None = None,
    signature: str | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
) -> Graph:
    """Read an ONNX, TFLite or oneDNN Graph model from a path, a file's bytes or a ModelProto.

    `rounding` says whose integer arithmetic a TFLite model gets: "reference", the default, is that
    of LiteRT's reference kernels, and the others are "tflite-micro" and "xnnpack". `signature`
    picks one of a TFLite model's entry points, whose names the inputs and outputs then have.

    `shapes` replaces the file's shapes for the inputs that it names. A length that is None, -1 or
    a name is free.
    """
    path = Path(source) if isinstance(source, str | PathLike) else None
    chosen = read_shapes(shapes)
    try:
        with adding_up():
            is_plain = rounding is None and signature is None
            graph = _read_large_onnx(path, chosen) if path and is_plain else None
            graph = graph or _read(
                read_file(path) if path else source, path, rounding, signature, chosen
            )
        spill_constants(graph)
        return graph
    except AnyopError as error:
        raise error.at(str(path or "")) from None
    except MemoryError as error:
        raise too_little_memory(error) from error
    except RecursionError:  # in the JSON parser, or where the limit has been raised
        raise LimitError("the model is nested more deeply than Python allows") from None


def _read_large_onnx(path: Path, shapes: Shapes) -> Graph | None:
    is_large = os.path.isfile(path) and os.path.getsize(path) >= LEAST_TOTAL_BYTES
    if not (is_large and path.suffix.lower() == ".onnx"):
        return None
    from .onnx.large_files import parse_apart
    from .onnx.load import read_model

    parsed = parse_apart(path)
    return parsed and read_model(parsed[0], path, shapes, parsed[1])


def _read(
    source: object, path: Path | None, rounding: str | None, signature: str | None, shapes: Shapes
) -> Graph:
    if isinstance(source, bytes | bytearray | memoryview):
        source = bytes(source)
        if source[4:8] == _TFLITE_IDENTIFIER:
            from .tflite.load import read_model as read_tflite

            return read_tflite(source, rounding, signature, shapes)
        refuse_mistaken(source)
    for name, given in ("rounding", rounding), ("signature", signature):
        if given is not None:
            fact = f"{name} is an option for TFLite models, and this is not one"
            raise InvalidAttributeError(fact)
    is_named_json = path is not None and path.suffix.lower() == ".json"
    if isinstance(source, bytes) and (is_named_json or _JSON.match(source)):
        from .onednn.load import read_model as read_onednn

        return read_onednn(source, shapes)

    from .onnx.load import read_model
    from .onnx.parsing import parse_model

    # Rebinding the name frees a large file's bytes before its weights are copied out.
    source = parse_model(source) if isinstance(source, bytes) else source
    return read_model(source, path, shapes)


def save(
    graph: Graph,
    path: str | PathLike[str],
    *,
    native: bool = False,
    params: Mapping[str, Array] | None = None,
) -> None:
    """Write `graph` as standard ONNX or, with `native`, with anyop's own ops kept as they are.

    `params` has fine-tuned arrays, of any library, for any of the names in `Model.params`.
    """
    from .onnx.save import save_model

    graph = graph if params is None else with_constants(graph, params)
    save_model(graph, Path(path), native=native)
