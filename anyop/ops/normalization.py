"""Batch, layer, group, RMS and local response normalisation, and softmax."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated

from ..framework import Array, AtLeast, Axis, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.eager import call
from ..framework.errors import ShapeError
from ..framework.opaque import opaque
from ..framework.types import ArrayT, common_dtype, differ, format_shape, stretches
from .elementwise import Pow, Sqrt
from .pooling import AvgPool
from .reduction import ReduceMean
from .shape import Squeeze
from .support.composite import Composite
from .support.slicing import along
from .support.terms import Term, formula, relaid
from .support.vocabulary import Count, DataFormat, channel_axis


@op
class BatchNorm(Op):
    """gamma * (x - mean) / sqrt(variance + epsilon) + beta, with given statistics per channel."""

    epsilon: Annotated[float, AtLeast(0)] = 1e-5
    data_format: DataFormat = "NCX"

    def infer(self, x: TensorType, *vectors: TensorType) -> TensorType:
        for operand in (x, *vectors):
            common_dtype(operand, kind=Kind.FLOAT)
        if x.shape is None:
            return x
        if len(x.shape) < 2:
            raise ShapeError(f"the input has rank {x.rank}, but needs a batch and channels")
        channels = x.shape[channel_axis(self.data_format, len(x.shape))]
        if any(len(each.dims(1)) != 1 or differ(each.dims(1)[0], channels) for each in vectors):
            raise ShapeError(f"the input has {channels} channels, so each vector needs that many")
        return x

    def compute(
        self, xp: Namespace, x: Array, gamma: Array, beta: Array, mean: Array, variance: Array
    ) -> Array:
        shape = along(channel_axis(self.data_format, x.ndim), x.ndim, gamma.shape[0])
        gamma, beta, mean, variance = (
            xp.reshape(xp.astype(each, x.dtype), shape) for each in (gamma, beta, mean, variance)
        )
        return (x - mean) * self.scale(xp, gamma, variance) + beta

    def scale(self, xp: Namespace, gamma: Array, variance: Array) -> Array:
        return gamma / xp.sqrt(variance + self.epsilon)


@op
class LayerNorm(Op):
    """x with zero mean and unit variance over the axes from `begin_norm_axis` on.

    The result is then scaled by `gamma` and shifted by `beta`, which broadcast to those axes.
    """

    begin_norm_axis: Axis = -1
    epsilon: Annotated[float, AtLeast(0)] = 1e-5

    def infer(
        self, x: TensorType, gamma: TensorType | None = None, beta: TensorType | None = None
    ) -> TensorType:
        common_dtype(x, kind=Kind.FLOAT)
        for each in filter(None, (gamma, beta)):
            common_dtype(each, kind=Kind.FLOAT)
            if x.shape is not None and not stretches(each.dims(0), x.shape[self.begin_norm_axis :]):
                normalized = format_shape(x.shape[self.begin_norm_axis :])
                raise ShapeError(f"{each} does not broadcast to the normalised axes, {normalized}")
        return x

    def compute(
        self, xp: Namespace, x: Array, gamma: Array | None = None, beta: Array | None = None
    ) -> Array:
        if 0 in x.shape:
            return x
        axes = tuple(range(self.begin_norm_axis, x.ndim))
        centred = x - xp.mean(x, axis=axes, keepdims=True)
        variance = xp.mean(centred * centred, axis=axes, keepdims=True)
        y = centred * (1.0 / xp.sqrt(variance + self.epsilon))
        y = y if gamma is None else y * xp.astype(gamma, x.dtype)
        return y if beta is None else y + xp.astype(beta, x.dtype)


@op
class RMSNorm(Composite):
    """x / sqrt(mean(x * x) + epsilon) * gamma, with the mean from `begin_norm_axis` on.

    `gamma` broadcasts to x, and may be of another float type.
    """

    begin_norm_axis: Axis = -1
    epsilon: Annotated[float, AtLeast(0)] = 1e-5

    def infer(self, x: TensorType, gamma: TensorType | None = None) -> TensorType:
        for each in filter(None, (x, gamma)):
            common_dtype(each, kind=Kind.FLOAT)
        if gamma and x.shape is not None and not stretches(gamma.dims(0), x.shape):
            raise ShapeError(f"gamma, {gamma}, does not broadcast to {format_shape(x.shape)}")
        return x

    def decompose(self, x: Term, gamma: Term | None = None) -> Term:
        y = x / self.root_mean_square(x)
        return y * gamma.cast(x.dtype) if gamma else y

    def root_mean_square(self, x: Term) -> Term:
        first = self.begin_norm_axis
        axes = range(first, 0 if first < 0 else x.rank)  # negative axes work for an unknown rank
        mean = (x * x).apply(ReduceMean.of(axes=axes, keep_dims=True))
        return (mean + self.epsilon).apply(Sqrt())


@op
class LocalResponseNorm(Composite):
    """x / (bias + alpha * mean(x * x)) ** beta, with the mean over `size` neighbouring channels.

    A window of even size has its extra channel on the higher side. Channels beyond the ends count
    as zeros.
    """

    size: Count
    alpha: float = 1e-4
    beta: float = 0.75
    bias: float = 1.0
    data_format: DataFormat = "NCX"

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.FLOAT)
        if x.rank in (0, 1):
            raise ShapeError(f"the input has rank {x.rank}, but needs a batch and channels")
        return x

    def decompose(self, x: Term) -> Term:
        # The mean is an average pool, with the channels standing in for a spatial axis.
        if self.data_format == "NXC" and x.rank > 2:
            mean = self._mean_along(x * x, x.rank - 1)
        else:
            mean = self._mean_along((x * x).unsqueeze(1), 2).apply(Squeeze(axes=(1,)))
        return x / (mean * self.alpha + self.bias).apply(Pow(), self.beta)

    def _mean_along(self, squares: Term, axis: int) -> Term:
        kernel = [self.size if each == axis else 1 for each in range(2, squares.rank)]
        before, after = [(n - 1) // 2 for n in kernel], [n // 2 for n in kernel]
        pool = AvgPool.of(kernel=kernel, pads_begin=before, pads_end=after, exclude_pad=False)
        return squares.apply(pool)


@dataclass(frozen=True, kw_only=True)
class _SoftmaxBase(Op):
    axis: Axis = -1

    traits = Trait.AXISWISE

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.FLOAT)
        return x


@op
class Softmax(_SoftmaxBase):
    """exp(x), scaled to sum to 1 along `axis`."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        if x.shape[self.axis] == 0:
            return x
        weights = xp.exp(x - xp.max(x, axis=self.axis, keepdims=True))
        return weights * (1.0 / xp.sum(weights, axis=self.axis, keepdims=True))


