"""Runs graphs on samples, with the backend that the user chose."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from ..framework import Array, Graph, Value
from ..framework.errors import InputError
from ..runtime.model import compile
from ..runtime.signature import map_tensors
from .samples import Sample, to_host

T = TypeVar("T")
#: Takes samples, and a title for the progress bar.
Observer: TypeAlias = Callable[[Sequence[Sample], str], Iterator[tuple[Value, np.ndarray]]]


@dataclass(frozen=True)
class Runner:
    """Where graphs run, and whether the user sees how far that has got."""

    backend: str | None = None
    threads: int | None = None
    progress: bool = False

    def compiled(self, graph: Graph) -> Callable[[Sample], dict[str, Array]]:
        """A function from a sample to the outputs of `graph`, as NumPy arrays."""
        model = compile(graph, self.backend, threads=self.threads)
        return lambda sample: {name: map_tensors(to_host, y) for name, y in model(**sample).items()}

    def observer(self, graph: Graph, values: Iterable[Value]) -> Observer:
        """A function that yields what each of `values` holds on each sample, unless it is empty."""
        named = {str(i): value for i, value in enumerate(dict.fromkeys(values))}
        if not named:
            return lambda samples, title: iter(())
        run = self.compiled(replace(graph, outputs=named).pruned())

        def observe(samples: Sequence[Sample], title: str) -> Iterator[tuple[Value, np.ndarray]]:
            for sample in self.track(samples, title):
                arrays = run(sample)
                for name, value in named.items():
                    x = arrays.pop(name)
                    if not np.isfinite(x).all():
                        raise _not_finite(value)
                    if x.size:
                        yield value, x

        return observe

    def track(self, items: Sequence[T], title: str) -> Iterable[T]:
        """`items`, with a progress bar on the terminal if the user wants one."""
        if not self.progress:
            return items
        from rich.console import Console
        from rich.progress import track

        console = Console(stderr=True)
        is_seen = console.is_terminal or console.is_jupyter
        return track(items, title, console=console, transient=True, disable=not is_seen)


def _not_finite(value: Value) -> InputError:
    hint = "Are the samples scaled as the model expects? If so, exclude the nodes that read it."
    error = InputError("its result is NaN or infinite on a sample", hint=hint)
    return error.at(value.producer.label if value.producer else value.name)
