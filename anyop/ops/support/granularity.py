"""Which elements share a scale: all of them, those at one index of an axis, or a block."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...framework import Array, Op, TensorType
from ...framework.eager import Literal, call, type_of
from ...framework.errors import InvalidAttributeError, ShapeError
from ...framework.namespace import HOST
from ...framework.op import normalize_axis
from ...framework.types import format_shape, stretches
from ..indexing import Pad
from ..shape import Reshape
from .slicing import along
from .terms import Term
from .vocabulary import Ints


def count_blocks(length: Any, block: int) -> Any:
    """How many blocks cover `length`, which is a number or a term. The last may be short."""
    return (length + (block - 1)) // block


def require_groups(x: TensorType, group_shape: tuple[int, ...], *parameters: TensorType) -> None:
    """Raise unless each parameter broadcasts to the grid of blocks that x is cut into."""
    dims = x.dims(len(group_shape))
    if len(dims) != len(group_shape):
        raise ShapeError(f"group_shape={group_shape} does not list the axes of {x}")
    counts = tuple(
        count_blocks(dim, block) if isinstance(dim, int) else None
        for dim, block in zip(dims, group_shape, strict=True)
    )
    for each in parameters:
        if not stretches(each.dims(0), counts):
            blocks = f"{format_shape(counts)} blocks of {format_shape(group_shape)}"
            raise ShapeError(f"{each} does not broadcast to the {blocks} in {x}")


def in_groups(op: Op, group_shape: tuple[int, ...], x: Term, *given: Term | None) -> Term:
    """Apply an elementwise `op` to x and to parameters that have one entry for each block of x.

    An axis of x that is cut into blocks is padded to whole blocks and reshaped to [blocks, block
    size]. The parameters then broadcast along the second of those axes. Each call splits one axis,
    and recurses for the others.
    """
    parameters = [each.unsqueeze(*range(x.rank - each.rank)) for each in given if each]
    for axis, block in enumerate(group_shape):
        if block == 1 or all(each.shape[axis] == 1 for each in parameters):
            continue
        length = x.length(axis)
        count = count_blocks(length, block)
        is_whole = isinstance(length, int) and length % block == 0
        if not is_whole:
            x = x.hosted(Pad, x, pads_begin=0, pads_end=count * block - length, axes=axis)
        rest = (*group_shape[:axis], 1, 1, *group_shape[axis + 1 :])
        split = x.regroup(axis, axis + 1, count, block)
        y = in_groups(op, rest, split, *(each.unsqueeze(axis + 1) for each in parameters))
        y = y.regroup(axis, axis + 2, count * block)
        return y if is_whole else y.slice(axis, 0, length)
    return x.apply(op, *parameters)


def collapsed(values: np.ndarray) -> np.ndarray:
    """`values` as a scalar if all its elements are equal, and unchanged otherwise."""
    is_uniform = values.size > 0 and np.all(values == values.flat[0])
    return np.asarray(values.flat[0]) if is_uniform else values


class Granularity:
    """The `axis` and `group_shape` arguments of a function such as `quantize`, checked for `x`."""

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
        """The shape that the scales and zero points must have."""
        if self.blocks is not None:
            return tuple(map(count_blocks, self.shape, self.blocks))
        return () if self.axis is None else (self.shape[self.axis],)

    def spread(self, name: str, given: Any) -> Any:
        """Check the user's scales or zero points, and reshape them as the op takes them.

        A single number is accepted for any granularity. `name` is for error messages.
        """
        if given is None or not (shape := type_of(given).sizes):
            return given
        if self.axis is None and self.blocks is None:
            pairs = zip(reversed(shape), reversed(self.shape), strict=False)
            if len(shape) > len(self.shape) or any(own not in (1, n) for own, n in pairs):
                raise ShapeError(
                    f"{name}{format_shape(shape)} do not broadcast to {format_shape(self.shape)}",
                    hint="Give axis for one per channel, or group_shape for one per block.",
                )
            return given
        if shape not in (self.counts, (1,)):
            wanted = format_shape(self.counts)
            raise ShapeError(f"{name} must have the shape {wanted}, not {format_shape(shape)}")
        if self.axis is not None:
            return self._run(Reshape(shape=along(self.axis, len(self.shape), shape[0])), given)
        return given

    def gather_groups(self, x: Array) -> tuple[Array, tuple[int, ...]]:
        """Arrange x so that reducing over some axes gives one number for each scale.

        Returns x and those axes. For blocks, x is first padded with zeros and reshaped.
        """
        if self.blocks is None:
            return x, tuple(axis for axis in range(len(self.shape)) if axis != self.axis)
        pairs = list(zip(self.counts, self.blocks, strict=True))
        missing = [count * block - n for (count, block), n in zip(pairs, self.shape, strict=True)]
        x = self._run(Pad(pads_end=tuple(missing)), x) if any(missing) else x
        split = tuple(n for pair in pairs for n in pair)
        return self._run(Reshape(shape=split), x), tuple(range(1, len(split), 2))

    def _run(self, op: Op, x: Any) -> Any:
        if isinstance(x, Literal):  # plain numbers stay on the host until an op needs them
            return Literal(op.compute(HOST, x.values))
        return call(op, x, backend=self.backend)
