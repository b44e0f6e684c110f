"""Runtimes behind one signature. Each `open_` function gives one from inputs to all outputs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

import numpy as np

from .harness import Run

Feeds = dict[str, np.ndarray]
Session = Callable[[Feeds], list[np.ndarray]]


def open_anyop(path: str, threads: int, **options: str) -> Session:
    import anyop

    model = anyop.compile(anyop.load(path, **options), backend="numpy", threads=threads)
    return lambda feeds: list(model(**feeds).values())


def open_onnxruntime(path: str, threads: int) -> Session:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def open_openvino(path: str, threads: int, sample: Feeds | None = None) -> Session:
    """With a `sample`, for its sizes alone."""
    sys.modules["openvino_telemetry"] = None  # OpenVINO then falls back to its silent stub
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    if sample:
        model.reshape({name: list(array.shape) for name, array in sample.items()})
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(model, "CPU", config).create_infer_request()
    return lambda feeds: list(request.infer(feeds, share_inputs=True).to_tuple())


# The same call again and again, for its first output.


def anyop(path: str, feeds: Feeds, threads: int, **options: str) -> Run:
    return _repeating(open_anyop(path, threads, **options), feeds)


def restored(path: str, feeds: Feeds, threads: int) -> Run:
    import anyop

    model = anyop.restore(path, threads=threads)
    return _repeating(lambda feeds: list(model(**feeds).values()), feeds)


def onnxruntime(path: str, feeds: Feeds, threads: int) -> Run:
    return _repeating(open_onnxruntime(path, threads), feeds)


def openvino(path: str, feeds: Feeds, threads: int) -> Run:
    return _repeating(open_openvino(path, threads, feeds), feeds)


def _repeating(session: Session, feeds: Feeds) -> Run:
    return lambda: session(feeds)[0]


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
