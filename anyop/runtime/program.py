"""An optimised graph on one backend: its segments, and the values that pass between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..codegen.session import AtOneSize, PlanningSession, SavingSession
from ..framework import (
    Array,
    Backend,
    Constant,
    Graph,
    Namespace,
    NodeReport,
    Session,
    Type,
)
from ..framework.backend import own
from ..framework.errors import AnyopError, LimitError
from ..framework.evaluate import actual_type, is_static
from ..framework.namespace import HOST
from ..framework.preparing import preparing
from ..framework.spilling import release_constants, spill_constants
from ..passes import default_pipeline
from ..passes.specialization import specialize
from .binding import Binder, binder_for
from .bodies import with_compiled_bodies
from .reporting import Reporter, reporter
from .segments import Segment, split


class _Wiring(NamedTuple):
    """Where a segment's inputs and outputs are among the arrays of a call."""

    reads: Sequence[int]
    writes: slice


class OneSegment(NamedTuple):
    """All that a program does, if no element of an input decides a shape."""

    name: str
    reads: Sequence[int]  # which of the program's inputs each of the segment's is
    results: Sequence[int]  # which of the segment's outputs each of the program's is


class OnePlan(NamedTuple):
    """All that a program does."""

    executable: AtOneSize
    reads: Sequence[int]  # which of the program's inputs each of the plan's is
    results: Sequence[int]  # which of the plan's outputs each of the program's is


