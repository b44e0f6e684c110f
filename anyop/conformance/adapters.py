"""Other runtimes as the thing under test. Each gets a graph as a standard ONNX model."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..formats.onnx.save import write_model
from ..framework import DType, Graph, TensorType
from ..framework.errors import UnsupportedError
from .subjects import Run, Subject


class Adapter(Subject):
    """A runtime that takes ONNX. A subclass needs `load`, and a constructor without arguments."""

    def load(self, model: bytes) -> Run:
        """A function from NumPy arrays by name to the outputs in order.

        Either may raise UnsupportedError, for a model that the runtime says it cannot run.
        """
        raise NotImplementedError

    def prepare(self, graph: Graph) -> Run:
        for value in (*graph.inputs, *graph.outputs.values()):
            dtype = value.dtype if isinstance(value.type, TensorType) else DType.float32
            if dtype.is_narrow and dtype is not DType.float16:
                raise UnsupportedError(f"NumPy itself has no {dtype} to pass to a runtime")
        return self.load(write_model(graph).SerializeToString())


class OnnxRuntime(Adapter):
    """On the CPU, with its default optimisations."""

    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self.library = onnxruntime

    def describe(self) -> str:
        return f"ONNX Runtime {self.library.__version__} on the CPU"

    def load(self, model: bytes) -> Run:
        options = self.library.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        errors = self.library.capi.onnxruntime_pybind11_state
        try:
            session = self.library.InferenceSession(model, options, ["CPUExecutionProvider"])
        except (errors.NotImplemented, errors.InvalidGraph, errors.Fail) as error:
            raise UnsupportedError(str(error).strip()) from None
        return lambda feeds: list(session.run(None, dict(feeds)))


class OpenVino(Adapter):
    """On the CPU, asked for float32 arithmetic."""

    caveats = frozenset({"flushes subnormals"})

    def __init__(self) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so it sends nothing
        import openvino

        self.version = openvino.__version__
        self.core = openvino.Core()

    def describe(self) -> str:
        return f"OpenVINO {self.version} on the CPU"

    def load(self, model: bytes) -> Run:
        try:
            read = self.core.read_model(model)
            compiled = self.core.compile_model(read, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        except Exception as error:  # its front ends raise classes of their own
            raise UnsupportedError(" ".join(str(error).split())) from None

        def run(feeds: Mapping[str, Any]) -> list[Any]:
            # By position, since it renames an input that leads straight to an output.
            results = compiled([np.array(x, order="C") for x in feeds.values()])
            return [np.array(results[output]) for output in compiled.outputs]

        return run
