"""What a backend provides to the planner: something that turns tasks into kernel launches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, TypeVar

from ..framework import DType, Op
from .loop_tasks import LoopTask
from .plan import IndexCheck as IndexCheck
from .tasks import ProductTask, RowTask, Task
from .views import View

T = TypeVar("T")


class DeclinedError(Exception):
    """A lowering or a backend does not take this case. The message is the reason, for `inspect`."""


class Launch(NamedTuple):
    """A step that runs a kernel. An argument that is a view stands for its address."""

    kernel: Any  # all that the code depends on, and the name of its `family`
    arguments: Mapping[str, int | View]
    units: int  # of work, which may be done in any order
    work: int = 0  # an estimate for all the units, in the backend's own measure

    @property
    def views(self) -> Sequence[View]:
        return [each for each in self.arguments.values() if type(each) is View]


class Fallback(NamedTuple):
    """A step that runs an op's portable body."""

    op: Op
    sources: tuple[str, ...]
    operands: Sequence[View | None]
    results: Sequence[View]

    @property
    def views(self) -> Sequence[View]:
        return [view for view in (*self.operands, *self.results) if view]


class Emitter:
    """Collects the steps of one plan. `tilers` has a function for each kind of task, which takes
    this emitter and the task, and adds launches or raises DeclinedError."""

    #: Whether kernels read padding from memory, so that producers should leave room for it.
    stores_padding: ClassVar[bool] = False
    #: Whether a window task with few channels fills its vectors with neighbouring places.
    slides_along_width: ClassVar[bool] = False

    def __init__(self, tilers: Mapping[type, Callable[[Any, Any], None]]) -> None:
        self._tilers = tilers
        self._held: list[Task] | None = None
        self.steps: list[Launch | Fallback] = []
        self.checks: list[IndexCheck] = []
        #: 0 when a call starts. A kernel that meets a bad index writes its check's number, from 1.
        self.fault_word = View.port((), DType.int64)
        #: What earlier steps have left for later ones to share, such as tables of offsets.
        self.made: dict[Hashable, Any] = {}

    def add(self, task: Task | LoopTask) -> None:
        if type(task) not in self._tilers:
            raise DeclinedError(f"this backend has no kernel for a {type(task).__name__}")
        if self._held is not None and isinstance(task, ProductTask | RowTask):
            self._held.append(task)
        else:
            self._tilers[type(task)](self, task)

    @contextmanager
    def holding(self) -> Iterator[list[Task]]:
        """Products and rows that are added inside go into this list, to be joined into one task."""
        self._held = []
        try:
            yield self._held
        finally:
            self._held = None

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives. Its steps are added only the first time that `key` is asked for."""
        if key not in self.made:
            self.made[key] = make()
        found: T = self.made[key]
        return found

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """If the code inside is declined, take back all that it added."""
        steps, checks, made = len(self.steps), len(self.checks), len(self.made)
        try:
            yield
        except DeclinedError:
            del self.steps[steps:], self.checks[checks:]
            while len(self.made) > made:
                self.made.popitem()
            raise
