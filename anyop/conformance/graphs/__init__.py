"""Cases of many nodes, which test passes, views and memory planning rather than single ops.

A graph is grown in a `Draft` from *blocks*. A block is a function `(g, x, axis)` that adds a few
nodes after the tensor x of the draft g, and returns their result. If it does not suit x it fails a
`require`, and another block is tried. A graph is executed in several *runs*, with other free sizes
in each.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from ..suite import Entry, load_families
from .growth import INTEGER_KERNELS, KERNELS, random_graph, views_graph
from .part import Part

#: Cases are named after their op. These have this name instead.
GRAPH = "Graph"
#: Random graphs in the default run.
GRAPHS = 25


def graph_entries(seed: int = 0, count: int = GRAPHS) -> Iterator[Entry]:
    """Each kind of kernel after every view, and then `count` random graphs."""
    load_families()  # for their oracles
    for kernel in (*KERNELS, *INTEGER_KERNELS):
        yield _entry(f"views/{kernel.__name__}", partial(views_graph, seed, kernel))
    for index in range(count):
        yield _entry(f"random/{index}", partial(random_graph, seed, index))


def _entry(name: str, draw: Callable[[], Part]) -> Entry:
    part = cache(np.errstate(all="ignore")(draw))  # masks are infinite on purpose
    return Entry(
        f"{GRAPH}/{name}", lambda: part().case(), lambda fails, time: part().shrink(fails, time)
    )
