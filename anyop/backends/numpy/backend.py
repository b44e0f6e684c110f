"""The NumPy backend: generated kernels where there are any, and the definitions elsewhere."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...framework import Array, Backend, Namespace, Preferences
from ...framework.namespace import HOST, namespace_of
from ...ops.convolution import Convolution
from ...ops.linear import MatMul
from ...ops.pooling import Pool
from ...ops.resampling import Resample


class NumpyBackend(Backend):
    name = "numpy"
    preferences = Preferences(
        channels_last=True, fuses=True, anchors=(Convolution, MatMul, Pool, Resample)
    )

    def adopt(self, array: Array) -> Array:
        if not isinstance(array, np.ndarray | np.generic):
            array = namespace_of(array).to_host(array)
        return np.asarray(array, array.dtype.newbyteorder("="))

    def namespace(self, arrays: Sequence[Array]) -> Namespace:
        return HOST
