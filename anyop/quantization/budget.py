"""Measures the error of a quantised model, finds the parts that cause it, and meets a limit."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..framework import Array, Graph
from ..passes.rewrite import branches
from ..runtime.signature import tensors
from .recipe import Part, Recipe
from .running import Runner
from .samples import Sample

_LEAST_MARGIN, _MOST_MARGIN = 1.1, 2

_Run = Callable[[Sample], Mapping[str, Array]]


class Errors:
    """How far each output is from that of the float model, on each of some samples."""

    def __init__(self, names: Sequence[str], squares: Sequence[Sequence[tuple[float, float]]]):
        self._names = names
        # [samples, outputs] each: the squared distance, and the squared norm of the float output.
        self._distances, self._norms = np.moveaxis(np.array(squares), 2, 0)

    def by_output(self) -> dict[str, float]:
        """The relative L2 distance of each output, over all samples together."""
        norms = self._norms.sum(0)
        errors = np.sqrt(self._distances.sum(0) / np.where(norms > 0, norms, 1))
        return dict(zip(self._names, errors.tolist(), strict=True))

    def overall(self) -> float:
        return max(self.by_output().values())

    def likely_worst(self) -> float:
        """The largest relative L2 distance of any output that further inputs are likely to show.

        It lies beyond the worst of the samples, and the farther the more that one stands out. An
        output that is nearly zero on a sample, as for a blank page, is measured against its usual
        size.
        """
        norms = np.maximum(self._norms, self._norms.mean(0) / 4)
        errors = np.sqrt(self._distances / np.where(norms > 0, norms, 1)).max(1)
        worst, usual = float(errors.max()), float(np.median(errors))
        spread = math.sqrt(worst / usual) if 0 < usual < math.inf else _MOST_MARGIN
        return worst * min(max(spread, _LEAST_MARGIN), _MOST_MARGIN)


class Judge:
    """Compares graphs with one float graph."""

    def __init__(self, reference: Graph, names: Sequence[str], runner: Runner) -> None:
        """`names` are the outputs that count."""
        self._runner, self._names = runner, names
        self._reference = runner.compiled(reference)

    def errors(self, graph: Graph, samples: Sequence[Sample]) -> Errors:
        return self._errors(self._runner.compiled(graph), samples, "Measuring")

    def _errors(self, run: _Run, samples: Sequence[Sample], title: str) -> Errors:
        squares = []
        for sample in self._runner.track(samples, title):
            squares.append(self._squares(run(sample), self._reference(sample)))
        return Errors(self._names, squares)

    def sensitivities(self, recipe: Recipe, samples: Sequence[Sample]) -> dict[Part, float]:
        """The error of the model with just one part quantised, for each part, the largest first."""
        switched = [part for part in recipe.parts if not branches(part.nodes[0].op)]
        graph, switches = recipe.with_switches(switched)
        run, off = self._runner.compiled(graph), dict.fromkeys(switches.values(), np.array(False))
        cases = [(sample, self._reference(sample)) for sample in samples]

        def alone(part: Part) -> _Run:
            if part in switches:
                return lambda sample: run(sample | off | {switches[part]: np.array(True)})
            # Two versions of control flow may give results of different shapes.
            return self._runner.compiled(recipe.build({*recipe.parts} - {part}))

        errors = {}
        for part in self._runner.track(recipe.parts, "Trying each node"):
            model = alone(part)
            squares = [self._squares(model(sample), expected) for sample, expected in cases]
            errors[part] = Errors(self._names, squares).overall()
        return dict(sorted(errors.items(), key=lambda item: -item[1]))

    def fewest_to_keep(
        self, recipe: Recipe, ranked: Sequence[Part], budget: float, *sets: Sequence[Sample]
    ) -> Sequence[Part]:
        """The first few of `ranked`, which must stay in float for every sample to be in budget."""

        def is_met(count: int) -> bool:
            run = self._runner.compiled(recipe.build({*ranked[:count]}))
            errors = (self._errors(run, samples, "Checking the budget") for samples in sets)
            return all(each.likely_worst() <= budget for each in errors)

        # The error falls only roughly with the count, but bisection ends on one that it has tried.
        return ranked[: bisect_left(range(len(ranked)), True, key=is_met)]

    def _squares(
        self, got: Mapping[str, Array], expected: Mapping[str, Array]
    ) -> list[tuple[float, float]]:
        return [_squares(got[name], expected[name]) for name in self._names]


def _squares(got: Array, expected: Array) -> tuple[float, float]:
    """The squared distance between two results, and the squared norm of the second."""
    first, second = tensors([got]), tensors([expected])
    if [x.shape for x in first] != [x.shape for x in second]:
        return np.inf, 1.0
    distance = norm = 0.0
    for a, b in zip(first, second, strict=True):
        if b.dtype.kind in "biu":  # labels and indices are either right or wrong
            distance, norm = distance + np.count_nonzero(a != b), norm + b.size
            continue
        finite = np.isfinite(b)
        a, b = (x[finite].astype(np.result_type(x, np.float64)) for x in (a, b))
        distance, norm = distance + np.linalg.norm(a - b) ** 2, norm + np.linalg.norm(b) ** 2
    return float(np.nan_to_num(distance, nan=np.inf, posinf=np.inf)), float(norm)
