"""The gradients of activations and of softmax. With `use_dst`, `x` is the forward op's result."""

from __future__ import annotations

import math

from ...framework.errors import InvalidAttributeError, ShapeError
from ...framework.types import format_shape, require_shape, stretches
from ..activation import Gelu, Sigmoid, SoftPlus, Tanh
from ..elementwise import Erf, Exp, Sign, Sqrt
from ..reduction import ReduceSum
from ..support.terms import Term, formula


def _checked(x: Term, dy: Term) -> Term:
    """`dy`, after checking that it has the shape of x. A wrong one might broadcast unnoticed."""
    require_shape("dy", dy.type, x.type.shape)
    return dy


def _between(x: Term, low: float, high: float, dy: Term) -> Term:
    return dy.where(x > low, 0).where(x < high, 0)


def sum_to(x: Term, like: Term) -> Term:
    """Sum x down to the shape of `like`, which gives the gradient of a broadcast."""
    padded = (1,) * (x.rank - like.rank) + like.sizes
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return x.apply(ReduceSum(axes=axes)).reshape(like.sizes)


@formula
def abs_backward(x: Term, dy: Term) -> Term:
    """The gradient of |x|, which is 0 at 0."""
    return _checked(x, dy) * x.apply(Sign())


@formula
def clip_backward(x: Term, dy: Term, *, low: float = -math.inf, high: float = math.inf) -> Term:
    """The gradient of `clip`, which is 0 on both bounds. `x` is its input or its result."""
    return _between(x, low, high, _checked(x, dy))


@formula
def relu_backward(x: Term, dy: Term) -> Term:
    """The gradient of `relu`, which is 0 at 0. `x` is its input or its result."""
    return _checked(x, dy).where(x > 0, 0)


@formula
def elu_backward(x: Term, dy: Term, *, alpha: float = 1.0, use_dst: bool = False) -> Term:
    """The gradient of x where x is positive, and of alpha * (exp(x) - 1) elsewhere."""
    if use_dst and alpha < 0:
        raise InvalidAttributeError(f"with alpha={alpha} the result does not tell the input's sign")
    return _checked(x, dy).where(x > 0, dy * (x + alpha if use_dst else alpha * x.apply(Exp())))


@formula
def sigmoid_backward(x: Term, dy: Term, *, use_dst: bool = False) -> Term:
    """The gradient of `sigmoid`."""
    y = x if use_dst else x.apply(Sigmoid())
    return _checked(x, dy) * (y * (1 - y))


@formula
def tanh_backward(x: Term, dy: Term, *, use_dst: bool = False) -> Term:
    """The gradient of tanh(x)."""
    y = x if use_dst else x.apply(Tanh())
    return _checked(x, dy) * (1 - y * y)


@formula
def sqrt_backward(x: Term, dy: Term, *, use_dst: bool = False) -> Term:
    """The gradient of sqrt(x)."""
    return _checked(x, dy) / (2 * (x if use_dst else x.apply(Sqrt())))


@formula
def softplus_backward(x: Term, dy: Term, *, beta: float = 1.0) -> Term:
    """The gradient of log(1 + exp(beta * x)) / beta."""
    return _checked(x, dy) * (beta * x).apply(Sigmoid())


@formula
def mish_backward(x: Term, dy: Term) -> Term:
    """The gradient of x * tanh(log(1 + exp(x)))."""
    gate = x.apply(SoftPlus()).apply(Tanh())
    return _checked(x, dy) * (gate + x * (1 - gate * gate) * x.apply(Sigmoid()))


@formula
def hard_sigmoid_backward(x: Term, dy: Term, *, alpha: float = 0.2, beta: float = 0.5) -> Term:
    """The gradient of `hard_sigmoid`, which is 0 at both corners."""
    return _between(alpha * x + beta, 0, 1, alpha * _checked(x, dy))


@formula
def hard_swish_backward(x: Term, dy: Term) -> Term:
    """The gradient of `hard_swish`, which is 0 at -3 and 1 at 3."""
    return _checked(x, dy).where(x >= 3, dy * (x / 3 + 0.5)).where(x > -3, 0)


@formula
def gelu_backward(x: Term, dy: Term, *, mode: str = "gelu_erf") -> Term:
    """The gradient of `gelu`."""
    if Gelu.of(mode=mode).mode == "gelu_erf":
        gate = (x * math.sqrt(0.5)).apply(Erf())
        slope = (-0.5 * x * x).apply(Exp())
    else:
        gate = (math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)).apply(Tanh())
        slope = (1 - gate * gate) * (1 + 3 * 0.044715 * x * x)
    return _checked(x, dy) * (0.5 * (1 + gate + math.sqrt(2 / math.pi) * x * slope))


@formula
def prelu_backward(x: Term, slope: Term, dy: Term) -> tuple[Term, Term]:
    """The gradients of x and of `slope`, which broadcasts to x and scales its negative elements."""
    if not stretches(slope.shape, x.shape):
        raise ShapeError(f"slope{format_shape(slope.shape)} does not broadcast to {x.type}")
    return _checked(x, dy).where(x > 0, dy * slope), sum_to((dy * x).where(x < 0, 0), slope)


@formula
def softmax_backward(y: Term, dy: Term, *, axis: int = -1) -> Term:
    """The gradient of `softmax`, from its result."""
    return y * (dy - (_checked(y, dy) * y).apply(ReduceSum(axes=(axis,), keep_dims=True)))


@formula
def log_softmax_backward(y: Term, dy: Term, *, axis: int = -1) -> Term:
    """The gradient of the logarithm of `softmax`, from that logarithm."""
    return _checked(y, dy) - y.apply(Exp()) * dy.apply(ReduceSum(axes=(axis,), keep_dims=True))
