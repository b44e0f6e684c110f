"""The plans of a segment: making them, and finding the one that serves a call."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from ..framework import (
    Array,
    Backend,
    Constant,
    Executable,
    Graph,
    Namespace,
    NodeReport,
    Op,
    Session,
    TensorType,
    Trait,
)
from ..framework.lengths import Scope
from ..framework.preparing import preparing
from ..passes.composites import ExpandComposites
from ..passes.specialization import require_room, specialize
from ..passes.subexpressions import EliminateCommonSubexpressions
from .emitter import Emitter
from .given import Given, free_inputs
from .linking import LinkedPlan, MachineCode, Ring, Sizes
from .lowering import has_lowering
from .plan import KernelStep, Plan
from .plan_writing import plan_of
from .planner import Planner, Treatment
from .views import View

_MOST_PLANS = 32  # of one segment; real models need a handful
#: Kernels that only prepare for another, and so do not name a node's work.
_HELPERS = ("map", "ramp", "pack")


class PlanningSession(Session, ABC):
    """The session of a backend that generates kernels. One of its plans serves many sizes."""

    #: Whether it has kernels for what `runtime/stand_ins.py` puts in the place of DYNAMIC ops.
    takes_stand_ins: ClassVar[bool] = False

    def __init__(self, backend: Backend, xp: Namespace) -> None:
        super().__init__(backend, xp)
        self.views: WeakKeyDictionary[Constant, View] = WeakKeyDictionary()
        self._segments: WeakValueDictionary[str, Plans] = WeakValueDictionary()
        #: The plans that came from a file, by the name of their segment.
        self.restored: dict[str, Sequence[Plan]] = {}

    @abstractmethod
    def emitter(self) -> Emitter:
        """A new one, for one plan."""

    @abstractmethod
    def link(self, plan: Plan) -> LinkedPlan: ...

    def can_plan(self, graph: Graph) -> bool:
        return True

    def rewritten(self, graph: Graph) -> Graph:
        """A last chance to change a graph, now that it is specialised."""
        return graph

    def view(self, constant: Constant) -> View:
        """The one view of `constant`, on which its packed forms hang."""
        if constant not in self.views:
            self.views[constant] = View.of(constant.value)
        return self.views[constant]

    def prepare(self, graph: Graph) -> Executable:
        if not self.can_plan(graph):
            return super().prepare(graph)
        return Plans(self, graph).bind(tuple(value.tensor.sizes for value in graph.inputs))

    def plans_of(self, name: str, graph: Graph, host: Sequence[int]) -> Plans:
        """Those of the segment `name`, which start as a saved model had them."""
        self._segments[name] = plans = Plans(self, graph, host)
        plans.linked = tuple(map(self.link, self.restored.get(name, ())))
        return plans

    def every_plan(self) -> dict[str, Sequence[Plan]]:
        """The plans that were made or restored, by the name of their segment."""
        made = {name: [each.plan for each in p.linked] for name, p in self._segments.items()}
        return {**self.restored, **made}


class SavingSession(PlanningSession):
    """A session whose plans, code and packed weights go into a saved model."""

    @abstractmethod
    def machine_code(self, plans: Iterable[Plan]) -> MachineCode: ...

    @abstractmethod
    def as_saved(self, plan: Plan) -> Plan:
        """`plan`, with a name of something in `machine_code` in the place of each kernel."""


class Plans:
    """The plans of one graph, whose inputs at the indices `host` are host operands."""

    def __init__(self, session: PlanningSession, graph: Graph, host: Sequence[int] = ()) -> None:
        self.session, self.graph, self.host = session, graph, host
        self.linked: tuple[LinkedPlan, ...] = ()  # the latest first

    def bind(self, given: Given) -> Executable:
        """What runs the graph at one size."""
        return AtOneSize(self, *self.find(given))

    def find(self, given: Given) -> tuple[LinkedPlan, Sizes]:
        """A plan and its numbers for one size. It is new only if all others fail their guards."""
        known = self.linked
        for linked in known:
            if sizes := linked.sized(given):
                return linked, sizes
        with preparing:
            if self.linked is known:  # else another thread has just made one, which may do
                linked = self.session.link(self.make(given)[0])
                self.linked = (linked, *known[: _MOST_PLANS - 1])
                sizes = linked.sized(given)
                assert sizes, "a plan's own example passes its guards"
                return linked, sizes
        return self.find(given)

    def make(self, given: Given) -> tuple[Plan, Sequence[Treatment]]:
        """A plan, with `given` as its example."""
        scope = Scope()
        graph = specialize(self.graph, *free_inputs(scope, self.graph, self.host, given))
        if any(_is_left_whole(node.op) for node in graph.nodes):
            kept = tuple(type(node.op) for node in graph.nodes if not _is_left_whole(node.op))
            expanded = ExpandComposites(keep=kept)(graph)
            graph = specialize(expanded, [value.type for value in graph.inputs], {})
        # Each layer of a transformer makes the same masks and positions from its own lengths.
        graph = EliminateCommonSubexpressions().run(graph)
        require_room(graph)
        planner = Planner(self.session.emitter(), self.session.rewritten(graph), self.session.view)
        return plan_of(planner, scope, list(map(len, given))), planner.treatments


def _is_left_whole(op: Op) -> bool:
    """Whether this is a composite op that the passes could not expand, for want of a rank."""
    return Trait.COMPOSITE in op.traits and not has_lowering(op)


class AtOneSize(Executable):
    """A plan, with its numbers for one size."""

    def __init__(self, plans: Plans, linked: LinkedPlan, sizes: Sizes) -> None:
        super().__init__(plans.session, plans.graph)
        self._plans, self._linked, self._sizes = plans, linked, sizes

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return self._linked.run(self._sizes, inputs)

    @property
    def has_only_kernels(self) -> bool:
        return not self._linked.portable

    @property
    def output_types(self) -> list[TensorType]:
        pairs = zip(self._linked.plan.outputs, self._sizes.output_shapes, strict=True)
        return [TensorType(dtype, shape) for (dtype, _), shape in pairs]

    def repeat(self, turns: int, ports: Sequence[Ring]) -> None:
        self._linked.repeat(self._sizes, turns, ports)

    @cached_property
    def _explained(self) -> tuple[LinkedPlan, Sequence[Treatment]]:
        """A plan keeps no nodes, so one is made again, whose nodes have the types of this size."""
        with preparing:
            plan, treatments = self._plans.make(self._sizes.given)
            return self._plans.session.link(plan), treatments

    def reports(self) -> list[NodeReport]:
        linked, treatments = self._explained
        return [
            NodeReport(node, _kernel_name(linked.plan, steps), reason=reason)
            for node, steps, reason in treatments
        ]

    def profile(self, inputs: Sequence[Array]) -> list[NodeReport]:
        (linked, treatments), timed = self._explained, []
        sizes = linked.sized(self._sizes.given)
        assert sizes, "a plan's own example passes its guards"
        with linked.stepping(sizes, inputs) as run:
            for report, treatment in zip(self.reports(), treatments, strict=True):
                began = time.perf_counter()
                run(treatment.steps)
                timed.append(report._replace(seconds=time.perf_counter() - began))
        return timed


def _kernel_name(plan: Plan, indices: range) -> str:
    """What does a node's work, leaving aside the copies and tables that come with it."""
    steps = plan.steps[indices.start : indices.stop]
    names = [step.kernel.family if isinstance(step, KernelStep) else "portable" for step in steps]

    def insignificance(name: str) -> tuple[bool, ...]:
        return name != "portable", name in _HELPERS, name == "gather"  # TopK ends in a gather

    return min(reversed(names), key=insignificance, default="view")
