"""Pools and small filters whose vectors lie along the width, since channels would not fill them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from ....codegen.epilogue import Epilogue
from ....codegen.moves import copy, elementwise, offsets
from ....codegen.padding import padded
from ....codegen.tasks import Windows, WindowTask
from ....codegen.views import NeedsCopyError, View
from ....framework.lengths import ceil_div, fixed, surely_at_most, surely_equal
from ....ops.support.window import Slide
from ..emitter import Arguments, CpuEmitter
from ..kernels.epilogue import grid
from ..kernels.interleaving import MOST_CHANNELS
from ..kernels.stencil import Stencil, Sweep
from .windows import is_deep, lanes_for, total_dtype, windows_of

_ROWS = 4  # in a tile
_GROUP_SIZES = (4, 2, 1)  # taps that share loads: as many large groups as there can be, and so on
_MOST_IN_ONE_GROUP = 5
_BLOCK = 4096  # columns in a unit of work


def as_planes(emitter: CpuEmitter, task: WindowTask) -> WindowTask | None:
    """`task`, perhaps seen another way, if its vectors are better off along the width."""
    x, result = task.source, task.epilogue.result
    has_few_channels = surely_at_most(x.shape[-1], MOST_CHANNELS)
    if flat := _with_channels_in_the_width(emitter, task):
        task = flat
    elif not (has_few_channels or (is_planar(x) and is_planar(result))):
        return None
    return task if task.windows.slides[-1].places >= emitter.target.lanes else None


def is_planar(x: View) -> bool:
    """Whether neighbouring places of an [item, *place, channel] array are adjacent."""
    return surely_equal(x.strides[-2], 1)


def _with_channels_in_the_width(emitter: CpuEmitter, task: WindowTask) -> WindowTask | None:
    """A pool treats channels alike, so to it interleaved ones are a wider row with dilated taps."""
    (*slides, last), (*pads, (before, after), _) = task.windows.slides, task.windows.pads
    n, full = fixed(task.source.shape[-1]), lanes_for(emitter, task)
    if task.weights or last.stride > 1 or n is None or not 1 < n < full:
        return None

    def widened(view: View) -> View:
        return view.reshape((*view.shape[:-2], view.shape[-2] * n, 1))

    try:
        source, epilogue = widened(task.source), task.epilogue.viewed(widened)
    except NeedsCopyError:
        return None
    size, kernel, _, *scaled = last
    wide = Slide(size * n, kernel, 1, *(each * n for each in scaled))
    windows = Windows([*slides, wide], task.windows.fill, [*pads, (before * n, after * n), (0, 0)])
    return replace(task, source=source, windows=windows, epilogue=epilogue)


def tile_planes(emitter: CpuEmitter, task: WindowTask) -> None:
    """Launch the kernel for a task that `as_planes` has arranged."""
    epilogue = task.epilogue.viewed(lambda view: view.move_axis(-1, 1))
    if is_planar(task.epilogue.result) or surely_equal(epilogue.shape[1], 1):
        _launch(emitter, task, epilogue)
    else:
        planes = Epilogue.to_new(epilogue.shape, task.head)
        _launch(emitter, task, planes)
        elementwise(emitter, planes.result, epilogue)


def _padded_planes(emitter: CpuEmitter, x: View, windows: Windows) -> View:
    """`x` with the pads round it, and with adjacent places."""
    channels, (items, *pads, _) = x.shape[-1], windows.pads
    x = x.narrow(-1, 0, x.distinct.shape[-1])  # several filters may read the same planes
    if is_planar(x) and surely_equal(x.shape[-1], 1):  # its producer may have left room
        whole = padded(emitter, x, windows.pads, windows.fill, x.dtype)
    else:
        whole = padded(emitter, x.move_axis(-1, 1), [items, (0, 0), *pads], windows.fill, x.dtype)
        whole = whole.move_axis(1, -1)
    return whole.broadcast_to((*whole.shape[:-1], channels))


def _launch(emitter: CpuEmitter, task: WindowTask, epilogue: Epilogue) -> None:
    """`epilogue` is [item, channel, *place]."""
    slides, total, target = task.windows.slides, total_dtype(task), emitter.target
    source = windows_of(_padded_planes(emitter, task.source, task.windows), task.windows)
    source = source.move_axis(-1, 1)  # [item, channel, *place, *tap]
    down = len(slides)  # the axis of a plane's rows; with one spatial axis, the channels'
    height, width = source.shape[down : down + 2]
    if len(slides) == 1:
        source, down, height = source.unsqueeze(2), 2, 1
    rows, lanes = _ROWS if height >= _ROWS else 1, lanes_for(emitter, task)
    lanes = lanes if width >= lanes else target.lanes

    planes, bands = math.prod(source.shape[:down]), ceil_div(height, rows)
    units, sizes = grid(planes * bands, width, _BLOCK)
    arguments: Arguments = {**sizes, "plane.height": height, "bands": bands}
    arguments["source.down"] = source.strides[down]
    taps = source.strided(source.shape[down + 2 :], source.strides[down + 2 :])
    weights, weight_rows = task.weights, None
    if weights:
        if weights.dtype is not total:
            weights = copy(emitter, weights, View.new(weights.shape, total))
        strides = (0, weights.strides[-1], *[0] * (down - 2))
        by_plane = weights.strided(source.shape[:down], strides)
        weight_rows = emitter.row_starts("weights", by_plane, down, arguments)
    sharing = _sharing(task, rows, lanes)
    sweeps = tuple(_sweeps(emitter, sharing, taps, weights and weights.at(-1, 0), arguments))
    kernel = Stencil(
        task.reduction,
        total,
        lanes,
        rows,
        vectors=min(target.registers // 2 // rows, 8),
        stride=slides[-1].stride,
        sweeps=sweeps,
        is_deep=is_deep(task),
        source=emitter.row_starts("source", source, down, arguments),
        weights=weight_rows,
        head=task.head,
        epilogue=emitter.epilogue_code(epilogue, task.head, arguments),
    )
    vectors = planes * height * ceil_div(width, lanes)
    emitter.launch(kernel, arguments, units, vectors * (taps.size + len(kernel.epilogue.formula)))


class _Sharing(NamedTuple):
    """Along the window's `axis`, taps that are `gap` apart can share loads."""

    direction: Literal["down", "across"]
    axis: int
    gap: int
    group_sizes: tuple[int, ...]


