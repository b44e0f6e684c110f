"""Sequences and optionals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...framework import DType, Kind, Op
from ...ops import containers as ops
from . import Call, Draw, Sized, cases, oracle, sized

EXACT = (DType.float32, DType.int32, DType.float16)


def _items(draw: Draw) -> list[np.ndarray]:
    if isinstance(draw, Sized):
        count, shape = draw.long("items", 256), draw.shape(2, 2)
        return [draw.array(shape) for _ in range(count or 2)]
    return [draw.array((draw.length(), 2)) for _ in range(draw.integer(1, 4))]


def _container(
    kind: type[Any], meaning: Callable[..., Any], recipe: Callable[[Draw], Call]
) -> None:
    oracle(kind)(meaning)
    cases(kind, EXACT, share=0.25, name="small")(recipe)


def _at_position(draw: Draw, op: Any, *others: np.ndarray) -> Call:
    items = _items(draw)
    position = np.array(draw.integer(-len(items), len(items) - 1 + len(others)))
    is_omitted = not isinstance(op, ops.SequenceAt) and draw.one_in(3)
    return Call(op, items, *others, None if is_omitted else position)


def _inserted(op: Any, items: list[Any], item: Any, position: Any = None) -> list[Any]:
    items.insert(len(items) if position is None else int(position), item)
    return items


def _erased(op: Any, items: list[Any], position: Any = -1) -> list[Any]:
    del items[int(position)]
    return items


def _split(op: ops.SplitToSequence, x: np.ndarray, sizes: Any = None) -> list[Any]:
    if sizes is None:
        return [x.take([i] if op.keep_dims else i, op.axis) for i in range(x.shape[op.axis])]
    cuts = sizes.cumsum()[:-1] if sizes.ndim else range(sizes, x.shape[op.axis], sizes)
    return list(np.split(x, cuts, op.axis))


def _draw_split(draw: Draw) -> Call:
    sizes = draw.choice((None, np.array(2), np.array([1, 0, 4])))
    return Call(draw.op(ops.SplitToSequence, axis=draw.axis(2)), draw.array((5, 5)), sizes)


def _draw_join(draw: Draw) -> Call:
    items = [draw.array((3, 2)) for _ in range(draw.integer(1, 3))]
    return Call(draw.op(ops.ConcatFromSequence, axis=draw.axis(2)), items)


def _optional(draw: Draw, **given: bool) -> Call:
    return Call(
        draw.op(ops.OptionalOf, **given), _items(draw) if draw.one_in(2) else draw.array((3,))
    )


_container(
    ops.SequenceOf,
    lambda op, *items: list(items),
    lambda draw: Call(ops.SequenceOf(dtype=draw.dtype), *_items(draw)),
)
_container(
    ops.SequenceLength,
    lambda op, items: np.array(len(items)),
    lambda draw: Call(ops.SequenceLength(), _items(draw)),
)
_container(
    ops.SequenceAt,
    lambda op, items, position: items[int(position)],
    lambda draw: _at_position(draw, ops.SequenceAt()),
)
_container(
    ops.SequenceInsert,
    _inserted,
    lambda draw: _at_position(draw, ops.SequenceInsert(), draw.array((1, 2))),
)
_container(ops.SequenceErase, _erased, lambda draw: _at_position(draw, ops.SequenceErase()))
_container(ops.SplitToSequence, _split, _draw_split)
_container(
    ops.ConcatFromSequence,
    lambda op, items: (np.stack if op.new_axis else np.concatenate)(items, op.axis),
    _draw_join,
)
_container(ops.OptionalOf, lambda op, x: None if op.is_empty else x, _optional)
_container(
    ops.HasElement,
    lambda op, x: np.array(x is not None),
    lambda draw: Call(ops.HasElement(), _optional(draw)),
)
_container(
    ops.GetElement,
    lambda op, x: x,
    lambda draw: Call(ops.GetElement(), _optional(draw, is_empty=False)),
)


@sized(ops.SplitToSequence, Kind.ANY)
def long_splits(draw: Sized) -> Call:
    count = draw.long("items", 256)
    shape, axis = draw.shape_and_axis(along=count and 2 * count)
    sizes = np.full(count, 2) if count else np.array([shape[axis] - 1, 1])
    return Call(draw.op(ops.SplitToSequence, axis=axis), draw.array(shape), sizes)


@sized(ops.ConcatFromSequence, EXACT)
def long_joins(draw: Sized) -> Call:
    return Call(draw.op(ops.ConcatFromSequence, axis=draw.axis(2)), _items(draw))


@sized(ops.SequenceInsert, EXACT)
def long_insertions(draw: Sized) -> Call:
    items = _items(draw)
    position = np.array(len(items) - 1)
    return Call(ops.SequenceInsert(), items, draw.array(items[0].shape), position)


def _declare_filled(kind: type[Op] | None) -> None:
    """Large cases of an optional that holds something, or of an op of `kind` on it."""

    @sized(kind or ops.OptionalOf, EXACT if kind else Kind.ANY)
    def filled(draw: Sized) -> Call:
        items = _items(draw)
        optional = Call(
            ops.OptionalOf(), items if len(items) > 2 and not draw.stretch.fills_tile else items[0]
        )
        return Call(kind(), optional) if kind else optional


for _kind in (None, ops.HasElement, ops.GetElement):
    _declare_filled(_kind)
