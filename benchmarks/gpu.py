"""The cupy backend on an NVIDIA GPU: conformance, int8 bits, and times beside PyTorch and JAX.

python -m benchmarks.gpu [--examples 4]

Needs CuPy, CUDA builds of torch and jax, onnxruntime (only to quantise) and the conformance extra,
but no network. Prints one table, and exits with 1 if a check fails or a target is missed.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np

import anyop
from anyop import ops
from anyop.cli.terminal import show_table
from anyop.conformance.judge import judge
from anyop.conformance.subjects import open_subject
from anyop.conformance.suite import entries, op_names
from anyop.framework import Constant, Graph, TensorType
from anyop.framework.registry import get_backend
from anyop.passes import default_pipeline
from anyop.passes.specialization import specialize

from . import zoo
from .harness import distance

MODELS = ("resnet50_seeded", "mobilenet_v2", "unet")
INT8_MODELS = ("resnet50_seeded_int8", "mobilenet_v2_int8")
#: By batch, the most that anyop's time may be, as a multiple of PyTorch's.
MOST_RATIO = {1: 1.0, 32: 1.5}
LEAST_BANDWIDTH = 0.7  # as a share of a copy's
MOST_ERROR = 1e-4  # relative L2, against PyTorch
PROCESSES = 6  # for the conformance suite, which mostly waits for compilers
CALLS, ROUNDS = 10, 7


class Row(NamedTuple):
    check: str
    result: str
    is_met: bool
    seconds: Sequence[float] = ()  # anyop on CuPy, PyTorch, anyop on JAX

    def cells(self) -> tuple[str, ...]:
        times = [f"{each * 1e3:.3f}" for each in self.seconds] or [""] * 3
        return self.check, self.result, "yes" if self.is_met else "NO", *times


def conformance(backend: str, examples: int) -> Row:
    with ProcessPoolExecutor(PROCESSES, get_context("spawn")) as pool:
        counts = sum(pool.map(partial(_verdicts, backend, examples), op_names()), Counter())
    result = ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
    return Row(f"conformance, {backend}", result, not any(each.is_failure for each in counts))


def _verdicts(backend: str, examples: int, op: str) -> Counter[Any]:
    subject, counts = open_subject(backend), Counter()
    for entry in entries(op, examples=examples):
        outcome = judge(subject, entry.make())
        counts[outcome.verdict] += 1
        if outcome.verdict.is_failure:
            print(f"{backend} {entry.name}: {outcome.detail}", file=sys.stderr)
    return counts


def same_bits(name: str) -> Row:
    graph, feeds = anyop.load(zoo.model(name)), zoo.feeds(name)
    want = anyop.compile(graph, "numpy")(**feeds)["output"]
    model = anyop.compile(graph, "cupy")
    # The second call is the one that replays CUDA graphs.
    wrong = max(np.sum(model(**feeds)["output"].get() != want) for _ in range(2))
    return Row(name, f"{wrong} values differ from the CPU's", not wrong)


def in_torch(graph: Graph, x: Any) -> Callable[[], Any]:
    """One of `MODELS` in torch.nn.functional, with its batch normalisation folded as anyop's is."""
    import torch
    from torch.nn import functional as F

    functions: dict[str, Callable[..., Any]] = {
        "Add": lambda op, a, b: a + b,
        "Clip": lambda op, x, low, high: x.clamp_(low, high),
        "Concat": lambda op, *parts: torch.cat(parts, op.axis),
        "Conv": lambda op, x, *w: F.conv2d(x, *w, op.strides, op.pads_begin, 1, op.groups),
        "Flatten": lambda op, x: x.flatten(op.axis),
        "MatMul": lambda op, a, b: a @ b,
        "MaxPool": lambda op, x: F.max_pool2d(x, op.kernel, op.strides, op.pads_begin),
        "ReduceMean": lambda op, x: x.mean(op.axes, op.keep_dims),
        "Relu": lambda op, x: x.relu_(),
        "Resample": lambda op, x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    }
    layout = torch.contiguous_format if x.is_contiguous() else torch.channels_last

    def place(values: np.ndarray) -> Any:
        tensor = torch.tensor(values, device=x.device)
        if tensor.ndim == 4:
            return tensor.contiguous(memory_format=layout)
        return tensor if tensor.ndim else tensor.item()

    graph = default_pipeline()(specialize(graph, [TensorType.of(x)], {}))
    weights = {n.output: place(n.op.value) for n in graph.nodes if isinstance(n.op, Constant)}

    def run() -> Any:
        values = {**weights, graph.inputs[0]: x}
        for node in graph.nodes:
            if node.output not in weights:
                operands = (values[value] for value in node.operands)
                values[node.output] = functions[node.op.name](node.op, *operands)
        return values[graph.outputs["output"]]

    return run


