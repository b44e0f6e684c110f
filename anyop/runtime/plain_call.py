"""Recognises, in a microsecond an input, the usual call: NumPy arrays just as declared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from ..framework import Array, TensorType


class _Wanted(NamedTuple):
    dtype: np.dtype[Any]
    rank: int | None
    lengths: Sequence[tuple[int, int]]  # each axis that is fixed, with its length


class PlainCall(NamedTuple):
    names: Sequence[str]
    wanted: Sequence[_Wanted]  # fewer than `names` if an input is not a tensor

    @staticmethod
    def of(names: Sequence[str], tensors: Sequence[TensorType]) -> PlainCall:
        def wanted(type: TensorType) -> _Wanted:
            lengths = [(i, n) for i, n in enumerate(type.shape or ()) if isinstance(n, int)]
            return _Wanted(type.dtype.numpy, type.rank, lengths)

        return PlainCall(names, list(map(wanted, tensors)))

    def inputs(self, positional: Sequence[Array], named: Mapping[str, Array]) -> list[Array] | None:
        """The arguments in order, or None if they need a closer look."""
        names, wanted = self
        if not len(positional) + len(named) == len(names) == len(wanted):
            return None
        inputs = [*positional, *map(named.get, names[len(positional) :])]
        for x, (dtype, rank, lengths) in zip(inputs, wanted, strict=True):
            if type(x) is not np.ndarray or x.dtype != dtype or rank not in (None, x.ndim):
                return None
            shape = x.shape
            for axis, length in lengths:
                if shape[axis] != length:
                    return None
        return inputs
