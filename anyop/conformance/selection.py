"""Which cases a run has, and in what form."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

from ..framework import DType, Graph
from .case import Case, flatten
from .graphs import GRAPH, GRAPHS, graph_entries
from .restrictions import Restrictions
from .subjects import OnBackend
from .suite import EXAMPLES, Entry, entries
from .tolerance import expect, widen

#: The name that whole models have in the place of an op's.
MODEL = "Model"


@dataclass(frozen=True)
class Selection:
    seed: int = 0
    examples: int = EXAMPLES
    graphs: int = GRAPHS
    share: float = 1.0  # of each op's cases; a smaller one is part of a larger one
    restrictions: Restrictions = field(default_factory=Restrictions)
    #: Fully quantised models by name, each with its inputs. No share leaves one out.
    models: Mapping[str, tuple[Graph, Mapping[str, Any]]] = field(default_factory=dict)

    def entries(self, op: str) -> list[Entry]:
        if op == MODEL:
            listed = [
                Entry(f"{MODEL}/{name}", partial(_model_case, *model))
                for name, model in self.models.items()
            ]
        elif op == GRAPH:
            listed = self._sample(op, list(graph_entries(self.seed, self.graphs)))
        else:
            listed = self._sample(op, list(entries(op, self.seed, self.examples)))
        return list(map(self.restrictions.entry, listed))

    def _sample(self, op: str, listed: list[Entry]) -> list[Entry]:
        order = list(range(len(listed)))
        Random(f"{self.seed}/{op}/share").shuffle(order)
        return [listed[i] for i in sorted(order[: math.ceil(self.share * len(listed))])]


def _model_case(graph: Graph, feeds: Mapping[str, Any]) -> Case:
    """A fully quantised model has one right result: that of the op definitions."""
    results = flatten(OnBackend("portable").prepare(graph)(feeds))
    return Case(graph, feeds, [expect(widen(y), DType.of(y.dtype)) for y in results])