def seconds(run: Callable[[], Any], wait: Callable[[Any], object]) -> float:
    """The median time of a call, over rounds of calls that are queued and then waited for."""
    times = []
    for _ in range(ROUNDS + 1):
        began = time.perf_counter()
        for _ in range(CALLS):
            result = run()
        wait(result)
        times.append((time.perf_counter() - began) / CALLS)
    return statistics.median(times[1:])  # the first round compiles


def torch_seconds(run: Callable[[], Any]) -> float:
    """As a CUDA graph, captured once cuDNN has chosen its algorithms."""
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return seconds(graph.replay, lambda _: torch.cuda.synchronize())


def race(
    ours: Callable[[Any], Any], theirs: Callable[[Any], Callable[[], Any]], host: np.ndarray
) -> tuple[list[float], Any, Any]:
    """The three times, and the results of the first two. PyTorch has the better of its layouts."""
    import cupy
    import jax
    import torch

    x, on_jax, on_torch = cupy.asarray(host), jax.device_put(host), torch.tensor(host).cuda()
    rivals = [theirs(on_torch), theirs(on_torch.contiguous(memory_format=torch.channels_last))]
    times = [
        seconds(partial(ours, x), lambda _: x.device.synchronize()),
        min(map(torch_seconds, rivals)),
        seconds(partial(ours, on_jax), jax.block_until_ready),
    ]
    return times, ours(x).get(), rivals[0]().cpu().numpy()


def model_times(name: str) -> Iterator[Row]:
    graph = anyop.load(zoo.model(name))
    model = anyop.compile(graph)  # it follows its input's library
    for batch, most in MOST_RATIO.items():
        x = zoo.feeds(name, batch=batch)["input"]
        times, got, want = race(lambda x: model(x)["output"], partial(in_torch, graph), x)
        ratio, error = times[0] / times[1], distance(got, want)
        result = f"{ratio:.2f} of PyTorch's time (at most {most}), error {error:.0e}"
        yield Row(f"{name}, batch {batch}", result, ratio <= most and error < MOST_ERROR, times)


def bandwidths() -> Iterator[Row]:
    """Bytes read and written in a second, on an input that is far larger than any cache."""
    import cupy
    import torch
    from torch.nn.functional import interpolate

    host = np.random.default_rng(0).standard_normal((32, 64, 192, 192), np.float32)
    x = cupy.asarray(host)
    copying = 2 * x.nbytes / seconds(x.copy, lambda _: x.device.synchronize())
    rivals = {
        "resample": (
            partial(ops.resample, factors=(2, 2), mode="linear"),
            partial(interpolate, scale_factor=2, mode="bilinear"),
        ),
        "quantize": (
            partial(ops.quantize, scales=1 / 32, zps=3),
            lambda x: ((x * 32).round_() + 3).clamp_(-128, 127).to(torch.int8),
        ),
    }
    for name, (ours, theirs) in rivals.items():
        times, got, want = race(ours, partial(partial, theirs), host)
        share = (host.nbytes + got.nbytes) / times[0] / copying
        is_met = share >= LEAST_BANDWIDTH and distance(got[-1], want[-1]) < MOST_ERROR
        yield Row(name, f"{share:.0%} of a copy's bandwidth ({LEAST_BANDWIDTH:.0%})", is_met, times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--examples", type=int, default=4, help="conformance cases for each op")
    examples = parser.parse_args().examples
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # three libraries share the GPU
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        about = [get_backend(name).describe() for name in ("cupy", "jax")]
    except anyop.AnyopError as error:
        sys.exit(str(error))
    import jax
    import torch

    if not torch.cuda.is_available() or jax.default_backend() != "gpu":
        sys.exit("torch and jax must both be CUDA builds")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    rows = [conformance(backend, examples) for backend in ("cupy", "jax")]
    rows += map(same_bits, INT8_MODELS)
    rows += (row for name in MODELS for row in model_times(name))
    rows += bandwidths()
    print(*about, f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}", sep="\n")
    header = ("check", "result", "met", "cupy ms", "PyTorch ms", "jax ms")
    show_table(header, [row.cells() for row in rows], numeric=3)
    return not all(row.is_met for row in rows)


if __name__ == "__main__":
    sys.exit(main())
