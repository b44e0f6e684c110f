"""The few kinds of work that ops are lowered to. A backend only tiles them and emits kernels.

Every task ends in an epilogue, and its last axis is the one that a kernel's vectors lie along.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..framework import DType, Kind
from ..framework.lengths import surely_equal
from ..ops.reduction import ReduceMax, ReduceMin, ReduceSum
from ..ops.resampling import Resample
from ..ops.support.slicing import with_size
from ..ops.support.window import Slide
from .epilogue import Epilogue
from .views import View

Pads: TypeAlias = Sequence[tuple[int, int]]  # (before, after) for every axis
Reduction: TypeAlias = Literal["sum", "max", "min"]

#: Up to this many floats may be added in sequence. A longer sum drifts, so it is taken in blocks.
LONGEST_PLAIN_SUM = 4096


@dataclass(frozen=True)
class MapTask:
    """Each element of `source`. The views have as few axes as they can."""

    source: View
    epilogue: Epilogue


@dataclass(frozen=True)
class RampTask:
    """The vector start, start + step, and so on, in int64."""

    start: int
    step: int
    epilogue: Epilogue


@dataclass(frozen=True)
class RowTask:
    """The first chain of the epilogue is an op on a whole row of `source`, such as softmax."""

    source: View
    epilogue: Epilogue


@dataclass(frozen=True)
class ReduceTask:
    """Combines the elements along the last axis of `source`, which the result lacks."""

    reduction: Reduction
    source: View
    epilogue: Epilogue


class Index(NamedTuple):
    """Positions along one axis of an array. A negative one counts from the end."""

    positions: View
    length: int  # of the axis
    stride: int
    check: int  # what a kernel writes to the fault word for a position outside the axis


@dataclass(frozen=True)
class GatherTask:
    """Each element of `source`, displaced by each index. All views have the result's shape."""

    source: View
    indices: tuple[Index, ...]
    fault_word: View
    epilogue: Epilogue


class Windows(NamedTuple):
    """How windows slide over an array that is [item, *place, channel]."""

    slides: Sequence[Slide]
    fill: View  # the one element that lies outside the array
    pads: Pads  # enough for these windows, and for any others of the same op
    is_phase: bool = False  # whether they are part of a transposed convolution


@dataclass(frozen=True)
class WindowTask:
    """Combines the elements of each window, for each channel by itself.

    With `weights`, which are [*tap, channel], it is a depthwise convolution.
    """

    reduction: Reduction
    source: View
    windows: Windows
    epilogue: Epilogue
    weights: View | None = None

    @property
    def head(self) -> DType:
        return sum_dtype(self.source) if self.reduction == "sum" else self.source.dtype.carrier


@dataclass(frozen=True)
class ProductTask:
    """Rows of `source` times matrices of `weights`, which is [matrix, *tap, depth, column].

    Without `windows` the source is [..., depth], and each matrix meets an equal stretch of its
    rows. With them a row is a window, and the matrices are a convolution's groups: each has its own
    share of the source's channels and of the result's.

    Integer sums are taken over the source's codes less `zero_point`, which is one element.
    """

    source: View
    weights: View
    epilogue: Epilogue
    windows: Windows | None = None
    zero_point: View | None = None

    @property
    def head(self) -> DType:
        return sum_dtype(self.source)

    @property
    def shape_of_columns(self) -> tuple[int, ...]:
        """How one number for each matrix and column broadcasts with the result."""
        *rows, columns = self.epilogue.shape
        if self.windows:
            return (columns,)
        matrices = self.weights.shape[0]
        lead = next(i for i in range(len(rows)) if surely_equal(math.prod(rows[:i]), matrices))
        return (*rows[:lead], *[1] * (len(rows) - lead), columns)


@dataclass(frozen=True)
class BlockProductTask:
    """Rows of `source` times weights that are quantised in blocks, laid out as BlockMatMul's."""

    source: View
    codes: View
    scales: View
    zero_points: View | None
    bits: int
    block_size: int
    may_round_source: bool  # to int8, with a scale for each block
    epilogue: Epilogue


@dataclass(frozen=True)
class AttentionTask:
    """Three tasks, each of which needs only the same rows of the one before it.

    So a backend may run them a few rows at a time, and never store all the scores.
    """

    scores: ProductTask
    softmax: RowTask
    mix: ProductTask


class Filter(NamedTuple):
    """What resampling does to one axis. `taps_of` has its tables."""

    axis: int
    length: int  # of the result
    taps: int  # one tap is copied; more are weighted


@dataclass(frozen=True)
class ResampleTask:
    """`op` on `source`, which is `filters` in turn."""

    op: Resample
    source: View
    filters: tuple[Filter, ...]
    epilogue: Epilogue

    @property
    def sums(self) -> DType:
        """The dtype of the weights, and of the sums of taps."""
        return DType.float64 if self.source.dtype is DType.float64 else DType.float32

    def passes(self, can_pair: Callable[[View, Filter, Filter], bool]) -> Iterator[ResamplePass]:
        """The filters one or two at a time, with an array between one pass and the next."""
        x, filters = self.source, self.filters
        while filters:
            count = 2 if len(filters) > 1 and can_pair(x, *filters[:2]) else 1
            now, filters, shape = filters[:count], filters[count:], x.shape
            for each in now:
                shape = with_size(shape, each.axis, each.length)
            head = x.dtype.carrier if all(each.taps == 1 for each in now) else self.sums
            epilogue = Epilogue.to_new(shape, head) if filters else self.epilogue
            yield ResamplePass(x, now, head, epilogue)
            x = epilogue.result


class ResamplePass(NamedTuple):
    source: View
    filters: Sequence[Filter]
    head: DType
    epilogue: Epilogue


def taps_of(op: Resample, shape: tuple[int, ...], axis: int, table: str) -> np.ndarray:
    """The "indices" or the "weights" of one axis, as [place, tap], for an input of `shape`."""
    found: np.ndarray = next(getattr(f, table) for f in op.filters(shape) if f.axis == axis)
    return found


def sum_dtype(x: View) -> DType:
    """The dtype in which products and windows of `x` are summed."""
    return x.dtype.carrier if x.dtype.kind in Kind.INEXACT else DType.int32


def reduction_along_rows(reduction: Reduction, source: View, epilogue: Epilogue) -> RowTask:
    """A `ReduceTask` as a row op whose result has one column."""
    op = {"sum": ReduceSum, "max": ReduceMax, "min": ReduceMin}[reduction](axes=(0,))
    column = epilogue.viewed(lambda view: view.unsqueeze(-1))
    return RowTask(source, column.preceded_by(op, source.dtype.carrier))


def taps_in(slides: Sequence[Slide]) -> int:
    return math.prod(slide.kernel for slide in slides)


Task: TypeAlias = (
    MapTask
    | RampTask
    | RowTask
    | ReduceTask
    | GatherTask
    | WindowTask
    | ProductTask
    | BlockProductTask
    | AttentionTask
    | ResampleTask
)
