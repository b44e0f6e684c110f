"""Window tasks: which passes a large pool is cut into, and which kernel runs each."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from ....codegen.emitter import DeclinedError
from ....codegen.epilogue import Epilogue
from ....codegen.moves import new_in_order
from ....codegen.padding import padded, pads_for
from ....codegen.tasks import Windows, WindowTask, taps_in
from ....codegen.views import View
from ....framework import DType, Kind
from ....framework.lengths import surely_equal
from ....ops.elementwise import Add
from ....ops.integer import EXACT_DEPTH
from ....ops.support.window import Slide
from ..emitter import CpuEmitter
from .stencils import as_planes, tile_planes
from .windows import tile_channels

_PASS = 8  # what it costs to store an array and read it again, in taps
_LONGEST_RUN = 32  # taps along an axis, beyond which more passes do less work


def tile_windows(emitter: CpuEmitter, task: WindowTask) -> None:
    _require_arithmetic(task)
    # A sum of codes is exact only while it is taken at once.
    is_separable = task.weights is None and task.source.dtype.carrier is task.head
    for one_axis in _by_axis(task) if is_separable else [task]:
        for each in _in_runs(emitter, one_axis) if is_separable else [one_axis]:
            if planes := as_planes(emitter, each):
                tile_planes(emitter, planes)
            else:
                tile_channels(emitter, each)


def _require_arithmetic(task: WindowTask) -> None:
    """Sums of codes are taken in float32, which is exact for a small window."""
    dtype = task.source.dtype
    if dtype.is_narrow or dtype.kind is Kind.COMPLEX:
        raise DeclinedError(f"windows of {dtype} have no kernel")
    is_of_codes = task.reduction == "sum" and task.head is DType.int32
    if is_of_codes and taps_in(task.windows.slides) > EXACT_DEPTH:
        raise DeclinedError("so large a window of codes would not be summed exactly")


def _by_axis(task: WindowTask) -> Iterator[WindowTask]:
    """A pool one axis at a time, where that is less work. Its padding changes no result."""
    slides = task.windows.slides
    axes = [i for i, slide in enumerate(slides) if slide.kernel > 1]
    apart = sum(
        (slides[i].kernel + _PASS) * math.prod(later.stride for later in slides[i + 1 :])
        for i in axes
    )
    is_long = any(slide.kernel > _LONGEST_RUN for slide in slides)
    overlaps = any(not surely_equal(s.places, 1) and s.stride < s.extent for s in slides)
    if len(axes) < 2 or not overlaps or (apart - _PASS >= taps_in(slides) and not is_long):
        yield task
        return
    x = task.source
    for first, last in zip(
        [0, *(i + 1 for i in axes)], [*axes[:-1], len(slides) - 1], strict=False
    ):
        now = {i: slides[i] for i in range(first, last + 1)}
        part = _pass(task, x, now, task.epilogue if last == len(slides) - 1 else None)
        yield part
        x = part.epilogue.result


def _in_runs(emitter: CpuEmitter, task: WindowTask) -> Iterator[WindowTask]:
    """A long window along one axis, as a few taps on the results of a shorter one."""
    slides, pads = task.windows.slides, task.windows.pads
    axis = max(range(len(slides)), key=lambda i: slides[i].kernel)
    slide = slides[axis]
    is_alone = taps_in(slides) == slide.kernel
    is_worth_it = slide.kernel > _LONGEST_RUN * slide.stride and not surely_equal(slide.places, 1)
    if not (is_alone and is_worth_it):
        yield task
        return
    along = [pair if i == axis + 1 else (0, 0) for i, pair in enumerate(pads)]
    x = padded(emitter, task.source, along, task.windows.fill, task.source.dtype, any_order=True)
    x = x.narrow(axis + 1, pads[axis + 1][0] - slide.before, _reached(slide))
    others = dict(enumerate(slides))

    def windows_over(source: View, kernel: int) -> WindowTask:
        size, extent = source.shape[axis + 1], (kernel - 1) * slide.dilation + 1
        dense = Slide(size, kernel, 1, slide.dilation, 0, 0, size - extent + 1)
        return _pass(task, source, others | {axis: dense}, None)

    # The window is `taps` runs of `length`, and then the `rest`.
    taps = min(range(8, 3, -1), key=lambda n: min(slide.kernel % n, 2))
    (length, rest), epilogue = divmod(slide.kernel, taps), task.epilogue
    if task.reduction != "sum":  # runs may overlap, so each can take in as many more as the rest
        runs = windows_over(x, length + rest)
    else:
        runs = windows_over(x, length)
        if rest:
            start = taps * length * slide.dilation
            tail = windows_over(x.narrow(axis + 1, start, x.shape[axis + 1] - start), rest)
            yield tail
            sums = tail.epilogue.result.narrow(axis + 1, 0, slide.places, slide.stride)
            epilogue = epilogue.preceded_by(Add(), task.head, sums)
    yield from _in_runs(emitter, runs)
    size = runs.epilogue.shape[axis + 1]
    sparse = Slide(size, taps, slide.stride, length * slide.dilation, 0, 0, slide.places)
    yield _pass(task, runs.epilogue.result, {axis: sparse}, epilogue)


def _reached(slide: Slide) -> int:
    """How many elements there are from the start of the first window to the end of the last."""
    return (slide.places - 1) * slide.stride + slide.extent


def _pass(
    task: WindowTask, x: View, moving: dict[int, Slide], epilogue: Epilogue | None
) -> WindowTask:
    """The task's reduction over `x` along only some spatial axes, by default into a new array."""
    slides = [moving.get(i) or Slide(n, 1, 1, 1, 0, 0, n) for i, n in enumerate(x.shape[1:-1])]
    if not epilogue:
        shape = (x.shape[0], *(slide.places for slide in slides), x.shape[-1])
        epilogue = Epilogue(new_in_order(shape, task.head, x.memory_order()))
    windows = Windows(slides, task.windows.fill, pads_for([[slide] for slide in slides]))
    return replace(task, source=x, windows=windows, epilogue=epilogue)
