"""What the plans of one model share on one GPU: its weights and its arena."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from ...codegen.linking import LinkedPlan
from ...codegen.plan import Blob, Plan
from ...codegen.session import PlanningSession
from ...framework import Array, Backend, Graph
from ...framework.graph import subgraphs
from .arena import Arena
from .device import Device
from .emitter import CudaEmitter
from .linked import LinkedCudaPlan
from .tiling import TILERS


class CupySession(PlanningSession):
    def __init__(self, backend: Backend, device: Device) -> None:
        super().__init__(backend, device.xp)
        self.device = device
        self.arena = Arena(device)
        self._blobs: WeakKeyDictionary[Blob, Array] = WeakKeyDictionary()

    def can_plan(self, graph: Graph) -> bool:
        """A plan holds each dtype as itself. A graph with one that CuPy lacks runs op by op."""
        bodies = (body for node in graph.nodes for body in subgraphs(node.op).values())
        is_native = all(self.xp.native(value.dtype) is not None for value in graph.values())
        return is_native and all(map(self.can_plan, bodies))

    def emitter(self) -> CudaEmitter:
        return CudaEmitter(TILERS, self.device.multiprocessors)

    def link(self, plan: Plan) -> LinkedPlan:
        for blob in plan.blobs:
            if blob not in self._blobs:
                self._blobs[blob] = self.device.upload(blob.data)
        blobs = [self._blobs[blob] for blob in plan.blobs]
        return LinkedCudaPlan(plan, self.device, self.arena, blobs)
