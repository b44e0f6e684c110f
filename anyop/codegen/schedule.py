"""The steps of a plan as they are collected, and what a backend must be able to launch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from ..framework import Array, DType, Namespace
from .tail import Tail
from .tracing import Stage
from .views import View

Pads = Sequence[tuple[int, int]]  # (before, after) for every axis


class Lowering(NamedTuple):
    """How an op class runs natively. Each function gets a view, or None, for each operand."""

    emit: Callable[[Any, Any, Sequence[Any], Tail], None]  # (schedule, op, inputs, tail)
    takes: Callable[[Any, Sequence[Any]], bool]
    #: The padding that it wants round its first operand, which the producer can leave room for.
    margins: Callable[[Any, Any, Sequence[Any]], Pads] | None = None


class Callback(NamedTuple):
    """A step in Python. `function` maps arrays to arrays, which are then copied to `results`."""

    function: Callable[[Sequence[Array]], Sequence[Array]]
    inputs: Sequence[View | None]
    results: Sequence[View]

    @property
    def arguments(self) -> Sequence[View | None]:
        return (*self.inputs, *self.results)


class Schedule(ABC):
    """What lowerings add their steps to. Every step has `arguments`, some of which are views."""

    lowerings: Mapping[type, Lowering]

    def __init__(self, xp: Namespace) -> None:
        self.xp = xp  # in which portable bodies run
        self.steps: list[Any] = []
        #: The padded array that each of some views is the inside of, until its border is filled.
        self.surroundings: dict[Hashable, View] = {}

    @abstractmethod
    def can_trace(self, stage: Stage, dtypes: Sequence[DType]) -> bool:
        """Whether kernels can run `stage` on a head and operands of `dtypes`."""

    @abstractmethod
    def map(self, head: View, tail: Tail) -> None:
        """Send each element of `head`, which has the result's shape, through `tail`."""

    @abstractmethod
    def along_rows(self, x: View, tail: Tail) -> None:
        """Like `map`, but the first stage is an op on a whole row, the last axis of `x`."""
