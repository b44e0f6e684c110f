"""What an input size not seen before adds to a call, beside ONNX Runtime.

    python benchmarks/new_size.py minilm.onnx input_ids=1xN:1000:20000 attention_mask=1xN:1:1 \\
        token_type_ids=1xN:0:0 --limit 0.1
    python benchmarks/new_size.py piper.onnx input=1xN:3:60 input_lengths=1:N:N scales=0,1,0 \\
        --limit 1
    python benchmarks/new_size.py ocr_det.onnx x=1x3xNxN --sizes 320 640 --step 32 --limit 0.15

An input is SHAPE, SHAPE:LOW:HIGH or a list of numbers, in which N stands for the size. After a few
warm-up sizes, each new size is called several times, and the cost is the first call's time less the
median of the others. Exits 1 if the largest cost is above the limit.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

import anyop

Feeds = dict[str, np.ndarray]


def make_feeds(graph: anyop.Graph, inputs: list[str], size: int) -> Feeds:
    dtypes = {value.name: value.dtype.numpy for value in graph.inputs}
    rng, feeds = np.random.default_rng(size), {}
    for argument in inputs:
        name, _, text = argument.rpartition("=")
        text = text.replace("N", str(size))
        if "," in text:
            values = np.array([float(each) for each in text.split(",") if each])
        else:
            shape, *bounds = text.split(":")
            sizes = [int(each) for each in shape.split("x")]
            if bounds:
                values = rng.integers(*map(int, bounds), sizes, endpoint=True)
            else:
                values = rng.standard_normal(sizes)
        feeds[name] = values.astype(dtypes[name])
    return feeds


def added_seconds(
    run: Callable[[Feeds], object], feeds: Feeds, repeats: int
) -> tuple[float, float]:
    """What the first call takes beyond the later ones, and what those take."""
    times = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - began)
    usual = statistics.median(times[1:])
    return times[0] - usual, usual


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="+", metavar="NAME=INPUT")
    parser.add_argument("--sizes", nargs=2, type=int, default=(16, 128), metavar=("LOW", "HIGH"))
    parser.add_argument("--step", type=int, default=1, help="sizes are LOW plus a multiple of this")
    parser.add_argument("--warm-up", type=int, default=4, help="sizes that are not counted")
    parser.add_argument("--count", type=int, default=6, help="sizes that are")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--backend", default="numpy")
    parser.add_argument("--limit", type=float, default=float("inf"), help="in seconds")
    args = parser.parse_args()

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    graph = anyop.load(args.model)
    model = anyop.compile(graph, args.backend)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it would slow ours
    peer = onnxruntime.InferenceSession(args.model, options)
    runs: dict[str, Callable[[Feeds], object]] = {
        "anyop": lambda feeds: [np.asarray(y) for y in model(**feeds).values()],
        "onnxruntime": lambda feeds: peer.run(None, feeds),
    }
    choices = range(args.sizes[0], args.sizes[1] + 1, args.step)
    sizes = np.random.default_rng(0).permutation(choices)[: args.warm_up + args.count].tolist()
    if len(sizes) <= args.warm_up:
        parser.error("there are no sizes left after the warm-up")
    costs = []
    for i, size in enumerate(sizes):
        feeds, is_counted = make_feeds(graph, args.inputs, size), i >= args.warm_up
        times = {name: added_seconds(run, feeds, args.repeats) for name, run in runs.items()}
        columns = (
            f"{k} {usual:.3f} s, first {added:+.3f} s" for k, (added, usual) in times.items()
        )
        print(f"N={size:<5}", *columns, "" if is_counted else "(warm-up)", sep="   ", flush=True)
        costs += [times["anyop"][0]] * is_counted
    print(f"a new size adds {statistics.median(costs):.3f} s, and at most {max(costs):.3f} s")
    return int(max(costs) > args.limit)


if __name__ == "__main__":
    sys.exit(main())
