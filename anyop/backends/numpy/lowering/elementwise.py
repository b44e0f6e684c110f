"""Elementwise loops."""

from __future__ import annotations

from ....codegen.tail import Tail
from ....codegen.views import View
from ..kernels.elementwise import Map
from ..kernels.epilogue import grid
from ..schedule import Arguments, CpuSchedule

_BLOCK = 4096  # elements in a unit of work
_WORK_PER_VECTOR = 8  # memory is slower than arithmetic


def map_elements(schedule: CpuSchedule, head: View, tail: Tail) -> None:
    height, width = head.array.size // head.shape[-1], head.shape[-1]
    units, sizes = grid(height, width, _BLOCK)
    arguments: Arguments = dict(sizes)
    source = schedule.access("source", head, arguments)
    epilogue = schedule.epilogue(tail, head.dtype, arguments)
    work = height * -(-width // schedule.target.lanes) * (_WORK_PER_VECTOR + len(epilogue.formula))
    schedule.launch(Map(source, epilogue), arguments, units, work)
