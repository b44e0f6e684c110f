"""From import to the first result, and peak memory, in a new process each time.

python -m benchmarks.startup [NAME]
"""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

from . import engines
from .harness import megabytes

_REPEATS = 3


class Row(NamedTuple):
    name: str
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.name:24} {self.seconds:.2f} s  {self.megabytes:.0f} MB"


def _first_result(engine: str, path: str, feeds: engines.Feeds, cache: str) -> tuple[float, float]:
    os.environ["ANYOP_CACHE"] = cache
    began = time.perf_counter()
    getattr(engines, engine)(path, feeds, 2)()
    seconds = time.perf_counter() - began
    # Unlike getrusage's, this high-water mark is not inherited from the parent.
    return seconds, megabytes("VmHWM")


def measure(name: str = "resnet50") -> list[Row]:
    # Here, so that a new process has not imported them before the clock starts.
    import anyop

    from . import zoo

    path, feeds = str(zoo.model(name)), zoo.feeds(name)

    def row(title: str, engine: str, cache: str = "", path: str = path) -> Row:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            runs = [
                pool.submit(_first_result, engine, path, feeds, cache).result()
                for _ in range(_REPEATS)
            ]
        return Row(title, *map(statistics.median, zip(*runs, strict=True)))

    with tempfile.TemporaryDirectory() as cache:
        row("filling the cache", "anyop", cache)
        ours = [row("anyop, no cache", "anyop"), row("anyop, warm cache", "anyop", cache)]
        model = anyop.compile(anyop.load(path), "numpy", threads=2)
        model(**feeds)
        model.save(saved := os.path.join(cache, "model.anyop"))
        ours.append(row("anyop, saved model", "restored", path=saved))
    return [*ours, row("onnxruntime", "onnxruntime"), row("openvino", "openvino")]


if __name__ == "__main__":
    print(*measure(*sys.argv[1:]), sep="\n")
