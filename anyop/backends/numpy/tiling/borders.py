"""Depthwise kernels so dilated that many of their taps lie in the padding, and can be skipped."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product
from operator import methodcaller
from typing import NamedTuple

from ....codegen.tasks import Windows, WindowTask
from ....framework.lengths import fixed
from ....ops.support.window import Slide

_LEAST_DILATION = 8  # so that a stretch is usually a tile long
_MOST_STRETCHES = 32


class _Stretch(NamedTuple):
    """Along one axis, places whose windows meet the data with the same taps."""

    first_place: int
    first_tap: int
    slide: Slide


def without_padding(task: WindowTask) -> list[WindowTask] | None:
    """Tasks for the parts of the result, none of which has padding. None if that is no quicker."""
    slides, fill = task.windows.slides, task.windows.fill.values
    is_neutral = task.weights is not None and fill is not None and not fill.any()
    is_dilated = all(s.stride == 1 and s.dilation >= _LEAST_DILATION for s in slides)
    if not (is_neutral and is_dilated):
        return None
    if any(fixed(s.size) is None for s in slides):  # each few sizes would take a plan of their own
        return None
    if math.prod(2 * s.kernel - 1 for s in slides) > _MOST_STRETCHES:
        return None
    if not any(8 * s.before > s.size for s in slides):
        return None
    by_axis = [list(_stretches(slide)) for slide in slides]
    if not all(each.slide.kernel for stretches in by_axis for each in stretches):
        return None  # a window meets no data
    return [_part(task, stretches) for stretches in product(*by_axis)]


def _stretches(slide: Slide) -> Iterator[_Stretch]:
    # Each tap meets the data from one place up to another.
    starts = [-slide.position(0, tap) for tap in range(slide.kernel)]
    edges = [edge for start in starts for edge in (start, start + slide.size)]
    cuts = sorted(edge for edge in edges if 0 < edge < slide.places)
    for first, stop in pairwise([0, *cuts, slide.places]):
        if first < stop:
            taps = [tap for tap, start in enumerate(starts) if start <= first < start + slide.size]
            tap = taps[0] if taps else 0
            inside = slide._replace(kernel=len(taps), before=starts[tap] - first, after=0)
            yield _Stretch(first, tap, inside._replace(places=stop - first))


def _part(task: WindowTask, stretches: tuple[_Stretch, ...]) -> WindowTask:
    epilogue, weights = task.epilogue, task.weights
    for axis, (first_place, first_tap, slide) in enumerate(stretches):
        narrowed = methodcaller("narrow", axis + 1, first_place, slide.places)
        epilogue = epilogue.viewed(narrowed)
        weights = weights and weights.narrow(axis, first_tap, slide.kernel)
    slides, pads = [each.slide for each in stretches], [(0, 0)] * task.source.ndim
    windows = Windows(slides, task.windows.fill, pads)
    return replace(task, windows=windows, epilogue=epilogue, weights=weights)
