"""`compile`, and the callable model that it returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from operator import is_
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..framework import Array, Backend, Graph, Namespace, NodeReport, TensorType, Value
from ..framework.choice import requested
from ..framework.errors import InputError, InvalidAttributeError
from ..framework.namespace import HOST, library_of
from ..framework.opaque import is_being_compiled, record, register
from ..framework.preparing import preparing
from ..framework.registry import get_backend, select
from ..framework.variables import Port, expose_variables
from ..passes import MixedPrecision, Pipeline, default_pipeline
from ..passes.trial import Feeds
from .caches import find_growth, in_place
from .calling import require_thread_count, run_within_limits
from .heap import trim_after
from .parameters import Role, parameters_of, roles_of, with_inputs
from .plain_call import PlainCall
from .program import Program
from .signature import admit, arrange, guess, map_tensors, require_arrays, tensors
from .streams import InPlace, Stream

_RECENT_SETS_OF_WEIGHTS = 4  # for which `apply` keeps a compiled model


def compile(
    graph: Graph,
    backend: str | None = None,
    *,
    threads: int | None = None,
    outputs: Sequence[str] | None = None,
    precision: object = None,
    samples: Feeds | Sequence[Feeds] = (),
    passes: Pipeline | None = None,
) -> Model:
    """Optimise `graph` and make it callable.

    `backend` defaults to that of `use_backend`, then to ANYOP_BACKEND, and then follows the arrays
    of each call. `threads` limits the numpy backend, which otherwise uses every core that the
    process may run on. `outputs` names tensors to return instead of the graph's own outputs.

    With `precision`, "float16" or "bfloat16", a float32 model computes in that type, but for the
    nodes that would overflow on the inputs in `samples`. `passes` replaces the default pipeline.
    """
    if not isinstance(graph, Graph):
        fact = f"compile takes a graph, not {type(graph).__name__}"
        raise InputError(fact, hint="Read a model file with anyop.load first.")
    require_thread_count(threads)
    if len(samples) and precision is None:
        raise InvalidAttributeError("samples only serve to choose a precision, and none is given")
    if not isinstance(passes, Pipeline | None):
        raise InvalidAttributeError(f"passes must be a Pipeline, not {type(passes).__name__}")
    if outputs is not None:
        graph = _with_outputs(graph, [outputs] if isinstance(outputs, str) else outputs)
    narrowing = None if precision is None else MixedPrecision(precision, samples)
    model = Model(graph, requested(backend), threads, passes, narrowing)
    if model.backend:
        model.program(get_backend(model.backend))
    return model


class Model:
    """A compiled graph. Call it with arrays, by position or by name, to get a dict of outputs."""

    def __init__(
        self,
        graph: Graph,
        backend: str | None,
        threads: int | None,
        passes: Pipeline | None = None,
        precision: MixedPrecision | None = None,
        stored: Callable[[Graph, Backend], Program | None] | None = None,
    ) -> None:
        """`stored` gives the program that a saved model has for a graph, if it has one."""
        self.graph = graph
        self.backend = backend
        self.threads = threads
        self.passes, self.precision = passes, precision
        self._stored = stored
        self.programs: dict[Backend, Program] = {}
        self._by_defaults_fed: dict[frozenset[str], Model] = {}
        self._in_place: dict[Hashable, InPlace | None] = {}
        self._by_weights_fed: dict[tuple[str, ...], Model] = {}
        self._key = register(self._replay)
        types = [value.type for value in graph.inputs if isinstance(value.type, TensorType)]
        self.plain_call = PlainCall.of([value.name for value in graph.inputs], types)
        self._on_the_host: set[Backend] = set()  # seen to take NumPy's arrays as they are
        trim_after(self, graph)

    def __call__(self, /, *positional: Array, **named: Array) -> dict[str, Array]:
        if is_being_compiled():
            return self._record(None, positional, named)
        if self.graph.defaults and (model := self._taking(named)) is not self:
            return model(*positional, **named)
        if (inputs := self.plain_call.inputs(positional, named)) is not None:
            backend = select(self.backend, inputs)
            if backend in self._on_the_host:
                with backend.scope(inputs):
                    return self._outputs(backend, HOST, inputs)
        inputs = self._arranged(positional, named)
        return self._run(select(self.backend, tensors(inputs)), inputs)

    @cached_property
    def params(self) -> dict[str, Array]:
        """The floating-point weights, named and laid out as in the source file.

        They are copies, which the model never reads. Changes count where they are passed on, to
        `apply` or to `save`.
        """
        backend = get_backend(self.backend or Backend.name)
        with backend.scope([]):
            return {name: backend.adopt(np.array(v.constant)) for name, v in self._weights.items()}

    @property
    def roles(self) -> dict[str, Role]:
        """What each of `params` is: a "weight", a norm's "statistic", a "scale" or a "constant".

        Constants are the bounds of a Clip, and scalars such as an epsilon.
        """
        return roles_of(self.graph)

    @property
    def trainable(self) -> dict[str, Array]:
        """Those of `params` whose role is "weight"."""
        return {name: self.params[name] for name, role in self.roles.items() if role == "weight"}

    def apply(self, params: Mapping[str, Array], inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The model as a pure function of some weights. The others keep the file's values.

        Gradients pass straight through each Quantize-Dequantize pair, as in `ops.fake_quantize`.
        """
        if is_being_compiled():
            return self._record(params, (), inputs)
        for name in params:
            if name not in self._weights:
                fact = f"the model has no weight named {name!r}{guess(name, self._weights)}"
                raise InputError(fact, hint="Its weights are the keys of model.params.")
        if (model := self._taking(inputs)) is not self:
            return model.apply({k: x for k, x in params.items() if k not in inputs}, inputs)
        names = tuple(name for name in self._weights if name in params)
        given, weights = self._arranged((), inputs), [params[name] for name in names]
        unfolded = self._unfolded(names)
        require_arrays(unfolded.graph, [*given, *weights])
        # Weights on the host go wherever the other arrays are.
        placed = [x for x in weights if library_of(x) is not np]
        backend = select(self.backend, [*tensors(given), *placed])
        return unfolded._run(backend, [*given, *weights])

    def stream(
        self, carry: Mapping[str, str] | None = None, *, initial: Mapping[str, Array] | None = None
    ) -> Stream:
        """A callable that carries state from each call to the next. The model itself keeps none.

        `carry` maps the name of an input to that of the output which next feeds it. The graph's
        variables are carried without being named. `initial` gives first values by name. Any other
        carried input starts as its default, or as zeros that are empty along a free axis that is
        not the batch.
        """
        model, variables = self._exposed if self.graph.variables else (self, {})
        carry, initial = ({} if each is None else each for each in (carry, initial))
        if (defaults := self.graph.defaults) and isinstance(carry, Mapping):
            model = self._taking(carry)
            initial = {**{k: x for k, x in defaults.values.items() if k in carry}, **initial}
        return Stream(model, variables, carry, initial)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file from which `anyop.restore` makes this model again, with little work.

        It holds the graph and its weights. On the numpy backend it also holds the plans, machine
        code and packed weights of the calls so far, so call the model first with typical inputs.
        """
        from .saved.saving import save_model

        if not (self.backend or self.programs):
            self.program(select(None, []))
        save_model(self, Path(path))

    @property
    def interface(self) -> Graph:
        """The graph without its nodes. A restored model has this at hand before its graph."""
        return replace(self.graph, nodes=(), variables={})

    def forms(self, *, with_state: bool = False) -> Iterator[Model]:
        """This model, and those made of it so far in which defaults or variables are inputs.

        `with_state` makes the one that a stream would need.
        """
        yield self
        made = list(self._by_defaults_fed.values())
        if "_exposed" in vars(self) or (with_state and self.graph.variables):
            made.append(self._exposed[0])
        for model in made:
            yield from model.forms(with_state=with_state)

    def reports(self, inputs: Mapping[str, Array], *, timed: bool = False) -> list[NodeReport]:
        """Which kernel each node gets for `inputs`, and with `timed` how long it takes."""
        if (model := self._taking(inputs)) is not self:
            return model.reports(inputs, timed=timed)
        given = self._arranged((), inputs)
        backend = select(self.backend, tensors(given))
        with backend.scope(tensors(given)):
            return self.program(backend).reports(*self._gathered(backend, given), timed=timed)

    def program(self, backend: Backend) -> Program:
        if backend not in self.programs:
            with preparing:
                if backend not in self.programs:
                    # In a plain call the variables are constants, and their updates are not needed.
                    graph = replace(self.graph, variables={})
                    stored = self._stored(graph, backend) if self._stored else None
                    self.programs[backend] = stored or Program(
                        graph, backend, self.threads, passes=self._pipeline(backend)
                    )
        return self.programs[backend]

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.graph, self.backend, self.threads, self.passes, self.precision)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{value.name!r}: {value.type}" for value in self.graph.inputs)
        return f"<Model {self.graph.name!r}({inputs}) -> {list(self.graph.outputs)}>"

    def _taking(self, names: Iterable[str]) -> Model:
        """This model, or one in which those of `names` that have a default are inputs."""
        defaults = self.graph.defaults
        if not defaults or not (fed := frozenset(defaults.values.keys() & names)):
            return self
        if fed not in self._by_defaults_fed:
            graph = _with_outputs(defaults.as_inputs(fed), list(self.graph.outputs))
            usual = {name: defaults.values[name] for name in fed}
            self._by_defaults_fed[fed] = self._with_more_inputs(graph, usual)
        return self._by_defaults_fed[fed]

    def _growing(self, backend: Backend, carry: Mapping[str, str]) -> InPlace | None:
        """For streams: a model with these weights whose caches grow in place, if it has any."""
        key = backend, frozenset(carry.items())
        if key not in self._in_place:
            program, found = self.program(backend), None
            if program.plans and (growth := find_growth(program.graph, carry)):
                model = Model(in_place(program.graph, growth), backend.name, self.threads)
                model.programs[backend] = Program(
                    model.graph, backend, self.threads, program, name=f"{sorted(carry.items())!a}"
                )
                found = InPlace(model, growth)
            self._in_place.setdefault(key, found)
        return self._in_place[key]

    def _pipeline(self, backend: Backend) -> Pipeline:
        if self.passes is None:
            return default_pipeline(backend.preferences, self.precision)
        return self.passes.adding(self.precision) if self.precision else self.passes

    def _arranged(self, positional: Sequence[Array], named: Mapping[str, Array]) -> list[Array]:
        inputs = arrange(self.graph, positional, named)
        require_arrays(self.graph, inputs)
        return inputs

    def _gathered(self, backend: Backend, inputs: list[Array]) -> tuple[Namespace, list[Array]]:
        xp, arrays = backend.gather(tensors(inputs))
        pending = iter(arrays)
        return xp, admit(self.graph, xp, [map_tensors(lambda _: next(pending), x) for x in inputs])

    def _run(self, backend: Backend, given: list[Array]) -> dict[str, Array]:
        with backend.scope(tensors(given)):
            xp, inputs = self._gathered(backend, given)
            outputs = self._outputs(backend, xp, inputs)
            if not all(map(is_, inputs, given)):
                backend.wait(tensors(list(outputs.values())))  # the caller may reuse shared memory
            elif xp is HOST:
                self._on_the_host.add(backend)
        return outputs

    def _outputs(self, backend: Backend, xp: Namespace, inputs: list[Array]) -> dict[str, Array]:
        outputs = run_within_limits(xp.out_of_memory, self.program(backend), xp, inputs)
        return dict(zip(self.graph.outputs, outputs, strict=True))

    @cached_property
    def _weights(self) -> dict[str, Value]:
        return parameters_of(self.graph)

    def _unfolded(self, names: tuple[str, ...]) -> Model:
        """A model that takes these weights as its last inputs."""
        if (model := self._by_weights_fed.get(names)) is None:
            graph = with_inputs(self.graph, [self._weights[name] for name in names])
            usual = {name: self._weights[name].constant for name in names}
            model = self._with_more_inputs(graph, usual)
            recent = list(self._by_weights_fed.items())[1 - _RECENT_SETS_OF_WEIGHTS :]
            self._by_weights_fed = dict([*recent, (names, model)])
        return model

    def _record(self, *call: Any) -> dict[str, Array]:
        """Have `torch.compile` take a call whole, as one of `_replay`."""
        return dict(zip(self.graph.outputs, record(self._key, call, {}), strict=True))

    def _replay(
        self,
        params: Mapping[str, Array] | None,
        positional: Sequence[Array],
        named: Mapping[str, Array],
    ) -> list[Array]:
        outputs = self(*positional, **named) if params is None else self.apply(params, named)
        return list(outputs.values())

    @cached_property
    def _exposed(self) -> tuple[Model, dict[str, Port]]:
        """The model with its variables as inputs and outputs."""
        graph, ports = expose_variables(self.graph)
        initial = {name: port.initial for name, port in ports.items()}
        return self._with_more_inputs(graph, initial), ports

    def _with_more_inputs(self, graph: Graph, constants: Mapping[str, Array]) -> Model:
        """A model like this one, of a `graph` in which some `constants` have become inputs."""
        precision = self.precision
        if precision:
            precision = replace(precision, samples=[{**x, **constants} for x in precision.feeds])
        return Model(graph, self.backend, self.threads, self.passes, precision, self._stored)


def _with_outputs(graph: Graph, names: Sequence[str]) -> Graph:
    named = {value.name: value for value in graph.values() if value.name} | dict(graph.outputs)
    if not names:
        raise InputError("outputs names no tensor", hint="Omit it to get the graph's own outputs.")
    for name in names:
        if name not in named:
            raise InputError(f"the graph has no tensor named {name!r}{guess(name, named)}")
    return replace(graph, outputs={name: named[name] for name in names}).pruned()
