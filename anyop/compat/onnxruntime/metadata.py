"""What a session says of its model: its inputs, its outputs and its notes."""

from __future__ import annotations

from dataclasses import dataclass

from ...framework import Dim, Graph, OptionalType, TensorType, Type
from ...framework.types import Shape
from .type_names import type_name

_NO_VERSION = 2**63 - 1  # what ONNX Runtime gives for a file that states none
_FIRST_IR_WITH_DEFAULTS = 4  # older files had to list every weight as an input


@dataclass(frozen=True)
class NodeArg:
    """An input or an output."""

    name: str
    type: str  # such as "tensor(float)"
    _shape: tuple[Dim, ...]

    @property
    def shape(self) -> list[Dim]:
        """A number, a name or None for each axis. It is empty if the rank is unknown."""
        return list(self._shape)  # a new one, since programs write their batch size into it

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class ModelMetadata:
    """What the model's file says of itself."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def metadata_of(graph: Graph) -> ModelMetadata:
    about = graph.description
    return ModelMetadata(
        producer_name=about.producer,
        graph_name=graph.name,
        graph_description=about.of_graph.doc_string,
        domain=about.domain,
        description=about.doc_string,
        version=about.version or _NO_VERSION,
        custom_metadata_map=dict(about.metadata),
    )


def inputs_of(graph: Graph) -> list[NodeArg]:
    return [_port(value.name, value.type, _shape(value.type)) for value in graph.inputs]


def outputs_of(graph: Graph) -> list[NodeArg]:
    declared = graph.description.declared_shapes
    inferred = {name: _shape(value.type) for name, value in graph.outputs.items()}
    replaceable = [dim for port in overridable_initializers_of(graph) for dim in port.shape]
    if not all(isinstance(dim, int) for dim in replaceable):
        # The inferred lengths follow from the file's initializers, and a feed may have others.
        inferred = {name: shape and (None,) * len(shape) for name, shape in inferred.items()}
    return [
        _port(name, value.type, _merged(declared.get(name), inferred[name]))
        for name, value in graph.outputs.items()
    ]


def overridable_initializers_of(graph: Graph) -> list[NodeArg]:
    if not graph.defaults or graph.description.ir_version < _FIRST_IR_WITH_DEFAULTS:
        return []
    declared = graph.description.declared_shapes
    return [
        _port(name, TensorType.of(array), declared.get(name))
        for name, array in graph.defaults.values.items()
    ]


def _port(name: str, type: Type, shape: Shape | None) -> NodeArg:
    plain = (str(dim) if isinstance(dim, str) else dim for dim in shape or ())
    return NodeArg(name, type_name(type), tuple(plain))


def _shape(type: Type) -> Shape | None:
    held = type.element if isinstance(type, OptionalType) else type
    return held.shape if isinstance(held, TensorType) else None


def _merged(declared: Shape | None, inferred: Shape | None) -> Shape | None:
    """On each axis, a number that was inferred, or else what the file declares.

    The file's own names are kept because programs evaluate them, as they do "past + 1".
    """
    if declared is None or inferred is None:
        return inferred if declared is None else declared
    if len(declared) != len(inferred):
        return inferred
    pairs = zip(declared, inferred, strict=True)
    return tuple(ours if isinstance(ours, int) or said is None else said for said, ours in pairs)
