"""A seeded decoder, whose keys and values a stream carries from token to token."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator

import numpy as np

from anyop.framework import Builder, DType, Graph, TensorType, Value
from anyop.framework.registry import get_backend
from anyop.ops.activation import Relu
from anyop.ops.blocked import BlockMatMul
from anyop.ops.elementwise import Add
from anyop.ops.indexing import Concat
from anyop.ops.linear import Attention, MatMul
from anyop.ops.normalization import RMSNorm

from ..harness import distance
from .record import Row, holding
from .rig import Rig, on_host
from .speed import MOST_ERROR

BLOCK = 32  # weights that share a scale
PROMPT = 8  # tokens in the first call


def decoder(layers: int, width: int, bits: int) -> tuple[Graph, dict[str, str]]:
    """The graph, and for each carried input the output that feeds it. `bits` is 32 or 4."""
    build, rng = Builder(), np.random.default_rng(0)
    rows = TensorType(DType.float32, (1, None, width))

    def linear(x: Value, depth: int, columns: int) -> Value:
        if bits == 32:
            weight = rng.standard_normal((depth, columns), np.float32) / depth**0.5
            return build(MatMul(), x, build.constant(weight))
        codes = rng.integers(0, 256, (columns, depth * bits // 8), np.uint8)
        scales = rng.normal(0, 0.2 / depth**0.5, (columns, depth // BLOCK)).astype(np.float32)
        op = BlockMatMul(depth=depth, block_size=BLOCK, bits=bits)
        return build(op, x, build.constant(codes), build.constant(scales))

    x, present = build.input("x", rows), {}
    for layer in range(layers):
        normal = build(RMSNorm(), x)
        for name in (f"keys{layer}", f"values{layer}"):
            past = build.input(f"past_{name}", rows)
            present[name] = build(Concat(axis=1), past, linear(normal, width, width))
        keys, values = present[f"keys{layer}"], present[f"values{layer}"]
        seen = build(Attention(scale=width**-0.5), linear(normal, width, width), keys, values)
        x = build(Add(), x, linear(seen, width, width))
        hidden = build(Relu(), linear(build(RMSNorm(), x), width, 4 * width))
        x = build(Add(), x, linear(hidden, 4 * width, width))
    return build.finish({"y": x, **present}), {f"past_{name}": name for name in present}


def tokens(bits: int, backend: str, rig: Rig) -> Iterator[Row]:
    """Every call has a new size. Each result is compared with the CPU's."""
    layers, width, count = rig.sizes.decoder
    graph, carry = decoder(layers, width, bits)
    rng = np.random.default_rng(1)
    inputs = [rng.standard_normal((1, n, width), np.float32) for n in (PROMPT, *[1] * count)]
    on_cpu = rig.compile(graph, "numpy").stream(carry)
    step, wait = rig.compile(graph, backend).stream(carry), get_backend(rig.backend(backend)).wait
    errors, times = [], []
    for host in inputs:
        x, began = rig.put(host, backend), time.perf_counter()
        wait([y := step(x=x)["y"]])
        times.append(time.perf_counter() - began)
        errors.append(distance(on_host(y), on_cpu(x=host)["y"]))
    error = np.max(errors)  # which keeps a NaN
    name, seconds = f"a stream with {bits}-bit weights on {backend}", statistics.median(times[1:])
    yield Row(name, f"error {error:.0e}", holding(error < MOST_ERROR), {"a token": seconds})
