"""Pools."""

from __future__ import annotations

import math

import numpy as np

from ...framework import DType, Kind
from ...framework.lengths import surely_at_most
from ...framework.namespace import HOST
from ...ops.elementwise import Cast, Divide, Multiply, Round
from ...ops.pooling import AvgPool, MaxPool, MinPool, Pool
from ...ops.support.slicing import along
from ...ops.support.window import Slide
from ..emitter import DeclinedError, Emitter
from ..epilogue import Epilogue
from ..moves import scalar
from ..tasks import Reduction, Windows, WindowTask, taps_in
from ..tracing import Link, OpChain
from ..views import View, table
from .site import Lowerings, Site
from .windows import channels_last, pads_of, phases_of

_FEW_CHANNELS = 4  # an image's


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
        epilogue = _divided(op, site, epilogue, x.dtype)
    elif op.largest_sum(x.dtype) < 2**31:
        # A float that holds the sums rounds no quotient onto a tie, nor across one.
        real = DType.float32 if op.largest_sum(x.dtype) < 2**24 else DType.float64
        epilogue = epilogue.preceded_by(Cast(dtype=x.dtype), x.dtype).preceded_by(Round(), real)
        epilogue = _divided(op, site, epilogue, real).preceded_by(Cast(dtype=real), real)
    else:
        raise DeclinedError(f"its sums of {x.dtype} may not fit int32")
    _slide(op, site.emitter, x, "sum", 0, epilogue)


def _divided(op: AvgPool, site: Site, epilogue: Epilogue, dtype: DType) -> Epilogue:
    """`epilogue` after a division by each window's count, which gives `dtype`.

    The count is a product, with a factor for each axis along which it varies.
    """
    (x,), wide = site.operands, dtype.carrier
    slides, first = op.slides(x.shape, op.kernel), op.data_format.index("X")
    varying = {i: slide for i, slide in enumerate(slides) if not _is_counted_whole(op, slide)}
    whole = taps_in([slide for i, slide in enumerate(slides) if i not in varying])
    factors = [scalar(site.emitter, whole, wide)] if whole > 1 or not varying else []
    least = int(x.dtype.kind is not Kind.FLOAT)  # the mean of no integers is 0
    for i, slide in varying.items():
        shape = along(first + i, x.ndim, slide.places)
        if first + i == x.ndim - 2 and first == 1 and surely_at_most(x.shape[-1], _FEW_CHANNELS):
            shape = (*shape[:-1], x.shape[-1])  # so that places and channels can be one axis
        factors.append(table(_counts, op, x.shape, i, least, shape, shape=shape, dtype=wide))
    links, divisor = [], 1  # operands and then links are numbered from 1
    for factor in range(2, len(factors) + 1):
        links.append(Link(Multiply(), (divisor, factor), wide))
        divisor = len(factors) + len(links)
    chain = OpChain((*links, Link(Divide(), (0, divisor), dtype)), len(factors))
    return epilogue.preceded_by_chain(chain, factors)


def _counts(
    op: AvgPool, x: tuple[int, ...], axis: int, least: int, shape: tuple[int, ...]
) -> np.ndarray:
    """What the windows count along one spatial axis of an input of shape `x`."""
    counts = np.maximum(op.counts_along(op.slides(x, op.kernel)[axis]), least)
    return np.reshape(counts.repeat(math.prod(shape) // max(len(counts), 1)), shape)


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
