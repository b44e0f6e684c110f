"""Functions of one tensor, softmax, and their gradients."""

from __future__ import annotations

import math
from typing import Any

from ....framework.errors import InvalidAttributeError, ShapeError
from ....framework.types import stretches
from ....ops import activation, elementwise
from ....ops.normalization import LogSoftmax, Softmax
from ....ops.reduction import ReduceMax, ReduceSum
from ....ops.support.terms import Term
from ....ops.support.vocabulary import channel_axis
from ....ops.training import activation as gradients
from ..schema import REQUIRED, Site, kind

_FORWARD, _BACKWARD = "T -> T", "T T -> T"
_GELU_MODES = {"mode": "gelu_erf gelu_tanh"}


def _same(name: str, op: Any, limits: Any = None, **defaults: Any) -> None:
    kind(name, _FORWARD, limits, **defaults)(lambda x, **given: x.apply(op.of(**given)))


def _gradient(name: str, formula: Any, limits: Any = None, **defaults: Any) -> None:
    kind(name, _BACKWARD, limits, **defaults)(lambda x, dy, **given: formula(x, dy, **given))


_same("Abs", elementwise.Abs)
_same("Exp", elementwise.Exp)
_same("GELU", activation.Gelu, _GELU_MODES, mode="gelu_erf")
_same("Elu", activation.Elu, {"alpha": 0}, alpha=REQUIRED)
_same("HardSigmoid", activation.HardSigmoid, alpha=REQUIRED, beta=REQUIRED)
_same("HardSwish", activation.HardSwish)
_same("Log", elementwise.Log)
_same("LogSoftmax", LogSoftmax, axis=-1)
_same("ReLU", activation.Relu)
_same("Round", elementwise.Round)
_same("Sigmoid", activation.Sigmoid)
_same("Sqrt", elementwise.Sqrt)
_same("Tanh", activation.Tanh)

_gradient("AbsBackward", gradients.abs_backward)
_gradient("EluBackward", gradients.elu_backward, {"alpha": 0}, alpha=REQUIRED, use_dst=True)
_gradient("GELUBackward", gradients.gelu_backward, _GELU_MODES, mode="gelu_erf")
_gradient("HardSigmoidBackward", gradients.hard_sigmoid_backward, alpha=REQUIRED, beta=REQUIRED)
_gradient("HardSwishBackward", gradients.hard_swish_backward)
_gradient("MishBackward", gradients.mish_backward)
_gradient("SigmoidBackward", gradients.sigmoid_backward, use_dst=True)
_gradient("SoftPlusBackward", gradients.softplus_backward, beta=1.0)
_gradient("SqrtBackward", gradients.sqrt_backward, use_dst=True)
_gradient("TanhBackward", gradients.tanh_backward, use_dst=True)


@kind("Clamp", _FORWARD)
def clamp(x: Term, *, min: float, max: float) -> Term:
    if min > max:
        raise InvalidAttributeError(f"min={min} is above max={max}")
    return x.apply(activation.Clip(), min, max)


@kind("ClampBackward", _BACKWARD)
def clamp_backward(x: Term, dy: Term, *, min: float, max: float, use_dst: bool = True) -> Any:
    """`use_dst` does not matter: x is strictly between the bounds exactly where its result is."""
    return gradients.clip_backward(x, dy, low=min, high=max)


@kind("ReLUBackward", _BACKWARD)
def relu_backward(x: Term, dy: Term, *, use_dst: bool = True) -> Any:
    """`use_dst` does not matter: x is positive exactly where its result is."""
    return gradients.relu_backward(x, dy)


@kind("LeakyReLU", _FORWARD)
def leaky_relu(x: Term, *, alpha: float) -> Term:
    return x.wide.apply(activation.PRelu(), alpha)


@kind("Mish", _FORWARD)
def mish(x: Term) -> Term:
    x = x.wide
    return x * x.apply(activation.SoftPlus()).apply(activation.Tanh())


@kind("SoftPlus", _FORWARD)
def softplus(x: Term, *, beta: float = 1.0) -> Term:
    if beta == 0:
        raise InvalidAttributeError("beta must not be 0")
    return (beta * x.wide).apply(activation.SoftPlus()) / beta


@kind("Pow", _FORWARD)
def power(x: Term, *, beta: float) -> Term:
    return x.wide.apply(elementwise.Pow(), beta)


@kind("Reciprocal", _FORWARD)
def reciprocal(x: Term) -> Term:
    return 1 / x


@kind("Square", _FORWARD)
def square(x: Term) -> Term:
    return x * x


def _on_channels(slope: Term, x: Term, data_format: Any) -> Term:
    is_vector = slope.rank == 1 and x.rank > 1
    return slope.along(channel_axis(data_format, x.rank), x.rank) if is_vector else slope


@kind("PReLU", "T T -> T")
def prelu(
    x: Term, slope: Term, *, data_format: str = "NXC", per_channel_broadcast: bool = True
) -> Term:
    placed = _on_channels(slope, x, data_format) if per_channel_broadcast else slope
    if not stretches(placed.shape, x.shape):
        raise ShapeError(f"the slope, as {placed.type}, does not broadcast to {x.type}")
    return x.apply(activation.PRelu(), placed)


@kind("PReLUBackward", "T T T -> T T")
def prelu_backward(x: Term, slope: Term, dy: Term, *, data_format: str = "NXC") -> Any:
    dx, dslope = gradients.prelu_backward(x, _on_channels(slope, x, data_format), dy)
    return dx, dslope.reshape(slope.sizes)


@kind("SoftMax", "F -> F f32?", {"mode": "none inf_as_zero"})
def softmax(x: Term, *, axis: int = 1, mode: str = "none", site: Site) -> tuple[Term, Term]:
    """The second result is the logarithm of the sum of exp(x)."""
    wide = x.wide
    y = (x if site.dst.dtype is x.dtype else wide).apply(Softmax(axis=axis))
    peak = wide.apply(ReduceMax(axes=(axis,), keep_dims=True))
    total = (wide - peak).apply(elementwise.Exp()).apply(ReduceSum(axes=(axis,), keep_dims=True))
    stats = peak + total.apply(elementwise.Log())
    if mode == "none":
        return y, stats
    is_masked = peak <= -math.inf
    return y.constant(0).where(is_masked, y), stats.constant(0).where(is_masked, stats)


@kind("SoftMaxBackward", "T T -> T|f32")
def softmax_backward(dy: Term, y: Term, *, axis: int = 1) -> Any:
    return gradients.softmax_backward(y.wide, dy, axis=axis)


@kind("LogSoftmaxBackward", _BACKWARD)
def log_softmax_backward(dy: Term, y: Term, *, axis: int = -1) -> Any:
    return gradients.log_softmax_backward(y, dy, axis=axis)
