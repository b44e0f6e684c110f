"""An optimised graph on one backend. It is bound to each input size as that size first arrives."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..framework import (
    Array,
    Backend,
    Constant,
    Executable,
    Graph,
    Namespace,
    Session,
    Step,
    Type,
    Value,
)
from ..framework.backend import own
from ..framework.errors import AnyopError, LimitError
from ..framework.evaluate import actual_type, is_static
from ..framework.limits import Limit
from ..framework.preparing import preparing
from ..passes import Pipeline, default_pipeline
from ..passes.folding import specialize
from .bodies import with_compiled_bodies
from .segments import Segment, split

_PLANS_PER_SEGMENT = 32

HostValues = tuple[tuple[int, bytes], ...]


class Program:
    """Runs the passes once, then keeps the plans for the most recent sizes."""

    def __init__(
        self,
        source: Graph,
        backend: Backend,
        threads: int | None = None,
        outer: Program | None = None,
        passes: Pipeline | None = None,
    ) -> None:
        """`outer` is given for a body of control flow, which the passes have been through."""
        passes = passes or default_pipeline(backend.preferences)
        self.source = source
        self.backend = backend
        self.threads = threads
        self.graph = source if outer else passes(source)
        self._sessions: dict[Namespace, Session] = outer._sessions if outer else {}
        self._segments = [self._with_compiled_bodies(segment) for segment in split(self.graph)]
        self._bound = lru_cache(_PLANS_PER_SEGMENT * len(self._segments))(_bind)

    def __call__(self, xp: Namespace, inputs: Sequence[Array]) -> list[Array]:
        return self._run(xp, inputs, lambda executable, arrays: executable(arrays))

    def steps(self, xp: Namespace, inputs: Sequence[Array], *, timed: bool = False) -> list[Step]:
        """How each node runs on `inputs`."""
        steps: list[Step] = []

        def record(executable: Executable, arrays: Sequence[Array]) -> Sequence[Array]:
            steps.extend(executable.profile(arrays) if timed else executable.steps())
            return executable(arrays)

        self._run(xp, inputs, record)
        return steps

    def _with_compiled_bodies(self, segment: Segment) -> Segment:
        if segment.is_static:
            return segment
        compile = partial(Program, backend=self.backend, threads=self.threads, outer=self)
        return replace(segment, graph=with_compiled_bodies(segment.graph, compile))

    def _run(
        self,
        xp: Namespace,
        inputs: Sequence[Array],
        execute: Callable[[Executable, Sequence[Array]], Sequence[Array]],
    ) -> list[Array]:
        arrays: dict[Value, Any] = dict(zip(self.graph.inputs, inputs, strict=True))
        for segment in self._segments:
            given = [arrays[value] for value in segment.inputs]
            try:
                executable = self._executable(segment, xp, given)
            except LimitError:
                raise
            except AnyopError:
                self._blame_source(inputs)
                raise
            arrays.update(zip(segment.outputs, execute(executable, given), strict=True))
        return self._collect(xp, arrays)

    def _executable(self, segment: Segment, xp: Namespace, given: Sequence[Array]) -> Executable:
        if not segment.is_static:
            return Executable(self._session(xp), segment.graph)
        types = tuple([actual_type(v.type, x) for v, x in zip(segment.inputs, given, strict=True)])
        host = tuple(
            (i, xp.to_host(given[i]).astype(segment.inputs[i].dtype.numpy).tobytes())
            for i in segment.host
        )
        return self._bound(segment, self._session(xp), types, host)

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

    def _collect(self, xp: Namespace, arrays: dict[Value, Any]) -> list[Array]:
        """The outputs. One that is an input, a constant or an earlier output is copied."""
        taken = set(self.graph.inputs)
        results = []
        for value in self.graph.outputs.values():
            if value.producer and isinstance(value.producer.op, Constant):
                results.append(own(xp, self._session(xp).upload(value.producer.op)))
            else:
                results.append(own(xp, arrays[value]) if value in taken else arrays[value])
            taken.add(value)
        return results


def _bind(
    segment: Segment, session: Session, types: tuple[Any, ...], host: HostValues
) -> Executable:
    known = {
        i: np.frombuffer(data, types[i].dtype.numpy).reshape(types[i].shape) for i, data in host
    }
    with preparing:
        graph = specialize(segment.graph, types, known)
        _require_room(graph)
        return session.prepare(graph)


def _require_room(graph: Graph) -> None:
    """Refuse the largest result, on any backend, before anything of its size is made."""

    def size(value: Value) -> int:
        # An empty array's other axes still have to be addressable.
        return math.prod(filter(None, value.tensor.sizes)) * value.dtype.numpy.itemsize

    computed = (node for node in graph.nodes if not isinstance(node.op, Constant))
    results = [(v, node) for node in computed for v in node.outputs if is_static(v.type)]
    if results:
        value, node = max(results, key=lambda pair: size(pair[0]))
        Limit.arena_bytes.require(size(value), f"the {value.type} that {node.label} makes")
