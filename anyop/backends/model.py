"""`compile`, and the callable model that it returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from threading import Lock
from typing import Any

from ..framework import Array, Backend, Builder, Graph, Kind, Namespace, Step, Value
from ..framework.errors import InputError, InvalidAttributeError
from ..framework.namespace import library_of
from ..framework.registry import get_backend, requested, select
from .program import Program
from .segments import decides_shapes
from .signature import arrange, check_inputs, tensors


def compile(
    graph: Graph,
    backend: str | None = None,
    *,
    threads: int | None = None,
    outputs: Sequence[str] | None = None,
) -> Model:
    """Optimise `graph` and make it callable.

    `backend` defaults to that of `use_backend`, then to ANYOP_BACKEND, and then follows the arrays
    of each call. `threads` limits the numpy backend, which otherwise uses every core that the
    process may run on. `outputs` names tensors to return instead of the graph's own outputs.
    """
    if not isinstance(graph, Graph):
        fact = f"compile takes a graph, not {type(graph).__name__}"
        raise InputError(fact, hint="Read a model file with anyop.load first.")
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise InvalidAttributeError(f"threads must be a positive integer, not {threads!r}")
    if outputs is not None:
        graph = _with_outputs(graph, [outputs] if isinstance(outputs, str) else outputs)
    model = Model(graph, requested(backend), threads)
    if model.backend:
        model.program(get_backend(model.backend))
    return model


class Model:
    """A compiled graph. Call it with arrays, by position or by name, to get a dict of outputs."""

    def __init__(self, graph: Graph, backend: str | None, threads: int | None) -> None:
        self.graph = graph
        self.backend = backend
        self.threads = threads
        self._programs: dict[Backend, Program] = {}
        self._compiling = Lock()

    def __call__(self, /, *positional: Array, **named: Array) -> dict[str, Array]:
        with self._prepared(positional, named) as (program, xp, inputs):
            return dict(zip(self.graph.outputs, program(xp, inputs), strict=True))

    @cached_property
    def params(self) -> dict[str, Array]:
        """The floating-point weights by their names in the source file, as stored there."""
        weights = {value.name: value.constant for value in self._weights}
        if not self.backend:
            return weights
        backend = get_backend(self.backend)
        with backend.scope([]):
            return {name: backend.adopt(array) for name, array in weights.items()}

    def apply(self, params: Mapping[str, Array], inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The model as a pure function of its weights, none of which is folded into another."""
        return self._unfolded(**{**inputs, **params})

    def steps(self, inputs: Mapping[str, Array], *, timed: bool = False) -> list[Step]:
        """Which kernel each node gets for `inputs`, and with `timed` how long it takes."""
        with self._prepared((), inputs) as (program, xp, arrays):
            return program.steps(xp, arrays, timed=timed)

    def program(self, backend: Backend) -> Program:
        with self._compiling:
            if backend not in self._programs:
                self._programs[backend] = Program(self.graph, backend, self.threads)
            return self._programs[backend]

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.graph, self.backend, self.threads)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{value.name!r}: {value.type}" for value in self.graph.inputs)
        return f"<Model {self.graph.name!r}({inputs}) -> {list(self.graph.outputs)}>"

    @contextmanager
    def _prepared(
        self, positional: Sequence[Array], named: Mapping[str, Array]
    ) -> Iterator[tuple[Program, Namespace, list[Array]]]:
        inputs = arrange(self.graph, positional, named)
        for value, x in zip(self.graph.inputs, inputs, strict=True):
            try:
                for array in tensors([x]):
                    library_of(array)
            except InputError as error:
                raise error.at(f"input {value.name!r}") from None
        backend = select(self.backend, tensors(inputs))
        with backend.scope(tensors(inputs)):
            inputs = [_adopt(backend, x) for x in inputs]
            xp = backend.namespace(tensors(inputs))
            check_inputs(self.graph, xp, inputs)
            yield self.program(backend), xp, inputs

    @cached_property
    def _weights(self) -> list[Value]:
        fixed = decides_shapes(self.graph)
        named = (v for v in self.graph.values() if v.name and v.constant is not None)
        return [v for v in named if v.dtype.kind in Kind.INEXACT and v not in fixed]

    @cached_property
    def _unfolded(self) -> Model:
        build = Builder()
        renamed = {v: build.input(v.name, v.type) for v in (*self.graph.inputs, *self._weights)}
        build.extend([node for node in self.graph.nodes if node.output not in renamed], renamed)
        outputs = {name: renamed[value] for name, value in self.graph.outputs.items()}
        return Model(build.finish(outputs, self.graph.name), self.backend, self.threads)


def _adopt(backend: Backend, x: Array) -> Array:
    if isinstance(x, list):
        return [backend.adopt(array) for array in x]
    return None if x is None else backend.adopt(x)


def _with_outputs(graph: Graph, names: Sequence[str]) -> Graph:
    named = {value.name: value for value in graph.values() if value.name} | dict(graph.outputs)
    for name in names:
        if name not in named:
            similar = get_close_matches(name, named)
            hint = f"Similar names: {', '.join(map(repr, similar))}." if similar else ""
            raise InputError(f"the graph has no tensor named {name!r}", hint=hint)
    return replace(graph, outputs={name: named[name] for name in names}).pruned()
