"""Times rivals in turn, each in its own process, so that no thread pool spins in another's turn."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROUNDS = 3
SECONDS_PER_TURN = 0.4

Run = Callable[[], np.ndarray]

_runs: list[Run] = []  # in a rival's process, its one entry


class Timing(NamedTuple):
    seconds: float  # the median call
    result: np.ndarray


def race(rivals: Mapping[str, Callable[[], Run]]) -> dict[str, Timing]:
    """Each rival is a picklable function that sets up, and returns what is to be timed."""
    with ExitStack() as stack:
        spawn = get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in rivals}
        results = {name: pools[name].submit(_start, rivals[name]).result() for name in rivals}
        times: dict[str, list[float]] = {name: [] for name in rivals}
        for _ in range(ROUNDS):
            for name, pool in pools.items():
                times[name] += pool.submit(_turn).result()
    return {name: Timing(statistics.median(times[name]), results[name]) for name in rivals}


def ratio(timings: Mapping[str, Timing]) -> float:
    """anyop's time over that of its fastest rival: below 1 is ahead."""
    best = min(timing.seconds for name, timing in timings.items() if name != "anyop")
    return timings["anyop"].seconds / best


def distance(got: np.ndarray, want: np.ndarray) -> float:
    """The relative L2 error."""
    if got.shape != want.shape:
        return float("inf")
    return float(np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want.astype(float)))


def megabytes(field: str) -> float:
    """One of Linux's figures for this process's memory."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e6


def _start(make: Callable[[], Run]) -> np.ndarray:
    _runs.append(make())
    return np.array(_runs[0]())


def _turn() -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + SECONDS_PER_TURN
    while len(times) < 3 or time.perf_counter() < end:
        began = time.perf_counter()
        _runs[0]()
        times.append(time.perf_counter() - began)
    time.sleep(0.15)  # lets this rival's threads stop spinning
    return times
