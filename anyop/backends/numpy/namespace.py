"""NumPy's own forms of the primitives."""

from __future__ import annotations

import numpy as np

from ...framework import Array, Namespace


class NumpyNamespace(Namespace):
    def scatter(self, x: Array, rows: Array, updates: Array, reduction: str) -> Array:
        result = x.copy()
        if reduction == "none":
            result[rows] = updates  # NumPy documents that the last of equal indices wins
        else:
            getattr(np, reduction).at(result, rows, updates)
        return result


NUMPY = NumpyNamespace(np)
