"""Arrays that are made from lengths alone."""

from __future__ import annotations

from ...framework import DType, Kind
from ...ops.creation import DrawAt, KeyedRandom, Range
from ...ops.elementwise import Cast
from ...passes.shape_arithmetic import Lengths
from ..emitter import DeclinedError
from ..moves import reshaped_epilogue
from ..tasks import RampTask
from .site import Lowerings, Site


def range_as_ramp(op: Range, site: Site) -> None:
    if op.whole_numbers is None or op.dtype.is_narrow:
        raise DeclinedError("only a range of whole numbers in a standard dtype has a kernel")
    start, _, delta = op.whole_numbers
    if op.dtype.kind in Kind.INTEGER and op.dtype.bits < 32:
        raise DeclinedError(f"a range of {op.dtype} may overflow")
    epilogue = site.epilogue.preceded_by(Cast(dtype=op.dtype), op.dtype)
    site.emitter.add(RampTask(start, delta, epilogue))


def lengths_one_by_one(op: Lengths, site: Site) -> None:
    with reshaped_epilogue(site.emitter, site.epilogue, [len(op.values)], op.dtype) as epilogue:
        if op.dtype is not DType.int64:
            epilogue = epilogue.preceded_by(Cast(dtype=op.dtype), op.dtype)
        for i, value in enumerate(op.values):
            site.emitter.add(RampTask(value, 0, epilogue.viewed(lambda v, i=i: v.narrow(0, i, 1))))  # type: ignore[misc]


def draws_by_position(op: KeyedRandom, site: Site) -> None:
    dtype, count = site.epilogue.result.dtype, site.epilogue.result.size
    with reshaped_epilogue(site.emitter, site.epilogue, [count], dtype) as epilogue:
        draw = DrawAt(distribution=op.distribution)
        site.emitter.add(RampTask(0, 1, epilogue.preceded_by(draw, dtype, *site.operands)))


LOWERINGS: Lowerings = {
    Range: [range_as_ramp],
    Lengths: [lengths_one_by_one],
    KeyedRandom: [draws_by_position],
}
