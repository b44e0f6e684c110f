"""What the plans of one model share: the target, packed weights and arenas."""

from __future__ import annotations

import os
from weakref import WeakKeyDictionary

from ...codegen.views import View
from ...framework import Backend, Constant, Executable, Graph, Session
from ...framework.namespace import HOST
from .arena import Arenas
from .lowering import NumpySchedule
from .native.pool import available_threads
from .native.step_loop import MAX_THREADS
from .native.target import cache_share, current_target
from .plan import Plan
from .strips import in_strips


class NumpySession(Session):
    def __init__(self, backend: Backend, threads: int | None) -> None:
        super().__init__(backend, HOST)
        self.target = current_target()
        self.threads = min(threads or available_threads(), MAX_THREADS)
        self.allows_winograd = os.environ.get("ANYOP_WINOGRAD") != "0"
        self.arenas = Arenas()
        self._views: WeakKeyDictionary[Constant, View] = WeakKeyDictionary()

    def view(self, constant: Constant) -> View:
        """The one view of `constant`, on which its packed forms hang."""
        if constant not in self._views:
            self._views[constant] = View.of(constant.value)
        return self._views[constant]

    def schedule(self) -> NumpySchedule:
        return NumpySchedule(self.target, self.threads, self.allows_winograd)

    def prepare(self, graph: Graph) -> Executable:
        return Plan(self, in_strips(graph, cache_share() * self.threads))
