"""A static graph, ready to run: kernel launches, replayed as CUDA graphs where they can be."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...codegen.layout import Layout, Lifetime, uses
from ...codegen.planner import Planner
from ...codegen.schedule import Callback
from ...codegen.views import Buffer, View
from ...framework import Array, Executable, Graph, Step
from ...framework.errors import UnsupportedError
from .arena import Block
from .device import Device
from .launch import Launch

if TYPE_CHECKING:
    from .session import CupySession

_ALIGNMENT = 16  # bytes, of the widest load
_SHORTEST_GRAPH = 3  # launches


class _Memory(NamedTuple):
    """Where each buffer is during one call."""

    device: Device
    block: Block
    offsets: Mapping[Buffer, int]  # into the block
    constants: Mapping[Buffer, tuple[Array, int]]
    ports: Mapping[Buffer, Array]  # the inputs and the outputs

    def place(self, buffer: Buffer) -> tuple[Array, int]:
        """The array that holds `buffer`, and the offset into it."""
        if buffer.is_external:
            return self.ports[buffer], 0
        return self.constants.get(buffer) or (self.block.memory, self.offsets[buffer])

    def address(self, buffer: Buffer) -> int:
        owner, offset = self.place(buffer)
        return self.device.address(owner) + offset

    def array(self, view: View) -> Array:
        owner, offset = self.place(view.buffer)
        return self.device.view(owner, offset + view.offset, view.array)


class Plan(Executable):
    """Steps that touch an input or an output are launched directly, so that neither is copied."""

    def __init__(self, session: CupySession, graph: Graph) -> None:
        super().__init__(session, graph)
        planner = Planner(session.schedule(graph), graph, session.view)
        self._device, self._arena = session.device, session.arena
        self._steps: Sequence[Launch | Callback] = planner.schedule.steps
        self._spans, self._inputs, self._outputs = planner.spans, planner.inputs, planner.outputs
        self._device.load(step.kernel for step in self._steps if isinstance(step, Launch))

        used = uses(self._steps)
        inside = [buffer for buffer in used if not (buffer.is_constant or buffer.is_external)]
        layout = Layout([Lifetime(b.array.nbytes, *used[b]) for b in inside])
        self._size, self._offsets = (
            layout.size,
            dict(zip(inside, layout.offsets.tolist(), strict=True)),
        )
        self._constants = {b: _uploaded(self._device, b) for b in used if b.is_constant}

        self._stretches = []  # of steps, and whether they become a graph
        for is_fixed, same in groupby(range(len(self._steps)), lambda i: _is_fixed(self._steps[i])):
            first, *others = same
            stretch = range(first, first + 1 + len(others))
            self._stretches.append((stretch, is_fixed and len(stretch) >= _SHORTEST_GRAPH))

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        with self._placed(inputs) as (memory, outputs):
            # A size that comes only once does not pay for a capture.
            is_repeated = self in memory.block.graphs
            graphs = memory.block.graphs.setdefault(self, {})
            for stretch, is_graph in self._stretches:
                run: Callable[[], None] = partial(self._run, stretch, memory)
                if is_graph and is_repeated and stretch not in graphs:
                    graphs[stretch] = self._device.capture(run)
                graphs.get(stretch, run)()
        return outputs

    def steps(self) -> list[Step]:
        return [Step(node, self._kernel(span)) for node, span in self._spans.items()]

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        timed = []
        with self._placed(inputs) as (memory, _):
            self._device.stream.synchronize()
            for node, span in self._spans.items():
                began = time.perf_counter()
                self._run(span, memory)
                self._device.stream.synchronize()
                timed.append(Step(node, self._kernel(span), time.perf_counter() - began))
        return timed

    def _kernel(self, span: range) -> str:
        """What does a node's work, leaving aside the copies that come with it."""
        names = [getattr(self._steps[i], "template", "portable") for i in span]
        return min(names, key=lambda name: (name != "portable", name == "map"), default="view")

    def _run(self, span: range, memory: _Memory) -> None:
        for step in (self._steps[i] for i in span):
            if isinstance(step, Launch):
                self._device.launch(step, memory.address)
                continue
            results = step.function([view and memory.array(view) for view in step.inputs])
            for view, result in zip(step.results, results, strict=True):
                memory.array(view)[...] = result

    @contextmanager
    def _placed(self, inputs: Sequence[Array]) -> Iterator[tuple[_Memory, list[Array]]]:
        device = self._device
        if device.stream.is_capturing():
            raise UnsupportedError(
                "the cupy backend cannot run inside a stream capture",
                hint="It captures and replays its own CUDA graphs, so call it outside yours.",
            )
        dense = [
            x if x.flags.c_contiguous and device.address(x) % _ALIGNMENT == 0 else x.copy("C")
            for x in inputs
        ]
        outputs = [device.empty(view.shape, view.array.dtype) for view in self._outputs]
        buffers = (view.buffer for view in (*self._inputs, *self._outputs))
        ports = dict(zip(buffers, (*dense, *outputs), strict=True))
        with self._arena.lend(self._size) as block:
            yield _Memory(device, block, self._offsets, self._constants, ports), outputs


def _is_fixed(step: Launch | Callback) -> bool:
    """Whether a step is the same launch in every call."""
    return isinstance(step, Launch) and not any(v.buffer.is_external for v in step.arguments)


def _uploaded(device: Device, buffer: Buffer) -> tuple[Array, int]:
    """A constant's bytes as they lie, so that all views of it hold. They are copied only once."""
    if device not in buffer.derived:
        low, high = byte_bounds(buffer.array)
        host = np.asarray((ctypes.c_uint8 * (high - low)).from_address(low))
        buffer.derived[device] = device.upload(host), buffer.address - low
    place: tuple[Array, int] = buffer.derived[device]
    return place
