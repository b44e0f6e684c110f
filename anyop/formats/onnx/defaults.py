"""Inputs that have an initializer, which a call may replace.

They are read as constants, and may then have become the shapes and attributes of other nodes. So
to feed one, the model is read again, on the same weights.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper

from ...framework import Graph, TensorType
from ...framework.limits import adding_up
from .tensors import TensorReader, tensors_in, write_tensor, write_type

Weights: TypeAlias = Mapping[str, np.ndarray]
#: Reads a model whose initializers are given apart from it.
Read: TypeAlias = Callable[[ModelProto, Weights], Graph]


@dataclass(frozen=True, eq=False)
class Initializers:
    """The `Defaults` of an ONNX model."""

    values: Weights
    #: The model without its initializers. Its inputs end with those that have one.
    outline: ModelProto
    weights: Weights
    read: Read
    path: Path | None = None  # beside which the tensors in its nodes may be kept

    @staticmethod
    def of(
        model: ModelProto,
        graph: Graph,
        weights: Weights,
        read: Read,
        path: Path | None,
    ) -> Initializers | None:
        """`graph` is the model as it was read, and `weights` are all of its initializers."""
        source = model.graph
        ports = {port.name: port for port in source.input if port.name in weights}
        if not ports:
            return None
        inputs = [helper.make_value_info(v.name, write_type(v.type)) for v in graph.inputs]
        for name, port in ports.items():
            untyped = write_type(TensorType.of(weights[name]).reshaped(None))
            is_typed = port.type.tensor_type.elem_type
            inputs.append(helper.make_value_info(name, port.type if is_typed else untyped))
        bare = GraphProto(
            name=source.name,
            node=source.node,
            input=inputs,
            output=source.output,
            value_info=source.value_info,
        )
        outline = ModelProto(
            ir_version=model.ir_version,
            opset_import=model.opset_import,
            functions=model.functions,
            graph=bare,
        )
        return Initializers({name: weights[name] for name in ports}, outline, weights, read, path)

    def as_inputs(self, names: Collection[str]) -> Graph:
        kept = {name: array for name, array in self.weights.items() if name not in names}
        with adding_up():
            return self.read(self.outline, kept)

    def serialized(self) -> bytes:
        whole, reader = deepcopy(self.outline), TensorReader(self.path)
        for tensor in tensors_in(whole):
            if tensor.data_location == TensorProto.EXTERNAL:
                tensor.CopyFrom(write_tensor(reader.dense(tensor), tensor.name))
        content: bytes = whole.SerializeToString()
        return content
