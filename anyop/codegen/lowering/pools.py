"""Pools."""

from __future__ import annotations

import numpy as np

from ...framework import DType, Kind
from ...framework.lengths import surely_at_most
from ...framework.namespace import HOST
from ...ops.elementwise import Divide
from ...ops.pooling import AvgPool, MaxPool, Pool
from ...ops.support.window import Slide
from ..emitter import DeclinedError
from ..epilogue import Epilogue
from ..moves import scalar
from ..tasks import Reduction, Windows, WindowTask, taps_in
from ..views import View, table
from .site import Lowerings, Site
from .windows import channels_last, pads_of, phases_of


def as_largest_in_windows(op: Pool, site: Site) -> None:
    dtype = site.operands[0].dtype
    if dtype is DType.bool:
        raise DeclinedError("its elements are booleans")
    _slide(op, site, "max", HOST.lowest(np.empty(0, dtype.numpy)), site.epilogue)


def as_sums_over_counts(op: AvgPool, site: Site) -> None:
    (x,) = site.operands
    if x.dtype.kind is not Kind.FLOAT:
        raise DeclinedError("its means are rounded to integers")
    slides, dtype = op.slides(x.shape, op.kernel), x.dtype.carrier
    if all(_is_counted_whole(op, slide) for slide in slides):
        counts = scalar(site.emitter, taps_in(slides), dtype)
    else:
        places = [slide.places for slide in slides]
        shape = (1, 1, *places) if op.data_format == "NCX" else (1, *places, 1)
        counts = table(AvgPool.counts, op, x.shape, shape=shape, dtype=dtype)
    _slide(op, site, "sum", 0, site.epilogue.preceded_by(Divide(), x.dtype, counts))


def _is_counted_whole(op: AvgPool, slide: Slide) -> bool:
    """Whether every window is sure to lie within what the mean counts."""
    before, after = (0, 0) if op.exclude_pad else (slide.before, slide.after)
    return surely_at_most(slide.before, before) and surely_at_most(slide.reach, after)


def _slide(op: Pool, site: Site, reduction: Reduction, fill: float, epilogue: Epilogue) -> None:
    (x,) = site.operands
    phases = phases_of(op, [x.shape])
    windows = Windows(
        [each.slide for (each,) in phases], View.number(fill, x.dtype), pads_of(phases)
    )
    x, epilogue = channels_last(op, x, epilogue)
    site.emitter.add(WindowTask(reduction, x, windows, epilogue))


LOWERINGS: Lowerings = {MaxPool: [as_largest_in_windows], AvgPool: [as_sums_over_counts]}
