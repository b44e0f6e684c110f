"""What the plans of one model share: the target, packed weights and arenas."""

from __future__ import annotations

import os

from ...codegen.linking import LinkedPlan
from ...codegen.plan import Plan
from ...codegen.session import PlanningSession
from ...framework import Backend, Graph
from ...framework.namespace import HOST
from .arena import Arenas
from .emitter import CpuEmitter
from .linked import LinkedCpuPlan
from .native.pool import available_threads
from .native.step_loop import MAX_THREADS
from .native.target import cache_share, current_target
from .spares import Spares
from .strips import in_strips
from .tiling import TILERS


class NumpySession(PlanningSession):
    takes_stand_ins = True

    def __init__(self, backend: Backend, threads: int | None, spares: Spares | None = None) -> None:
        super().__init__(backend, HOST)
        self.target = current_target()
        self.threads = min(threads or available_threads(), MAX_THREADS)
        self.allows_winograd = os.environ.get("ANYOP_WINOGRAD") != "0"
        self.arenas, self.spares = Arenas(), spares

    def rewritten(self, graph: Graph) -> Graph:
        return in_strips(graph, cache_share() * self.threads)

    def emitter(self) -> CpuEmitter:
        return CpuEmitter(TILERS, self.target, self.threads, self.allows_winograd)

    def link(self, plan: Plan) -> LinkedPlan:
        return LinkedCpuPlan(plan, self.target, self.threads, self.arenas, self.spares)
