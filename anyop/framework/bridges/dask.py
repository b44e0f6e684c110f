"""Dask, whose arrays must stay lazy, and in chunks."""

from __future__ import annotations

import dask.array
import numpy as np
from numpy.typing import ArrayLike

from ..dtypes import DType
from ..namespace import HOST, Namespace
from ..types import Array


class DaskBridge(Namespace):
    def find_dtype(self, dtype: DType) -> np.dtype:
        return dtype.numpy

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Array:
        host = HOST.constant(values, dtype)
        x = dask.array.from_array(host, chunks=-1)
        x.host_values = host
        return x

    def holds(self, condition: Array) -> bool:
        return True

    def reshape(self, x: Array, shape: tuple[int, ...]) -> Array:
        try:
            return x.reshape(shape)
        except NotImplementedError:  # it can split axes or merge them, but not both at once
            return x.reshape(-1).reshape(shape)

    def take(self, x: Array, indices: Array, *, axis: int = 0) -> Array:
        """Dask merges the chunks of the axis, unless it can see the indices."""
        return dask.array.take(x, getattr(indices, "host_values", indices), axis)

    def take_along_axis(self, x: Array, indices: Array, *, axis: int = -1) -> Array:
        """Any index may name any element, so each chunk of them gets all of that axis of x."""
        places = list(range(x.ndim))
        whole = [x.ndim if each == axis % x.ndim else each for each in places]
        options = {"concatenate": True, "dtype": x.dtype, "axis": axis}
        return dask.array.blockwise(
            np.take_along_axis, places, x, whole, indices, places, **options
        )
