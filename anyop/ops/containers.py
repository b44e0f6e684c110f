"""Sequences, which are lists of arrays at run time, and optionals, which may be None."""

from __future__ import annotations

from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from ..framework import (
    Array,
    DType,
    Kind,
    Namespace,
    Op,
    OptionalType,
    SequenceType,
    TensorType,
    Trait,
    Type,
    op,
)
from ..framework.errors import DTypeError, InputError, ShapeError
from ..framework.op import check, normalize_axis
from ..framework.types import common_dtype, either
from .indexing import Concat
from .shape import Squeeze
from .structure import require_single
from .support.slicing import slice_axis

T = TypeVar("T")


class ContainerOp(Op):
    traits = Trait.CONTAINERS | Trait.MOVES_DATA | Trait.DYNAMIC


@op
class SequenceOf(ContainerOp):
    """A sequence of the operands, which all have `dtype`."""

    dtype: DType

    def infer(self, *items: Type) -> SequenceType:
        empty = TensorType(self.dtype, None)
        tensors = [_expect(item, TensorType) for item in items]
        common_dtype(empty, *tensors)
        return SequenceType(reduce(either, tensors or [empty]))

    def compute(self, xp: Namespace, *items: Array) -> list[Array]:
        return list(items)


@op
class SequenceLength(ContainerOp):
    """How many tensors a sequence holds."""

    def infer(self, sequence: Type) -> TensorType:
        _expect(sequence, SequenceType)
        return TensorType(DType.int64, ())

    def compute(self, xp: Namespace, sequence: list[Array]) -> Array:
        return xp.constant(len(sequence), DType.int64)


@op
class SequenceAt(ContainerOp):
    """The tensor at `position`, which counts from the end if it is negative."""

    def infer(self, sequence: Type, position: Type) -> TensorType:
        require_single("position", position, Kind.INTEGER)
        return _expect(sequence, SequenceType).element

    def compute(self, xp: Namespace, sequence: list[Array], position: Array) -> Array:
        return sequence[_place(xp, sequence, position, len(sequence) - 1)]


@op
class SequenceInsert(ContainerOp):
    """The sequence with `item` before `position`, or at its end."""

    def infer(self, sequence: Type, item: Type, position: Type | None = None) -> SequenceType:
        require_single("position", position, Kind.INTEGER)
        element = _expect(sequence, SequenceType).element
        return SequenceType(either(element, _expect(item, TensorType)))

    def compute(
        self, xp: Namespace, sequence: list[Array], item: Array, position: Array | None = None
    ) -> list[Array]:
        at = _place(xp, sequence, position, len(sequence))
        return [*sequence[:at], item, *sequence[at:]]


@op
class SequenceErase(ContainerOp):
    """The sequence without the tensor at `position`, or without its last one."""

    def infer(self, sequence: Type, position: Type | None = None) -> SequenceType:
        require_single("position", position, Kind.INTEGER)
        return _expect(sequence, SequenceType)

    def compute(
        self, xp: Namespace, sequence: list[Array], position: Array | None = None
    ) -> list[Array]:
        at = _place(xp, sequence, position, len(sequence) - 1)
        return [*sequence[:at], *sequence[at + 1 :]]


@op
class SplitToSequence(ContainerOp):
    """x cut along `axis` into parts of `sizes`. A scalar is the size of all parts but the last.

    Without `sizes` each part has length 1, and loses the axis unless `keep_dims`.
    """

    axis: int = 0
    keep_dims: bool = True

    def infer(self, x: Any, sizes: Any = None) -> SequenceType:
        if sizes:
            common_dtype(_expect(sizes, TensorType), kind=Kind.INTEGER)
        part = Op.outline({"axes": (self.axis,)}, _expect(x, TensorType))
        if not (sizes or self.keep_dims):
            _, (part,) = check(Squeeze(axes=(self.axis,)), [part])
        return SequenceType(part)

    def compute(self, xp: Namespace, x: Array, sizes: Array | None = None) -> list[Array]:
        axis = normalize_axis(self.axis, x.ndim)
        length, lengths = x.shape[axis], np.array(1) if sizes is None else xp.to_host(sizes)
        if lengths.ndim == 0 and lengths > 0:
            cuts = [*range(0, length, int(lengths)), length]
        elif lengths.ndim == 1 and lengths.sum() == length and (lengths >= 0).all():
            cuts = [0, *lengths.cumsum().tolist()]
        else:
            raise ShapeError(f"an axis of {length} cannot be split into {lengths.tolist()}")
        parts = [slice_axis(x, axis, start, end - start) for start, end in pairwise(cuts)]
        if sizes is None and not self.keep_dims:
            return [xp.squeeze(part, axis=axis) for part in parts]
        return parts


@op
class ConcatFromSequence(ContainerOp):
    """The tensors of a sequence joined along `axis`. With `new_axis` they are stacked instead."""

    axis: int = 0
    new_axis: bool = False

    def infer(self, sequence: Type) -> TensorType:
        part = _expect(sequence, SequenceType).element
        if part.shape is None:
            return part
        axis = normalize_axis(self.axis, len(part.shape) + self.new_axis)
        return part.reshaped((*part.shape[:axis], None, *part.shape[axis + 1 - self.new_axis :]))

    def compute(self, xp: Namespace, sequence: list[Array]) -> Array:
        if self.new_axis:
            sequence = [
                xp.expand_dims(x, axis=normalize_axis(self.axis, x.ndim + 1)) for x in sequence
            ]
        concat, _ = check(Concat(axis=self.axis), [TensorType.of(x) for x in sequence])
        return concat.compute(xp, *sequence)


@op
class OptionalOf(ContainerOp):
    """An optional that holds x. With `is_empty` it holds nothing, and x only gives its type."""

    is_empty: bool = False

    def infer(self, x: Type) -> OptionalType:
        if isinstance(x, OptionalType):
            raise DTypeError("an optional cannot hold an optional")
        return OptionalType(x)

    def compute(self, xp: Namespace, x: Array) -> Array:
        return None if self.is_empty else x


@op
class HasElement(ContainerOp):
    """Whether an optional holds a value."""

    def infer(self, optional: Type) -> TensorType:
        _expect(optional, OptionalType)
        return TensorType(DType.bool, ())

    def compute(self, xp: Namespace, optional: Array) -> Array:
        return xp.constant(optional is not None)


@op
class GetElement(ContainerOp):
    """The value that an optional holds."""

    def infer(self, optional: Type) -> Type:
        return _expect(optional, OptionalType).element

    def compute(self, xp: Namespace, optional: Array) -> Array:
        if optional is None:
            raise InputError("the optional is empty")
        return optional


def _expect(given: Type, kind: type[T]) -> T:
    if not isinstance(given, kind):
        raise DTypeError(f"got {given} for a {kind.__name__.removesuffix('Type').lower()} operand")
    return given


def _place(xp: Namespace, sequence: list[Array], position: Array | None, last: int) -> int:
    """Check `position` and make it non-negative. `last` is its largest value and its default."""
    at = last if position is None else int(xp.to_host(position).item())
    if not -len(sequence) <= at <= last:
        raise InputError(f"a sequence of {len(sequence)} has no position {at}")
    return at + len(sequence) if at < 0 else at
