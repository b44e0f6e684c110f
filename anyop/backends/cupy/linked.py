"""A plan with its kernels loaded: launches, replayed as CUDA graphs where they can be."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from ...codegen.linking import LinkedPlan, Sizes
from ...codegen.plan import KernelStep, Place, Plan, Region
from ...framework import Array, DType, Namespace
from ...framework.bridges.cupy import CupyBridge
from ...framework.errors import UnsupportedError
from ...framework.graph import is_pure
from .arena import Arena, Block
from .device import Device

_ALIGNMENT = 16  # bytes, of the widest load
_SHORTEST_GRAPH = 3  # launches


class _Remembering(CupyBridge):
    """At one size, portable bodies ask for the same constants in every call; each goes up once."""

    def __init__(self, device: Device) -> None:
        super().__init__(device.xp.library, device.xp.device)
        self._gpu = device
        self._constants: dict[Hashable, Array] = {}

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Array:
        host = self.storable(values, dtype)
        key = host.dtype, host.shape, host.tobytes()
        if key not in self._constants:
            self._constants[key] = self._gpu.upload(host)
        return self._constants[key]


class _OnDevice(NamedTuple):
    """What has been uploaded for one size."""

    tables: Sequence[Array]
    xp: Namespace


class LinkedCudaPlan(LinkedPlan):
    """Steps that touch an input or an output are launched directly, so that neither is copied."""

    def __init__(self, plan: Plan, device: Device, arena: Arena, blobs: Sequence[Array]) -> None:
        kernels = {i: step for i, step in enumerate(plan.steps) if isinstance(step, KernelStep)}
        words: list[Any] = []
        #: By step: the word that counts its blocks, and which halves of words make up its struct.
        self.structs: dict[int, tuple[int, np.ndarray]] = {}
        for i, step in kernels.items():
            halves = []
            for member in step.arguments.values():  # the low half comes first, on host and GPU
                halves += [2 * len(words), 2 * len(words) + 1][: 1 + (type(member) is Place)]
                words.append(member)
            self.structs[i] = len(words), np.array(halves)
            words.append(step.units)
        super().__init__(plan, words)
        device.load(step.kernel for step in kernels.values())
        self.device, self.blobs, self._arena = device, blobs, arena
        self._uploaded: WeakKeyDictionary[Sizes, _OnDevice] = WeakKeyDictionary()
        self._stretches = []  # of steps, and whether they become a graph
        for is_fixed, same in groupby(range(len(plan.steps)), self._is_fixed):
            first, *others = same
            stretch = range(first, first + 1 + len(others))
            self._stretches.append((stretch, is_fixed and len(stretch) >= _SHORTEST_GRAPH))

    def _is_fixed(self, index: int) -> bool:
        """Whether a step is the same launch in every call of one size."""
        step = self.plan.steps[index]
        if not isinstance(step, KernelStep):
            return False
        places = (each for each in step.arguments.values() if type(each) is Place)
        return all(place.buffer >= self.plan.port_count for place in places)

    def run(self, sizes: Sizes, inputs: Sequence[Array]) -> Sequence[Array]:
        with self._calling(sizes, inputs) as (call, block):
            # A size that comes only once does not pay for a capture.
            is_repeated = sizes in block.graphs
            graphs = block.graphs.setdefault(sizes, {})
            for stretch, is_graph in self._stretches:
                run: Callable[[], None] = partial(call.run, stretch)
                if is_graph and is_repeated and stretch not in graphs:
                    graphs[stretch] = self.device.capture(run)
                graphs.get(stretch, run)()
        call.check_indices()
        return call.outputs

    @contextmanager
    def stepping(self, sizes: Sizes, inputs: Sequence[Array]) -> Iterator[Callable[[range], None]]:
        def run(steps: range) -> None:
            call.run(steps)
            self.device.stream.synchronize()

        with self._calling(sizes, inputs) as (call, _):
            self.device.stream.synchronize()
            yield run

    @contextmanager
    def _calling(self, sizes: Sizes, inputs: Sequence[Array]) -> Iterator[tuple[Call, Block]]:
        if self.device.stream.is_capturing():
            raise UnsupportedError(
                "the cupy backend cannot run inside a stream capture",
                hint="It captures and replays its own CUDA graphs, so call it outside yours.",
            )
        if sizes not in self._uploaded:
            tables = list(map(self.device.upload, sizes.tables))
            self._uploaded[sizes] = _OnDevice(tables, _Remembering(self.device))
        with self._arena.lend(sizes.arena_bytes) as block:
            yield Call(self, sizes, self._uploaded[sizes], inputs, block.memory), block


class Call:
    """Where each buffer is during one call."""

    def __init__(
        self,
        linked: LinkedCudaPlan,
        sizes: Sizes,
        uploaded: _OnDevice,
        inputs: Sequence[Array],
        arena: Array,
    ) -> None:
        self.linked, self.sizes, self._xp = linked, sizes, uploaded.xp
        device, plan = linked.device, linked.plan
        dense = [
            x if x.flags.c_contiguous and device.address(x) % _ALIGNMENT == 0 else x.copy("C")
            for x in inputs
        ]
        shapes = zip(sizes.output_shapes, plan.outputs, strict=True)
        self.outputs = [device.empty(shape, dtype.numpy) for shape, (dtype, _) in shapes]
        self._fault_word = device.zero_word() if plan.checks else arena  # unread without checks
        #: For each buffer, the array that holds it and the offset into that.
        self.places = [(array, 0) for array in (*dense, *self.outputs, self._fault_word)]
        self.places += [(arena, offset) for offset in sizes.scratch_offsets.tolist()]
        self.places += [(array, 0) for array in (*uploaded.tables, *linked.blobs)]
        addresses = [device.address(array) + offset for array, offset in self.places]
        self._words = linked.addressed(sizes, np.array(addresses, np.int64))

    def run(self, steps: range) -> None:
        for index in steps:
            if index in self.linked.portable:
                self.check_indices()
                op = self.sizes.portable[index][0]
                xp = self._xp if is_pure(op) else self.linked.device.xp  # draws never repeat
                self.linked.run_portable(index, self.sizes, xp, self._array_at)
            else:
                self.launch(index)

    def launch(self, index: int) -> None:
        step: Any = self.linked.plan.steps[index]
        blocks, halves = self.linked.structs[index]
        if self._words[blocks]:  # CUDA refuses an empty grid
            struct = self._words.view(np.int32)[halves]
            # As an array of one element, which is how CuPy takes a struct by value.
            by_value = struct.view(f"V{struct.nbytes}")
            self.linked.device.launch(step.kernel, int(self._words[blocks]), by_value)

    def check_indices(self) -> None:
        """Raise if a kernel has met a bad index. To learn that, it waits for the device."""
        if self.linked.plan.checks and (fault := int(self._fault_word)):
            self.linked.raise_fault(self.sizes, fault)

    def _array_at(
        self, region: Region, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> Array:
        owner, start = self.places[region.buffer]
        return self.linked.device.view(owner, start + offset, shape, region.dtype.numpy, strides)
