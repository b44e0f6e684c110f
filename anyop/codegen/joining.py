"""Concat and Pad. Their operands are usually written in place, which leaves little to do."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ..ops.indexing import Concat, Pad
from .moves import copy, fill_border, inside, zero
from .schedule import Lowering, Schedule
from .tail import Tail
from .views import View


def slots(op: Concat, whole: View, shapes: Sequence[tuple[int, ...]]) -> list[View]:
    """Where each part of a concatenation goes."""
    ends = list(accumulate(shape[op.axis] for shape in shapes))
    lead = (slice(None),) * op.axis
    return [whole[(*lead, slice(a, b))] for a, b in zip([0, *ends], ends, strict=False)]


def _emit_concat(schedule: Schedule, op: Concat, inputs: Sequence[View], tail: Tail) -> None:
    for part, slot in zip(inputs, slots(op, tail.result, [x.shape for x in inputs]), strict=True):
        copy(schedule, part, slot)


def _emit_pad(schedule: Schedule, op: Pad, inputs: Sequence[Any], tail: Tail) -> None:
    x, value = inputs
    amounts = [op.amounts().get(axis, (0, 0)) for axis in range(len(x.shape))]
    crops = [(max(-before, 0), max(-after, 0)) for before, after in amounts]
    pads = [(max(before, 0), max(after, 0)) for before, after in amounts]
    copy(schedule, inside(x, crops), inside(tail.result, pads))
    fill_border(schedule, tail.result, pads, value.reshape(()) if value else zero(x.dtype))


LOWERINGS: dict[type, Lowering] = {
    Concat: Lowering(_emit_concat, lambda op, inputs: True),
    Pad: Lowering(_emit_pad, lambda op, inputs: op.mode == "constant"),
}
