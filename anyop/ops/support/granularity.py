"""Which elements share a scale: all of them, those at one index of an axis, or a block."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...framework import Array, Op, TensorType
from ...framework.eager import Literal, call, type_of
from ...framework.errors import InvalidAttributeError, ShapeError
from ...framework.limits import Limit
from ...framework.namespace import HOST
from ...framework.op import normalize_axis
from ...framework.types import format_shape
from ..indexing import Gather, Pad
from ..shape import Reshape
from .slicing import along
from .vocabulary import Ints


def block_indices(size: int, block: int) -> np.ndarray:
    """The block that each place of an axis is in. The last block may be short."""
    Limit.constant_bytes.spend(8 * size, "the indices of blocks")
    return np.arange(size, dtype=np.int64) // block


def collapsed(values: np.ndarray) -> np.ndarray:
    """A scalar, if all of `values` are equal."""
    is_uniform = values.size > 0 and np.all(values == values.flat[0])
    return np.asarray(values.flat[0]) if is_uniform else values


class Granularity:
    """The `axis` or `group_shape` of a plain function's call on an array of type `x`."""

    def __init__(
        self, x: TensorType, axis: int | None, group_shape: Ints | None, backend: str | None
    ) -> None:
        self.shape, self.backend = x.sizes, backend
        self.axis = None if axis is None else normalize_axis(axis, len(self.shape))
        self.blocks = None if group_shape is None else tuple(np.ravel(group_shape).tolist())
        if self.blocks is None:
            return
        if axis is not None:
            raise InvalidAttributeError("give either axis or group_shape, not both")
        if len(self.blocks) != x.rank or not all(type(n) is int and n > 0 for n in self.blocks):
            raise InvalidAttributeError(
                f"group_shape must have a positive length for each axis of {x}, not {group_shape}"
            )

    @property
    def counts(self) -> tuple[int, ...]:
        """The shape of the parameters."""
        if self.blocks is not None:
            return tuple(-(-n // block) for n, block in zip(self.shape, self.blocks, strict=True))
        return () if self.axis is None else (self.shape[self.axis],)

    def spread(self, name: str, given: Any) -> Any:
        """Scales or zero points in a shape that broadcasts to x. A single one serves everywhere."""
        if given is None or not (shape := type_of(given).sizes):
            return given
        if self.axis is None and self.blocks is None:
            pairs = zip(reversed(shape), reversed(self.shape), strict=False)
            if len(shape) > len(self.shape) or any(own not in (1, n) for own, n in pairs):
                raise ShapeError(
                    f"{name}{format_shape(shape)} do not broadcast to {format_shape(self.shape)}",
                    hint="For one in each channel give axis, and for blocks give group_shape.",
                )
            return given
        if shape not in (self.counts, (1,)):
            wanted = format_shape(self.counts)
            raise ShapeError(f"{name} must have the shape {wanted}, not {format_shape(shape)}")
        if self.axis is not None:
            return self._run(Reshape(shape=along(self.axis, len(self.shape), shape[0])), given)
        for axis, (count, block) in enumerate(zip(shape, self.blocks or (), strict=False)):
            if count > 1 and block > 1:
                indices = Literal(block_indices(self.shape[axis], block))
                given = self._run(Gather(axis=axis), given, indices)
        return given

    def gather_groups(self, x: Array) -> tuple[Array, tuple[int, ...]]:
        """x, padded with zeros and reshaped if need be, and the axes that lie within a group."""
        if self.blocks is None:
            return x, tuple(axis for axis in range(len(self.shape)) if axis != self.axis)
        pairs = list(zip(self.counts, self.blocks, strict=True))
        missing = [count * block - n for (count, block), n in zip(pairs, self.shape, strict=True)]
        x = self._run(Pad(pads_end=tuple(missing)), x) if any(missing) else x
        split = tuple(n for pair in pairs for n in pair)
        return self._run(Reshape(shape=split), x), tuple(range(1, len(split), 2))

    def _run(self, op: Op, x: Any, *others: Literal) -> Any:
        if isinstance(x, Literal):  # it stays on the host until it meets x
            return Literal(op.compute(HOST, x.values, *(each.values for each in others)))
        return call(op, x, *others, backend=self.backend)
