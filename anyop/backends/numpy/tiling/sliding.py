"""Window tasks: which passes a large pool is cut into, and which kernel runs each."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

from ....codegen.emitter import DeclinedError
from ....codegen.epilogue import Epilogue
from ....codegen.moves import new_in_order
from ....codegen.padding import padded
from ....codegen.tasks import Windows, WindowTask, taps_in
from ....codegen.views import View
from ....framework import Kind
from ....framework.lengths import surely_equal
from ....ops.elementwise import Add
from ....ops.integer import EXACT_DEPTH
from ....ops.support.slicing import with_size
from ....ops.support.vocabulary import layout_order
from ....ops.support.window import Slide
from ..emitter import CpuEmitter
from ..kernels.arithmetic import neutral
from .borders import without_padding
from .running import can_run, tile_running_pool
from .stencils import as_planes, tile_planes
from .windows import tile_channels, total_dtype

_PASS = 8  # what it costs to store an array and read it again, in taps
_MOST_RUNS = 8  # that a long window is made of


def tile_windows(emitter: CpuEmitter, task: WindowTask) -> None:
    _require_arithmetic(task)
    if not task.weights and (planes := as_planes(emitter, task)) and can_run(emitter, planes):
        _planes_first(emitter, planes)
        return
    parts = _in_passes(emitter, task) if _is_worth_cutting(task) else without_padding(task)
    for each in parts or [task]:
        if planes := as_planes(emitter, each):
            tile_planes(emitter, planes)
        else:
            tile_channels(emitter, each)


def _require_arithmetic(task: WindowTask) -> None:
    dtype = task.source.dtype
    if (dtype.is_narrow and not dtype.is_half) or dtype.kind is Kind.COMPLEX:
        raise DeclinedError(f"windows of {dtype} have no kernel")
    if total_dtype(task) is not task.head and taps_in(task.windows.slides) > EXACT_DEPTH:
        raise DeclinedError("so large a window of codes would not be summed exactly")


def _planes_first(emitter: CpuEmitter, task: WindowTask) -> None:
    """A pool over each plane, and then for a volume one across the planes."""
    x, (slides, _, pads, _) = task.source, task.windows
    outer, places = slides[:-2], [slide.places for slide in slides[-2:]]
    if not outer:
        tile_running_pool(emitter, task)
        return
    shape = (*x.shape[:-3], *places, x.shape[-1])
    pooled = new_in_order(shape, task.head, layout_order("NXC", "NCX", x.ndim))
    tile_running_pool(emitter, replace(task, epilogue=Epilogue(pooled)))
    nothing = View.number(neutral(task.reduction, task.head), task.head)
    across = Windows([*outer, *map(_still, places)], nothing, [*pads[:-3], *[(0, 0)] * 3])
    tile_windows(emitter, replace(task, source=pooled, windows=across))


def _still(size: int) -> Slide:
    """The slide of a window along an axis that the pass leaves as it is."""
    return Slide(size, kernel=1, stride=1, dilation=1, before=0, after=0, places=size)


def _is_worth_cutting(task: WindowTask) -> bool:
    """Whether this is a pool that takes less work one axis at a time, or in runs."""
    slides = task.windows.slides
    if task.weights or all(surely_equal(s.places, 1) or s.stride >= s.extent for s in slides):
        return False
    work = sum(
        (slide.kernel + _PASS) * math.prod(later.stride for later in slides[i + 1 :])
        for i, slide in enumerate(slides)
        if slide.kernel > 1
    )
    return work - _PASS < taps_in(slides) or any(_runs(task, slide) for slide in slides)


def _in_passes(emitter: CpuEmitter, task: WindowTask) -> Iterator[WindowTask]:
    slides, fill, pads, _ = task.windows
    x = padded(emitter, task.source, pads, fill, task.source.dtype, any_order=True)
    for axis, slide in enumerate(slides, start=1):  # leave only what some window meets
        first = pads[axis][0] - slide.before
        if slide.kernel == 1:
            x = x.narrow(axis, first, slide.places, slide.stride)
        else:
            x = x.narrow(axis, first, (slide.places - 1) * slide.stride + slide.extent)
    *earlier, last = (axis for axis, slide in enumerate(slides, start=1) if slide.kernel > 1)
    for axis in earlier:
        x = yield from _along(task, x, axis, slides[axis - 1], None)
    yield from _along(task, x, last, slides[last - 1], task.epilogue)


class _Runs(NamedTuple):
    """A window as a `number` of runs of `length` taps, and then the `rest`."""

    number: int
    length: int
    rest: int


def _runs(task: WindowTask, slide: Slide) -> _Runs | None:
    """How a window along one axis is best cut, unless it is best left whole."""

    def work(runs: _Runs) -> int:
        needs_a_pass = task.reduction == "sum" and runs.rest > 1
        return runs.number + (runs.length + runs.rest + _PASS * (1 + needs_a_pass)) * slide.stride

    best = min((_Runs(n, *divmod(slide.kernel, n)) for n in range(2, _MOST_RUNS + 1)), key=work)
    return best if work(best) < slide.kernel and not surely_equal(slide.places, 1) else None


def _along(
    task: WindowTask, x: View, axis: int, slide: Slide, epilogue: Epilogue | None
) -> Generator[WindowTask, None, View]:
    """The passes that reduce `x`, which is padded, along one axis. Returns their result, which is a
    new array unless there is an `epilogue`. Cutting again and again, the work grows as a logarithm.
    """
    if not epilogue:
        shape = with_size(x.shape, axis, slide.places)
        epilogue = Epilogue(new_in_order(shape, task.head, x.memory_order()))

    def everywhere(source: View, kernel: int) -> Generator[WindowTask, None, View]:
        """The reduction of `kernel` taps from each element onwards."""
        if kernel == 1 and source.dtype is task.head:
            return source
        places = source.shape[axis] - (kernel - 1) * slide.dilation
        shorter = slide._replace(kernel=kernel, stride=1, places=places)
        return (yield from _along(task, source, axis, shorter, None))

    if runs := _runs(task, slide):
        count, length, rest = runs
        if rest and task.reduction == "sum":
            first = count * length * slide.dilation
            ends = yield from everywhere(x.narrow(axis, first, x.shape[axis] - first), rest)
            ends = ends.narrow(axis, 0, slide.places, slide.stride)
            epilogue, rest = epilogue.preceded_by(Add(), task.head, ends), 0
        x = yield from everywhere(x, length + rest)  # for an extreme, runs may overlap
        slide = slide._replace(kernel=count, dilation=length * slide.dilation)

    slides = list(map(_still, x.shape[1:-1]))
    slides[axis - 1] = slide._replace(size=x.shape[axis], before=0, after=0)
    windows = Windows(slides, task.windows.fill, [(0, 0)] * x.ndim)
    yield WindowTask(task.reduction, x, windows, epilogue)
    return epilogue.result