@op
class LogSoftmax(_SoftmaxBase):
    """The logarithm of the softmax along `axis`. It stays accurate for results close to zero."""

    def compute(self, xp: Namespace, x: Array) -> Array:
        if x.shape[self.axis] == 0:
            return x
        shifted = x - xp.max(x, axis=self.axis, keepdims=True)
        # The largest element's term is exactly 1, which would swamp small ones in a plain sum.
        ones = xp.astype(shifted == 0, x.dtype)
        where = {"axis": self.axis, "keepdims": True}
        excess = xp.sum(xp.exp(shifted) - ones, **where) + (xp.sum(ones, **where) - 1.0)
        return shifted - xp.log1p(excess)


@opaque
def batch_norm(
    x: ArrayT,
    gamma: Array,
    beta: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    data_format: DataFormat = "NCX",
    backend: str | None = None,
) -> ArrayT:
    """gamma * (x - mean) / sqrt(variance + epsilon) + beta, with given statistics.

    Args:
        x: Floats, as [batch, channels, ...].
        gamma, beta: The scale and the shift, as vectors with one number for each channel.
        mean, variance: The statistics to normalise by, as vectors of the same length.
        epsilon: A small number that is added to the variance, to avoid dividing by zero.
        data_format: "NCX" has the channels on axis 1, and "NXC" on the last axis.

    >>> gamma, beta, mean, variance = np.float32([[2], [1], [3], [4]])
    >>> ops.batch_norm(np.float32([[[1, 5]]]), gamma, beta, mean, variance, epsilon=0)
    array([[[-1.,  3.]]], dtype=float32)
    """
    op = BatchNorm.of(epsilon=epsilon, data_format=data_format)
    return call(op, x, gamma, beta, mean, variance, backend=backend)


