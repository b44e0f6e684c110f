"""Other runtimes as the thing under test. Each gets a graph as a standard ONNX model."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..framework import DType, Graph
from ..framework.errors import UnsupportedError
from .oracles import element_dtype
from .subjects import Run, Subject, fits

# Neither runtime keeps a class of exception for what it lacks, so its words have to tell.
_SAYS_UNSUPPORTED = re.compile(
    r"NOT_IMPLEMENTED|No conversion rule|official support|unsupported"
    r"|(not|n't) (currently registered or |yet )?support|\bonly\b[^.]*\bsupport|supports? only"
    r"|(batch size|channel count) is zero",  # OpenVINO has no pools of empty tensors
    re.IGNORECASE,
)
# ONNX's own checks speak of "unsupported" types too, but mean that no runtime may take the file.
_SAYS_INVALID = re.compile(r"INVALID_GRAPH|INVALID_PROTOBUF|invalid model|InferenceError")


class Adapter(Subject):
    """A runtime that takes ONNX. A subclass needs `load`, and a constructor without arguments."""

    #: That of the models it gets, which `--opset` sets. None is the oldest that anyop writes.
    opset: int | None = None

    def load(self, model: bytes) -> Run:
        """A function from NumPy arrays by name to the outputs in order.

        Either may raise UnsupportedError, for a model that the runtime says it cannot run.
        """
        raise NotImplementedError

    def prepare(self, graph: Graph) -> Run:
        from .standard import standard_model  # a backend's worker is spared importing onnx

        for value in (*graph.inputs, *graph.outputs.values()):
            dtype = element_dtype(value)
            if dtype.is_narrow and dtype is not DType.float16:
                raise UnsupportedError(f"NumPy itself has no {dtype} to pass to a runtime")
        return self.load(standard_model(graph, self.opset).SerializeToString())


@contextmanager
def _declining_what_it_lacks() -> Iterator[None]:
    """Any other error, and above all one that calls the file invalid, stays a failure."""
    try:
        yield
    except Exception as error:
        message = " ".join(str(error).split())
        if _SAYS_UNSUPPORTED.search(message) and not _SAYS_INVALID.search(message):
            raise UnsupportedError(message) from None
        raise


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
        with _declining_what_it_lacks():
            session = self.library.InferenceSession(model, options, ["CPUExecutionProvider"])

        def run(feeds: Mapping[str, Any]) -> list[Any]:
            with _declining_what_it_lacks():
                return list(session.run(None, dict(feeds)))

        return run


class OpenVino(Adapter):
    """On the CPU, asked for float32 arithmetic. It takes 64-bit types but computes in 32 bits."""

    caveats = frozenset({"flushes subnormals"})

    def __init__(self) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so it sends nothing
        import openvino

        self.version = openvino.__version__.partition("-")[0]
        self.core = openvino.Core()

    def describe(self) -> str:
        return f"OpenVINO {self.version} on the CPU"

    def holds(self, values: np.ndarray, dtype: DType) -> bool:
        if dtype in (DType.int64, DType.uint64):
            return fits(values, DType.int32)
        return dtype is not DType.float64

    def load(self, model: bytes) -> Run:
        with _declining_what_it_lacks():
            read = self.core.read_model(model)
            compiled = self.core.compile_model(read, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

        def run(feeds: Mapping[str, Any]) -> list[Any]:
            # By position, since it renames an input that leads straight to an output.
            with _declining_what_it_lacks():
                results = compiled([np.array(x, order="C") for x in feeds.values()])
            return [np.array(results[output]) for output in compiled.outputs]

        return run
