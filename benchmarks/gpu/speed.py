"""Times networks and single ops beside PyTorch with cuDNN, in CUDA graphs and without TF32."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import anyop
from anyop import ops
from anyop.framework import Constant, Graph, TensorType
from anyop.passes import default_pipeline
from anyop.passes.specialization import specialize

from .. import zoo
from ..harness import distance
from .record import Row, Status, holding
from .rig import Rig, on_host

#: At each of the two batch sizes, the most that cupy's time may be, as a multiple of PyTorch's.
MOST_RATIOS = (1.0, 1.5)
LEAST_BANDWIDTH = 0.7  # for cupy, as a share of a copy's
MOST_ERROR = 1e-4  # relative L2
RIVAL = "PyTorch"


def in_torch(graph: Graph, x: Any) -> Callable[[], Any]:
    """A network in torch.nn.functional, with its batch normalisation folded as anyop's is."""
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


def race(
    rig: Rig,
    backend: str,
    ours: Callable[[Any], Any],
    theirs: Callable[[Any], Callable[[], Any]],
    host: np.ndarray,
) -> tuple[dict[str, float], np.ndarray, np.ndarray]:
    """The two times and the two results. PyTorch has the better of its layouts."""
    import torch

    run = partial(ours, rig.put(host, backend))
    got, times = on_host(run()), {backend: rig.seconds(run, backend)}
    # Only now, so that anyop's torch backend has met the settings that users have.
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    x = rig.put(host, "torch")
    rivals = [theirs(x), theirs(x.contiguous(memory_format=torch.channels_last))]
    times[RIVAL] = min(rig.seconds(rig.as_cuda_graph(each), "torch") for each in rivals)
    return times, got, on_host(rivals[0]())


def _status(rig: Rig, backend: str, error: float, is_fast: bool) -> Status:
    """Only the cupy backend has targets, and only on a GPU."""
    is_right = error < MOST_ERROR
    has_target = backend == "cupy" and not rig.is_rehearsal
    return Status.MISSED if is_right and has_target and not is_fast else holding(is_right)


def network(name: str, backend: str, rig: Rig) -> Iterator[Row]:
    graph = anyop.load(zoo.model(name))
    model = rig.compile(graph, backend)
    for batch, most in zip(rig.sizes.batches, MOST_RATIOS, strict=True):
        x = zoo.feeds(name, batch=batch)["input"]
        ours, theirs = lambda x: model(x)["output"], partial(in_torch, graph)
        times, got, want = race(rig, backend, ours, theirs, x)
        ratio, error = times[backend] / times[RIVAL], distance(got, want)
        result = f"{ratio:.2f} of PyTorch's time, error {error:.0e}"
        status = _status(rig, backend, error, ratio <= most)
        yield Row(f"{name}, batch {batch}, on {backend}", result, status, times)


def bandwidths(backend: str, rig: Rig) -> Iterator[Row]:
    """Bytes read and written in a second."""
    import torch
    from torch.nn.functional import interpolate

    host = np.random.default_rng(0).standard_normal(rig.sizes.images, np.float32)
    copying = 2 * host.nbytes / rig.seconds(rig.put(host, "torch").clone, "torch")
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
        with anyop.use_backend(rig.backend(backend)):
            times, got, want = race(rig, backend, ours, partial(partial, theirs), host)
        share = (host.nbytes + got.nbytes) / times[backend] / copying
        status = _status(rig, backend, distance(got[-1], want[-1]), share >= LEAST_BANDWIDTH)
        yield Row(f"{name} on {backend}", f"{share:.0%} of a copy's bandwidth", status, times)
