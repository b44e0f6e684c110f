"""What the libraries that differentiate have in common."""

from __future__ import annotations

from ..dtypes import DType, Kind
from ..namespace import Namespace
from ..types import Array


class Differentiating(Namespace):
    """Their `maximum` and `minimum` share a gradient between equals, which the ops must not."""

    has_autodiff = True

    def at_least(self, x: Array, bound: Array) -> Array:
        if DType.of(x.dtype).kind is not Kind.FLOAT:
            return super().at_least(x, bound)
        return self.where((x > bound) | self.isnan(x), x, bound)

    def at_most(self, x: Array, bound: Array) -> Array:
        if DType.of(x.dtype).kind is not Kind.FLOAT:
            return super().at_most(x, bound)
        return self.where((x < bound) | self.isnan(x), x, bound)
