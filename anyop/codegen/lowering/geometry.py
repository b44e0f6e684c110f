"""Ops that need no task, since their results are other views of their operand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...framework import Namespace, Op, Trait
from ...ops.indexing import Gather
from ..emitter import Emitter
from ..moves import reshaped
from ..views import NeedsCopyError, View


class Geometry(Namespace):
    """The namespace in which an op's own body works out its view."""

    def __init__(self, emitter: Emitter) -> None:
        super().__init__(None)
        self._emitter = emitter

    def reshape(self, x: View, shape: Sequence[int]) -> View:
        return reshaped(self._emitter, x, shape)

    def permute_dims(self, x: View, order: Sequence[int]) -> View:
        return x.transpose(order)

    def broadcast_to(self, x: View, shape: Sequence[int]) -> View:
        return x.broadcast_to(shape)

    def flip(self, x: View, *, axis: int) -> View:
        return x.narrow(axis, x.shape[axis] - 1, x.shape[axis], -1)


def as_views(emitter: Emitter, op: Op, operands: Sequence[Any]) -> Sequence[View] | None:
    if isinstance(op, Gather):
        return _one_slice(op, *operands)
    if Trait.VIEW not in op.traits or len(operands) > 1:
        return None
    try:
        results = op.compute(Geometry(emitter), *operands)
    except (AttributeError, NeedsCopyError, TypeError):  # the body wants more of an array
        return None
    return results if isinstance(results, tuple) else [results]


def _one_slice(op: Gather, x: View, indices: View) -> list[View] | None:
    index, length = indices.values, x.shape[op.axis]
    if index is None or index.ndim or not -length <= int(index) < length:
        return None
    return [x.at(op.axis, int(index) if index >= 0 else int(index) + length)]
