"""`quantize`: checks what the user gave, and runs the steps in order."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from fnmatch import fnmatchcase
from numbers import Real
from typing import NamedTuple

from ..framework import Array, Graph
from ..framework.errors import InputError, InvalidAttributeError, UnsupportedError
from ..framework.variables import Port, expose_variables, hide_variables
from ..runtime.signature import guess
from .budget import Judge
from .preparing import all_nodes, prepared
from .recipe import Part, Recipe
from .running import Runner
from .samples import Sample, Stored, checked, stored
from .static import static_recipe
from .weight_only import SHORTEST_BLOCK, Products, weights_recipe

#: Every precision but static int8.
_PRODUCTS = {
    "int8-dynamic": Products(8, None),
    "int8-weights": Products(8, 128),
    "int4-weights": Products(4, 32),
}
PRECISIONS = ("int8", *_PRODUCTS)

_HELD_OUT_EVERY = 4  # with a budget, one sample in this many checks it and does not calibrate
#: Trying a node takes a run of the model on each of this many samples.
_SAMPLES_TO_RANK, _SAMPLES_TO_REPORT = 4, 2
_SAMPLES_TO_MEASURE = 32


class NodeError(NamedTuple):
    """What quantising one node does."""

    name: str
    op: str
    #: The relative L2 error of the outputs if only this node is quantised. Without samples, that of
    #: the node's own weights.
    error: float
    #: Its share of the squared errors of all quantised nodes; 0 for a node that stays in float.
    share: float
    is_quantized: bool


class Quantized(NamedTuple):
    """A quantised graph, with an account of its error."""

    graph: Graph
    #: The relative L2 error of each output: on the held-out samples if there is a budget, and
    #: otherwise on those that calibrated it. Empty without samples.
    errors: dict[str, float]
    #: The nodes that could be quantised and were not excluded, in the order in which they run.
    nodes: list[NodeError]


@dataclass(frozen=True, eq=False)
class Quantizer:
    """`anyop.quantize` as a pass, with the same arguments. `convert` also reports on the error."""

    samples: Iterable[Mapping[str, Array]] | None = None
    _: KW_ONLY
    precision: str = "int8"
    budget: float | None = None
    exclude: Iterable[str] = ()
    block_size: int | None = None
    backend: str | None = None
    threads: int | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            fact = f"precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}"
            raise InvalidAttributeError(fact)
        budget, size = self.budget, self.block_size
        if budget is not None and not (isinstance(budget, Real) and 0 < budget < math.inf):
            hint = "It is a relative L2 distance: 0.02 allows an error of 2%."
            raise InvalidAttributeError(f"budget must be above 0, not {budget!r}", hint=hint)
        if size is not None and not self.precision.endswith("weights"):
            raise InvalidAttributeError(f"the precision {self.precision} has no blocks")
        is_block = isinstance(size, int) and size >= SHORTEST_BLOCK and size.bit_count() == 1
        if size is not None and not is_block:
            fact = f"block_size must be a power of two from {SHORTEST_BLOCK} up, not {size!r}"
            raise InvalidAttributeError(fact)
        if not isinstance(self.samples, Iterable | None) or isinstance(self.samples, str):
            kind = type(self.samples).__name__
            raise InputError(f"samples must be an iterable of dicts of inputs, not {kind}")
        names = [self.exclude] if isinstance(self.exclude, str) else self.exclude
        object.__setattr__(self, "exclude", tuple(names))

    def __call__(self, graph: Graph) -> Graph:
        return self._run(graph, is_reported=False).graph

    def convert(self, graph: Graph) -> Quantized:
        """The quantised graph, with its error and each node's share of it.

        Finding the shares takes two more runs of the model for each node.
        """
        return self._run(graph, is_reported=True)

    @property
    def _runner(self) -> Runner:
        return Runner(self.backend, self.threads, self.progress)

    def _run(self, graph: Graph, is_reported: bool) -> Quantized:
        if not isinstance(graph, Graph):
            fact = f"quantize takes a graph, not {type(graph).__name__}"
            raise InputError(fact, hint="Read a model file with anyop.load first.")
        excluded = _nodes_named(graph, self.exclude)
        exposed, ports = expose_variables(graph) if graph.variables else (graph, {})
        simplified = prepared(exposed)
        given = [self.samples] if isinstance(self.samples, Mapping) else self.samples
        samples = checked(graph, () if given is None else given)
        samples = self._with_state(samples, simplified, ports) if ports else samples
        with stored(samples) as all_samples:
            calibrating, held_out = self._split(all_samples)
            recipe = self._recipe(simplified, calibrating, excluded)
            if self.budget is None and not is_reported:
                result = Quantized(recipe.build(), {}, [])
            else:
                result = self._judged(recipe, list(graph.outputs), calibrating, held_out)
        made = hide_variables(result.graph, ports) if ports else result.graph
        return result._replace(graph=replace(made, description=graph.description))

    def _with_state(
        self, samples: Iterable[Sample], graph: Graph, ports: Mapping[str, Port]
    ) -> Iterator[Sample]:
        """For a model with variables the samples are a stream, in which each leaves some state."""
        run, state = self._runner.compiled(graph), {name: p.initial for name, p in ports.items()}
        for sample in samples:
            yield sample | state
            outputs = run(sample | state)
            state = {name: outputs[port.output] for name, port in ports.items()}

    def _split(self, samples: Stored) -> tuple[Stored, Stored]:
        """The samples that calibrate, and those on which the error is measured."""
        if not samples and (self.precision == "int8" or self.budget is not None):
            subject = "int8" if self.budget is None else "a budget"
            fact = f"{subject} needs samples, and there are none"
            hint = "Give a few dozen typical inputs. int8-dynamic and the weights alone need none."
            raise InputError(fact, hint=hint)
        if self.budget is None:
            return samples, samples.spread(_SAMPLES_TO_MEASURE)
        if len(samples) < 2:
            fact = "a budget needs at least two samples: one to calibrate on, and one to check"
            raise InputError(fact, hint="A few dozen make it likely to hold for other inputs.")
        return samples.split(_HELD_OUT_EVERY)

    def _recipe(self, graph: Graph, samples: Stored, excluded: frozenset[str]) -> Recipe:
        if products := _PRODUCTS.get(self.precision):
            products = replace(products, block_size=self.block_size or products.block_size)
            recipe = weights_recipe(graph, samples, excluded, self._runner, products)
        else:
            recipe = static_recipe(graph, samples, excluded, self._runner)
        if not recipe.parts:
            fact = f"the model has nothing to quantise{' but what is excluded' if excluded else ''}"
            hint = (
                "That takes a convolution, a matrix product or an embedding with float32 weights."
            )
            raise UnsupportedError(fact, hint=hint)
        return recipe

    def _judged(
        self, recipe: Recipe, outputs: Sequence[str], calibrating: Stored, held_out: Stored
    ) -> Quantized:
        if not calibrating:
            errors = {part: part.weight_error for part in recipe.parts}
            return Quantized(recipe.build(), {}, _account(recipe, errors, ()))
        judge = Judge(recipe.graph, outputs, self._runner)
        count = _SAMPLES_TO_REPORT if self.budget is None else _SAMPLES_TO_RANK
        errors, kept = judge.sensitivities(recipe, calibrating.spread(count)), list[Part]()
        if self.budget is not None:
            # The samples that calibrated cannot show that it is met, but can that it is not.
            others = calibrating.spread(_SAMPLES_TO_MEASURE)
            kept += judge.fewest_to_keep(recipe, list(errors), self.budget, held_out, others)
            if not recipe.quantized_parts(kept):
                message = f"no node could be quantised within the budget of {self.budget:g}"
                warnings.warn(message, stacklevel=2)
        graph = recipe.build(kept)
        measured = judge.errors(graph, held_out).by_output()
        return Quantized(graph, measured, _account(recipe, errors, kept))


def quantize(
    graph: Graph,
    samples: Iterable[Mapping[str, Array]] | None = None,
    *,
    precision: str = "int8",
    budget: float | None = None,
    exclude: Iterable[str] = (),
    block_size: int | None = None,
    backend: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Graph:
    """A quantised version of a float32 model, with the same inputs and outputs.

    Args:
        graph: The float model.
        samples: Typical inputs, each a dict by name. They are read once, one at a time.
        precision: "int8" rounds weights and activations, and needs samples. "int8-dynamic" finds
            the scales of activations at run time. "int8-weights" and "int4-weights" round only
            weights.
        budget: The most by which an output may differ from the float model's, in relative L2
            distance. The most sensitive nodes stay in float until it is met, with a margin, on
            each sample. A quarter of them are then kept out of calibration.
        exclude: Names of nodes, or patterns such as "/head/*", that stay in float.
        block_size: How many weights of a matrix share a scale, where only weights are rounded.
            The default is 128 for int8 and 32 for int4. A matrix that this does not divide gets
            another size.
        backend, threads: As for `compile`, to run the samples.
        progress: Whether to show progress bars.
    """
    return Quantizer(
        samples,
        precision=precision,
        budget=budget,
        exclude=exclude,
        block_size=block_size,
        backend=backend,
        threads=threads,
        progress=progress,
    )(graph)


def _nodes_named(graph: Graph, patterns: Iterable[str]) -> frozenset[str]:
    """The source nodes that `patterns` name, or whose results they name."""
    sources: dict[str, set[str]] = {}
    for node in all_nodes(graph):
        for name in filter(None, (*node.sources, *(value.name for value in node.outputs))):
            sources.setdefault(name, set()).update(node.sources)
    found: set[str] = set()
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise InvalidAttributeError(f"exclude takes names, not {pattern!r}")
        names = [pattern] if pattern in sources else [n for n in sources if fnmatchcase(n, pattern)]
        if not names:
            fact = f"the model has no node named {pattern!r}{guess(pattern, sources)}"
            raise InputError(fact, hint="`anyop inspect` lists the nodes.")
        found.update(*(sources[name] for name in names))
    return frozenset(found)


def _account(recipe: Recipe, errors: Mapping[Part, float], kept: Sequence[Part]) -> list[NodeError]:
    """Independent errors add in their squares."""
    quantized = set(recipe.quantized_parts(kept))
    # An error is infinite where a node changes the shape of an output.
    squares = {part: min(errors[part], 1e6) ** 2 if part in quantized else 0.0 for part in errors}
    total, places = sum(squares.values()) or 1, {n: i for i, n in enumerate(recipe.graph.nodes)}
    return [
        NodeError(part.name, part.op, errors[part], squares[part] / total, part in quantized)
        for part in sorted(errors, key=lambda part: places[part.nodes[0]])
    ]
