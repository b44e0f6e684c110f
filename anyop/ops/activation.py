"""Activation functions. All let NaN through."""

from __future__ import annotations

import math
from typing import Literal

from ..framework import Array, Kind, Namespace, Trait, op
from ..framework.eager import call, literal, type_of
from .elementwise import Elementwise, clamp


@op
class Relu(Elementwise):
    """max(x, 0)."""

    traits = Trait.ELEMENTWISE | Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.maximum(x, 0)


@op
class Clip(Elementwise):
    """min(max(x, low), high). Either bound may be omitted."""

    traits = Trait.ELEMENTWISE | Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL

    def compute(
        self, xp: Namespace, x: Array, low: Array | None = None, high: Array | None = None
    ) -> Array:
        x = x if low is None else xp.maximum(x, low)
        return x if high is None else xp.minimum(x, high)


@op
class PRelu(Elementwise):
    """x where it is not negative, and slope * x elsewhere."""

    def compute(self, xp: Namespace, x: Array, slope: Array) -> Array:
        return xp.where(x < 0, slope * x, x)


@op
class Elu(Elementwise):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    alpha: float = 1.0

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.where(x > 0, x, self.alpha * xp.expm1(xp.where(x > 0, 0.0, x)))


@op
class Sigmoid(Elementwise):
    """1 / (1 + exp(-x))."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        decay = xp.exp(xp.where(x < 0, x, -x))  # never overflows, nor does its gradient
        return xp.where(x < 0, decay, 1.0) / (1.0 + decay)


@op
class Tanh(Elementwise):
    """The hyperbolic tangent."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.tanh(x)


@op
class SoftPlus(Elementwise):
    """log(1 + exp(x))."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.where(x < 0, 0.0, x) + xp.log1p(xp.exp(xp.where(x < 0, x, -x)))


@op
class HardSigmoid(Elementwise):
    """alpha * x + beta, clipped to [0, 1]."""

    alpha: float = 0.2
    beta: float = 0.5

    def compute(self, xp: Namespace, x: Array) -> Array:
        return clamp(xp, self.alpha * x + self.beta, 0.0, 1.0)


@op
class HardSwish(Elementwise):
    """x * clip(x + 3, 0, 6) / 6."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        return x * (clamp(xp, x + 3.0, 0.0, 6.0) * (1 / 6))


@op
class Gelu(Elementwise):
    """x times the normal distribution function at x, exactly or by the tanh approximation."""

    mode: Literal["gelu_erf", "gelu_tanh"] = "gelu_erf"

    def compute(self, xp: Namespace, x: Array) -> Array:
        if self.mode == "gelu_erf":
            return x * xp.normal_cdf(x)
        # (1 + tanh(u)) / 2 as the sigmoid of 2u, which keeps its digits where it is small.
        return x * Sigmoid().compute(xp, math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


def relu(x: Array, *, backend: str | None = None) -> Array:
    """max(x, 0)."""
    return call(Relu(), x, backend=backend)


def clip(x: Array, low: Array = None, high: Array = None, *, backend: str | None = None) -> Array:
    """min(max(x, low), high). Each bound is a number, an array or None."""
    dtype = type_of(x).dtype
    return call(Clip(), x, literal(low, dtype), literal(high, dtype), backend=backend)


def sigmoid(x: Array, *, backend: str | None = None) -> Array:
    """1 / (1 + exp(-x))."""
    return call(Sigmoid(), x, backend=backend)


def hard_sigmoid(
    x: Array, *, alpha: float = 0.2, beta: float = 0.5, backend: str | None = None
) -> Array:
    """alpha * x + beta, clipped to [0, 1]."""
    return call(HardSigmoid(alpha=alpha, beta=beta), x, backend=backend)


def hard_swish(x: Array, *, backend: str | None = None) -> Array:
    """x * clip(x + 3, 0, 6) / 6."""
    return call(HardSwish(), x, backend=backend)


def gelu(x: Array, *, mode: str = "gelu_erf", backend: str | None = None) -> Array:
    """The Gaussian error linear unit: "gelu_erf", or its approximation "gelu_tanh"."""
    return call(Gelu.of(mode=mode), x, backend=backend)
