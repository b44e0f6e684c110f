"""Runs a saved model's plans without its graph, and so without importing any op or pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from ...codegen.given import Given
    from ...codegen.linking import LinkedPlan, Sizes
    from ..plain_call import PlainCall

_RECENT_SIZES = 8  # whose numbers are kept


class Wiring(NamedTuple):
    """How the inputs and outputs of a model that is one static segment meet those of its plans."""

    backend: str
    call: PlainCall
    reads: Sequence[int]  # which of the model's inputs each of the plan's is
    results: dict[str, int]  # which of the plan's outputs each of the model's is
    plans: Sequence[str]  # the names of their documents


class Shortcut:
    def __init__(self, wiring: Wiring, plans: Sequence[LinkedPlan]) -> None:
        self.wiring = wiring
        self._find = lru_cache(_RECENT_SIZES)(partial(_find, plans))

    def __call__(
        self, positional: Sequence[Any], named: Mapping[str, Any]
    ) -> dict[str, np.ndarray] | None:
        """The outputs, or None if the call is not a plain one or no plan covers its sizes."""
        if (inputs := self.wiring.call.inputs(positional, named)) is None:
            return None
        read = [inputs[i] for i in self.wiring.reads]
        if not (found := self._find(tuple([x.shape for x in read]))):
            return None
        plan, sizes = found
        outputs = plan.run(sizes, read)
        return {name: outputs[i] for name, i in self.wiring.results.items()}


def _find(plans: Sequence[LinkedPlan], given: Given) -> tuple[LinkedPlan, Sizes] | None:
    return next(((plan, sizes) for plan in plans if (sizes := plan.sized(given))), None)