def _sharing(task: WindowTask, rows: int, lanes: int) -> _Sharing:
    *others, across = task.windows.slides
    if rows > 1 and (down := others[-1]).stride == down.dilation and down.kernel > 1:
        sizes = (int(down.kernel),) if down.kernel <= _MOST_IN_ONE_GROUP else _GROUP_SIZES
        return _Sharing("down", len(others) - 1, 1, sizes)
    gap, remainder = divmod(lanes * across.stride, across.dilation)
    is_long = not remainder and across.kernel >= 2 * gap
    return _Sharing("across", len(others), *((gap, _GROUP_SIZES) if is_long else (1, (1,))))


def _sweeps(
    emitter: CpuEmitter, sharing: _Sharing, taps: View, weights: View | None, arguments: Arguments
) -> Iterator[Sweep]:
    """Sweeps that take each tap once. `taps` and `weights` are those of one window."""
    direction, axis, gap, group_sizes = sharing
    if weights:
        arguments["weights.step"] = weights.strides[axis] * gap
    first, left = 0, taps.shape[axis]
    for size in group_sizes:
        # A run of `size * gap` taps makes `gap` groups.
        name, apart = f"sweep{size}", gap if size > 1 else 1
        runs, left = divmod(left, size * apart)
        if surely_equal(runs, 0):
            continue
        shape = (*taps.shape[:axis], runs, apart, *taps.shape[axis + 1 :])
        arguments[f"{name}.groups"] = math.prod(shape)
        for table, view in ("offsets", taps), ("weights", weights):
            if view:
                step = view.strides[axis]
                strides = (*view.strides[:axis], size * apart * step, *view.strides[axis:])
                arguments[f"{name}.{table}"] = offsets(emitter, shape, strides, start=first * step)
        first += runs * size * apart
        yield Sweep(name, size, direction)
