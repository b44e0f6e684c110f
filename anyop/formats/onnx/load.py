"""Reads an ONNX model into a graph. One error lists everything in it that anyop cannot do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto, ValueInfoProto

from ...framework import Builder, Graph, TensorType, Value
from ...framework.errors import InputError, UnsupportedError
from ...ops.shape import Identity
from ..shapes import Shapes, require_inputs
from . import microsoft, native, readers  # noqa: F401  (they fill the table)
from .defaults import Initializers, Weights
from .description import read_description
from .frame import Frame
from .functions import NEWEST_OPSET
from .names import domain_of
from .parsing import parse_model, require_whole
from .scope import File, Scope, read_opsets
from .survey import survey
from .tensors import TensorReader, read_shape
from .variables import read_variables


def read_model(
    model: object, path: Path | None, shapes: Shapes, apart: Sequence[np.ndarray] = ()
) -> Graph:
    """`apart` has the weights that `parse_apart` has left out of `model`."""
    if not isinstance(model, ModelProto):
        raise InputError(f"expected a path, bytes or a ModelProto, not {type(model).__name__}")
    require_whole(model)
    graph, weights = _read(model, TensorReader(path, apart), shapes, {})
    reread = partial(_read_on_weights, path=path)
    defaults = Initializers.of(model, graph, weights, reread, path)
    return read_variables(replace(graph, description=read_description(model), defaults=defaults))


def read_defaults(outline: bytes, values: Weights, weights: Weights) -> Initializers:
    """The reverse of `Initializers.serialized`."""
    return Initializers(values, parse_model(outline), weights, partial(_read_on_weights, path=None))


def _read_on_weights(model: ModelProto, weights: Weights, path: Path | None) -> Graph:
    return _read(model, TensorReader(path), {}, weights)[0]


def _read(
    model: ModelProto, reader: TensorReader, shapes: Shapes, given: Weights
) -> tuple[Graph, Weights]:
    """The graph and its initializers. Those that are `given` stand beside the model's own."""
    functions = {(domain_of(f.domain), f.name, f.overload): f for f in model.functions}
    survey(model, functions)
    opsets = read_opsets(model.opset_import) or {"": 1}  # the first IR versions named none
    if opsets.get("", 0) > NEWEST_OPSET:
        fact = f"the model uses opset {opsets['']}, but the newest known is {NEWEST_OPSET}"
        raise UnsupportedError(fact)
    file, frame = File(model.ir_version, functions, reader), Frame()
    scope = Scope(file, frame, opsets)
    scope.values.update({name: frame.constant(array, name=name) for name, array in given.items()})
    results = scope.read_graph(model.graph, shapes=shapes)
    file.unsupported.check()
    require_inputs(shapes, [value.name for value in frame.inputs])
    frame.sources = ()
    ports = zip(model.graph.output, results, strict=True)
    outputs = {port.name: _with_symbols(frame, value, port) for port, value in ports}
    tensors = (*model.graph.initializer, *(each.values for each in model.graph.sparse_initializer))
    found = ((each.name, scope.values.get(each.name)) for each in tensors)
    weights = {name: v.constant for name, v in found if v and v.constant is not None}
    return frame.finish(outputs, model.graph.name), weights


def _with_symbols(build: Builder, value: Value, port: ValueInfoProto) -> Value:
    """An output with the file's names for dimensions that inference left unknown.

    The file's numbers are not trusted: many files have stale ones.
    """
    shape = read_shape(port.type.tensor_type, port.name)
    if shape is None or not isinstance(value.type, TensorType):
        return value
    naming = Identity(symbols=tuple(dim if isinstance(dim, str) else "" for dim in shape))
    return value if naming.infer(value.type) == value.type else build(naming, value)
