"""A static graph, ready to run: one table of words that the native step loop reads."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...codegen.layout import Layout, Lifetime, uses
from ...codegen.planner import Planner
from ...codegen.schedule import Callback
from ...codegen.views import Buffer, View, address_of, allocate
from ...framework import Array, Executable, Graph, Step
from .native.pool import run_steps
from .native.step_loop import StepField
from .schedule import Launch

if TYPE_CHECKING:
    from .session import NumpySession


class _Place(NamedTuple):
    """Where an array is, given the address of each buffer."""

    buffer: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]

    def array(self, addresses: np.ndarray) -> np.ndarray:
        interface = {
            "version": 3,
            "data": (int(addresses[self.buffer]) + self.offset, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.dtype.itemsize}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface)).view(self.dtype)


class _PythonStep(NamedTuple):
    function: Callable[[Sequence[np.ndarray | None]], Sequence[np.ndarray]]
    inputs: list[_Place | None]
    results: list[_Place]

    def run(self, addresses: np.ndarray) -> None:
        results = self.function([place and place.array(addresses) for place in self.inputs])
        for place, result in zip(self.results, results, strict=True):
            place.array(addresses)[...] = result


class Plan(Executable):
    """Buffers are numbered: the inputs, the outputs, the arena's, and then the constants."""

    def __init__(self, session: NumpySession, graph: Graph) -> None:
        super().__init__(session, graph)
        schedule = session.schedule()
        planner, steps = Planner(schedule, graph, session.view), schedule.steps
        self._threads, self._arenas = session.threads, session.arenas
        self._outputs = [(view.shape, view.array.dtype) for view in planner.outputs]
        self._spans = planner.spans
        self._names = [step.name if isinstance(step, Launch) else "portable" for step in steps]

        used = uses(steps)
        inside = [buffer for buffer in used if not (buffer.is_constant or buffer.is_external)]
        self._constants = [buffer for buffer in used if buffer.is_constant]
        self._constant_addresses = np.array([b.address for b in self._constants], np.int64)
        self._layout = Layout([Lifetime(b.array.nbytes + b.slack, *used[b]) for b in inside])
        ports = [view.buffer for view in (*planner.inputs, *planner.outputs)]
        numbers = {buffer: i for i, buffer in enumerate([*ports, *inside, *self._constants])}

        self._words, self._pointers, self._owners = _assemble(steps, numbers)
        self._python = {
            i: _PythonStep(
                step.function,
                [_place(view, numbers) if view else None for view in step.inputs],
                [_place(view, numbers) for view in step.results],
            )
            for i, step in enumerate(steps)
            if isinstance(step, Callback)
        }
        self._pauses = _pauses(steps, schedule.uninterrupted_work)
        self._stretches = self._split(range(len(steps)))

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        with self._linked(inputs) as (table, addresses, outputs):
            self._run(self._stretches, table, addresses)
        return outputs

    def steps(self) -> list[Step]:
        return [Step(node, self._kernel(span)) for node, span in self._spans.items()]

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        timed = []
        with self._linked(inputs) as (table, addresses, _):
            for node, span in self._spans.items():
                stretches, began = self._split(span), time.perf_counter()
                self._run(stretches, table, addresses)
                timed.append(Step(node, self._kernel(span), time.perf_counter() - began))
        return timed

    def _kernel(self, span: range) -> str:
        """What does a node's work, leaving aside the copies and fills that come with it."""
        names = [self._names[i] for i in span]
        if "portable" in names:
            return "portable"
        return next((name for name in names if name != "Map"), "Map" if names else "view").lower()

    def _split(self, span: range) -> list[range]:
        """Stretches of native steps, and each Python step by itself."""
        starts = [i for i in span if i == span.start or i in self._pauses]
        return [range(*ends) for ends in pairwise([*starts, span.stop])]

    def _run(self, stretches: list[range], table: int, addresses: np.ndarray) -> None:
        for stretch in stretches:
            if stretch.start in self._python:
                self._python[stretch.start].run(addresses)
            else:
                run_steps(table, stretch.start, stretch.stop, self._threads)

    @contextmanager
    def _linked(self, inputs: Sequence[Array]) -> Iterator[tuple[int, np.ndarray, list[Array]]]:
        """The table's address with every pointer in it filled in, the buffers', and the outputs."""
        dense = [np.require(x, requirements=["C", "A"]) for x in inputs]
        outputs = [allocate(shape, dtype) for shape, dtype in self._outputs]
        ports = np.array([address_of(array) for array in (*dense, *outputs)], np.int64)
        with self._arenas.lend(self._layout) as inside:
            addresses = np.concatenate([ports, inside, self._constant_addresses])
            words = self._words.copy()
            words[self._pointers] += addresses[self._owners]
            yield address_of(words), addresses, outputs


def _pauses(steps: Sequence[Launch | Callback], most_work: float) -> set[int]:
    """The steps before which the native loop returns to Python."""
    pauses, work = set[int](), 0.0
    for i, step in enumerate(steps):
        if isinstance(step, Callback):
            pauses |= {i, i + 1}
        else:
            if work + step.work > most_work:
                pauses.add(i)
            work = step.work + (0 if i in pauses else work)
    return pauses


def _place(view: View, numbers: dict[Buffer, int]) -> _Place:
    array = view.array
    return _Place(numbers[view.buffer], view.offset, array.shape, array.strides, array.dtype)


def _assemble(
    steps: Sequence[Launch | Callback], numbers: dict[Buffer, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps followed by their arguments; which words are offsets; and into which buffers."""
    words = [0] * (len(steps) * len(StepField))
    pointers, owners = [], []
    for i, step in enumerate(steps):
        if isinstance(step, Launch):
            at = i * len(StepField)
            words[at + StepField.KERNEL] = step.address
            words[at + StepField.ARGUMENTS] = len(words) - at
            words[at + StepField.FIRST_UNIT] = step.units.start
            words[at + StepField.UNITS], words[at + StepField.CHUNKS] = len(step.units), step.chunks
            for argument in step.arguments:
                if isinstance(argument, View):
                    pointers.append(len(words))
                    owners.append(numbers[argument.buffer])
                words.append(argument.offset if isinstance(argument, View) else argument)
    return np.array(words, np.int64), np.array(pointers, np.intp), np.array(owners, np.intp)
