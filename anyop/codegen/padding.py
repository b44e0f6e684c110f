"""Padded arrays. A producer writes into the inside of one, which leaves only the border to do."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from ..framework import DType
from ..framework.lengths import at_most, expression, larger, surely_at_most, surely_equal
from ..ops.support.window import Slide
from .emitter import Emitter
from .moves import copy, new_in_order, with_adjacent_columns
from .tasks import Pads
from .views import View


def pads_for(slides_by_axis: Sequence[Sequence[Slide]]) -> Pads:
    """What an array that is [item, *place, channel] needs for all these windows to lie inside.

    How far the last window reaches may vary with the size. The most will do for every size.
    """
    amounts = []
    for slides in slides_by_axis:
        before = after = 0
        for slide in slides:
            before, after = larger(before, slide.before), larger(after, slide.reach)
        amounts.append((before, at_most(after)))
    return [(0, 0), *amounts, (0, 0)]


def has_border(pads: Pads) -> bool:
    return not all(surely_equal(amount, 0) for pair in pads for amount in pair)


def inside(whole: View, pads: Pads) -> View:
    for axis, (before, after) in enumerate(pads):
        whole = whole.narrow(axis, before, whole.shape[axis] - before - after)
    return whole


def fill_border(emitter: Emitter, whole: View, pads: Pads, fill: View) -> None:
    for axis, (before, after) in enumerate(pads):
        end = whole.shape[axis] - after
        copy(emitter, fill, whole.narrow(axis, 0, before))
        copy(emitter, fill, whole.narrow(axis, end, after))
        whole = whole.narrow(axis, before, end - before)


def _surrounded(shape: Sequence[int], pads: Pads, dtype: DType, order: Sequence[int]) -> View:
    sizes = [size + before + after for size, (before, after) in zip(shape, pads, strict=True)]
    return new_in_order(sizes, dtype, order)


def widest(first: Pads, second: Pads) -> Pads:
    return [(larger(a, c), larger(b, d)) for (a, b), (c, d) in zip(first, second, strict=True)]


def leave_room(emitter: Emitter, shape: Sequence[int], pads: Pads, dtype: DType) -> View:
    """A new array with room for `pads` round it, which `padded` will find."""
    whole = _surrounded(shape, pads, dtype, range(len(shape)))
    x = inside(whole, pads)
    emitter.made["room", x.key] = whole, pads
    return x


def _with_room(emitter: Emitter, x: View, pads: Pads) -> View | None:
    """`x` with `pads` of the room that was left round it, if there is that much."""
    if ("room", x.key) not in emitter.made:
        return None
    whole, room = emitter.made["room", x.key]
    spare = [(a - c, b - d) for (a, b), (c, d) in zip(room, pads, strict=True)]
    return inside(whole, spare) if all(surely_at_most(0, n) for n in chain(*spare)) else None


def padded(
    emitter: Emitter, x: View, pads: Pads, fill: View, dtype: DType, *, any_order: bool = False
) -> View:
    """`x` as `dtype` with `fill` round it, with adjacent channels unless `any_order` will do."""
    if dtype is x.dtype and not has_border(pads):
        return x if any_order else with_adjacent_columns(emitter, x)
    filling = None
    if has_border(pads):
        filling = fill.key if fill.values is None else fill.values.tobytes()

    def make() -> View:
        whole = _with_room(emitter, x, pads) if dtype is x.dtype else None
        # The room has one border, so it goes to the first filling that asks.
        if whole is None or emitter.once(("filling", x.key), lambda: filling) != filling:
            whole = _surrounded(
                x.shape, pads, dtype, x.memory_order() if any_order else range(x.ndim)
            )
            copy(emitter, x, inside(whole, pads))
        fill_border(emitter, whole, pads, fill)
        return whole

    return emitter.once(("padded", x.key, expression(pads), filling, dtype, any_order), make)
