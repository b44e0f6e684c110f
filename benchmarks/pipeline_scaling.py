"""Whether the time that the passes take is proportional to the size of the graph.

    python benchmarks/pipeline_scaling.py [--nodes 1000 10000 100000] [--calls]

The graph is one deep chain of residual blocks, in each of which several rules apply. `--calls`
counts function calls instead of time, which a busy machine does not disturb. Exits 1 if the cost
of a node in the largest graph is more than twice that in the smallest. As `timeit` has it, Python's
cycle collector is off: its full collections begin only above a certain size of heap.
"""

from __future__ import annotations

import argparse
import cProfile
import sys
import timeit
from collections.abc import Callable

import numpy as np

from anyop.framework import Builder, DType, Graph, TensorType
from anyop.framework.registry import get_backend
from anyop.ops.activation import Relu
from anyop.ops.convolution import Conv
from anyop.ops.elementwise import Add, Cast
from anyop.ops.indexing import Pad
from anyop.ops.normalization import BatchNorm
from anyop.ops.shape import Identity
from anyop.passes import MixedPrecision, PropagateCasts, Strategy, default_pipeline

LIMIT_RATIO = 2
NODES_PER_BLOCK = 8  # constants apart

PASSES = {
    "default pipeline": default_pipeline(get_backend("numpy").preferences),
    "FLOOD_FILL": PropagateCasts(2, Strategy.FLOOD_FILL),
    "MIN_CUT": PropagateCasts(2, Strategy.MIN_CUT),
    "MixedPrecision": MixedPrecision(),
}


def residual_chain(nodes: int) -> Graph:
    build, rng = Builder(), np.random.default_rng(0)
    x = build.input("x", TensorType(DType.float32, ("batch", 4, 8, 8)))
    statistics = [build.constant(rng.uniform(0.5, 1.5, 4), DType.float32) for _ in range(4)]
    for _ in range(nodes // NODES_PER_BLOCK):
        y = build(Pad(pads_begin=(1,), pads_end=(1,), axes=(2, 3)), build(Identity(), x))
        y = build(Conv(), y, build.constant(rng.standard_normal((4, 4, 3, 3)), DType.float32))
        y = build(Cast(dtype=DType.float16), build(BatchNorm(), y, *statistics))
        x = build(Relu(), build(Add(), x, build(Cast(dtype=DType.float32), y)))
    return build.finish({"y": x})


def microseconds(step: Callable[[Graph], Graph], graph: Graph) -> float:
    return timeit.timeit(lambda: step(graph), number=1) * 1e6


def calls(step: Callable[[Graph], Graph], graph: Graph) -> float:
    profile = cProfile.Profile()
    profile.runcall(step, graph)
    return sum(entry.callcount for entry in profile.getstats())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--calls", action="store_true")
    arguments = parser.parse_args()
    measure = calls if arguments.calls else microseconds
    graphs = {nodes: residual_chain(nodes) for nodes in sorted(arguments.nodes)}
    print(f"{measure.__name__ + ' a node':22}", *(f"{n:>9,}" for n in graphs), "    ratio")
    ratios = []
    for name, step in PASSES.items():
        step(residual_chain(NODES_PER_BLOCK))  # imports and caches
        costs = [measure(step, graph) / nodes for nodes, graph in graphs.items()]
        ratios.append(costs[-1] / costs[0])
        print(f"{name:22}", *(f"{c:9.0f}" for c in costs), f"{ratios[-1]:9.2f}", flush=True)
    return int(max(ratios) > LIMIT_RATIO)


if __name__ == "__main__":
    sys.exit(main())
