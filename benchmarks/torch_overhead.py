"""ResNet-18 and MobileNetV2 from ONNX files on torch tensors, beside the same layers in torch.

    python -m benchmarks.torch_overhead [--batch 1] [--rounds 30] [--threads N]

torch's version calls what torchvision's modules do in evaluation mode, with activations in place.
The backward runs find the gradient of every trainable weight. Calls alternate, and medians are
compared. Exits 1 above the limit.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import onnx
import torch
from onnx import helper
from torch.nn import functional

import anyop

from . import networks

LIMIT = 1.15
NETWORKS = {
    "resnet18": partial(networks.resnet, None, [2, 2, 2, 2], False),
    "mobilenet_v2": networks.mobilenet_v2,
}

Run = Callable[[], torch.Tensor]


def layer(node: onnx.NodeProto) -> Callable[..., torch.Tensor]:
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    window = {"stride": given.get("strides"), "padding": given.get("pads", [])[:2]}
    layers: dict[str, Callable[..., torch.Tensor]] = {
        "Conv": partial(functional.conv2d, groups=given.get("group"), **window),
        "BatchNormalization": lambda x, w, b, *running: functional.batch_norm(x, *running, w, b),
        "Relu": torch.relu_,
        "Clip": lambda x, low, high: functional.relu6(x, inplace=True),
        "Add": torch.add,
        "MaxPool": partial(functional.max_pool2d, kernel_size=given.get("kernel_shape"), **window),
        "GlobalAveragePool": partial(functional.adaptive_avg_pool2d, output_size=1),
        "Flatten": partial(torch.flatten, start_dim=1),
        "Gemm": functional.linear,
        "Identity": lambda x: x,
    }
    return layers[node.op_type]


def in_torch(source: onnx.ModelProto, given: Mapping[str, torch.Tensor]) -> Run:
    """As a module would, it lets go of each activation after the last layer that reads it."""
    nodes = source.graph.node
    last_reader = {name: i for i, node in enumerate(nodes) for name in node.input}
    steps = []
    for i, node in enumerate(nodes):
        dead = {name for name in node.input if last_reader[name] == i}
        steps.append((layer(node), list(node.input), node.output[0], dead))

    def run() -> torch.Tensor:
        tensors = dict(given)
        for function, inputs, output, dead in steps:
            tensors[output] = function(*map(tensors.get, inputs))
            for name in dead:
                del tensors[name]
        return tensors["output"]

    return run


def races(path: Path, batch: int) -> Iterator[tuple[str, Run, Run]]:
    """A title, anyop's run and torch's."""
    model, x = anyop.compile(anyop.load(path), "torch"), torch.randn(batch, 3, 224, 224)
    trained = {name: weight.requires_grad_() for name, weight in model.trainable.items()}
    theirs = in_torch(onnx.load(path), model.params | {"input": x})
    yield "forward", torch.no_grad()(lambda: model(x)["output"]), torch.no_grad()(theirs)

    def with_backward(forward: Run) -> Run:
        return lambda: torch.autograd.grad(forward().sum(), list(trained.values()))[-2]

    ours = with_backward(lambda: model.apply(trained, {"input": x})["output"])
    yield "with backward", ours, with_backward(theirs)


def median_seconds(runs: list[Run], rounds: int) -> list[float]:
    seconds: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, taken in zip(runs, seconds, strict=True):
            began = time.perf_counter()
            run()
            taken.append(time.perf_counter() - began)
    return list(map(statistics.median, seconds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)

    ratios = []
    print(f"torch {torch.__version__}, batch {arguments.batch}, {arguments.threads} threads")
    with tempfile.TemporaryDirectory() as folder:
        for name, write in NETWORKS.items():
            write(path := Path(folder, f"{name}.onnx"))
            for title, *runs in races(path, arguments.batch):
                got, want = (run() for run in runs)
                assert (got - want).norm() <= 1e-4 * want.norm(), "the networks differ"
                ours, theirs = median_seconds(runs, arguments.rounds)
                ratios.append(ours / theirs)
                times = f"anyop {ours * 1e3:7.1f} ms  torch {theirs * 1e3:7.1f} ms"
                print(f"{name:13} {title:14} {times}  ratio {ratios[-1]:.2f}, limit {LIMIT}")
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
