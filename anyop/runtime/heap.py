"""Gives a dropped model's memory back to the system."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Mapping

from ..framework import Graph
from ..framework.memory import trim_heap

_LEAST_BYTES = 4 << 20  # of weights; for less, trimming costs more than it gives
_OLDEST_GENERATION = 2


def trim_after(owner: object, graph: Graph) -> None:
    """Trim the heap when `owner`, which holds `graph` and copies of its weights, is gone."""
    weights = (value.constant.nbytes for value in graph.values() if value.constant is not None)
    if sum(weights) >= _LEAST_BYTES:
        weakref.finalize(owner, _watch_the_collector)


def _watch_the_collector() -> None:
    """Nodes and values refer to each other, so weights are freed only by a full collection."""
    if _after_collection not in gc.callbacks:
        gc.callbacks.append(_after_collection)


def _after_collection(phase: str, info: Mapping[str, int]) -> None:
    if phase == "stop" and info["generation"] == _OLDEST_GENERATION:
        gc.callbacks.remove(_after_collection)
        trim_heap()
