"""The ways in which a caller's array may lie in memory."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Memory: TypeAlias = Literal["plain", "strided", "read-only", "reversed", "shared"]


def placed(x: Any, memory: Memory) -> Any:
    """A copy of a tensor, or of each tensor in a sequence, that lies in memory that way."""
    if isinstance(x, list):
        return [placed(each, memory) for each in x]
    copy = np.array(x, order="C")
    if memory == "strided" and x.ndim:  # the axes in reverse order, and gaps along the first
        return np.repeat(x.T[..., None], 2, axis=-1)[..., 0].T
    if memory == "reversed" and x.ndim:  # every stride is negative
        return np.flip(np.flip(x).copy())
    if memory == "shared" and x.size > 1:
        return _shared(copy)
    copy.flags.writeable = memory != "read-only"
    return copy


def _shared(x: np.ndarray) -> np.ndarray:
    """`x` with its repeated elements stored once: as rows that overlap, or at a stride of 0."""
    has_rows = x.ndim > 1 and min(x.shape[-2:]) > 1
    if has_rows and np.array_equal(x[..., 1:, :-1], x[..., :-1, 1:]):
        line = np.concatenate([x[..., 0, :], x[..., 1:, -1]], axis=-1)
        return sliding_window_view(line, x.shape[-1], axis=-1)
    distinct = x
    for axis in range(x.ndim):
        if np.all(distinct == (first := distinct.take([0], axis))):
            distinct = first
    return np.broadcast_to(distinct, x.shape)


def refilled(buffer: Any, x: Any, memory: Memory) -> Any:
    """`x` in the array `buffer`, as a caller who reuses its arrays has it; or else in a new one."""
    if isinstance(buffer, np.ndarray) and buffer.flags.writeable and buffer.shape == x.shape:
        buffer[...] = x
        return buffer
    return placed(x, memory)
