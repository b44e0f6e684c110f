"""anyop demo"""

from __future__ import annotations

import numpy as np

from ..framework import Builder, DType, Graph, TensorType, Value
from ..framework.errors import BackendError
from ..framework.namespace import namespace_of
from ..framework.registry import registered
from ..ops.activation import HardSwish, Relu
from ..ops.convolution import Conv
from ..ops.elementwise import Add
from ..ops.pooling import MaxPool
from ..ops.quantization import Quantize
from ..ops.resampling import Resample
from ..runtime.model import compile
from .random_inputs import fill_inputs
from .terminal import say, say_graph, show_table
from .timing import median_time, time_call

_TOLERANCE = 1e-5  # relative L2, for float32 sums that are merely ordered differently


def demo() -> None:
    """Run a small conv, resample and quantise network on every available backend."""
    graph = _network()
    feeds = fill_inputs(graph, {})
    say_graph("The network:", graph)
    say()
    reference = compile(graph, "portable")(**feeds)
    rows, all_agree = [], True
    for name in registered():
        try:
            model = compile(graph, name)
        except BackendError:
            rows.append((name, "unavailable", "", "", ""))
            continue
        first = time_call(model, feeds)
        got = {key: namespace_of(y).to_host(y) for key, y in model(**feeds).items()}
        features = reference["features"]
        error = np.linalg.norm(got["features"] - features) / np.linalg.norm(features)
        steps = np.abs(got["codes"].astype(int) - reference["codes"])
        all_agree &= bool(error <= _TOLERANCE and steps.max() <= 1)
        times = f"{first * 1e3:.0f}", f"{median_time(model, feeds, 0.3) * 1e3:.2f}"
        rows.append((name, *times, f"{error:.1e}", f"{np.count_nonzero(steps)} of {steps.size}"))
    header = ("backend", "first call, ms", "median, ms", "relative error", "codes that differ")
    show_table(header, rows, numeric=4)
    if not all_agree:
        raise BackendError("the backends disagree with the op definitions")
    say("", "All agree with the definitions; a float sum next to a tie may move a code by one.")


def _network() -> Graph:
    rng, build = np.random.default_rng(0), Builder()

    def conv(x: Value, inputs: int, outputs: int) -> Value:
        weight = rng.normal(0, (2 / (9 * inputs)) ** 0.5, (outputs, inputs, 3, 3))
        return build(Conv(pads_begin=(1,), pads_end=(1,)), x, build.constant(weight, DType.float32))

    image = build.input("image", TensorType(DType.float32, ("batch", 3, 128, 128)))
    skip = build(Relu(), conv(image, 3, 32))
    small = build(MaxPool(kernel=(2,), strides=(2,)), skip)
    small = build(HardSwish(), conv(small, 32, 32))
    large = build(Resample(factors=(2.0, 2.0), axes=(2, 3), mode="linear"), small)
    features = conv(build(Add(), large, skip), 32, 16)
    codes = build(Quantize(dtype=DType.int8), features, build.constant(0.1, DType.float32))
    return build.finish({"features": features, "codes": codes}, "demo")
