"""The files that a model consists of."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..formats.files import read_file


def model_files(model: Path) -> Iterator[Path]:
    """`model`, and the files in which an ONNX model keeps tensors."""
    from google.protobuf.message import DecodeError
    from onnx import ModelProto

    yield model
    try:
        proto = ModelProto.FromString(read_file(model))
    except DecodeError:  # the other formats are one file
        return
    yield from (model.parent / location for location in dict.fromkeys(_locations(proto)))


def _locations(message: Any) -> Iterator[str]:
    """Tensors lie in graphs, attributes, functions and sparse tensors, so this looks everywhere."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _locations(inner)
