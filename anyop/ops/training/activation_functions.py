"""The public functions for the gradients of activations. Their formulas are in `activation`."""

from __future__ import annotations

import math

from ...framework import Array
from ...framework.opaque import opaque
from ...framework.types import ArrayT
from ..activation import GeluMode
from . import activation


@opaque
def abs_backward(x: ArrayT, dy: Array, *, backend: str | None = None) -> ArrayT:
    """The gradient of |x|, which is 0 at 0.

    Args:
        x, dy: The forward call's input, and the gradient of its result.

    >>> ops.abs_backward(np.float32([-2, 0, 2]), np.float32([1, 1, 1]))
    array([-1.,  0.,  1.], dtype=float32)
    """
    return activation.abs_backward(x, dy, backend=backend)


@opaque
def clip_backward(
    x: ArrayT,
    dy: Array,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    backend: str | None = None,
) -> ArrayT:
    """The gradient of `clip`, which is 0 on both bounds.

    Args:
        x, dy: The forward call's input or result, and the gradient of that result.
        low, high: The bounds, as numbers.

    >>> ops.clip_backward(np.float32([0, 3, 6]), np.float32([1, 1, 1]), low=0, high=6)
    array([0., 1., 0.], dtype=float32)
    """
    return activation.clip_backward(x, dy, low=low, high=high, backend=backend)


@opaque
def relu_backward(x: ArrayT, dy: Array, *, backend: str | None = None) -> ArrayT:
    """The gradient of `relu`, which is 0 at 0.

    Args:
        x, dy: The forward call's input or result, and the gradient of that result.

    >>> ops.relu_backward(np.float32([-1, 0, 1]), np.float32([5, 5, 5]))
    array([0., 0., 5.], dtype=float32)
    """
    return activation.relu_backward(x, dy, backend=backend)


@opaque
def elu_backward(
    x: ArrayT, dy: Array, *, alpha: float = 1.0, use_dst: bool = False, backend: str | None = None
) -> ArrayT:
    """The gradient of x where x is positive, and of alpha * (exp(x) - 1) elsewhere.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        alpha: The factor of the negative side, as in the forward call.
        use_dst: Whether `x` is the forward call's result instead.

    >>> ops.elu_backward(np.float32([0, 1]), np.float32([1, 1]), alpha=0.5)
    array([0.5, 1. ], dtype=float32)
    """
    return activation.elu_backward(x, dy, alpha=alpha, use_dst=use_dst, backend=backend)


@opaque
def sigmoid_backward(
    x: ArrayT, dy: Array, *, use_dst: bool = False, backend: str | None = None
) -> ArrayT:
    """The gradient of `sigmoid`.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        use_dst: Whether `x` is the forward call's result instead.

    >>> ops.sigmoid_backward(np.float32([0]), np.float32([1]))
    array([0.25], dtype=float32)
    """
    return activation.sigmoid_backward(x, dy, use_dst=use_dst, backend=backend)


@opaque
def tanh_backward(
    x: ArrayT, dy: Array, *, use_dst: bool = False, backend: str | None = None
) -> ArrayT:
    """The gradient of tanh(x).

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        use_dst: Whether `x` is the forward call's result instead.

    >>> ops.tanh_backward(np.float32([0.5]), np.float32([1]), use_dst=True)
    array([0.75], dtype=float32)
    """
    return activation.tanh_backward(x, dy, use_dst=use_dst, backend=backend)


@opaque
def sqrt_backward(
    x: ArrayT, dy: Array, *, use_dst: bool = False, backend: str | None = None
) -> ArrayT:
    """The gradient of sqrt(x).

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        use_dst: Whether `x` is the forward call's result instead.

    >>> ops.sqrt_backward(np.float32([4]), np.float32([1]))
    array([0.25], dtype=float32)
    """
    return activation.sqrt_backward(x, dy, use_dst=use_dst, backend=backend)


