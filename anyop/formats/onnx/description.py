"""A model's metadata, doc strings and version, in both directions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from onnx import GraphProto, ModelProto, TensorShapeProto

from ...framework.description import Description, Notes
from ...framework.types import Dim, Shape
from .names import node_name


def read_description(model: ModelProto) -> Description:
    own = _read_notes(model)
    return Description(
        own.doc_string,
        own.metadata,
        version=model.model_version,
        domain=_text(model.domain),
        of_graph=_read_notes(model.graph),
        of_nodes=_by_name((node_name(node), node) for node in model.graph.node),
        of_tensors=_by_name((each.name, each) for each in _tensors(model.graph)),
        producer=_text(model.producer_name),
        ir_version=model.ir_version,
        declared_shapes=_declared_shapes(model.graph),
    )


def write_description(description: Description, model: ModelProto) -> None:
    """Notes on a node or a tensor that is gone go with it."""
    if description.version:
        model.model_version = description.version
    if description.domain:
        model.domain = description.domain
    _write_notes(description, model)
    _write_notes(description.of_graph, model.graph)
    parts: list[tuple[Any, Any]] = [
        (model.graph.node, description.of_nodes),
        (_tensors(model.graph), description.of_tensors),
    ]
    for protos, notes in parts:
        for proto in (each for each in protos if each.name in notes):
            _write_notes(notes[proto.name], proto)


def _tensors(graph: GraphProto) -> list[Any]:
    return [*graph.initializer, *graph.input, *graph.output]


def _declared_shapes(graph: GraphProto) -> dict[str, Shape]:
    weights = {each.name for each in graph.initializer}
    ports = [*(port for port in graph.input if port.name in weights), *graph.output]
    return {
        port.name: tuple(map(_declared_length, port.type.tensor_type.shape.dim))
        for port in ports
        if port.type.tensor_type.HasField("shape")
    }


def _declared_length(dim: TensorShapeProto.Dimension) -> Dim:
    is_number = dim.HasField("dim_value") and dim.dim_value >= 0
    return int(dim.dim_value) if is_number else _text(dim.dim_param) or None


def _by_name(named: Iterable[tuple[str, Any]]) -> dict[str, Notes]:
    return {
        name: _read_notes(each) for name, each in named if each.doc_string or each.metadata_props
    }


def _read_notes(proto: Any) -> Notes:
    metadata = {_text(entry.key): _text(entry.value) for entry in proto.metadata_props}
    return Notes(_text(proto.doc_string), metadata)


def _write_notes(notes: Notes, proto: Any) -> None:
    if notes.doc_string:
        proto.doc_string = notes.doc_string
    for key, value in notes.metadata.items():
        proto.metadata_props.add(key=key, value=value)


def _text(given: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8, and takes none back."""
    return given if isinstance(given, str) else given.decode(errors="backslashreplace")
