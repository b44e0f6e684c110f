"""Runtimes behind one signature: from path, inputs and threads to a call for the first output."""

from __future__ import annotations

import os
import sys

import numpy as np

from .harness import Run

Feeds = dict[str, np.ndarray]


def anyop(path: str, feeds: Feeds, threads: int, **options: str) -> Run:
    import anyop

    model = anyop.compile(anyop.load(path, **options), backend="numpy", threads=threads)
    return lambda: next(iter(model(**feeds).values()))


def onnxruntime(path: str, feeds: Feeds, threads: int) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)[0]


def openvino(path: str, feeds: Feeds, threads: int) -> Run:
    sys.modules["openvino_telemetry"] = None  # OpenVINO then falls back to its silent stub
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feeds.items()})
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(model, "CPU", config).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True)[0]


def litert(path: str, feeds: Feeds, threads: int, kernels: str = "AUTO") -> Run:
    """With XNNPACK, unless `kernels` is "BUILTIN_REF"."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType[kernels]
    interpreter = Interpreter(path, num_threads=threads, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    sources = {port["name"]: port["index"] for port in interpreter.get_input_details()}
    result = interpreter.get_output_details()[0]["index"]

    def run() -> np.ndarray:
        for name, x in feeds.items():
            interpreter.set_tensor(sources[name], x)
        interpreter.invoke()
        return interpreter.get_tensor(result)

    return run