@opaque
def softplus_backward(
    x: ArrayT, dy: Array, *, beta: float = 1.0, backend: str | None = None
) -> ArrayT:
    """The gradient of log(1 + exp(beta * x)) / beta.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        beta: The sharpness of the corner.

    >>> ops.softplus_backward(np.float32([0]), np.float32([1]))
    array([0.5], dtype=float32)
    """
    return activation.softplus_backward(x, dy, beta=beta, backend=backend)


@opaque
def mish_backward(x: ArrayT, dy: Array, *, backend: str | None = None) -> ArrayT:
    """The gradient of x * tanh(log(1 + exp(x))).

    Args:
        x, dy: The forward call's input, and the gradient of its result.

    >>> ops.mish_backward(np.float64([0]), np.float64([1]))
    array([0.6])
    """
    return activation.mish_backward(x, dy, backend=backend)


@opaque
def hard_sigmoid_backward(
    x: ArrayT, dy: Array, *, alpha: float = 0.2, beta: float = 0.5, backend: str | None = None
) -> ArrayT:
    """The gradient of `hard_sigmoid`, which is 0 at both corners.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        alpha, beta: The same values as in the forward call.

    >>> ops.hard_sigmoid_backward(np.float32([0, 9]), np.float32([1, 1]))
    array([0.2, 0. ], dtype=float32)
    """
    return activation.hard_sigmoid_backward(x, dy, alpha=alpha, beta=beta, backend=backend)


@opaque
def hard_swish_backward(x: ArrayT, dy: Array, *, backend: str | None = None) -> ArrayT:
    """The gradient of `hard_swish`, which is 0 at -3 and 1 at 3.

    Args:
        x, dy: The forward call's input, and the gradient of its result.

    >>> ops.hard_swish_backward(np.float32([-3, 0, 3]), np.float32([1, 1, 1]))
    array([0. , 0.5, 1. ], dtype=float32)
    """
    return activation.hard_swish_backward(x, dy, backend=backend)


@opaque
def gelu_backward(
    x: ArrayT, dy: Array, *, mode: GeluMode = "gelu_erf", backend: str | None = None
) -> ArrayT:
    """The gradient of `gelu`.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        mode: The same mode as in the forward call.

    >>> ops.gelu_backward(np.float32([0]), np.float32([1]))
    array([0.5], dtype=float32)
    """
    return activation.gelu_backward(x, dy, mode=mode, backend=backend)


@opaque
def prelu_backward(
    x: ArrayT, slope: Array, dy: Array, *, backend: str | None = None
) -> tuple[ArrayT, ArrayT]:
    """The gradients (dx, dslope) of x where x is positive, and of slope * x elsewhere.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        slope: The factor of the negative side, as an array that broadcasts to `x`.

    >>> ops.prelu_backward(np.float32([-2, 3]), np.float32([0.5]), np.float32([1, 1]))
    (array([0.5, 1. ], dtype=float32), array([-2.], dtype=float32))
    """
    return activation.prelu_backward(x, slope, dy, backend=backend)


@opaque
def softmax_backward(y: ArrayT, dy: Array, *, axis: int = -1, backend: str | None = None) -> ArrayT:
    """The gradient of `softmax`.

    Args:
        y, dy: The forward call's result, and its gradient.
        axis: The same axis as in the forward call.

    >>> ops.softmax_backward(np.float32([0.5, 0.5]), np.float32([1, 0]))
    array([ 0.25, -0.25], dtype=float32)
    """
    return activation.softmax_backward(y, dy, axis=axis, backend=backend)


@opaque
def log_softmax_backward(
    y: ArrayT, dy: Array, *, axis: int = -1, backend: str | None = None
) -> ArrayT:
    """The gradient of the logarithm of `softmax`.

    Args:
        y, dy: The forward call's result, log(softmax(x)), and its gradient.
        axis: The same axis as in the forward call.

    >>> ops.log_softmax_backward(np.log([0.5, 0.5]), np.float64([1, 0]))
    array([ 0.5, -0.5])
    """
    return activation.log_softmax_backward(y, dy, axis=axis, backend=backend)
