"""ResNet-50 from an ONNX file on the jax backend, beside the same network written in `lax`.

    python benchmarks/jax_overhead.py [--batch 1] [--rounds 30]

The `lax` version gets every advantage: channels-last, batch normalisation already folded, weights
on the device as arguments. Calls alternate, and medians are compared. Exits 1 above the limit.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import lax
from onnx import helper, numpy_helper

import anyop

LIMIT = 1.1


def resnet50(net: Any, x: Any) -> Any:
    x, channels = net.max_pool(net.relu(net.conv(x, 3, 64, 7, 2))), 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            y = net.relu(net.conv(x, channels, width, 1, 1))
            y = net.relu(net.conv(y, width, width, 3, stride))
            y = net.conv(y, width, 4 * width, 1, 1)
            x = x if block else net.conv(x, channels, 4 * width, 1, stride)
            x, channels = net.relu(net.add(y, x)), 4 * width
    return net.classify(x, channels)


class OnnxNet:
    """Writes the network with seeded weights, and keeps them folded for `LaxNet`."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[onnx.TensorProto] = []
        self.folded: list[tuple[np.ndarray, np.ndarray]] = []

    def node(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.weight(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"y{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def weight(self, values: np.ndarray) -> str:
        self.tensors.append(numpy_helper.from_array(np.float32(values), f"w{len(self.tensors)}"))
        return str(self.tensors[-1].name)

    def conv(self, x: str, inputs: int, outputs: int, size: int, stride: int) -> str:
        weight = self.rng.normal(0, (inputs * size**2) ** -0.5, (outputs, inputs, size, size))
        gamma, variance = self.rng.uniform(0.8, 1.2, (2, outputs))
        beta, mean = self.rng.normal(0, 0.1, (2, outputs))
        scale = gamma / np.sqrt(variance + 1e-5)
        self.folded.append((weight.transpose(2, 3, 1, 0) * scale, beta - mean * scale))
        y = self.node("Conv", x, weight, strides=[stride] * 2, pads=[size // 2] * 4)
        return self.node("BatchNormalization", y, gamma, beta, mean, variance)

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def add(self, a: str, b: str) -> str:
        return self.node("Add", a, b)

    def max_pool(self, x: str) -> str:
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def classify(self, x: str, channels: int) -> str:
        weight, bias = self.rng.normal(0, 0.02, (1000, channels)), self.rng.normal(0, 0.1, 1000)
        self.folded.append((weight.T, bias))
        pooled = self.node("Flatten", self.node("GlobalAveragePool", x))
        return self.node("Gemm", pooled, weight, bias, transB=1)

    def model(self, output: str) -> onnx.ModelProto:
        ports = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", *shape])]
            for name, shape in (("image", (3, 224, 224)), (output, (1000,)))
        )
        graph = helper.make_graph(self.nodes, "resnet50", *ports, self.tensors)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


class LaxNet:
    relu = staticmethod(jax.nn.relu)
    add = staticmethod(jnp.add)

    def __init__(self, weights: Iterator[tuple[jax.Array, jax.Array]]) -> None:
        self.weights = weights

    def conv(self, x: jax.Array, inputs: int, outputs: int, size: int, stride: int) -> jax.Array:
        weight, bias = next(self.weights)
        geometry = (stride, stride), [(size // 2, size // 2)] * 2
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, weight, *geometry, dimension_numbers=layout) + bias

    def max_pool(self, x: jax.Array) -> jax.Array:
        pads = ((0, 0), (1, 1), (1, 1), (0, 0))
        return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), pads)

    def classify(self, x: jax.Array, channels: int) -> jax.Array:
        weight, bias = next(self.weights)
        return x.mean((1, 2)) @ weight + bias


@jax.jit
def in_lax(weights: list[tuple[jax.Array, jax.Array]], x: jax.Array) -> Any:
    with jax.default_matmul_precision("highest"):
        return resnet50(LaxNet(iter(weights)), x.transpose(0, 2, 3, 1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=30)
    arguments = parser.parse_args()

    net = OnnxNet()
    output = resnet50(net, "image")
    model = anyop.compile(anyop.load(net.model(output)), "jax")
    weights = jax.tree.map(lambda w: jnp.asarray(w, jnp.float32), net.folded)
    x = jnp.asarray(net.rng.standard_normal((arguments.batch, 3, 224, 224), np.float32))
    runs = {"anyop": lambda: model(x)[output], "lax": lambda: in_lax(weights, x)}
    ours, theirs = (run() for run in runs.values())
    assert jnp.linalg.norm(ours - theirs) <= 1e-4 * jnp.linalg.norm(theirs), "the networks differ"

    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(arguments.rounds):
        for name, run in runs.items():
            began = time.perf_counter()
            run().block_until_ready()
            seconds[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    ratio = medians["anyop"] / medians["lax"]
    print(*(f"{name} {each * 1e3:.1f} ms" for name, each in medians.items()), sep=", ", end=": ")
    print(f"ratio {ratio:.2f}, limit {LIMIT} ({jax.default_backend()}, JAX {jax.__version__})")
    return int(ratio > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