@opaque
def layer_norm(
    x: ArrayT,
    gamma: Array | None = None,
    beta: Array | None = None,
    *,
    begin_norm_axis: int = -1,
    epsilon: float = 1e-5,
    backend: str | None = None,
) -> ArrayT:
    """Normalise the last axes of `x` to a mean of 0 and a variance of 1, then scale and shift.

    Args:
        x: An array of floats.
        gamma, beta: The optional scale and shift, which broadcast to the normalised axes.
        begin_norm_axis: The statistics are taken over this axis and all that follow it.
        epsilon: A small number that is added to the (biased) variance.

    >>> ops.layer_norm(np.float32([[1, 3]]), epsilon=0)
    array([[-1.,  1.]], dtype=float32)
    """
    op = LayerNorm(begin_norm_axis=begin_norm_axis, epsilon=epsilon)
    return call(op, x, gamma, beta, backend=backend)


@opaque
def rms_norm(
    x: ArrayT,
    gamma: Array | None = None,
    *,
    begin_norm_axis: int = -1,
    epsilon: float = 1e-5,
    backend: str | None = None,
) -> ArrayT:
    """x / sqrt(mean(x * x) + epsilon) * gamma.

    Args:
        x: An array of floats. Half types are squared in float32.
        gamma: The optional scale, which broadcasts to `x`.
        begin_norm_axis: The mean is taken over this axis and all that follow it.
        epsilon: A small number that is added to the mean.

    >>> ops.rms_norm(np.float32([[1, 7]]), epsilon=0)
    array([[0.2, 1.4]], dtype=float32)
    """
    op = RMSNorm.of(begin_norm_axis=begin_norm_axis, epsilon=epsilon)
    return call(op, x, gamma, backend=backend)


@opaque
def group_norm(
    x: ArrayT,
    gamma: Array | None = None,
    beta: Array | None = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    data_format: DataFormat = "NCX",
    backend: str | None = None,
) -> ArrayT:
    """Normalise each group of channels to a mean of 0 and a variance of 1, then scale and shift.

    Args:
        x: Floats, as [batch, channels, ...].
        gamma, beta: The optional scale and shift, as vectors with one number for each channel.
        groups: The number of groups of consecutive channels. One group for each channel gives
            instance normalisation.
        epsilon: A small number that is added to the (biased) variance.
        data_format: "NCX" has the channels on axis 1, and "NXC" on the last axis.

    >>> ops.group_norm(np.float32([[1, 3, 20, 10]]), groups=2, epsilon=0)
    array([[-1.,  1.,  1., -1.]], dtype=float32)
    """
    options = {"groups": groups, "epsilon": epsilon, "data_format": data_format}
    return _group_norm(x, gamma, beta, **options, backend=backend)


@formula
def _group_norm(
    x: Term,
    gamma: Term | None = None,
    beta: Term | None = None,
    *,
    groups: int,
    epsilon: float,
    data_format: str,
) -> Term:
    by_channel = BatchNorm.of(data_format=data_format)  # its type rule checks gamma and beta
    by_channel.infer(x.type, *(each.type for each in (gamma, beta) if each))
    x = relaid(x, by_channel.data_format, "NCX")
    batch, channels, *sizes = x.sizes
    if not hasattr(groups, "__index__") or groups < 1 or channels % groups:
        raise ShapeError(f"{channels} channels do not make {groups!r} groups")
    rows = x.reshape((batch, groups, channels // groups * math.prod(sizes)))
    y = rows.apply(LayerNorm.of(epsilon=epsilon)).reshape(x.sizes)
    y = y * gamma.along(1, x.rank) if gamma else y
    y = y + beta.along(1, x.rank) if beta else y
    return relaid(y, "NCX", by_channel.data_format)


@opaque
def softmax(x: ArrayT, axis: int = -1, *, backend: str | None = None) -> ArrayT:
    """exp(x), scaled to sum to 1. It never overflows.

    Args:
        x: An array of floats.
        axis: The axis along which the result sums to 1.

    >>> ops.softmax(np.float32([1000, 1000]))
    array([0.5, 0.5], dtype=float32)
    """
    return call(Softmax(axis=axis), x, backend=backend)
