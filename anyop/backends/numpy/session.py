"""What the plans of one model share: the target, packed weights and arenas."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ...codegen.linking import LinkedPlan, MachineCode
from ...codegen.plan import KernelStep, Plan
from ...codegen.session import SavingSession
from ...framework import Backend, Graph
from ...framework.namespace import HOST
from .emitter import CpuEmitter
from .linker import Linker
from .native.target import cache_share
from .spares import Spares
from .strips import in_strips
from .tiling import TILERS


class NumpySession(SavingSession):
    takes_stand_ins = True

    def __init__(self, backend: Backend, threads: int | None, spares: Spares | None = None) -> None:
        super().__init__(backend, HOST)
        self.linker = Linker(threads, spares)

    def rewritten(self, graph: Graph) -> Graph:
        return in_strips(graph, cache_share() * self.linker.threads)

    def emitter(self) -> CpuEmitter:
        linker = self.linker
        return CpuEmitter(TILERS, linker.target, linker.threads, linker.allows_winograd)

    def link(self, plan: Plan) -> LinkedPlan:
        return self.linker(plan)

    def machine_code(self, plans: Iterable[Plan]) -> MachineCode:
        return self.linker.saved(plans)

    def as_saved(self, plan: Plan) -> Plan:
        steps = (
            step._replace(kernel=self.linker.code_of(step).symbol)
            if isinstance(step, KernelStep)
            else step
            for step in plan.steps
        )
        return replace(plan, steps=tuple(steps))
