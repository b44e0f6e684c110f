"""ONNX's standard backend interface. The module itself serves where a backend is expected."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper
from onnx.backend import base

from ...framework import TensorType
from ...framework.errors import BackendError, InputError, UnsupportedError
from ...framework.namespace import namespace_of
from ...runtime.model import Model, compile
from ..dispatch import load
from .functions import NEWEST_OPSET
from .tensors import write_type

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs as NumPy arrays, by position and by name, for a list or a dict of inputs."""
        if isinstance(inputs, Mapping):
            outputs = self.model(**inputs)
        else:
            outputs = self.model(*inputs if isinstance(inputs, Sequence) else [inputs])
        return base.namedtupledict("Outputs", list(outputs))(*map(_on_host, outputs.values()))


class Backend(base.Backend):
    """Runs on the CPU. Keyword arguments `backend` and `threads` go to `anyop.compile`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            load(model)
        except UnsupportedError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise BackendError(f"this interface runs on the CPU, not on {device}")
        return BackendRep(
            compile(load(model), kwargs.get("backend"), threads=kwargs.get("threads"))
        )

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, by default at the newest `opset_version`. Its result types are inferred."""
        names = [name for name in node.input if name]
        if len(names) != len(inputs):
            raise InputError(f"{len(inputs)} inputs were given to a node of {len(names)}")
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        ports = [helper.make_value_info(k, write_type(TensorType.of(x))) for k, x in feeds.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", NEWEST_OPSET))
        graph = helper.make_graph([node], node.op_type, ports, outputs)
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feeds)


def _on_host(y: Any) -> Any:
    if isinstance(y, list):
        return [_on_host(each) for each in y]
    return None if y is None else namespace_of(y).to_host(y)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
