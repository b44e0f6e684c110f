"""What a service meets: many calls, many sizes, large inputs, Ctrl-C, idleness and neighbours.

python -m benchmarks.endurance [CHECK ...]        (Linux; exits with 1 if one is over its limit)
"""

from __future__ import annotations

import gc
import os
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np

import anyop

from . import zoo
from .harness import megabytes


class Row(NamedTuple):
    name: str
    value: float
    limit: float

    def __str__(self) -> str:
        return f"{self.name:72} {self.value:8.2f}  limit {self.limit:g}"


def _model(name: str) -> anyop.Model:
    return anyop.compile(anyop.load(zoo.model(name)), "numpy")


def _image(batch: int, height: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((batch, 3, height, width), np.float32)


def _resident() -> float:
    gc.collect()
    return megabytes("VmRSS")


def _median_seconds(call: Callable[[], object], duration: float) -> float:
    times: list[float] = []
    while sum(times) < duration or len(times) < 3:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def _apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def calls() -> list[Row]:
    model, x = _model("mobilenet_v2"), _image(1, 224, 224)
    for i in range(10_100):
        model(x)
        if i == 100:
            before = _resident()
    return [Row("MobileNetV2: MB gained over 10,000 calls", _resident() - before, 2)]


def sizes() -> list[Row]:
    """The largest comes first, so that the arena has no reason to grow."""
    model, sides = _model("ocr_det"), np.arange(32, 353, 32)
    shapes = [(batch, h, w) for batch in range(1, 11) for h in sides for w in sides]
    model(_image(*shapes.pop()))
    for i, index in enumerate(np.random.default_rng(0).permutation(len(shapes))[:1200]):
        model(_image(*shapes[index]))
        if i == 199:
            before = _resident()
    return [Row("ocr_det: MB gained over 1,000 new sizes, after 200", _resident() - before, 30)]


def dropping() -> list[Row]:
    x = _image(1, 224, 224)
    _model("squeezenet")(x)  # imports everything, and starts the threads
    before = _resident()
    for _ in range(5):
        model = _model("resnet50")
        model(x)
        held = _resident() - before
        del model
    name = "ResNet-50: share of its memory kept after five are loaded and dropped"
    return [Row(name, (_resident() - before) / held, 0.15)]


def _cost(name: str, shape: tuple[int, int, int]) -> tuple[float, float]:
    """Seconds, and the memory that this size takes beyond the smallest."""
    model = _model(name)
    model(_image(1, 32, 32))
    before, x = _resident(), _image(*shape)
    model(x)
    return _median_seconds(lambda: model(x), 3), _resident() - before


def growth() -> list[Row]:
    base, rows = _apart(_cost, "ocr_det", (1, 640, 640)), []
    for what, shape in ("batch", (10, 640, 640)), ("area", (1, 2048, 2016)):
        cost = _apart(_cost, "ocr_det", shape)
        for measure, a, b in zip(("time", "memory"), cost, base, strict=True):
            rows.append(Row(f"ocr_det: growth in {measure} at ten times the {what}", a / b, 15))
    return rows


def interruption() -> list[Row]:
    model, x = _model("vgg11"), _image(64, 224, 224)
    want, delays, sent = model(x)["output"], [], []

    def press() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for wait in np.linspace(0.05, 0.8, 10):
        try:
            threading.Timer(wait, press).start()
            while True:
                model(x)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - sent[-1])
    np.testing.assert_array_equal(model(x)["output"], want)
    return [Row("VGG-11, batch 64: longest of ten waits after Ctrl-C, seconds", max(delays), 0.5)]


def idleness() -> list[Row]:
    _model("squeezenet")(_image(1, 224, 224))
    time.sleep(0.5)
    began = time.process_time()
    time.sleep(2)
    return [Row("CPU milliseconds in two idle seconds", (time.process_time() - began) * 1e3, 10)]


def _from(start: float, name: str) -> float:
    model, feeds = _model(name), zoo.feeds(name)
    while time.time() < start:
        model(**feeds)
    return _median_seconds(lambda: model(**feeds), 3)


def neighbours() -> list[Row]:
    def slowest(name: str, processes: int) -> float:
        with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
            return max(pool.map(_from, [time.time() + 6] * processes, [name] * processes))

    return [
        Row(f"{name}: time beside a twin process over solo", slowest(name, 2) / slowest(name, 1), 3)
        for name in ("resnet50", "mobilenet_v2")
    ]


CHECKS = {
    check.__name__: check
    for check in (calls, sizes, dropping, growth, interruption, idleness, neighbours)
}


def measure(*names: str) -> Iterator[Row]:
    for name in names or CHECKS:
        yield from _apart(CHECKS[name])


if __name__ == "__main__":
    found = [print(row, flush=True) or row for row in measure(*sys.argv[1:])]
    sys.exit(any(row.value > row.limit for row in found))
