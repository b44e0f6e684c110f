"""Ops that change or report a shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...framework import DType, Kind, Op
from ...ops import shape as ops
from ...ops.shape import Tile
from . import Call, Draw, Sized, cases, dtypes_of, large, oracle, sized

#: Elements are only copied, so one dtype of each width and kind says enough.
MOVABLE = tuple(
    dtype
    for dtype in (*dtypes_of(Kind.ANY), DType.int4, DType.float8_e4m3fn)
    if dtype.kind is not Kind.UNSIGNED or dtype is DType.uint8
)
#: With the remaining unsigned types, each of which gets one large case.
EVERY_DTYPE = tuple(dict.fromkeys((*MOVABLE, *dtypes_of(Kind.ANY))))


def _declare(
    kind: type[Op], function: Callable[..., Any], attributes: Callable[[Draw, Any], Any]
) -> None:
    """Declare the oracle and cases of a one-operand op. `attributes` draws them for a shape."""
    oracle(kind)(function)

    @cases(kind, MOVABLE, share=0.5)
    def small(draw: Draw) -> Call:
        shape = draw.shape()
        return Call(draw.op(kind, len(shape), **attributes(draw, shape)), draw.array(shape))

    if kind not in (ops.Reshape, ops.Transpose, ops.Expand):  # whose large cases are below
        sized(kind, EVERY_DTYPE)(small)


def _reshape(op: ops.Reshape, x: np.ndarray) -> np.ndarray:
    return x.reshape(
        [x.shape[i] if op.special_zero and not n else n for i, n in enumerate(op.shape)]
    )


def _new_shape(draw: Draw, shape: tuple[int, ...]) -> dict[str, Any]:
    kept = draw.integer(0, len(shape))
    rest = [
        shape[kept + axis % (len(shape) - kept)] for axis in draw.axes(*[len(shape) - kept] * 2)
    ]
    if len(rest) > 1 and draw.one_in(2):
        rest[:2] = [rest[0] * rest[1]]
    special_zero = draw.one_in(2)
    target = [*((0,) * kept if special_zero else shape[:kept]), *rest, *(1,) * draw.integer(0, 1)]
    if target and draw.one_in(2):
        target[draw.axis(len(target))] = -1
    return {"shape": target, "special_zero": special_zero}


def _flatten(op: ops.Flatten, x: np.ndarray) -> np.ndarray:
    return x.reshape(np.prod(x.shape[: op.axis], dtype=int), np.prod(x.shape[op.axis :], dtype=int))


def _single_axes(draw: Draw, shape: tuple[int, ...]) -> dict[str, Any]:
    return {"axes": draw.maybe([axis for axis in draw.axes(len(shape)) if shape[axis] == 1])}


def _new_axes(draw: Draw, shape: tuple[int, ...]) -> dict[str, Any]:
    count = draw.integer(1, 2)
    return {"axes": draw.axes(len(shape) + count, count)}


def _larger_shape(draw: Draw, shape: tuple[int, ...]) -> dict[str, Any]:
    larger = (*draw.shape(0, 1), *(draw.integer(1, 3) if n == 1 else n for n in shape))
    return {"shape": draw.stretchable(larger)}


def _lengths(op: ops.ShapeOf, x: np.ndarray) -> np.ndarray:
    return np.array(x.shape if op.axes is None else [x.shape[axis] for axis in op.axes], np.int64)


_declare(
    ops.Identity,
    lambda op, x: x,
    lambda draw, shape: {"symbols": draw.maybe([*"abcdef"[: len(shape)]] or None)},
)
_declare(ops.Reshape, _reshape, _new_shape)
_declare(ops.Flatten, _flatten, lambda draw, shape: {"axis": draw.integer(-len(shape), len(shape))})
_declare(ops.Squeeze, lambda op, x: x.squeeze(op.axes), _single_axes)
_declare(ops.Unsqueeze, lambda op, x: np.expand_dims(x, op.axes), _new_axes)
_declare(
    ops.Transpose,
    lambda op, x: x.transpose(op.order),
    lambda draw, shape: {"order": None if draw.one_in(4) else draw.axes(len(shape), len(shape))},
)
_declare(ops.Expand, lambda op, x: np.broadcast_arrays(x, np.empty(op.shape))[0], _larger_shape)
_declare(ops.ShapeOf, _lengths, lambda draw, shape: {})


@oracle(Tile)
def repeat(op: Tile, x: np.ndarray) -> np.ndarray:
    for axis, times in enumerate(op.repeats):
        x = x.take(np.arange(x.shape[axis] * times) % max(x.shape[axis], 1), axis)
    return x


@cases(Tile, MOVABLE, share=0.5)
def repeated(draw: Draw) -> Call:
    shape = draw.shape(0, 3)
    return Call(draw.op(Tile, len(shape)), draw.array(shape))


@sized(Tile, EVERY_DTYPE)
def many_repeats(draw: Sized) -> Call:
    times, shape = draw.long("repeats"), draw.shape(1, 3)
    repeats = [1] * len(shape)
    repeats[draw.axis(len(shape))] = times or 2
    return Call(Tile.of(repeats=repeats), draw.array(shape))


@sized(ops.Expand, EVERY_DTYPE, between=1)
def many_copies(draw: Sized) -> Call:
    copies, shape = draw.long("copies"), list(draw.shape(1, 3))
    short = [axis for axis, length in enumerate(shape) if length != draw.stretch.length]
    axis = draw.choice(short) if short else None
    larger = [copies or 2, *shape] if axis is None else list(shape)
    if axis is not None:
        larger[axis], shape[axis] = copies or max(shape[axis], 2), 1
    return Call(ops.Expand.of(shape=larger), draw.array(shape))


@sized(ops.Reshape, EVERY_DTYPE)
def long_reshapes(draw: Sized) -> Call:
    shape = draw.shape(1)
    return Call(
        ops.Reshape.of(shape=draw.choice([shape[::-1], (-1, max(shape))])), draw.array(shape)
    )


@sized(ops.Transpose, EVERY_DTYPE, between=4, elements=40_000)
def long_transposes(draw: Sized) -> Call:
    if side := draw.long("square", 512):
        return Call(ops.Transpose(), draw.array((side, side)))
    shape = draw.shape(2)
    order = [axis % len(shape) for axis in draw.axes(len(shape), len(shape))]
    moved = [axis for axis in order if shape[axis] > 1]
    order = order[::-1] if moved == sorted(moved) else order  # or no element would move
    return Call(ops.Transpose.of(order=order), draw.array(shape))


# A shape, and the new order of its axes.
_NETWORK_TRANSPOSES = {
    "to_channels_last": ((1, 64, 56, 56), (0, 2, 3, 1)),
    "image_to_channels_first": ((1, 224, 224, 3), (0, 3, 1, 2)),
    "heads": ((2, 128, 12, 64), (0, 2, 1, 3)),
    "keys": ((1, 197, 12, 64), (0, 2, 3, 1)),
    "channel_shuffle": ((1, 2, 58, 28, 28), (0, 2, 1, 3, 4)),
    "pixel_shuffle": ((1, 3, 4, 4, 33, 47), (0, 1, 4, 2, 5, 3)),
}


@large(ops.Transpose, _NETWORK_TRANSPOSES)
def layer(draw: Sized, row: tuple[tuple[int, ...], ...]) -> Call:
    shape, order = row
    return Call(ops.Transpose(order=order), draw.array(shape))
