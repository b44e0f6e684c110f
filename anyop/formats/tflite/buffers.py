"""How a file stores the elements of a constant: plain, several to a byte, or sparse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...framework import DType
from ...framework.limits import Limit


class SparseAxis(NamedTuple):
    """A compressed level. Node i of the level above has `indices[segments[i]:segments[i + 1]]`."""

    segments: np.ndarray
    indices: np.ndarray


class Sparsity(NamedTuple):
    """TFLite's sparse format: a tree whose leaves are the stored elements.

    The tree has one level for each axis, and one more for the inside of each axis that is cut into
    blocks. A level is either dense or compressed.
    """

    order: tuple[int, ...]  # the axis of each level; axis rank + k is within block k
    blocked: tuple[int, ...]  # the axes that are cut into blocks
    levels: Sequence[int | SparseAxis]  # the length of a level that is dense


def decode(
    data: np.ndarray,
    dtype: DType,
    packed_bits: int | None,
    shape: tuple[int, ...],
    sparsity: Sparsity | None,
) -> np.ndarray:
    """The array that the bytes `data` stand for."""
    stored = data != 0 if dtype is DType.bool else data.view(dtype.numpy)
    is_copied = packed_bits or sparsity or dtype is DType.bool or not stored.flags.aligned
    if is_copied:  # otherwise the array is a view of the file, and takes no memory
        size = math.prod(shape) * stored.itemsize
        Limit.constant_bytes.spend(size, "the sparse and packed tensors, made dense,")
    if packed_bits:
        # The first element is in the lowest bits. Shifting each to the top of its byte and back
        # down extends its sign.
        to_top = np.arange(8 - packed_bits, -1, -packed_bits, dtype=np.int8)
        unpacked = (stored[:, None] << to_top) >> (8 - packed_bits)
        stored = unpacked.reshape(-1)[: math.prod(shape)]
    if sparsity is None:
        return np.require(stored.reshape(shape), requirements="A")
    dense = np.zeros(shape, dtype.numpy)
    dense.ravel()[np.ravel_multi_index(_positions(sparsity, shape), shape)] = stored
    return dense


def _positions(sparsity: Sparsity, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The index of each stored element along each axis."""
    found: dict[int, np.ndarray] = {}
    lengths, count = {}, 1
    for axis, level in zip(sparsity.order, sparsity.levels, strict=True):
        if isinstance(level, SparseAxis):
            children, indices = np.diff(level.segments), level.indices
            if children.sum() != len(indices) or children.min(initial=0) < 0:
                raise ValueError("the segments do not cover the indices")
        elif not 0 <= level * count <= math.prod(shape):
            raise ValueError("a level is longer than the tensor")
        else:
            children, indices = np.full(count, level), np.tile(np.arange(level), count)
            lengths[axis] = level
        found = {each: np.repeat(above, children) for each, above in found.items()}
        found[axis], count = indices, len(indices)
    for inner, axis in enumerate(sparsity.blocked, start=len(shape)):
        found[axis] = found[axis] * lengths[inner] + found[inner]
    return tuple(found[axis] for axis in range(len(shape)))