class Program:
    """Runs the passes once. Each call then binds one segment after another to its sizes."""

    def __init__(
        self,
        source: Graph,
        backend: Backend,
        threads: int | None = None,
        outer: Program | None = None,
        passes: Callable[[Graph], Graph] | None = None,
        name: str = "",
    ) -> None:
        """`outer` is given for a graph that the passes have been through, such as the body of an
        If, and lends its weights. `name` tells apart the programs that share those."""
        self.source = source
        self.backend = backend
        self.threads = threads
        self.graph = source if outer else (passes or default_pipeline(backend.preferences))(source)
        if backend._packs_weights and not outer:
            release_constants(source)
            spill_constants(self.graph)
        self._sessions: dict[Namespace, Session] = outer._sessions if outer else {}
        # Under tracing, or on a GPU, an input's elements are not at hand.
        segments = split(self.graph, reads_switches=backend._packs_weights and not outer)
        self._names = [f"{name}/{i}" for i in range(len(segments))]
        self._segments = list(map(self._with_compiled_bodies, segments, self._names))
        self._binders: dict[Namespace, list[Binder]] = {}

        # A call's arrays are the inputs, and then the outputs of each segment in turn.
        places = {value: i for i, value in enumerate(self.graph.inputs)}
        self._wiring = []
        for segment in self._segments:
            first = len(places)
            places |= {value: i for i, value in enumerate(segment.outputs, start=first)}
            reads = [places[value] for value in segment.inputs]
            self._wiring.append(_Wiring(reads, slice(first, len(places))))
        # An output that is an input, a constant or an earlier output has to be copied.
        self._outputs: list[tuple[int | Constant, bool]] = []
        taken = set(self.graph.inputs)
        for value in self.graph.outputs.values():
            op = value.producer and value.producer.op
            is_constant = isinstance(op, Constant)
            self._outputs.append((op, True) if is_constant else (places[value], value in taken))  # type: ignore[arg-type]
            taken.add(value)

    def __call__(self, xp: Namespace, inputs: Sequence[Array]) -> list[Array]:
        return self._run(xp, inputs, reporter.get())

    @property
    def plans(self) -> bool:
        """Whether its calls so far have run generated kernels."""
        return any(isinstance(each, PlanningSession) for each in self._sessions.values())

    def reports(
        self, xp: Namespace, inputs: Sequence[Array], *, timed: bool = False
    ) -> list[NodeReport]:
        """How each node runs on `inputs`."""
        record = Reporter(timed=timed)
        self._run(xp, inputs, record)
        return record.reports

    def as_one_segment(self) -> OneSegment | None:
        inputs = len(self.graph.inputs)
        results = [i - inputs for i, _ in self._outputs if isinstance(i, int) and i >= inputs]
        if len(self._segments) != 1 or self._segments[0].host or len(results) < len(self._outputs):
            return None
        return OneSegment(self._names[0], self._wiring[0].reads, results)

    def as_one_plan(self, xp: Namespace, inputs: Sequence[Array]) -> OnePlan | None:
        """None unless one plan of kernels makes every output, for any inputs of these shapes."""
        if not (whole := self.as_one_segment()):
            return None
        (bind,) = self._binders.get(xp) or self._make_binders(xp)
        executable = bind([inputs[i] for i in whole.reads])
        if isinstance(executable, AtOneSize) and executable.has_only_kernels:
            return OnePlan(executable, whole.reads, whole.results)
        return None

    def saving_session(self) -> SavingSession | None:
        """Its session, if the backend is one whose plans and code can be saved."""
        session = self._session(HOST) if self.backend._packs_weights else None
        return session if isinstance(session, SavingSession) else None

    def plan_fixed_sizes(self) -> None:
        """Make the plan of the first segment without a call, if the graph gives all its sizes."""
        for segment in self._segments[:1]:
            types = [value.type for value in segment.inputs]
            if segment.is_static and not segment.host and all(map(is_static, types)):
                bind = (self._binders.get(HOST) or self._make_binders(HOST))[0]
                bind([np.broadcast_to(0, value.tensor.sizes) for value in segment.inputs])

    def _with_compiled_bodies(self, segment: Segment, name: str) -> Segment:
        if segment.is_static:
            return segment
        numbers = count()

        def compile(body: Graph) -> Program:
            return Program(body, self.backend, self.threads, self, name=f"{name}.{next(numbers)}")

        return replace(segment, graph=with_compiled_bodies(segment.graph, compile))

    def _run(self, xp: Namespace, inputs: Sequence[Array], execute: Reporter | None) -> list[Array]:
        arrays = list(inputs)
        binders = self._binders.get(xp) or self._make_binders(xp)
        for bind, (reads, writes) in zip(binders, self._wiring, strict=True):
            given = [arrays[i] for i in reads]
            try:
                executable = bind(given)
            except LimitError:
                raise
            except AnyopError:
                self._blame_source(inputs)
                raise
            arrays[writes] = execute(executable, given) if execute else executable(given)
        return [
            self._copy(xp, source, arrays) if is_shared else arrays[source]  # type: ignore[index]
            for source, is_shared in self._outputs
        ]

    def _copy(self, xp: Namespace, source: int | Constant, arrays: Sequence[Array]) -> Any:
        return own(
            xp, arrays[source] if isinstance(source, int) else self._session(xp).upload(source)
        )

    def _make_binders(self, xp: Namespace) -> list[Binder]:
        with preparing:
            if xp not in self._binders:
                named, session = zip(self._segments, self._names, strict=True), self._session(xp)
                self._binders[xp] = [binder_for(each, session, name) for each, name in named]
        return self._binders[xp]

    def _session(self, xp: Namespace) -> Session:
        if xp not in self._sessions:
            self._sessions.setdefault(xp, self.backend.session(xp, self.threads))
        return self._sessions[xp]

    def _blame_source(self, inputs: Sequence[Array]) -> None:
        """Raise the same fault from the user's own graph, whose nodes and layout they know."""
        pairs = zip(self.source.inputs, inputs, strict=True)
        types: list[Type] = [actual_type(value.type, x) for value, x in pairs]
        try:
            specialize(self.source, types, {})
        except AnyopError as error:
            named = zip(self.source.inputs, types, strict=True)
            error.add_note(f"The inputs were {', '.join(f'{v.name!r}: {t}' for v, t in named)}.")
            raise error from None
