"""Whole models beside ONNX Runtime and OpenVINO, or a TFLite file beside LiteRT with XNNPACK.

python -m benchmarks.models [NAME | FILE.tflite ...] [--threads 2] [--batch 1]
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import anyop

from . import engines, qdq_oracle, zoo
from .harness import Timing, distance, race, ratio
from .machine import peak_flops


class Row(NamedTuple):
    name: str
    threads: int
    batch: int
    timings: dict[str, Timing]
    share_of_peak: float  # of float32 multiply-adds; Winograd and int8 can exceed it

    def __str__(self) -> str:
        times = "  ".join(f"{k} {t.seconds * 1e3:8.2f} ms" for k, t in self.timings.items())
        return f"{self.name:20} {times}  ratio {ratio(self.timings):.2f}"


def measure(name: str, threads: int, batch: int = 1) -> Row:
    """Raises if anyop's result is wrong, so that no such time is ever reported."""
    if name in zoo.MODELS:
        path, feeds = str(zoo.model(name)), zoo.feeds(name, 10, batch)
        rivals = engines.anyop, engines.onnxruntime, engines.openvino
    else:
        path, feeds, rivals = name, _noise(name), (engines.anyop, engines.litert)
    timings = race({each.__name__: partial(each, path, feeds, threads) for each in rivals})
    if zoo.is_static_int8(name):
        want, allowed = qdq_oracle.first_output(path, feeds), 0.0
    elif name in zoo.MODELS:
        want = timings["onnxruntime"].result
        # Where the peers disagree (scales found at run time, saturated outputs), allow twice that.
        allowed = max(1e-4, 2 * distance(timings["openvino"].result, want))
    else:
        want = engines.litert(path, feeds, 1, "BUILTIN_REF")()
        allowed = 1e-4 if want.dtype.kind == "f" else 0
    if not (error := distance(timings["anyop"].result, want)) <= allowed:
        raise SystemExit(f"{name}: the error is {error:.1e}, over {allowed:.1e}")
    share = _flops(path, feeds) / timings["anyop"].seconds / peak_flops(threads)
    return Row(
        Path(name).stem if name.endswith(".tflite") else name, threads, batch, timings, share
    )


def _noise(path: str) -> zoo.Feeds:
    rng, feeds = np.random.default_rng(0), {}
    for value in anyop.load(path).inputs:
        x = rng.integers(0, 256, [dim if isinstance(dim, int) else 1 for dim in value.shape])
        feeds[value.name] = (x if value.dtype.bits == 8 else x / 256).astype(value.dtype.numpy)
    return feeds


def _flops(path: str, feeds: zoo.Feeds) -> int:
    return sum(step.flops for step in anyop.compile(anyop.load(path), "numpy").reports(feeds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=zoo.REPORTED)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch", type=int, default=1)
    options = parser.parse_args()
    for model in options.models:
        print(measure(model, options.threads, options.batch), flush=True)
