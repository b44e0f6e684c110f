"""Warm eager calls on the default backend beside `portable`, over ops, dtypes, sizes and layouts.

    python benchmarks/eager_sweep.py [--worst 1.2] [--sides 64,192,512,1024] [OP ...]

Each figure is the default backend's time over portable's, the best of rounds that alternate between
the two: below 1 is ahead. An image has side x side elements, and "T" marks one that is transposed.
Exits 1 if a ratio is above `--worst`.
"""

from __future__ import annotations

import argparse
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from anyop import ops

SECONDS_PER_CELL = 0.04
FEWEST_ROUNDS = 2
TRIES = 4  # for a cell that is above the limit, since another process may have slowed it

Call = Callable[..., Any]
#: From a square array, a call that takes `backend`.
Case = Callable[[np.ndarray], Call]


def image(x: np.ndarray) -> np.ndarray:
    return x[None, None]


def maps(x: np.ndarray) -> np.ndarray:
    """The same elements as 16 channels."""
    return x.reshape(1, 16, len(x) // 4, len(x) // 4)


def weight(x: np.ndarray, *shape: int) -> np.ndarray:
    return np.resize(x[0], shape)


def unary(function: Call, *arguments: Any, **options: Any) -> Case:
    return lambda x: partial(function, x, *arguments, **options)


def binary(function: Call) -> Case:
    return lambda x: partial(function, x, x.copy("K"))


def on(view: Callable[[np.ndarray], np.ndarray], case: Case) -> Case:
    return lambda x: case(view(x))


def convolution(function: Call, *shape: int, **options: Any) -> Case:
    return lambda x: partial(function, x, weight(x[0, 0], *shape), **options)


def warp(x: np.ndarray) -> Call:
    return partial(ops.grid_sample, image(x), np.stack([x, x], -1)[None] - 0.5)


REAL: dict[str, Case] = {
    "add": binary(ops.add),
    "multiply": lambda x: partial(ops.multiply, x, x[0]),
    "cast": unary(ops.cast, "int16"),
    "clip": unary(ops.clip, 1, 2),
    "concat": lambda x: partial(ops.concat, [x, x], axis=1),
    "pad": unary(ops.pad, 2, 2),
    "pad symmetric": unary(ops.pad, 2, 2, mode="symmetric"),
    "reduce_max rows": unary(ops.reduce_max, axes=1),
    "reduce_max all": unary(ops.reduce_max),
    "reduce_sum rows": unary(ops.reduce_sum, axes=1),
    "reduce_sum columns": unary(ops.reduce_sum, axes=0),
    "max_pool 2/2": on(image, unary(ops.max_pool, 2, strides=2)),
    "max_pool 3": on(image, unary(ops.max_pool, 3, pads=1)),
    "max_pool 3/2 maps": on(maps, unary(ops.max_pool, 3, strides=2, pads=1)),
    "min_pool 31": on(image, unary(ops.min_pool, 31, pads=15)),
    "avg_pool 8/8": on(image, unary(ops.avg_pool, 8, strides=8)),
    "avg_pool 15": on(image, unary(ops.avg_pool, 15, pads=7)),
    "resample nearest": on(image, unary(ops.resample, factors=2)),
    "resample 1/4": on(image, unary(ops.resample, factors=0.25)),
    "resample linear": on(image, unary(ops.resample, factors=1.5, mode="linear")),
    "resample cubic maps": on(maps, unary(ops.resample, factors=0.6, mode="cubic")),
}
FLOAT: dict[str, Case] = {
    "divide": binary(ops.divide),
    "relu": unary(ops.relu),
    "sigmoid": unary(ops.sigmoid),
    "gelu": unary(ops.gelu),
    "hard_swish": unary(ops.hard_swish),
    "relu_backward": binary(ops.relu_backward),
    "softmax": unary(ops.softmax),
    "layer_norm": unary(ops.layer_norm),
    "rms_norm": lambda x: partial(ops.rms_norm, x, x[0].copy()),
    "group_norm": on(maps, unary(ops.group_norm, groups=4)),
    "attention": lambda x: partial(ops.attention, *[image(x[:, :64].copy("K"))] * 3),
    "reduce_mean": unary(ops.reduce_mean, axes=1),
    "matmul": lambda x: partial(ops.matmul, x, weight(x, len(x), 64)),
    "matmul square": lambda x: partial(ops.matmul, x[:256], x),
    "matmul vector": lambda x: partial(ops.matmul, x, x[0]),
    "conv 3x3": on(image, convolution(ops.conv, 1, 1, 3, 3, pads=1)),
    "conv 1x1 maps": on(maps, convolution(ops.conv, 16, 16, 1, 1)),
    "conv 3x3 maps": on(maps, convolution(ops.conv, 16, 16, 3, 3, pads=1)),
    "conv depthwise": on(maps, convolution(ops.conv, 16, 1, 3, 3, groups=16, pads=1)),
    "conv_transpose": on(image, convolution(ops.conv_transpose, 1, 1, 4, 4, strides=2)),
    "grid_sample": warp,
}
CASES = {
    "float32": REAL
    | FLOAT
    | {
        "quantize": unary(ops.quantize, 0.02, 3),
        "fake_quantize": unary(ops.fake_quantize, 0.02, 3),
    },
    "float64": REAL | FLOAT,
    "uint8": REAL
    | {
        "dequantize": unary(ops.dequantize, 0.02, 3),
        "integer_matmul": lambda x: partial(ops.integer_matmul, x, weight(x, len(x), 64)),
        "integer_conv": on(maps, convolution(ops.integer_conv, 16, 16, 3, 3)),
    },
}


def ratio(call: Call, limit: float) -> float:
    pair = partial(call, backend="numpy"), partial(call, backend="portable")
    for each in pair:
        each()
    rounds: list[list[float]] = []
    for attempt in range(1, TRIES + 1):
        end = time.perf_counter() + SECONDS_PER_CELL
        while len(rounds) < FEWEST_ROUNDS * attempt or time.perf_counter() < end:
            # In both orders, since the second call finds the memory that the first one freed.
            first, second, third, fourth = (timeit.timeit(f, number=1) for f in pair + pair[::-1])
            rounds.append([min(first, fourth), min(second, third)])
        ours, portable = np.min(rounds, axis=0)
        if ours <= limit * portable:
            break
    return float(ours / portable)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="OP", help="the start of a row's name")
    parser.add_argument("--sides", default="64,192,512,1024")
    parser.add_argument("--worst", type=float, default=1.2)
    arguments = parser.parse_args()
    sides = [int(side) for side in arguments.sides.split(",")]
    print(f"{'side':30}", *(f"{side:6}" for side in sides), *(f"{side:5}T" for side in sides[-2:]))
    worst = 0.0
    for dtype, cases in CASES.items():
        arrays = [np.random.default_rng(0).random((side, side)) for side in sides]
        arrays = [(x * 255 if dtype == "uint8" else x).astype(dtype) for x in arrays]
        arrays += [x.T for x in arrays[-2:]]
        for name, case in cases.items():
            if name.startswith(tuple(arguments.names) or ""):
                row = [ratio(case(x), arguments.worst) for x in arrays]
                print(f"{name:22}{dtype:8}", *(f"{each:6.2f}" for each in row), flush=True)
                worst = max(worst, *row)
    print(f"the worst ratio is {worst:.2f}")
    return int(worst > arguments.worst)


if __name__ == "__main__":
    sys.exit(main())
