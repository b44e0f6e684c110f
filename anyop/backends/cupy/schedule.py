"""The steps of a plan as they are collected, and the kernels that the planner itself asks for."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType

from ...codegen import joining
from ...codegen.schedule import Schedule
from ...codegen.tail import Tail
from ...codegen.tracing import Stage
from ...codegen.views import View
from ...framework import DType, Namespace
from . import products, resampling, rows, windows
from .kernels.arguments import lanes_for, tensor
from .kernels.formulas import formula_of
from .launch import launch_for_packs


class CupySchedule(Schedule):
    lowerings = MappingProxyType(
        joining.LOWERINGS
        | products.LOWERINGS
        | resampling.LOWERINGS
        | rows.LOWERINGS
        | windows.LOWERINGS
    )

    def __init__(self, xp: Namespace, multiprocessors: int) -> None:
        super().__init__(xp)
        self.multiprocessors = multiprocessors

    def along_rows(self, x: View, tail: Tail) -> None:
        rows.along_rows(self, x, tail)

    def can_trace(self, stage: Stage, dtypes: Sequence[DType]) -> bool:
        return formula_of([stage], dtypes) is not None

    def map(self, head: View, tail: Tail) -> None:
        if len(head.shape) == 1:
            head, tail = head[None], tail.map(lambda view: view[None])
        arguments = {"source": tensor(head, lanes_for(head.shape[-1]))}
        self.steps.append(launch_for_packs("map", {}, arguments, head.dtype.carrier, tail))
