"""Writes a graph as an ONNX model, with its weights in a second file if one cannot hold them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from importlib.metadata import version
from itertools import count
from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper, shape_inference

from ...framework import DType, Graph
from ...framework.errors import UnsupportedError
from ...framework.variables import expose_variables
from ..files import removed_on_failure, write_file
from . import native as native_domain
from . import writers  # noqa: F401  (fills the table)
from .description import write_description
from .functions import NEWEST_OPSET
from .names import graphs_of
from .target import write_node
from .tensors import write_tensor
from .variables import write_variables
from .writer import Writer

MAX_FILE_BYTES = 2**31 - 1  # protobuf's limit
_TENSOR_OVERHEAD = 32  # bytes that it takes to put a tensor's data in place
_ALIGNMENT = 4096  # of external tensors, so that they can be mapped

Weights = list[tuple[TensorProto, np.ndarray]]


def write_model(graph: Graph, *, native: bool = False) -> ModelProto:
    return _filled(*_outline(graph, native))


def save_model(graph: Graph, path: Path, *, native: bool = False) -> None:
    model, weights = _outline(graph, native)
    size = model.ByteSize() + sum(array.nbytes + _TENSOR_OVERHEAD for _, array in weights)
    if size <= MAX_FILE_BYTES:
        write_file(path, _filled(model, weights).SerializeToString())
        return
    # The data go into a new file, so the one step that replaces the model replaces both.
    names = (f"{path.name}.{number}.data" if number else f"{path.name}.data" for number in count())
    data = next(each for each in map(path.with_name, names) if not os.path.lexists(each))
    with removed_on_failure(data):
        write_file(data, *_chunks(weights, data.name), like=path)
        write_file(path, model.SerializeToString())


def _outline(graph: Graph, native: bool) -> tuple[ModelProto, Weights]:
    """The model without the data of its large tensors, and those tensors."""
    graph, ports = expose_variables(graph) if graph.variables else (graph, {})
    out = Writer(native_domain.write_node if native else write_node, set())
    if native:
        out.domains[native_domain.DOMAIN] = native_domain.VERSION
        out.require_opset(21)  # for 4-bit tensors, since no check below would raise it
    model = helper.make_model(
        out.closed_graph(graph, is_main=True),
        producer_name="anyop",
        producer_version=version("anyop"),
    )
    write_description(graph.description, model)
    write_variables(ports, model)
    for domain, number in out.domains.items():
        model.opset_import.add(domain=domain, version=number)
    _choose_opset(model, out.opset, is_checked=not native)
    weights = []
    for tensor in _initializers(model.graph):
        if tensor.external_data:
            weights.append((tensor, out.weights[int(tensor.external_data.pop().value)]))
    return model, weights


def _choose_opset(model: ModelProto, least: int, is_checked: bool) -> None:
    """Stamp the oldest opset whose ops take the model's types, since later ones take more."""
    for opset in range(least, NEWEST_OPSET + 1):
        model.opset_import[0].version = opset
        model.ir_version = helper.find_min_ir_version_for(model.opset_import[:1])
        try:
            if is_checked:
                shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
            return
        except shape_inference.InferenceError as error:
            reason = " ".join(str(error).split())
    raise UnsupportedError(f"ONNX cannot express it: {reason}", hint="Save it with native=True.")


def _initializers(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for inner in graphs_of(node):
            yield from _initializers(inner)


def _filled(model: ModelProto, weights: Weights) -> ModelProto:
    for tensor, array in weights:
        tensor.ClearField("data_location")
        tensor.raw_data = bytes(_raw(array))
    return model


def _chunks(weights: Weights, location: str) -> Iterator[bytes | memoryview]:
    """The content of the data file. Each tensor is told its place as it goes by."""
    offset = 0
    for tensor, array in weights:
        data = _raw(array)
        for key, value in {"location": location, "offset": offset, "length": len(data)}.items():
            tensor.external_data.add(key=key, value=str(value))
        padding = bytes(-len(data) % _ALIGNMENT)
        yield from (data, padding)
        offset += len(data) + len(padding)


def _raw(array: np.ndarray) -> bytes | memoryview:
    if DType.of(array.dtype).bits < 8:
        return write_tensor(array).raw_data
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
