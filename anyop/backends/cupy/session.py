"""What the plans of one model share on one GPU: its weights and its arena."""

from __future__ import annotations

from collections.abc import Hashable
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from ...codegen.views import View
from ...framework import Array, Backend, Constant, DType, Executable, Graph, Namespace, Session
from ...framework.graph import is_pure
from ...ops.structure import Fused
from .arena import Arena
from .device import Device
from .plan import Plan
from .schedule import CupySchedule


class _Remembering(Namespace):
    """A plan's portable bodies ask for the same constants in every call; each is uploaded once."""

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


class CupySession(Session):
    def __init__(self, backend: Backend, device: Device) -> None:
        super().__init__(backend, device.xp)
        self.device = device
        self.arena = Arena(device)
        self._views: WeakKeyDictionary[Constant, View] = WeakKeyDictionary()

    def view(self, constant: Constant) -> View:
        """The one view of `constant`, on which its packed and uploaded forms hang."""
        if constant not in self._views:
            self._views[constant] = View.of(np.asarray(constant.value, order="C"))
        return self._views[constant]

    def schedule(self, graph: Graph) -> CupySchedule:
        repeats = all(is_pure(node.op) for node in graph.nodes)  # random draws never do
        xp = _Remembering(self.device) if repeats else self.xp
        return CupySchedule(xp, self.device.multiprocessors)

    def prepare(self, graph: Graph) -> Executable:
        return Plan(self, graph) if self.can_plan(graph) else Executable(self, graph)

    def can_plan(self, graph: Graph) -> bool:
        """A plan holds each dtype as itself. A graph with one that CuPy lacks runs op by op."""
        bodies = (node.op.body for node in graph.nodes if isinstance(node.op, Fused))
        is_native = all(self.xp.native(value.dtype) is not None for value in graph.values())
        return is_native and all(map(self.can_plan, bodies))
