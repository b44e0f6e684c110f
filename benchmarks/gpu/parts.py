"""The checks, in parts that each fit into one short turn on a shared machine."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from anyop.conformance.graphs import GRAPH
from anyop.conformance.suite import op_names

from . import agreement, decoding, speed
from .record import Row
from .rig import BACKENDS, Rig

_PROCESSES = 6  # for the conformance suite, which mostly waits for compilers
_REHEARSED = ("Cast", "Conv", "Remainder")


class Check(NamedTuple):
    name: str
    rows: Callable[[Rig], Iterator[Row]]


class Part(NamedTuple):
    checks: Callable[[Rig], list[Check]]
    side_by_side: int = 1  # what is timed has the GPU to itself


def _conformance(backend: str, rig: Rig) -> list[Check]:
    """The ops are dealt out in turn, since neighbours in the alphabet are alike in cost."""
    names = list(_REHEARSED) if rig.is_rehearsal else op_names(besides=[GRAPH])
    count = 1 if rig.is_rehearsal else _PROCESSES
    return [
        Check(f"{hand[0]} and more on {backend}", partial(agreement.conformance, backend, hand))
        for hand in (names[first::count] for first in range(count))
    ]


def _arrays(rig: Rig) -> list[Check]:
    described = [Check(name, partial(agreement.describe, name)) for name in BACKENDS]
    sources = (*BACKENDS, "pinned")
    return described + [Check(f"{k} arrays", partial(agreement.exchange, k)) for k in sources]


def _bits(rig: Rig) -> list[Check]:
    checks = [
        Check(f"{name} on {backend}", partial(agreement.same_bits, name, backend))
        for name in rig.sizes.int8_models
        for backend in BACKENDS
    ]
    return [*checks, Check("two CUDA streams", agreement.cuda_streams)]


def _decoding(rig: Rig) -> list[Check]:
    return [
        Check(f"a stream with {bits}-bit weights on {name}", partial(decoding.tokens, bits, name))
        for name in BACKENDS
        for bits in (32, 4)
    ]


def _speed(backend: str, rig: Rig) -> list[Check]:
    networks = [
        Check(f"{name} on {backend}", partial(speed.network, name, backend))
        for name in rig.sizes.models
    ]
    return [*networks, Check(f"single ops on {backend}", partial(speed.bandwidths, backend))]


#: What tells most comes first.
PARTS = {
    "arrays": Part(_arrays),
    "bits": Part(_bits),
    **{f"conform-{k}": Part(partial(_conformance, k), _PROCESSES) for k in BACKENDS},
    "decoding": Part(_decoding),
    **{f"speed-{k}": Part(partial(_speed, k)) for k in BACKENDS},
}
