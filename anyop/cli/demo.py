"""anyop demo"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ..formats import save as save_graph
from ..framework import Builder, DType, Graph, TensorType, Value
from ..framework.errors import BackendError
from ..framework.namespace import namespace_of
from ..framework.registry import get_backend, registered
from ..ops.activation import Relu
from ..ops.convolution import Conv
from ..ops.elementwise import Add
from ..ops.pooling import MaxPool
from ..ops.reduction import ReduceMean
from ..ops.resampling import Resample
from ..quantization import quantize
from ..runtime.model import compile
from .inputs import Feeds
from .outputs import check_outputs
from .terminal import say, show_table
from .timing import median_time

_TOLERANCE = 1e-5  # relative L2, for float32 sums that are merely ordered differently
_IMAGE = (3, 52, 72)
_SAMPLES = 8


def demo(
    save: Annotated[
        Path | None, typer.Option(help="Only write the float network, to this ONNX file.")
    ] = None,
) -> None:
    """Quantise a small network, and run it in float32 and in int8 on every available backend."""
    graph = _network()
    if save:
        check_outputs([save], read=())
        save_graph(graph, save)
        return
    rng = np.random.default_rng(0)
    feeds, *samples = ({"image": x} for x in rng.random((1 + _SAMPLES, 4, *_IMAGE), np.float32))
    quantized = quantize(graph, samples)
    real, exact = (_result(each, "portable", feeds)[0] for each in (graph, quantized))
    rows, all_agree, names = [], True, list(_available())
    for name in names:
        got, seconds = _result(graph, name, feeds)
        got_int8, seconds_int8 = _result(quantized, name, feeds)
        error = np.linalg.norm(got - real) / np.linalg.norm(real)
        is_identical = got_int8.tobytes() == exact.tobytes()
        all_agree &= bool(error <= _TOLERANCE) and is_identical
        bits = "identical" if is_identical else "DIFFERENT"
        rows.append(
            (name, f"{seconds * 1e3:.2f}", f"{error:.0e}", f"{seconds_int8 * 1e3:.2f}", bits)
        )
    say("A small convolutional network, in float32 and as anyop has just quantised it:", "")
    show_table(("backend", "float32 ms", "float32 error", "int8 ms", "int8 bits"), rows, numeric=4)
    if not all_agree:
        raise BackendError("the backends disagree with the op definitions")
    say("", "All agree with the op definitions: within rounding in float32, to the bit in int8.")
    if others := [name for name in registered() if name not in names]:
        say(f"`anyop backends` says how to add {' and '.join(others)}.")


def _available() -> Iterator[str]:
    for name in registered():
        try:
            get_backend(name)
        except BackendError:
            continue
        yield name


def _result(graph: Graph, backend: str, feeds: Feeds) -> tuple[np.ndarray, float]:
    """The output, and the seconds that a later call takes."""
    model = compile(graph, backend)
    (y,) = model(**feeds).values()
    return namespace_of(y).to_host(y), median_time(model, feeds, 0.2)


def _network() -> Graph:
    rng, build = np.random.default_rng(0), Builder()

    def conv(name: str, x: Value, inputs: int, outputs: int) -> Value:
        build.sources = (name,)
        weight = rng.normal(0, (2 / (9 * inputs)) ** 0.5, (outputs, inputs, 3, 3))
        return build(Conv(pads_begin=(1,), pads_end=(1,)), x, build.constant(weight, DType.float32))

    image = build.input("image", TensorType(DType.float32, ("batch", *_IMAGE)))
    x = build(Relu(), conv("stem", image, 3, 32))
    build.sources = ("pool",)
    x = build(MaxPool(kernel=(2,), strides=(2,)), x)
    x = build(Relu(), build(Add(), conv("block", x, 32, 32), x))
    # Some outputs lie exactly between two inputs. Runtimes differ there, as `anyop diff` shows.
    build.sources = ("shrink",)
    x = build(Resample(sizes=(7, 10), axes=(2, 3), nearest_mode="round_prefer_ceil"), x)
    x = conv("head", x, 32, 10)
    build.sources = ("mean",)
    return build.finish({"logits": build(ReduceMean(axes=(2, 3)), x)}, "demo")
