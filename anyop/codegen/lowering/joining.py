"""Concat, Pad and Tile. An operand is often written in place, which leaves little to do."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, chain

from ...framework.lengths import larger
from ...ops.indexing import Concat, Pad
from ...ops.shape import Tile
from ..emitter import DeclinedError
from ..moves import copy
from ..padding import fill_border, inside
from ..views import View
from .site import Lowerings, Site


def slots(op: Concat, whole: View, shapes: Sequence[tuple[int, ...]]) -> list[View]:
    """Where each part of a concatenation goes."""
    lengths = [shape[op.axis] for shape in shapes]
    spans = zip(accumulate(lengths, initial=0), lengths, strict=False)
    return [whole.narrow(op.axis, start, length) for start, length in spans]


def as_copies_into_slots(op: Concat, site: Site) -> None:
    parts = [part for part in site.operands if 0 not in part.shape]
    places = slots(op, site.plain_result(), [part.shape for part in parts])
    for part, place in zip(parts, places, strict=True):
        copy(site.emitter, part, place)


def borders(op: Pad, rank: int) -> list[tuple[int, int]]:
    """The amounts before and after each axis. A negative one crops."""
    return [op.amounts().get(axis, (0, 0)) for axis in range(rank)]


def as_copy_with_border(op: Pad, site: Site) -> None:
    (x, value), result = site.operands, site.plain_result()
    amounts = borders(op, x.ndim)
    x = inside(x, [(larger(-before, 0), larger(-after, 0)) for before, after in amounts])
    pads = [(larger(before, 0), larger(after, 0)) for before, after in amounts]
    if any(size < 0 for size in x.shape):
        raise DeclinedError("it crops more than there is")
    copy(site.emitter, x, inside(result, pads))
    if op.mode == "constant":
        fill = value.reshape(()) if value else View.number(0, x.dtype)
        fill_border(site.emitter, result, pads, fill)
        return
    for axis, (before, after) in enumerate(pads):
        # The earlier axes have their borders by now, so the corners come along.
        part = inside(result, [(0, 0)] * (axis + 1) + pads[axis + 1 :])
        data = part.narrow(axis, before, x.shape[axis])
        _extend(site, op, axis, data, part.narrow(axis, before + x.shape[axis], after))
        backwards = data.narrow(axis, x.shape[axis] - 1, x.shape[axis], -1)
        _extend(site, op, axis, backwards, part.narrow(axis, before - 1, before, -1))


def _extend(site: Site, op: Pad, axis: int, data: View, border: View) -> None:
    """Fill the `border` that follows the last element of `data` along `axis`."""
    size, amount = data.shape[axis], border.shape[axis]
    start, step = {
        "edge": (size - 1, 0),
        "symmetric": (size - 1, -1),
        "reflect": (size - 2, -1),
        "wrap": (0, 1),
    }[op.mode]
    if amount and not 0 <= start + (amount - 1) * step < size:
        raise DeclinedError("its padding is longer than the axis")
    source = data.narrow(axis, start, amount, step)
    if border.strides[axis] < 0:  # vectors are stored forwards
        source, border = (view.narrow(axis, amount - 1, amount, -1) for view in (source, border))
    copy(site.emitter, source, border)


def as_broadcast_copy(op: Tile, site: Site) -> None:
    (x,), result = site.operands, site.plain_result()
    shape = list(chain.from_iterable(zip(op.repeats, x.shape, strict=True)))
    source = chain.from_iterable((0, stride) for stride in x.strides)
    target = chain.from_iterable((n * s, s) for n, s in zip(x.shape, result.strides, strict=True))
    copy(site.emitter, x.strided(shape, list(source)), result.strided(shape, list(target)))


LOWERINGS: Lowerings = {
    Concat: [as_copies_into_slots],
    Pad: [as_copy_with_border],
    Tile: [as_broadcast_copy],
}
