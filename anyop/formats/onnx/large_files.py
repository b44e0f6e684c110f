"""Parses a large ONNX file without its weights, which protobuf would copy twice.

A message is a series of fields, each of which starts with its number and, if it is a string or a
message, its length. So the path model.graph.initializer.raw_data can be followed without a schema.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

from ...framework.spilling import LEAST_ARRAY_BYTES, spilled
from .parsing import LENGTH_DELIMITED, VARINT, read_varint

#: Stands in a tensor's external data, in the place of its raw data, for an index into the weights.
APART = "anyop.apart"
_LONGEST_HEADER = 20  # bytes in two varints


class _Field(NamedTuple):
    number: int
    whole: range  # its offsets in the file
    content: range


def parse_apart(path: Path) -> tuple[ModelProto, list[np.ndarray]] | None:
    """The model, and the bytes of its large initializers.

    None if anything is unusual. The file is then read the plain way, which says what is wrong.
    """
    try:
        with path.open("rb") as file:
            parser = _Parser(file)
            model = parser.model(range(path.stat().st_size))
            return model, spilled(map(parser.read, parser.weights)) if parser.weights else []
    except (OSError, DecodeError):
        return None


class _Parser:
    """To merge a field's bytes into a message is to parse that field."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.weights: list[range] = []

    def model(self, span: range) -> ModelProto:
        model = ModelProto()
        for graph in self._merge_all_but(ModelProto.GRAPH_FIELD_NUMBER, model, span):
            for each in self._merge_all_but(
                GraphProto.INITIALIZER_FIELD_NUMBER, model.graph, graph.content
            ):
                self._tensor(model.graph.initializer.add(), each.content)
        return model

    def read(self, span: range) -> bytes:
        self._file.seek(span.start)
        if len(content := self._file.read(len(span))) < len(span):
            raise DecodeError("the file has become shorter")
        return content

    def _tensor(self, tensor: TensorProto, span: range) -> None:
        if len(span) < LEAST_ARRAY_BYTES:
            tensor.MergeFromString(self.read(span))
            return
        raw = self._merge_all_but(TensorProto.RAW_DATA_FIELD_NUMBER, tensor, span)
        if raw and tensor.data_location != TensorProto.EXTERNAL:
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key=APART, value=str(len(self.weights)))
            self.weights.append(raw[-1].content)  # the last of repeated fields counts

    def _merge_all_but(
        self, number: int, message: ModelProto | GraphProto | TensorProto, span: range
    ) -> list[_Field]:
        """Returns the fields that it has left out."""
        left_out, start = [], span.start
        for field in self._fields(span):
            if field.number == number:
                message.MergeFromString(self.read(range(start, field.whole.start)))
                left_out.append(field)
                start = field.whole.stop
        message.MergeFromString(self.read(range(start, span.stop)))
        return left_out

    def _fields(self, span: range) -> Iterator[_Field]:
        """Those that have a length."""
        at = span.start
        while at < span.stop:
            header = self.read(range(at, min(at + _LONGEST_HEADER, span.stop)))
            tag, used = read_varint(header, 0)
            value, used = read_varint(header, used)
            number, wire_type = divmod(tag, 8)
            end = at + used + (value if wire_type == LENGTH_DELIMITED else 0)
            if wire_type not in (VARINT, LENGTH_DELIMITED) or end > span.stop:
                raise DecodeError("no writer of ONNX makes such a field here")
            if wire_type == LENGTH_DELIMITED:
                yield _Field(number, range(at, end), range(at + used, end))
            at = end
