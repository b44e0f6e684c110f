"""A plan: how to run one segment at every size that passes its guards.

It is data, with no address and no closure in it. Whatever depends on a size is an expression in
the numbers that a call is given: each input's shape, and then each host operand's elements.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

    from ..framework import DType
    from ..framework.lengths import Call, Expression
    from ..framework.lengths.expressions import Atom, Guard


class Place(NamedTuple):
    """An address: some bytes into a numbered buffer."""

    buffer: int
    offset: Expression


class Region(NamedTuple):
    """An array in a numbered buffer. `geometry` is its offset, shape and strides, in bytes."""

    buffer: int
    dtype: DType
    geometry: Expression


class KernelStep(NamedTuple):
    kernel: Any  # the key of its code
    arguments: Mapping[str, Expression | Place]
    units: Expression
    work: Expression


class PortableStep(NamedTuple):
    op: Expression
    sources: tuple[str, ...]
    operands: tuple[Region | None, ...]
    results: tuple[Region, ...]


class IndexCheck(NamedTuple):
    """What to tell the user when a kernel reports a bad index, or with `fact` other bad data."""

    where: str
    axis: int
    length: int
    fact: str = ""


class Scratch(NamedTuple):
    """A part of the arena."""

    offset: Expression
    nbytes: Expression


@dataclass(frozen=True, eq=False)
class Blob:
    """The bytes of a weight, packed or as it came. The plans of a model share it."""

    data: np.ndarray


@dataclass(frozen=True)
class Plan:
    """Buffers are numbered in this order: inputs, outputs, the fault word, `scratch`, `tables` and
    `blobs`."""

    given_lengths: tuple[int, ...]  # of the tuples that a call is given
    atoms: tuple[Atom, ...]
    guards: tuple[Guard, ...]
    input_count: int
    outputs: tuple[tuple[DType, Expression], ...]  # with their shapes
    scratch: tuple[Scratch, ...]
    arena_bytes: Expression
    largest_output_bytes: Expression
    tables: tuple[Call, ...]
    blobs: tuple[Blob, ...]
    steps: tuple[KernelStep | PortableStep, ...]
    checks: tuple[IndexCheck, ...]

    @property
    def port_count(self) -> int:
        """How many buffers each call brings: the inputs, the outputs and the fault word."""
        return self.input_count + len(self.outputs) + 1
