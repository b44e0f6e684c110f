"""Streams, which carry state from one call of a model to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from array_api_compat import is_writeable_array

from ..framework import (
    Array,
    Backend,
    Graph,
    Namespace,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    Value,
)
from ..framework.errors import DTypeError, InputError, ShapeError
from ..framework.namespace import namespace_of
from ..framework.registry import select
from ..framework.types import differ
from ..framework.variables import Port
from ..ops.indexing import Concat
from .caches import EXTENT, Buffers, Growth, Outputs, lengths_in
from .signature import arrange, guess, map_tensors, require_arrays, tensors


class Function(Protocol):
    """What a stream needs of a model."""

    graph: Graph
    backend: str | None

    def __call__(self, /, *positional: Array, **named: Array) -> dict[str, Array]: ...

    def _growing(self, backend: Backend, carry: Mapping[str, str]) -> InPlace | None: ...


class InPlace(NamedTuple):
    """A model whose caches grow in place, and which of its inputs those are."""

    model: Function
    growth: Mapping[str, Growth]


class Stream:
    """A model and its state, from `Model.stream`. Call it with the inputs that are not carried.

    A stream serves one thread at a time. The streams of one model are independent of each other.
    """

    def __init__(
        self,
        model: Function,
        variables: Mapping[str, Port],
        carry: Mapping[str, str],
        initial: Mapping[str, Array],
    ) -> None:
        _check_pairs(model.graph, carry)
        self._model = model
        self._carry = {**{name: port.output for name, port in variables.items()}, **carry}
        self._hidden = {port.output for port in variables.values()}
        self._variables = {name: port.initial for name, port in variables.items()}
        self._ports = {v.name: v for v in model.graph.inputs if v.name in self._carry}
        fed = tuple(value for value in model.graph.inputs if value.name not in self._carry)
        self._signature = replace(model.graph, inputs=fed)
        self._initial = self._adopted(initial)
        self._state = self._initial
        # A default is a constant, which a step may replace for itself alone.
        defaults = model.graph.defaults
        self._replaceable = self._carry.keys() | (defaults.values.keys() if defaults else ())
        self._in_place: InPlace | None = None
        self._buffers: Buffers | None = None

    def __call__(self, /, *positional: Array, **named: Array) -> Mapping[str, Array]:
        """One step. Naming a carried input replaces its state. A failed step changes nothing."""
        replaced = {name: named.pop(name) for name in named.keys() & self._replaceable}
        arrays = arrange(self._signature, positional, named)
        require_arrays(self._signature, arrays)
        fed = dict(zip(self._signature.inputs, arrays, strict=True))
        state = self._state | replaced
        if len(self._state) < len(self._ports):
            state |= self._first_state([v for k, v in self._ports.items() if k not in state], fed)
        inputs = {value.name: x for value, x in fed.items()} | state
        if self._buffers and not replaced:
            # Caches that do not fit are refused. Any other error comes again from the plain step.
            with suppress(ShapeError):
                return self._step_in_place(self._buffers, inputs)
        results = self._model(**inputs)
        self._carry_on(results, state)
        return {name: y for name, y in results.items() if name not in self._hidden}

    def _step_in_place(self, buffers: Buffers, inputs: Mapping[str, Array]) -> Outputs:
        assert self._in_place
        results = self._in_place.model(**{**inputs, **buffers.inputs()})
        before, buffers.length = buffers.length, len(results.pop(EXTENT))
        caches = buffers.caches()
        borrowed = {buffers.growth[name].output: x for name, x in caches.items()}
        self._state = self._next_state(results, caches)
        if buffers.capacity - buffers.length < buffers.length - before:
            self._move_to_buffers(buffers.xp, buffers.length - before)
        every = results | borrowed
        shown = {
            name: every[name] for name in self._model.graph.outputs if name not in self._hidden
        }
        return Outputs(buffers.xp, shown, set(borrowed))

    def _carry_on(self, results: Mapping[str, Array], before: Mapping[str, Array]) -> None:
        """After a plain step. If its caches all grew alike, the next lets them grow in place."""
        arrays = tensors(list(results.values()))
        backend = select(self._model.backend, arrays)
        self._in_place, self._buffers = self._model._growing(backend, self._carry), None
        growth = self._in_place.growth if self._in_place else {}
        caches = {name: results[each.output] for name, each in growth.items()}
        old, new = lengths_in(before, growth), lengths_in(caches, growth)
        if len(old) == len(new) == 1 and (added := new.pop() - old.pop()) > 0:
            self._state = self._next_state(results, caches)
            with backend.scope(arrays):
                self._move_to_buffers(backend.namespace(arrays), added)
        else:
            self._state = self._next_state(results, {})

    def _next_state(
        self, results: Mapping[str, Array], caches: Mapping[str, Array]
    ) -> dict[str, Array]:
        """The caller owns the outputs, and may write to them."""
        others = ((name, output) for name, output in self._carry.items() if name not in caches)
        copies = {k: results[y] if y in self._hidden else _copy(results[y]) for k, y in others}
        return {**copies, **caches}

    def _move_to_buffers(self, xp: Namespace, added: int) -> None:
        assert self._in_place
        self._buffers = Buffers(xp, self._in_place.growth, self._state, added)
        self._state |= self._buffers.caches()

    @property
    def state(self) -> dict[str, Array]:
        """Copies of what the next step gets, by name. Before any step, only what was given."""
        return {name: _copy(x) for name, x in self._state.items()}

    def reset(self, state: Mapping[str, Array] | None = None) -> None:
        """Start again: as the stream first did, or from a `state` that it or another one had."""
        self._state = self._initial | self._adopted({} if state is None else state)
        self._buffers = None

    def __repr__(self) -> str:
        return f"<Stream of {self._model.graph.name!r}, carrying {list(self._carry)}>"

    def _adopted(self, state: Mapping[str, Array]) -> dict[str, Array]:
        if not isinstance(state, Mapping):
            raise InputError(f"a state is a dict of arrays, not {type(state).__name__}")
        for name in state:
            if name not in self._carry:
                fact = f"the stream carries nothing named {name!r}{guess(str(name), self._carry)}"
                listed = ", ".join(map(repr, self._carry)) or "nothing"
                raise InputError(fact, hint=f"It carries {listed}.")
        ports = tuple(self._ports[name] for name in state)
        require_arrays(replace(self._signature, inputs=ports), list(state.values()))
        return {name: _copy(x) for name, x in state.items()}

    def _first_state(self, ports: Sequence[Value], fed: Mapping[Value, Array]) -> dict[str, Array]:
        """The state that nobody gave, in the library and on the device of the other inputs."""
        arrays = tensors(list(fed.values()))
        backend = select(self._model.backend, arrays)
        with backend.scope(arrays):
            xp, _ = backend.gather(arrays)
            return {port.name: self._first_value(xp, port, fed) for port in ports}

    def _first_value(self, xp: Namespace, port: Value, fed: Mapping[Value, Array]) -> Array:
        if port.name in self._variables:
            return xp.constant(self._variables[port.name])
        if isinstance(port.type, OptionalType):
            return None
        if isinstance(port.type, SequenceType):
            return []
        graph = self._model.graph
        shape = _first_shape(graph, port, graph.outputs[self._carry[port.name]], fed)
        return xp.constant(np.zeros(shape, port.dtype.numpy))


def _copy(x: Array) -> Array:
    return map_tensors(lambda a: namespace_of(a).copy(a) if is_writeable_array(a) else a, x)


def _check_pairs(graph: Graph, carry: Mapping[str, str]) -> None:
    hint = "Map the name of each carried input to that of the output which next feeds it."
    if not isinstance(carry, Mapping):
        raise InputError(f"stream takes a dict, not {type(carry).__name__}", hint=hint)
    inputs = {value.name: value for value in graph.inputs}
    for name, output in carry.items():
        for side, given, known in ("input", name, inputs), ("output", output, graph.outputs):
            if not (isinstance(given, str) and given in known):
                fact = f"the model has no {side} named {given!r}{guess(str(given), known)}"
                raise InputError(fact, hint=hint)
        taken, given_type = inputs[name].type, graph.outputs[output].type
        if error := _misfit(taken, given_type):
            fact = f"the output {output!r} is {given_type}, but the input {name!r} takes {taken}"
            raise error(fact)


def _misfit(taken: Type, given: Type) -> type[DTypeError | ShapeError] | None:
    """The kind of error, if no value of type `given` can feed an input of type `taken`."""
    taken, given = (t.element if isinstance(t, OptionalType) else t for t in (taken, given))
    if isinstance(taken, SequenceType) and isinstance(given, SequenceType):
        return _misfit(taken.element, given.element)
    if not (isinstance(taken, TensorType) and isinstance(given, TensorType)):
        return DTypeError
    if taken.dtype is not given.dtype:
        return DTypeError
    if taken.shape is None or given.shape is None:
        return None
    fits = taken.rank == given.rank and not any(map(differ, taken.shape, given.shape))
    return None if fits else ShapeError


def _first_shape(graph: Graph, port: Value, output: Value, fed: Mapping[Value, Array]) -> list[int]:
    """The shape of the zeros that a carried input starts as: a batch of empty caches, say."""
    if port.shape is None:
        fact = f"the carried input {port.name!r} has no known shape to start from"
        raise InputError(fact, hint="Give its first value with stream(..., initial=...).")
    by_symbol: dict[str, int] = {}  # by text: here a name is a welcome hint
    batch = None  # the length of the first free leading axis among the other inputs
    for value, x in fed.items():
        if isinstance(value.type, TensorType) and value.shape:
            sizes = zip(value.shape, x.shape, strict=False)
            by_symbol |= {str(dim): size for dim, size in sizes if isinstance(dim, str)}
            if batch is None and x.ndim and not isinstance(value.shape[0], int):
                batch = x.shape[0]
    joined = {n.op.axis for n in graph.nodes if isinstance(n.op, Concat) and port in n.inputs}

    shape, is_first_free = [], True
    for axis, dim in enumerate(port.shape):
        if isinstance(dim, int):
            shape.append(dim)
            continue
        after = output.tensor.dims(len(port.shape))[axis]
        changes_name = isinstance(dim, str) and str(after) != dim and str(after) not in by_symbol
        if axis in joined:
            shape.append(0)
        elif isinstance(after, int):
            shape.append(after)
        elif dim and str(dim) in by_symbol:
            shape.append(by_symbol[str(dim)])
        elif is_first_free and (axis == 0 or (batch is not None and not changes_name)):
            shape.append(1 if batch is None else batch)
        else:
            shape.append(0)
        is_first_free = False
    return shape
