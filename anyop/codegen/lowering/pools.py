"""Pools."""

from __future__ import annotations

import numpy as np

from ...framework import DType, Kind
from ...framework.lengths import Call, surely_at_most
from ...framework.namespace import HOST
from ...ops.elementwise import Cast, Divide, Round
from ...ops.pooling import AvgPool, MaxPool, MinPool, Pool
from ...ops.support.window import Slide
from ..emitter import DeclinedError, Emitter
from ..epilogue import Epilogue
from ..moves import scalar
from ..tasks import Reduction, Windows, WindowTask, taps_in
from ..views import View, table
from .site import Lowerings, Site
from .windows import channels_last, pads_of, phases_of


def as_extremes_of_windows(op: MaxPool | MinPool, site: Site) -> None:
    (x,), epilogue = site.operands, site.epilogue
    nothing, is_max = np.empty(0, x.dtype.numpy), isinstance(op, MaxPool)
    fill = HOST.lowest(nothing) if is_max else HOST.highest(nothing)
    if x.dtype is DType.bool:  # as bytes, they rank in the same order
        x, epilogue = x.as_bits(), Epilogue(site.plain_result().as_bits())
    _slide(op, site.emitter, x, "max" if is_max else "min", fill, epilogue)


def as_sums_over_counts(op: AvgPool, site: Site) -> None:
    (x,), epilogue = site.operands, site.epilogue
    if x.dtype.kind is Kind.FLOAT:
        counts = _counts(op, site.emitter, x, x.dtype.carrier)
        epilogue = epilogue.preceded_by(Divide(), x.dtype, counts)
    elif op.largest_sum(x.dtype) < 2**31:
        # A float that holds the sums rounds no quotient onto a tie, nor across one.
        real = DType.float32 if op.largest_sum(x.dtype) < 2**24 else DType.float64
        epilogue = epilogue.preceded_by(Cast(dtype=x.dtype), x.dtype).preceded_by(Round(), real)
        epilogue = epilogue.preceded_by(Divide(), real, _counts(op, site.emitter, x, real))
        epilogue = epilogue.preceded_by(Cast(dtype=real), real)
    else:
        raise DeclinedError(f"its sums of {x.dtype} may not fit int32")
    _slide(op, site.emitter, x, "sum", 0, epilogue)


def _counts(op: AvgPool, emitter: Emitter, x: View, dtype: DType) -> View:
    slides = op.slides(x.shape, op.kernel)
    if all(_is_counted_whole(op, slide) for slide in slides):
        return scalar(emitter, taps_in(slides), dtype)
    places = [slide.places for slide in slides]
    shape = (1, 1, *places) if op.data_format == "NCX" else (1, *places, 1)
    least = int(x.dtype.kind is not Kind.FLOAT)  # the mean of no integers is 0
    return table(np.maximum, Call(AvgPool.counts, (op, x.shape)), least, shape=shape, dtype=dtype)


def _is_counted_whole(op: AvgPool, slide: Slide) -> bool:
    """Whether every window is sure to lie within what the mean counts."""
    before, after = (0, 0) if op.exclude_pad else (slide.before, slide.after)
    return surely_at_most(slide.before, before) and surely_at_most(slide.reach, after)


def _slide(
    op: Pool, emitter: Emitter, x: View, reduction: Reduction, fill: float, epilogue: Epilogue
) -> None:
    phases = phases_of(op, [x.shape])
    windows = Windows(
        [each.slide for (each,) in phases], View.number(fill, x.dtype), pads_of(phases)
    )
    x, epilogue = channels_last(op, x, epilogue)
    emitter.add(WindowTask(reduction, x, windows, epilogue))


LOWERINGS: Lowerings = {
    MaxPool: [as_extremes_of_windows],
    MinPool: [as_extremes_of_windows],
    AvgPool: [as_sums_over_counts],
}
