"""From nodes to tasks, once for every backend.

A lowering is a function of an op and its `Site`. It adds tasks, or raises DeclinedError with a
reason, as the backend may for any of those tasks. The op's next lowering is then tried, and after
the last one its portable body runs.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...framework import Op, Trait
from . import (
    caches,
    convolution,
    einsum,
    filters,
    fourier,
    gathers,
    joining,
    pools,
    products,
    ramps,
    recurrence,
    resampling,
    rows,
    sampling,
    scans,
    scatters,
    selection,
)
from .site import Lowering, Site

__all__ = ["LOWERINGS", "Lowering", "Site", "has_lowering", "lowerings_of"]

_FAMILIES = (
    caches,
    filters,
    convolution,
    gathers,
    joining,
    pools,
    products,
    ramps,
    resampling,
    rows,
    einsum,
    fourier,
    recurrence,
    sampling,
    scatters,
    selection,
    scans,
)
#: Where several families lower an op, they are tried in the order above.
LOWERINGS = {
    kind: [each for family in _FAMILIES for each in family.LOWERINGS.get(kind, ())]
    for kind in {kind for family in _FAMILIES for kind in family.LOWERINGS}
}


def lowerings_of(op: Op) -> Sequence[Lowering]:
    """The ways to lower an op, in the order in which they are tried."""
    return LOWERINGS.get(type(op), ()) if not _is_composite_by_attributes(op) else ()


def has_lowering(op: Op) -> bool:
    """Whether a kernel may run `op`. Elementwise ops need no entry, since they are traced."""
    return bool(lowerings_of(op)) or Trait.ELEMENTWISE in op.traits


def _is_composite_by_attributes(op: Op) -> bool:
    return Trait.COMPOSITE in op.traits and Trait.COMPOSITE not in type(op).traits
