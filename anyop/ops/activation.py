"""Activation functions. All of them give NaN for NaN."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

from ..framework import Array, Kind, Namespace, Trait, op
from ..framework.eager import call, literal, type_of
from ..framework.opaque import opaque
from ..framework.types import ArrayT
from .elementwise import Elementwise, clamp

GeluMode: TypeAlias = Literal["gelu_erf", "gelu_tanh"]


@op
class Relu(Elementwise):
    """max(x, 0)."""

    traits = Trait.ELEMENTWISE | Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.at_least(x, 0)


@op
class Clip(Elementwise):
    """min(max(x, low), high). Either bound may be omitted."""

    traits = Trait.ELEMENTWISE | Trait.KEEPS_MAGNITUDES
    accepts = Kind.REAL

    def compute(
        self, xp: Namespace, x: Array, low: Array | None = None, high: Array | None = None
    ) -> Array:
        x = x if low is None else xp.at_least(x, low)
        return x if high is None else xp.at_most(x, high)


@op
class PRelu(Elementwise):
    """x where it is not negative, and slope * x elsewhere."""

    def compute(self, xp: Namespace, x: Array, slope: Array) -> Array:
        y = xp.where(x < 0, slope * x, x)
        if xp.has_autodiff:
            # At zero the gradient should be the slope. An infinite slope would make y NaN there.
            y = xp.where((x == 0) & xp.isfinite(slope), slope * x, y)
        return y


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

    mode: GeluMode = "gelu_erf"

    def compute(self, xp: Namespace, x: Array) -> Array:
        if self.mode == "gelu_erf":
            return x * xp.normal_cdf(x)
        # (1 + tanh(u)) / 2 as the sigmoid of 2u, which keeps its digits where it is small.
        return x * Sigmoid().compute(xp, math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


@opaque
def relu(x: ArrayT, *, backend: str | None = None) -> ArrayT:
    """max(x, 0). NaN passes through, and the gradient at 0 is 0.

    Args:
        x: An array of floats or integers.

    >>> ops.relu(np.float32([-1, 2]))
    array([0., 2.], dtype=float32)
    """
    return call(Relu(), x, backend=backend)


@opaque
def clip(x: ArrayT, low: Array = None, high: Array = None, *, backend: str | None = None) -> ArrayT:
    """min(max(x, low), high). On a bound, the gradient of `x` is 0.

    Args:
        x: An array of floats or integers.
        low, high: The bounds: numbers, or arrays of the dtype of `x` that broadcast with it. None
            leaves that side unbounded.

    >>> ops.clip(np.float32([-1, 3, 9]), 0, 6)
    array([0., 3., 6.], dtype=float32)
    """
    dtype = type_of(x).dtype
    return call(Clip(), x, literal(low, dtype), literal(high, dtype), backend=backend)


@opaque
def sigmoid(x: ArrayT, *, backend: str | None = None) -> ArrayT:
    """1 / (1 + exp(-x)), which never overflows.

    Args:
        x: An array of floats.

    >>> ops.sigmoid(np.float32([0, 1000]))
    array([0.5, 1. ], dtype=float32)
    """
    return call(Sigmoid(), x, backend=backend)


@opaque
def hard_sigmoid(
    x: ArrayT, *, alpha: float = 0.2, beta: float = 0.5, backend: str | None = None
) -> ArrayT:
    """alpha * x + beta, clipped to [0, 1].

    Args:
        x: An array of floats.
        alpha, beta: The slope and the offset. The defaults are ONNX's; torch's `alpha` is 1/6.

    >>> ops.hard_sigmoid(np.float32([-5, 0, 5]))
    array([0. , 0.5, 1. ], dtype=float32)
    """
    return call(HardSigmoid(alpha=alpha, beta=beta), x, backend=backend)


@opaque
def hard_swish(x: ArrayT, *, backend: str | None = None) -> ArrayT:
    """x * clip(x + 3, 0, 6) / 6.

    Args:
        x: An array of floats.

    >>> ops.hard_swish(np.float32([0, 1.5, 4]))
    array([0.   , 1.125, 4.   ], dtype=float32)
    """
    return call(HardSwish(), x, backend=backend)


@opaque
def gelu(x: ArrayT, *, mode: GeluMode = "gelu_erf", backend: str | None = None) -> ArrayT:
    """The Gaussian error linear unit: x times the normal distribution function at x.

    Args:
        x: An array of floats.
        mode: "gelu_erf" for the exact function, or "gelu_tanh" for its approximation by tanh.

    >>> ops.gelu(np.float64([0, 1])).round(4)
    array([0.    , 0.8413])
    """
    return call(Gelu.of(mode=mode), x, backend=backend)
