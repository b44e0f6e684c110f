"""Joins a plan to code and memory. A backend says how its steps are laid out as words, and run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from ..framework.errors import InputError
from ..framework.limits import Limit
from .plan import Place, Plan, PortableStep
from .sizing import sizing_function

# A restored model that has only kernels imports no op, nor anything that ops are made of.
if TYPE_CHECKING:
    from ..framework import Array, Namespace
    from ..framework.lengths import Expression
    from .given import Given
    from .portable import ArrayAt


@dataclass(eq=False)
class Sizes:
    """The values of a plan's expressions at one size."""

    given: Given
    words: np.ndarray  # with an offset wherever an address is wanted
    scratch_offsets: np.ndarray
    arena_bytes: int
    output_shapes: Sequence[tuple[int, ...]]
    tables: Sequence[Any]
    portable: dict[int, Any]  # by step: its op, and the geometry of each operand and result
    checked_lengths: Sequence[int]


class Ring(NamedTuple):
    """Where a port is in each turn of a loop: at the next of `items`, round and round."""

    items: Array  # dense
    first: int = 0


class LinkedPlan(ABC):
    """`words` are all the arguments of all the steps, in the order that the backend wants."""

    def __init__(self, plan: Plan, words: Sequence[Expression | Place]) -> None:
        self.plan = plan
        places = {i: word for i, word in enumerate(words) if type(word) is Place}
        self._pointers = np.array(list(places), np.intp)
        self._owners = np.array([place.buffer for place in places.values()], np.intp)

        numbers = [word.offset if type(word) is Place else word for word in words]
        numbers += [each.offset for each in plan.scratch]
        varying = {i: number for i, number in enumerate(numbers) if type(number) is not int}
        distinct = {number: i for i, number in enumerate(dict.fromkeys(varying.values()))}
        self._word_count = len(words)
        self._fixed = np.array([0 if i in varying else n for i, n in enumerate(numbers)], np.int64)
        self._varying = np.array(list(varying), np.intp)
        self._which = np.array([distinct[number] for number in varying.values()], np.intp)

        self.portable = {i: s for i, s in enumerate(plan.steps) if isinstance(s, PortableStep)}
        wanted = (
            tuple(distinct),
            (plan.arena_bytes, plan.largest_output_bytes),
            tuple(shape for _, shape in plan.outputs),
            plan.tables,
            tuple(
                (step.op, tuple(each and each.geometry for each in (*step.operands, *step.results)))
                for step in self.portable.values()
            ),
            tuple(check.length for check in plan.checks),
        )
        self._evaluate = sizing_function(plan, wanted)

    def sized(self, given: Given) -> Sizes | None:
        """The plan's numbers for a call, unless they fail a guard."""
        if (values := self._evaluate(given)) is None:
            return None
        distinct, needs, output_shapes, tables, portable, checked_lengths = values
        Limit.arena_bytes.require(max(needs), "the arrays between a model's nodes")
        numbers = self._fixed.copy()
        numbers[self._varying] = np.array(distinct, np.int64)[self._which]
        return Sizes(
            given,
            numbers[: self._word_count],
            numbers[self._word_count :],
            needs[0],
            output_shapes,
            tables,
            dict(zip(self.portable, portable, strict=True)),
            checked_lengths,
        )

    @abstractmethod
    def run(self, sizes: Sizes, inputs: Sequence[Array]) -> Sequence[Array]:
        """The outputs."""

    @abstractmethod
    def stepping(
        self, sizes: Sizes, inputs: Sequence[Array]
    ) -> AbstractContextManager[Callable[[range], None]]:
        """For profiles: a function that runs some steps of one call, and waits for them."""

    def repeat(self, sizes: Sizes, turns: int, ports: Sequence[Ring]) -> None:
        """Run a plan that has only kernels many times. `ports` are the inputs, then the outputs."""
        raise NotImplementedError

    # For subclasses

    def addressed(self, sizes: Sizes, addresses: np.ndarray) -> np.ndarray:
        """The words of one call, given the address of each buffer."""
        words = sizes.words.copy()
        words[self._pointers] += addresses[self._owners]
        return words

    def addressed_by_turn(self, sizes: Sizes, addresses: np.ndarray) -> np.ndarray:
        """`addressed`, for each row of `addresses`."""
        words = np.tile(sizes.words, (len(addresses), 1))
        words[:, self._pointers] += addresses[:, self._owners]
        return words

    def stretches(self, steps: range) -> Iterator[range]:
        """Each portable step by itself, and the kernels between them together."""
        start = steps.start
        for i in (i for i in self.portable if i in steps):
            yield from filter(None, (range(start, i), range(i, i + 1)))
            start = i + 1
        if start < steps.stop:
            yield range(start, steps.stop)

    def run_portable(self, index: int, sizes: Sizes, xp: Namespace, array_at: ArrayAt) -> None:
        from .portable import run_step

        op, geometries = sizes.portable[index]
        run_step(self.portable[index], op, geometries, xp, array_at)

    def raise_fault(self, sizes: Sizes, fault_word: int) -> None:
        from ..ops.addressing import index_outside

        check = self.plan.checks[fault_word - 1]
        if check.fact:
            raise InputError(check.fact).at(check.where)
        raise index_outside(check.axis, sizes.checked_lengths[fault_word - 1]).at(check.where)


class MachineCode(Protocol):
    """The kernels that the plans of a saved model name. Using them needs no backend or session."""

    def install(self) -> bool:
        """Make them known, if they and the packed weights suit this CPU and its settings."""

    def linker(self, threads: int | None) -> Callable[[Plan], LinkedPlan] | None:
        """What links the saved plans, unless they do not suit so many threads."""
