"""The one pipeline that every backend's graphs go through."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

from ..framework import Graph, Preferences, verify
from ..framework.description import Description
from ..framework.errors import AnyopError, GraphError, InvalidAttributeError
from ..framework.op import REGISTRY
from ..ops.blocked import BlockMatMul
from ..ops.linear import Attention, Gemm
from ..ops.reduction import Mean, Sum
from .affine import FoldAffine
from .block_weights import PackBlockWeights
from .composites import ExpandComposites
from .fusion import Fuse
from .journal import recording
from .layout import ChannelsLast, SinkTransposes
from .padding import FoldPads
from .qdq import QdqToIntegers
from .recognition import Recognize
from .redundancy import RemoveRedundancy
from .report import Checker, Report, Stage, count_nodes
from .simplify import Simplify
from .subexpressions import EliminateCommonSubexpressions
from .transformers import RecognizeTransformers
from .trial import Feeds
from .weights import LayOutWeights

Transform: TypeAlias = Callable[[Graph], Graph]


@dataclass(frozen=True)
class Pipeline:
    """Passes in order. It is itself a pass: it takes a graph and returns a new one.

    Any function from graph to graph is a pass, and goes by its own name or by that of its class.
    """

    passes: Sequence[Transform]

    def __post_init__(self) -> None:
        object.__setattr__(self, "passes", tuple(self.passes))
        for step in self.passes:
            if not callable(step) or isinstance(step, type):
                hint = "Give an instance, or a function of a graph."
                raise InvalidAttributeError(f"{step!r} is not a pass", hint=hint)

    @property
    def names(self) -> list[str]:
        """The name of each pass, in order."""
        return list(map(_name, self.passes))

    def only(self, *names: str) -> Pipeline:
        """The passes of these names, in this order."""
        return Pipeline([self.passes[self._index(name)] for name in names])

    def without(self, *names: str) -> Pipeline:
        """All passes but those of these names."""
        unwanted = self.only(*names).names
        return Pipeline([step for step in self.passes if _name(step) not in unwanted])

    def adding(self, *added: Transform, before: str | None = None) -> Pipeline:
        """With more passes: at the end, or ahead of the first of that name."""
        at = len(self.passes) if before is None else self._index(before)
        return Pipeline([*self.passes[:at], *added, *self.passes[at:]])

    def __call__(self, graph: Graph) -> Graph:
        return reduce(_apply, self.passes, graph)

    def run(self, graph: Graph, check: Feeds | None = None, *, tolerance: float = 1e-4) -> Report:
        """Apply the passes, and report what each did.

        With inputs to `check` on, the graph is run after every pass. The report then names the
        first pass and rule that moved an output by more than `tolerance`, in relative L2 distance.
        """
        checker = None if check is None else Checker(graph, check, tolerance)
        stages = []
        for name, step in zip(self.names, self.passes, strict=True):
            before, start = graph, time.perf_counter()
            with recording() as rewrites:
                graph = _apply(before, step)
            seconds = time.perf_counter() - start
            error = checker.follow(name, step, before, graph, rewrites) if checker else None
            by_rule = Counter(each.rule for each in rewrites)
            counts = count_nodes(before), count_nodes(graph)
            stages.append(Stage(name, by_rule, *counts, seconds, error))
        return Report(graph, stages, checker.change if checker else None)

    def _index(self, name: str) -> int:
        if name not in self.names:
            hint = f"It has {', '.join(dict.fromkeys(self.names)) or 'none'}."
            raise InvalidAttributeError(f"the pipeline has no pass named {name!r}", hint=hint)
        return self.names.index(name)


def _name(step: Transform) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def _apply(graph: Graph, step: Transform) -> Graph:
    try:
        result = step(graph)
        if not isinstance(result, Graph):
            raise GraphError(f"a pass must return a graph, not {type(result).__name__}")
        verify(result, types=False)
    except AnyopError as error:
        error.add_note(f"This happened in the pass {_name(step)}.")
        raise
    # A user's pass may build a graph from nothing, or copy fields that describe the old one.
    described = graph if result.description == Description() else result
    return replace(result, description=described.description, defaults=None)


def default_pipeline(
    preferences: Preferences | None = None, precision: Transform | None = None
) -> Pipeline:
    """The passes for a backend with `preferences`. They regroup sums, but drop no rounding.

    `precision` is a pass that narrows types. It runs once the weights are folded.
    """
    expansion = _expansion_for(preferences)
    # A file is better off with the exporter's pieces, which other runtimes recognise.
    regrouping = [RecognizeTransformers(preferences._composites)] if preferences else []
    preferences = preferences or Preferences()
    passes: list[Transform] = [
        *([PackBlockWeights()] if BlockMatMul in preferences._composites else []),
        expansion,  # early, since the other passes work on the pieces
        QdqToIntegers(),  # before folding turns the codes of weights into real numbers
        Simplify(),
        RemoveRedundancy(),
        EliminateCommonSubexpressions(),
        Recognize(),
        *regrouping,
        FoldPads(),
        FoldAffine(),
    ]
    if precision:
        passes.append(precision)
    passes.append(ChannelsLast() if preferences.channels_last else SinkTransposes())
    passes += [FoldPads(), FoldAffine()]  # across the transposes that have just cancelled
    if preferences.weights_format:
        passes.append(LayOutWeights(preferences.weights_format))
    passes.append(EliminateCommonSubexpressions())
    if preferences.fuses:
        passes.append(Fuse(preferences.anchors))
    return Pipeline(passes)


def _expansion_for(preferences: Preferences | None) -> ExpandComposites:
    if preferences:  # Recognize would only put Attention together again
        return ExpandComposites(keep=(Attention, *preferences._composites))
    # With no backend in view the graph may be saved, so expand only what opens chances to fold.
    kept = tuple(kind for kind in REGISTRY.values() if kind not in (Gemm, Sum, Mean))
    return ExpandComposites(keep=kept, widen=False)
