"""Tasks in which one element depends on another, or the data says where to read or write.

They have no epilogue, and take no narrow type. Arithmetic is a routine, traced from the op.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from .routines import Routine
from .tasks import Index, ProductTask
from .views import View


@dataclass(frozen=True)
class ScanTask:
    """Carries a state along the last axis of `source`.

    Each part of the state is a result of `start`, and both an input and a result of `step`. The
    other inputs of `step` are "element" and its "position", and its other result is "value".
    `result` has the value at every position or, if it lacks the last axis, only the last.
    """

    source: View
    start: Routine
    step: Routine
    result: View


@dataclass(frozen=True)
class SelectTask:
    """The positions of the best elements along the last axis of `source`, in order.

    There are as many as `positions` has room for. Of equals the earlier is better.
    """

    source: View
    positions: View
    wants_smallest: bool
    is_nan_best: bool  # or else it is the worst


@dataclass(frozen=True)
class SuppressTask:
    """For each row of `scores`, the boxes above `min_score` that no better survivor overlaps.

    `boxes` is [item, box, 4] and `scores` [item, class, box]. The first `counts` of each row of
    `survivors` are their positions, best first. From the inputs "box0" to "box3", `routine` gives
    "bound0" to "bound3". With a survivor's bounds as "kept0" to "kept3" and with "max_overlap", it
    also gives "overlaps".
    """

    boxes: View
    scores: View
    routine: Routine
    limit: View  # int64
    max_overlap: View
    min_score: View
    counts: View
    survivors: View


@dataclass(frozen=True)
class ListTask:
    """The `count` elements of a dense `source` that are not zero, as [axis, element], in order."""

    source: View
    count: View
    coordinates: View


@dataclass(frozen=True)
class ScatterTask:
    """Each of `updates` goes to its element of `target`, displaced by each index.

    All views have one shape. Only along the `ordered` axes can two updates meet, and there they
    are made in order. `routine` gives the "value" from the "old" one and the "update".
    """

    target: View
    indices: tuple[Index, ...]
    updates: View
    ordered: range
    routine: Routine
    fault_word: View


@dataclass(frozen=True)
class SampleTask:
    """For each point and channel, a "value" from elements at offsets which `routine` works out.

    `source` and `result` are [*point, channel], and `arrays` are [*point]. The routine's results
    "tap0" and so on are offsets from the source's element, and what lies there comes back as the
    input of the same name. Offsets must not depend on what is read.

    A routine that has the result "samples" is run that often for each point, with the input
    "sample" counting. It then gives "total" from the one before, which is "start" at first, and
    the "value" from the last. Where a result that `checks` names holds, that check is reported.
    """

    source: View
    routine: Routine
    arrays: Mapping[str, View]
    numbers: Mapping[str, int]
    result: View
    checks: Mapping[str, int]
    fault_word: View


@dataclass(frozen=True)
class FourierTask:
    """`source` and `result` are [..., number, part]. The source is cut or padded to `length`.

    The result has the first numbers of the transform, or only their real parts.
    """

    source: View
    length: int
    is_inverse: bool
    is_mirrored: bool  # whether the second half is the conjugate of the first, and is not read
    result: View


class StateUpdate(NamedTuple):
    """A product, and then a routine whose inputs and results are the arrays of those names."""

    product: ProductTask  # [direction, item, depth] times one matrix for each direction
    routine: Routine


@dataclass(frozen=True)
class RecurrenceTask:
    """For each time in turn, all of the `updates` in turn.

    `arrays` are [time, direction, item, column], and a state is one that stands still in time.
    The first `forwards` directions start at time 0, and the others at the end.
    """

    updates: tuple[StateUpdate, ...]
    arrays: Mapping[str, View]
    forwards: int


LoopTask: TypeAlias = (
    ScanTask
    | SelectTask
    | SuppressTask
    | ListTask
    | ScatterTask
    | SampleTask
    | FourierTask
    | RecurrenceTask
)
