"""Activation functions."""

import math

import numpy as np

from ...ops import activation
from . import Near, declare_elementwise


def _gated_magnitude(x: np.ndarray) -> np.ndarray:
    """The magnitude for the tolerance of x * gate(x).

    The gate's error is multiplied by x. Far below zero the gate must be exactly 0, so the tolerance
    stops growing there.
    """
    return np.asarray(np.maximum(x, -40))


def _gelu(op: activation.Gelu, x: np.ndarray) -> Near:
    if op.mode == "gelu_erf":
        odd = np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))
    else:
        odd = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return Near(x / 2 * (1 + odd), magnitude=_gated_magnitude(x))


def _hard_sigmoid(op: activation.HardSigmoid, x: np.ndarray) -> Near:
    magnitude = np.minimum(abs(op.alpha * x), 1 + abs(op.beta)) + abs(op.beta)
    return Near(np.clip(op.alpha * x + op.beta, 0, 1), 2, magnitude)


def _clip(
    op: activation.Clip,
    x: np.ndarray,
    low: np.ndarray | None = None,
    high: np.ndarray | None = None,
) -> np.ndarray:
    raised = x if low is None else np.where((x < low) | (low != low), low, x)
    return raised if high is None else np.where((raised > high) | (high != high), high, raised)


declare_elementwise(activation.Relu, lambda op, x: np.where(x < 0, 0, x))
declare_elementwise(activation.Clip, _clip)
declare_elementwise(activation.PRelu, lambda op, x, slope: Near(np.where(x < 0, slope * x, x), 0))
declare_elementwise(activation.Elu, lambda op, x: Near(np.where(x > 0, x, op.alpha * np.expm1(x))))
declare_elementwise(activation.Sigmoid, lambda op, x: Near(1 / (1 + np.exp(-x))))
declare_elementwise(activation.Tanh, lambda op, x: Near(np.tanh(x)))
declare_elementwise(activation.SoftPlus, lambda op, x: Near(np.logaddexp(0, x)))
declare_elementwise(activation.HardSigmoid, _hard_sigmoid)
declare_elementwise(
    activation.HardSwish, lambda op, x: Near(x * np.clip(x / 6 + 0.5, 0, 1), 3, _gated_magnitude(x))
)
declare_elementwise(activation.Gelu, _gelu)
