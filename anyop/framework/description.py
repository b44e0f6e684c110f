"""What a model file says of itself. None of it changes a result, and saving writes it back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Notes:
    """A doc string, and named texts such as the alphabet of a text recogniser."""

    doc_string: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Description(Notes):
    """The model's own notes, its version and its publisher's domain, and notes on its parts."""

    version: int = 0
    domain: str = ""
    of_graph: Notes = Notes()
    of_nodes: Mapping[str, Notes] = field(default_factory=dict)  # by name
    of_tensors: Mapping[str, Notes] = field(default_factory=dict)  # inputs, outputs and weights

    # These are true of the file that was read, so a new ONNX file gets its own.
    producer: str = field(default="", compare=False)
    ir_version: int = field(default=0, compare=False)
    #: Those of the outputs and of the inputs that have a default. They may be stale.
    declared_shapes: Mapping[str, tuple[int | str | None, ...]] = field(
        default_factory=dict, compare=False
    )
