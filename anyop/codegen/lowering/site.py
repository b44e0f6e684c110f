"""What a lowering is given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..emitter import DeclinedError, Emitter
from ..epilogue import Epilogue
from ..routines import RoutineRecorder
from ..tracing import Untraceable
from ..views import View


@dataclass(frozen=True)
class Site:
    """One node's place in a plan."""

    emitter: Emitter
    operands: Sequence[Any]  # a view for each operand that the op declares, or None if omitted
    epilogues: Sequence[Epilogue]  # one for each result
    label: str

    @property
    def epilogue(self) -> Epilogue:
        return self.epilogues[0]

    def plain_result(self) -> View:
        """Where the result goes, for a lowering that can apply no ops on the way."""
        if self.epilogue.chains:
            raise DeclinedError("no elementwise op can be fused with it")
        return self.epilogue.result


@contextmanager
def recording() -> Iterator[RoutineRecorder]:
    """For tracing a routine. A body that cannot be traced makes the lowering decline."""
    try:
        yield RoutineRecorder()
    except Untraceable as reason:
        raise DeclinedError(str(reason)) from None


Lowering: TypeAlias = Callable[[Any, Site], None]
Lowerings: TypeAlias = Mapping[type, Sequence[Lowering]]
