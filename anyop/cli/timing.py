"""Wall-clock times of a model."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from itertools import repeat

from ..framework.registry import select
from ..runtime.model import Model
from .inputs import Feeds


def time_call(model: Model, feeds: Feeds) -> float:
    backend = select(model.backend, list(feeds.values()))
    began = time.perf_counter()
    backend.wait(list(model(**feeds).values()))
    return time.perf_counter() - began


def time_calls(model: Model, calls: Iterator[Feeds], seconds: float) -> list[float]:
    """The times of as many calls as fill `seconds`, and of three at least."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        times.append(time_call(model, next(calls)))
    return times


def median_time(model: Model, feeds: Feeds, seconds: float) -> float:
    return statistics.median(time_calls(model, repeat(feeds), seconds))
