"""A graph's variables in ONNX, which has none.

Each is an input whose initializer is its initial value, and an output after the model's own. So
any runtime can run the file with or without state. An entry of the metadata pairs them up again.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace

from onnx import ModelProto

from ...framework import Graph, TensorType
from ...framework.errors import FormatError, UnsupportedError
from ...framework.variables import Port, hide_variables
from .tensors import write_tensor

KEY = "anyop.variables"
VERSION = 1


def write_variables(ports: Mapping[str, Port], model: ModelProto) -> None:
    """`model` was written from a graph whose variables are exposed as `ports`."""
    for name, port in ports.items():
        model.graph.initializer.append(write_tensor(port.initial))
        model.graph.initializer[-1].name = name
    if ports:
        outputs = {name: port.output for name, port in ports.items()}
        model.metadata_props.add(key=KEY, value=json.dumps({"version": VERSION, "next": outputs}))


def read_variables(graph: Graph) -> Graph:
    """`graph` as it was loaded, with the variables that its metadata lists."""
    if KEY not in graph.metadata:
        return graph
    pairs = _pairs(graph.metadata[KEY])
    initial = graph.defaults.values if graph.defaults else {}
    is_tensor = {name: isinstance(y.type, TensorType) for name, y in graph.outputs.items()}
    fits = all(name in initial and is_tensor.pop(output, False) for name, output in pairs.items())
    if not (fits and graph.defaults):
        fact = f"the metadata {KEY!r} names an input or an output that the model does not have"
        raise FormatError(fact, hint="Remove that entry to load the model without variables.")
    ports = {name: Port(initial[name], output) for name, output in pairs.items()}
    metadata = {key: text for key, text in graph.metadata.items() if key != KEY}
    hidden = hide_variables(graph.defaults.as_inputs(ports), ports)
    return replace(hidden, description=replace(graph.description, metadata=metadata))


def _pairs(text: str) -> dict[str, str]:
    try:
        document = json.loads(text)
        if document["version"] != VERSION:
            fact = f"its variables are in version {document['version']!r} of their format"
            raise UnsupportedError(fact, hint="A later release of anyop wrote it.")
        return {name: str(output) for name, output in document["next"].items()}
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
        raise FormatError(f"the metadata {KEY!r} is damaged") from None
