"""What quantising costs and what it gives, beside ONNX Runtime's quantiser.

python -m benchmarks.quantization
"""

from __future__ import annotations

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

import anyop
from anyop.quantization import Quantizer

from . import engines, samples, zoo
from .harness import distance, megabytes, race

SAMPLES = 32
BUDGET = 0.05


class Row(NamedTuple):
    name: str
    ours: str
    theirs: str = ""


def _ours(name: str, path: Path, count: int) -> None:
    drawn = (zoo.feeds(name, seed) for seed in range(count))
    anyop.save(anyop.quantize(anyop.load(zoo.model(name)), drawn), path)


def _cost(quantize: Callable[[str, Path, int], None], path: Path) -> tuple[float, float]:
    """Seconds, and the peak memory of this process."""
    began = time.perf_counter()
    quantize("resnet50", path, SAMPLES)
    return time.perf_counter() - began, megabytes("VmHWM")


def _errors(graph: anyop.Graph, reference: anyop.Graph, calls: Sequence[zoo.Feeds]) -> list[float]:
    models = anyop.compile(graph, "numpy"), anyop.compile(reference, "numpy")
    return [distance(*(next(iter(each(**x).values())) for each in models)) for x in calls]


def resnet(folder: Path) -> Iterator[Row]:
    paths = folder / "ours.onnx", folder / "theirs.onnx"
    zoo.model("resnet50")  # so that making it is not timed
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        seconds, peaks = zip(*pool.map(_cost, (_ours, zoo.int8), paths), strict=True)
    yield Row(f"ResNet-50, {SAMPLES} samples: seconds to quantise", *(f"{s:.0f}" for s in seconds))
    yield Row("Its peak memory, MB", *(f"{peak:.0f}" for peak in peaks))

    feeds, graph = zoo.feeds("resnet50", SAMPLES), anyop.load(paths[0])
    timings = race({path.stem: partial(engines.anyop, str(path), feeds, 2) for path in paths})
    times = (f"{each.seconds * 1e3:.2f}" for each in timings.values())
    yield Row("A call of the result on anyop, ms", *times)
    results = (anyop.compile(graph, name)(**feeds)["output"] for name in ("jax", "portable"))
    differing = sum(np.count_nonzero(np.asarray(y) != timings["ours"].result) for y in results)
    yield Row("Outputs that differ between numpy, jax and portable", str(differing))


def text_detector() -> Iterator[Row]:
    source = anyop.load(zoo.model("ocr_det"))
    graph, _, nodes = Quantizer(samples.pages(SAMPLES, seed=0), budget=BUDGET).convert(source)
    errors = _errors(graph, source, samples.pages(16, seed=1))
    title = f"ocr_det with a budget of {BUDGET}: mean and worst error on 16 new pages"
    yield Row(title, f"{statistics.mean(errors):.3f}, {max(errors):.3f}")
    yield Row("Its quantised nodes", f"{sum(n.is_quantized for n in nodes)} of {len(nodes)}")


def minilm(folder: Path) -> Iterator[Row]:
    source = anyop.load(zoo.model("minilm"))
    paths = folder / "q4.onnx", zoo.model("minilm_q4")
    anyop.save(anyop.quantize(source, precision="int4-weights"), paths[0])
    calls = samples.tokenized(samples.sentences()[:64])
    errors = (statistics.mean(_errors(anyop.load(path), source, calls)) for path in paths)
    yield Row("MiniLM in 4 bits, no samples: error on sentences", *(f"{e:.3f}" for e in errors))
    yield Row("Its file, MB", *(f"{path.stat().st_size / 1e6:.0f}" for path in paths))


def measure() -> Iterator[Row]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        yield from resnet(Path(folder))
        yield from text_detector()
        yield from minilm(Path(folder))


if __name__ == "__main__":
    for row in measure():
        print(*row, sep="  ", flush=True)
