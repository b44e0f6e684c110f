"""Ops that select, join and pad."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from ..framework import Array, Axes, Axis, Dim, DType, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.eager import call, literal, type_of
from ..framework.errors import InvalidAttributeError, ShapeError
from ..framework.lengths import ceil_div
from ..framework.limits import Limit
from ..framework.op import normalize_axis
from ..framework.opaque import opaque
from ..framework.types import ArrayT, Shape, common_dtype, differ, format_shape, unify
from .addressing import wrapped
from .shape import vector_length
from .support.slicing import Selection, pad_axis, slice_axis
from .support.vocabulary import Amounts, Count, Ints, per_axis

PadMode: TypeAlias = Literal["constant", "reflect", "symmetric", "edge", "wrap"]


@op
class Slice(Op):
    """`starts[i]:ends[i]:steps[i]` along each of `axes`, by Python's rules.

    One difference: with a negative step, a start before the beginning still takes element 0.
    `axes` defaults to the first ones.
    """

    starts: tuple[int, ...]
    ends: tuple[int, ...]
    steps: tuple[int, ...] = ()
    axes: Axes | None = None

    traits = Trait.MOVES_DATA | Trait.VIEW | Trait.AXISWISE | Trait.PICKS
    host = ("starts", "ends", "steps", "axes")

    def validate(self) -> None:
        lists = (self.starts, self.ends, self.steps or self.starts, self.axes or self.starts)
        if len(set(map(len, lists))) > 1:
            raise InvalidAttributeError("starts, ends, steps and axes differ in length")
        if 0 in self.steps:
            raise InvalidAttributeError("a step cannot be 0")

    def canonical(self, x: TensorType) -> Self:
        count = len(self.starts)
        if self.axes and self.steps:
            return super().canonical(x)
        full = replace(
            self, axes=self.axes or tuple(range(count)), steps=self.steps or (1,) * count
        )
        return Op.canonical(full, x)

    def selections(self, shape: Sequence[Dim]) -> dict[int, Selection | None]:
        """The indices taken along each sliced axis; None where its length is unknown."""
        taken: dict[int, Selection | None] = {}
        for axis, start, end, step in zip(
            self.axes or (), self.starts, self.ends, self.steps, strict=True
        ):
            size, taken[axis] = shape[axis], None
            if isinstance(size, int):
                taken[axis] = Selection.of(slice(max(start, -size), end, step), size)
        return taken

    def infer(self, x: TensorType) -> TensorType:
        if x.shape is None:
            return x
        sizes = {axis: taken and taken.length for axis, taken in self.selections(x.shape).items()}
        return x.reshaped(sizes.get(axis, dim) for axis, dim in enumerate(x.shape))

    def compute(self, xp: Namespace, x: Array) -> Array:
        for axis, taken in self.selections(x.shape).items():
            assert taken is not None
            start, length, step = taken
            lowest = start if step > 0 else start + (length - 1) * step
            # torch has no negative steps, so slice forwards and flip. A single element needs no
            # step, which avoids passing on one that is too large for the library.
            stride = abs(step) if abs(step) == 1 or length > 1 else 1
            x = slice_axis(x, axis, lowest, length, stride)
            x = x if step > 0 else xp.flip(x, axis=axis)
        return x


@op
class Split(Op):
    """x cut along `axis` into `parts` pieces.

    Their lengths are `sizes`. By default they are equal, except that the last may be shorter.
    """

    parts: Count
    sizes: Amounts = ()
    axis: Axis = 0

    traits = Trait.MOVES_DATA | Trait.VIEW | Trait.AXISWISE | Trait.PICKS
    host = ("sizes",)

    def validate(self) -> None:
        Limit.expanded_nodes.require(self.parts, "its parts")
        if len(self.sizes) not in (0, self.parts):
            raise InvalidAttributeError(f"there are {len(self.sizes)} sizes for {self.parts} parts")

    @classmethod
    def outline(cls, known: Mapping[str, Any], x: TensorType, sizes: TensorType) -> Any:
        return (Op.outline({"axes": (known.get("axis", 0),)}, x),) * cls(**known).parts

    def lengths(self, size: int) -> tuple[int, ...]:
        share = ceil_div(size, self.parts)
        lengths = self.sizes or (*(share,) * (self.parts - 1), size - share * (self.parts - 1))
        if sum(lengths) != size or lengths[-1] < 0:
            raise ShapeError(f"an axis of {size} cannot be split into {self.sizes or self.parts}")
        return lengths

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        if x.shape is None:
            return (x,) * self.parts
        before, (size, *after) = x.shape[: self.axis], x.shape[self.axis :]
        lengths = self.lengths(size) if isinstance(size, int) else self.sizes
        return tuple(
            x.reshaped((*before, each, *after)) for each in lengths or (None,) * self.parts
        )

    def compute(self, xp: Namespace, x: Array) -> tuple[Array, ...]:
        lengths = self.lengths(x.shape[self.axis])
        spans = zip(accumulate(lengths, initial=0), lengths, strict=False)
        return tuple(slice_axis(x, self.axis, start, length) for start, length in spans)


@op
class Concat(Op):
    """The parts joined along `axis`. A part that is empty along it need not match the others."""

    axis: Axis = 0

    traits = Trait.MOVES_DATA | Trait.AXISWISE

    def canonical(self, *parts: TensorType) -> Self:
        if not parts:
            raise ShapeError("there is nothing to join")
        kept = (parts[i] for i in self.joined([part.shape for part in parts]))
        return super().canonical(*(part for part in kept if part.shape is not None))

    def joined(self, shapes: Sequence[Shape | None]) -> list[int]:
        """The indices of the parts to join: all but the empty ones whose shapes do not match."""
        ranked = [shape for shape in shapes if shape is not None]
        # Parts are compared with the first one that has elements, or else with the very first.
        reference = next((shape for shape in ranked if 0 not in shape), ranked[0] if ranked else ())
        is_reference_uncertain = None in shapes and 0 in reference
        if not -len(reference) <= self.axis < len(reference):
            return list(range(len(shapes)))
        axis = self.axis % len(reference)

        def is_left_out(shape: Shape | None) -> bool:
            if shape is None or 0 not in shape:
                return False
            if len(shape) != len(reference):
                return True
            pairs = enumerate(zip(shape, reference, strict=True))
            may_differ = is_reference_uncertain or any(a != b for i, (a, b) in pairs if i != axis)
            return shape[axis] == 0 and may_differ

        return [i for i, shape in enumerate(shapes) if not is_left_out(shape)]

    def infer(self, *parts: TensorType) -> TensorType:
        dtype = common_dtype(*parts)
        parts = tuple(parts[i] for i in self.joined([part.shape for part in parts]))
        ranks = {part.rank for part in parts if part.rank is not None}
        if not ranks:
            return TensorType(dtype, None)
        shapes = [part.dims(max(ranks)) for part in parts]
        # A part whose length along the axis is unknown may turn out to be empty, and be left out.
        # So if the parts disagree on another axis, only those of known length are compared.
        sure = [s for s in shapes if len(ranks) > 1 or isinstance(s[self.axis], int)]
        shape: list[Dim] = []
        for axis, dims in enumerate(zip(*shapes, strict=False)):
            sizes = [dim for dim in dims if isinstance(dim, int)]
            if axis != self.axis and _conflict(dims):
                dims = tuple(each[axis] for each in sure) or (None,)
            if len(ranks) > 1 or (axis != self.axis and _conflict(dims)):
                break
            total = sum(sizes) if len(sizes) == len(dims) else None
            shape.append(total if axis == self.axis else reduce(unify, dims))
        if len(shape) < max(ranks):
            listed = " and ".join(map(format_shape, shapes))
            raise ShapeError(f"shapes {listed} may differ only along axis {self.axis}")
        return TensorType(dtype, tuple(shape))

    def compute(self, xp: Namespace, *parts: Array) -> Array:
        joined = [parts[i] for i in self.joined([part.shape for part in parts])]
        return xp.concat(joined, axis=self.axis)


def _conflict(dims: Sequence[Dim]) -> bool:
    sizes = [dim for dim in dims if isinstance(dim, int)]
    return any(size != sizes[0] for size in sizes)


@op
class Pad(Op):
    """x lengthened at both ends of `axes`, which default to all. A negative amount crops first.

    "constant" fills with `value`, or zero. "reflect" mirrors about the outermost element,
    "symmetric" about the edge itself, "edge" repeats that element and "wrap" starts again.
    """

    pads_begin: tuple[int, ...] = ()
    pads_end: tuple[int, ...] = ()
    axes: Axes | None = None
    mode: PadMode = "constant"

    traits = Trait.MOVES_DATA | Trait.AXISWISE
    host = ("pads_begin", "pads_end", "axes")

    def canonical(self, x: TensorType, value: TensorType | None = None) -> Self:
        if self.axes is None and x.rank is not None:
            return replace(self, axes=tuple(range(x.rank)))
        return super().canonical(x)

    def amounts(self) -> dict[int, tuple[int, int]]:
        """(before, after) for each axis that changes."""
        axes = self.axes or ()
        before = per_axis("pads_begin", self.pads_begin, len(axes), 0)
        after = per_axis("pads_end", self.pads_end, len(axes), 0)
        return {a: (b, e) for a, b, e in zip(axes, before, after, strict=True) if b or e}

    def infer(self, x: TensorType, value: TensorType | None = None) -> TensorType:
        common_dtype(x, value)
        if value and differ(vector_length(value), 1):
            raise ShapeError("the value to pad with must be a single element")
        if x.shape is None:
            return x
        shape = list(x.shape)
        for axis, (before, after) in self.amounts().items():
            size, shape[axis] = shape[axis], None
            if isinstance(size, int):
                left = size + min(before, 0) + min(after, 0)
                copies = self.mode != "constant" and max(before, after) > 0
                if size + before + after < 0 or (copies and left <= 0):
                    raise ShapeError(f"an axis of {size} cannot be padded by {before} and {after}")
                shape[axis] = size + before + after
        return x.reshaped(shape)

    def compute(self, xp: Namespace, x: Array, value: Array | None = None) -> Array:
        for axis, (before, after) in self.amounts().items():
            if self.mode == "constant":
                fill = 0 if value is None else xp.reshape(value, ())
                x = pad_axis(xp, x, axis, before, after, fill)
                x = x if max(before, after) > 0 else xp.copy(x)  # a crop alone is a view
            else:
                sources = xp.constant(self.sources(axis, x.shape[axis]), DType.int64)
                x = xp.take(x, sources, axis=axis)
        return x

    def sources(self, axis: int, size: int) -> np.ndarray:
        """For each position of the padded axis, the index that it copies. Not for "constant"."""
        before, after = self.amounts()[axis]
        kept = np.arange(max(-before, 0), size + min(after, 0))
        return np.asarray(np.pad(kept, (max(before, 0), max(after, 0)), self.mode))


@op
class Gather(Op):
    """The slices of x along `axis` that `indices` name. A negative index counts from the end."""

    axis: Axis = 0

    traits = Trait.MOVES_DATA | Trait.PICKS

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        common_dtype(indices, kind=Kind.INTEGER)
        if x.shape is None or indices.shape is None:
            return x.reshaped(None)
        axis = normalize_axis(self.axis, len(x.shape))
        return x.reshaped((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))

    def compute(self, xp: Namespace, x: Array, indices: Array) -> Array:
        flat = wrapped(xp, xp.reshape(indices, (-1,)), self.axis, x.shape[self.axis])
        taken = xp.take(x, flat, axis=self.axis)
        return xp.reshape(taken, self.infer(TensorType.of(x), TensorType.of(indices)).sizes)


@opaque
def concat(parts: Sequence[ArrayT], axis: int = 0, *, backend: str | None = None) -> ArrayT:
    """`parts` joined along `axis`.

    Args:
        parts: Arrays of the same dtype, whose shapes agree except along `axis`.
        axis: The axis to join along. A negative one counts from the end.

    >>> ops.concat([np.int8([1]), np.int8([2, 3])])
    array([1, 2, 3], dtype=int8)
    """
    return call(Concat(axis=axis), *parts, backend=backend)


@opaque
def pad(
    x: ArrayT,
    pads_begin: Ints,
    pads_end: Ints,
    *,
    axes: Ints | None = None,
    mode: PadMode = "constant",
    value: Array = None,
    backend: str | None = None,
) -> ArrayT:
    """`x` lengthened at both ends of some axes.

    Args:
        x: The array to pad.
        pads_begin, pads_end: How many elements to add before and after: one number for each of
            `axes`, or one for all. A negative number crops instead.
        axes: The axes to pad, by default all.
        mode: How to fill the new elements. The modes are named as in `numpy.pad`.
        value: The fill of the mode "constant", as a number or a 0-d array. By default it is zero.

    >>> ops.pad(np.int8([1, 2, 3]), 2, 1, mode="symmetric")
    array([2, 1, 1, 2, 3, 3], dtype=int8)
    """
    op = Pad.of(pads_begin=pads_begin, pads_end=pads_end, axes=axes, mode=mode)
    if value is not None and op.mode != "constant":
        raise InvalidAttributeError(f"mode {mode!r} takes no value").at(op.name)
    return call(op, x, literal(value, type_of(x).dtype), backend=backend)
