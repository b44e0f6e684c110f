"""The one pipeline that every backend's graphs go through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..framework import Graph, Preferences, verify
from ..framework.errors import AnyopError
from .affine import FoldAffine
from .fusion import Fuse
from .layout import ChannelsLast
from .qdq import QdqToIntegers
from .recognition import Recognize
from .simplify import EliminateCommonSubexpressions, Simplify
from .weights import LayOutWeights


@dataclass(frozen=True)
class Pipeline:
    """Passes in order. It is itself a pass: it takes a graph and returns a new one."""

    passes: Sequence[Callable[[Graph], Graph]]

    def __call__(self, graph: Graph) -> Graph:
        for step in self.passes:
            try:
                graph = step(graph)
                verify(graph, types=False)
            except AnyopError as error:
                error.add_note(f"This happened in the pass {getattr(step, 'name', step)}.")
                raise
        return graph


def default_pipeline(preferences: Preferences | None = None) -> Pipeline:
    """The passes for a backend with `preferences`. They regroup sums, but drop no rounding."""
    preferences = preferences or Preferences()
    passes: list[Callable[[Graph], Graph]] = [
        QdqToIntegers(),  # before folding turns the codes of weights into real numbers
        Simplify(),
        EliminateCommonSubexpressions(),
        Recognize(),
        FoldAffine(),
    ]
    if preferences.channels_last:
        passes.append(ChannelsLast())
    if preferences.weights_format:
        passes.append(LayOutWeights(preferences.weights_format))
    passes.append(EliminateCommonSubexpressions())
    if preferences.fuses:
        passes.append(Fuse(preferences.anchors))
    return Pipeline(passes)
