"""An optimised graph on one backend: its segments, and the values that pass between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..codegen.session import AtOneSize, PlanningSession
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
from ..framework.evaluate import actual_type
from ..passes import Pipeline, default_pipeline
from ..passes.specialization import specialize
from .binding import Binder, binder_for
from .bodies import with_compiled_bodies
from .reporting import Reporter, reporter
from .segments import Segment, split


class _Wiring(NamedTuple):
    """Where a segment's inputs and outputs are among the arrays of a call."""

    reads: Sequence[int]
    writes: slice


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
        passes: Pipeline | None = None,
    ) -> None:
        """`outer` is given for a graph that the passes have been through, such as the body of an
        If, and lends its weights."""
        self.source = source
        self.backend = backend
        self.threads = threads
        self.graph = source if outer else (passes or default_pipeline(backend.preferences))(source)
        self._sessions: dict[Namespace, Session] = outer._sessions if outer else {}
        self._segments = [self._with_compiled_bodies(segment) for segment in split(self.graph)]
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

    def as_one_plan(self, xp: Namespace, inputs: Sequence[Array]) -> OnePlan | None:
        """None unless one plan of kernels makes every output, for any inputs of these shapes."""
        count = len(self.graph.inputs)
        results = [i - count for i, _ in self._outputs if isinstance(i, int) and i >= count]
        if len(self._segments) != 1 or self._segments[0].host or len(results) < len(self._outputs):
            return None
        (bind,), reads = self._binders.get(xp) or self._make_binders(xp), self._wiring[0].reads
        executable = bind([inputs[i] for i in reads])
        if isinstance(executable, AtOneSize) and executable.has_only_kernels:
            return OnePlan(executable, reads, results)
        return None

    def _with_compiled_bodies(self, segment: Segment) -> Segment:
        if segment.is_static:
            return segment
        compile = partial(Program, backend=self.backend, threads=self.threads, outer=self)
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
        binders = [binder_for(segment, self._session(xp)) for segment in self._segments]
        return self._binders.setdefault(xp, binders)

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
