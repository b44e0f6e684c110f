"""The files that a model consists of."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..formats.files import read_file


def model_files(model: Path) -> Iterator[Path]:
    """`model`, and the files in which an ONNX model keeps tensors."""
    from google.protobuf.message import DecodeError
    from onnx import ModelProto

    from ..formats.onnx.tensors import tensors_in

    yield model
    try:
        proto = ModelProto.FromString(read_file(model))
    except DecodeError:  # the other formats are one file
        return
    entries = (entry for tensor in tensors_in(proto) for entry in tensor.external_data)
    locations = dict.fromkeys(entry.value for entry in entries if entry.key == "location")
    yield from (model.parent / location for location in locations)
