"""Normalisations that measure their own statistics, and their gradients. Variances are biased."""

from __future__ import annotations

from ...framework.errors import InvalidAttributeError
from ...framework.types import require_shape
from ..elementwise import Sqrt
from ..normalization import BatchNorm, LayerNorm
from ..reduction import ReduceMean, ReduceSum
from ..shape import Squeeze, Unsqueeze
from ..support.terms import Term, formula
from ..support.vocabulary import channel_axis
from .activation import sum_to

Axes = tuple[int, ...]


def moments(x: Term, axes: Axes) -> tuple[Term, Term]:
    """The mean and the variance, without `axes`."""
    mean = x.apply(ReduceMean(axes=axes, keep_dims=True))
    centred = x - mean
    return mean.apply(Squeeze(axes=axes)), (centred * centred).apply(ReduceMean(axes=axes))


def standardized(
    x: Term, mean: Term, variance: Term, axes: Axes, epsilon: float
) -> tuple[Term, Term]:
    """(x - mean) * scale, and that scale, which is 1 / sqrt(variance + epsilon)."""
    for name, statistic in ("mean", mean), ("variance", variance):
        require_shape(name, statistic.type, ReduceMean(axes=axes).infer(x.type).shape)
    scale = (1 / (variance + epsilon).apply(Sqrt())).apply(Unsqueeze(axes=axes))
    return (x - mean.apply(Unsqueeze(axes=axes))) * scale, scale


def _through_statistics(dz: Term, z: Term, scale: Term, axes: Axes) -> Term:
    """The gradient of x, from the gradient `dz` of z = (x - mean) * scale.

    The mean and the variance depend on x too. With means over `axes`, the three terms are the
    direct path, dz, the path through the mean, -mean(dz), and the path through the variance, -z *
    mean(dz * z).
    """
    mean = ReduceMean(axes=axes, keep_dims=True)
    return scale * (dz - dz.apply(mean) - z * (dz * z).apply(mean))


def _all_but_channels(op: BatchNorm, x: Term, *vectors: Term | None) -> Axes:
    """Check a batch norm's operands, and return the axes that its statistics are taken over."""
    op.infer(x.type, *(each.type for each in vectors if each))
    return tuple(axis for axis in range(x.rank) if axis != channel_axis(op.data_format, x.rank))


def _trailing(op: LayerNorm, x: Term, *parameters: Term | None) -> Axes:
    """Check a layer norm's operands, and return the axes that its statistics are taken over."""
    op.canonical(x.type).infer(x.type, *(each.type if each else None for each in parameters))
    return tuple(range(x.axis(op.begin_norm_axis), x.rank))


@formula
def batch_norm_training(
    x: Term,
    running_mean: Term,
    running_variance: Term,
    gamma: Term | None = None,
    beta: Term | None = None,
    *,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCX",
) -> tuple[Term, ...]:
    """x normalised by the batch, the new running mean and variance, and the batch's own.

    A running value becomes momentum * old + (1 - momentum) * batch, as in ONNX and unlike PyTorch.
    """
    if not 0 <= momentum <= 1:
        raise InvalidAttributeError(f"momentum must be from 0 to 1, not {momentum}")
    op = BatchNorm.of(epsilon=epsilon, data_format=data_format)
    mean, variance = moments(x, _all_but_channels(op, x, running_mean, running_variance))
    gamma, beta = gamma or x.constant([1] * mean.sizes[0]), beta or x.constant([0] * mean.sizes[0])
    pairs = (running_mean, mean), (running_variance, variance)
    running = (momentum * old + (1 - momentum) * new for old, new in pairs)
    return x.apply(op, gamma, beta, mean, variance), *running, mean, variance


@formula
def batch_norm_backward(
    x: Term,
    dy: Term,
    mean: Term,
    variance: Term,
    gamma: Term | None = None,
    *,
    epsilon: float = 1e-5,
    data_format: str = "NCX",
) -> tuple[Term, Term, Term]:
    """The gradients of `batch_norm_training` for x, gamma and beta, from the batch's statistics."""
    require_shape("dy", dy.type, x.shape)
    axes = _all_but_channels(BatchNorm.of(epsilon=epsilon, data_format=data_format), x, gamma)
    z, scale = standardized(x, mean, variance, axes, epsilon)
    scale = scale * gamma.apply(Unsqueeze(axes=axes)) if gamma else scale
    total = ReduceSum(axes=axes)
    return _through_statistics(dy, z, scale, axes), (dy * z).apply(total), dy.apply(total)


@formula
def layer_norm_training(
    x: Term,
    gamma: Term | None = None,
    beta: Term | None = None,
    *,
    begin_norm_axis: int = -1,
    epsilon: float = 1e-5,
) -> tuple[Term, Term, Term]:
    """`layer_norm`, and the mean and variance, which have the axes before `begin_norm_axis`."""
    op = LayerNorm(begin_norm_axis=begin_norm_axis, epsilon=epsilon)
    return x.apply(op, gamma, beta), *moments(x, _trailing(op, x))


@formula
def layer_norm_backward(
    x: Term,
    dy: Term,
    mean: Term,
    variance: Term,
    gamma: Term | None = None,
    *,
    begin_norm_axis: int = -1,
    epsilon: float = 1e-5,
) -> tuple[Term, Term, Term]:
    """The gradients of `layer_norm` for x, gamma and beta. The last two have gamma's shape."""
    require_shape("dy", dy.type, x.shape)
    axes = _trailing(LayerNorm(begin_norm_axis=begin_norm_axis, epsilon=epsilon), x, gamma)
    z, scale = standardized(x, mean, variance, axes, epsilon)
    sums = (each.apply(ReduceSum(axes=tuple(range(axes[0])))) for each in (dy * z, dy))
    dgamma, dbeta = (sum_to(each, gamma) if gamma else each for each in sums)
    return _through_statistics(dy * gamma if gamma else dy, z, scale, axes), dgamma, dbeta
