"""What the plans of one model are linked with, and what a saved model keeps of that."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from ...codegen.linking import LinkedPlan
from ...codegen.plan import KernelStep, Plan
from .arena import Arenas
from .linked import LinkedCpuPlan
from .native.loader import ObjectCode, compile_kernel, install
from .native.machines import Cpu, cpu_of
from .native.pool import CALLER_LOOP, available_threads
from .native.step_loop import MAX_THREADS, WorkerLoop
from .native.target import current_target, runnable

if TYPE_CHECKING:
    from .spares import Spares


class Linker:
    def __init__(self, threads: int | None, spares: Spares | None = None) -> None:
        self.target = current_target()
        self.threads = min(threads or available_threads(), MAX_THREADS)
        self.allows_winograd = os.environ.get("ANYOP_WINOGRAD") != "0"
        self.arenas, self._spares = Arenas(), spares

    def __call__(self, plan: Plan) -> LinkedPlan:
        return LinkedCpuPlan(plan, self.target, self.threads, self.arenas, self._spares)

    def code_of(self, step: KernelStep) -> ObjectCode:
        return compile_kernel(step.kernel, self.target).code

    def saved(self, plans: Iterable[Plan]) -> CpuCode:
        steps = (step for plan in plans for step in plan.steps if isinstance(step, KernelStep))
        pool = (compile_kernel(loop, runnable()[-1]).code for loop in (CALLER_LOOP, WorkerLoop()))
        kernels = tuple(dict.fromkeys([*map(self.code_of, steps), *pool]))
        cpu = cpu_of(self.target)
        return CpuCode(kernels, self.target.name, cpu, self.allows_winograd, self.threads)


class CpuCode(NamedTuple):
    """The `MachineCode` of this backend, with all that its plans and packed weights depend on."""

    kernels: tuple[ObjectCode, ...]
    target: str
    cpu: Cpu
    allows_winograd: bool
    threads: int

    def install(self) -> bool:
        here = Linker(None)
        is_alike = (here.target.name, here.allows_winograd) == (self.target, self.allows_winograd)
        if serves := is_alike and cpu_of(here.target).can_run_code_for(self.cpu):
            install(self.kernels)
        return serves

    def linker(self, threads: int | None) -> Callable[[Plan], LinkedPlan] | None:
        """A plan has scratch memory for each of its threads, so it serves fewer but not more."""
        linker = Linker(threads)
        return linker if linker.threads <= self.threads else None
