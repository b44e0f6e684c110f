"""A plan with its machine code: one table of words that the native step loop reads."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...codegen.linking import LinkedPlan, Ring, Sizes
from ...codegen.plan import KernelStep, Plan, Region
from ...framework.memory import address_of, allocate
from .arena import Arenas
from .native.loader import compile_kernel, compile_missing
from .native.pool import run_steps
from .native.step_loop import Header, StepField
from .native.target import Target
from .repeating import in_one_table

if TYPE_CHECKING:
    from ...framework import Array
    from .spares import Spares

_LEAST_ALIGNED = 1 << 14  # elements; a smaller output is not worth the time that aligning takes
_MOST_WORDS = 1 << 14  # in a table of many turns, so that it stays in cache


class LinkedCpuPlan(LinkedPlan):
    def __init__(
        self, plan: Plan, target: Target, threads: int, arenas: Arenas, spares: Spares | None
    ) -> None:
        super().__init__(plan, _words_of(plan, target, threads))
        self._threads, self._arenas, self._spares = threads, arenas, spares
        self._dtypes = [dtype.numpy for dtype, _ in plan.outputs]
        self._stretches = list(self.stretches(range(len(plan.steps))))
        first_table = plan.port_count + len(plan.scratch)
        self._ports = slice(plan.port_count)
        self._scratch = slice(plan.port_count, first_table)
        self._tables = slice(first_table, first_table + len(plan.tables))
        blobs = [address_of(blob.data) for blob in plan.blobs]
        self._addresses = np.array([0] * self._tables.stop + blobs, np.int64)

    def run(self, sizes: Sizes, inputs: Sequence[Array]) -> Sequence[Array]:
        block = self._arenas.take(sizes.arena_bytes)
        try:
            call = _Call(self, sizes, inputs, block.address)
            call.run(self._stretches)
        finally:
            self._arenas.give_back(block)
        return call.outputs

    @contextmanager
    def stepping(self, sizes: Sizes, inputs: Sequence[Array]) -> Iterator[Callable[[range], None]]:
        block = self._arenas.take(sizes.arena_bytes)
        try:
            call = _Call(self, sizes, inputs, block.address)
            yield lambda steps: call.run(list(self.stretches(steps)))
        finally:
            self._arenas.give_back(block)

    def repeat(self, sizes: Sizes, turns: int, ports: Sequence[Ring]) -> None:
        block, fault_word = self._arenas.take(sizes.arena_bytes), ctypes.c_int64()
        try:
            starts = [*(address_of(items) for items, _ in ports), ctypes.addressof(fault_word)]
            of_first_items = self.addresses(sizes, starts, block.address)
            at_once, step_count = _MOST_WORDS // len(sizes.words) + 1, len(self.plan.steps)
            for begin in range(0, turns, at_once):
                turn = np.arange(begin, min(begin + at_once, turns))
                addresses = np.tile(of_first_items, (len(turn), 1))
                for port, (items, first) in enumerate(ports):
                    addresses[:, port] += (first + turn) % len(items) * items[0, ...].nbytes
                words = in_one_table(self.addressed_by_turn(sizes, addresses), step_count)
                run_steps(words, range(len(turn) * step_count), self._threads)
                if fault_word.value:
                    self.raise_fault(sizes, fault_word.value)
        finally:
            self._arenas.give_back(block)

    def output(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        spare = self._spares.new(shape, dtype) if self._spares else None
        return new_output(shape, dtype) if spare is None else spare

    def addresses(self, sizes: Sizes, ports: Sequence[int], arena: int) -> np.ndarray:
        """The address of each buffer in one call."""
        addresses = self._addresses.copy()
        addresses[self._ports] = ports
        addresses[self._scratch] = sizes.scratch_offsets + arena
        if sizes.tables:
            addresses[self._tables] = list(map(address_of, sizes.tables))
        return addresses


class _Call:
    """The memory of one call, and its own copy of the words with every address filled in."""

    def __init__(
        self, linked: LinkedCpuPlan, sizes: Sizes, inputs: Sequence[Array], arena: int
    ) -> None:
        self._linked, self._sizes = linked, sizes
        self._inputs = [
            x if (f := x.flags).c_contiguous and f.aligned else x.copy() for x in inputs
        ]
        self.outputs = list(map(linked.output, sizes.output_shapes, linked._dtypes))
        self._fault_word = ctypes.c_int64()
        ports = [*map(address_of, self._inputs), *map(address_of, self.outputs)]
        ports.append(ctypes.addressof(self._fault_word))
        self._addresses = linked.addresses(sizes, ports, arena)
        self._words = linked.addressed(sizes, self._addresses)

    def run(self, stretches: Sequence[range]) -> None:
        linked = self._linked
        for steps in stretches:
            if steps.start in linked.portable:
                from .namespace import NUMPY  # which a plan of kernels alone never imports

                array_at = partial(_array_at, self._addresses)
                linked.run_portable(steps.start, self._sizes, NUMPY, array_at)
                continue
            run_steps(self._words, steps, linked._threads)
            if self._fault_word.value:
                linked.raise_fault(self._sizes, self._fault_word.value)


def new_output(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    output = np.empty(shape, dtype)
    return output if output.size < _LEAST_ALIGNED else allocate(shape, dtype)


def _array_at(
    addresses: np.ndarray,
    region: Region,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> np.ndarray:
    dtype = region.dtype.numpy
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {
        "version": 3,
        "data": (int(addresses[region.buffer]) + offset, False),
        "shape": shape,
        "strides": strides,
        "typestr": f"|V{dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


def _words_of(plan: Plan, target: Target, threads: int) -> list[Any]:
    """The header, then the fields of each step, then each kernel's arguments."""
    kernels = (step.kernel for step in plan.steps if isinstance(step, KernelStep))
    compile_missing(kernels, target, threads)
    words: list[Any] = [0] * (len(Header) + len(plan.steps) * len(StepField))
    for i, step in enumerate(plan.steps):
        if isinstance(step, KernelStep):
            kernel, at = compile_kernel(step.kernel, target), len(Header) + i * len(StepField)
            words[at + StepField.KERNEL] = kernel.address
            words[at + StepField.ARGUMENTS] = len(words) - at
            words[at + StepField.UNITS], words[at + StepField.WORK] = step.units, step.work
            words += [step.arguments[name] for name in kernel.code.arguments]
    return words
