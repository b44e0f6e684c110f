"""Batch normalisation and softmax."""

from __future__ import annotations

from typing import Annotated

from ..framework import Array, AtLeast, Axis, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.eager import call
from ..framework.errors import ShapeError
from ..framework.types import common_dtype, differ
from .slicing import along
from .vocabulary import DataFormat, channel_axis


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
class Softmax(Op):
    """exp(x), scaled to sum to 1 along `axis`."""

    axis: Axis = -1

    traits = Trait.AXISWISE

    def infer(self, x: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.FLOAT)
        return x

    def compute(self, xp: Namespace, x: Array) -> Array:
        if x.shape[self.axis] == 0:
            return x
        weights = xp.exp(x - xp.max(x, axis=self.axis, keepdims=True))
        return weights / xp.sum(weights, axis=self.axis, keepdims=True)


def batch_norm(
    x: Array,
    gamma: Array,
    beta: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    data_format: str = "NCX",
    backend: str | None = None,
) -> Array:
    """Normalise each channel with the given statistics, then scale and shift it."""
    op = BatchNorm.of(epsilon=epsilon, data_format=data_format)
    return call(op, x, gamma, beta, mean, variance, backend=backend)


def softmax(x: Array, axis: int = -1, *, backend: str | None = None) -> Array:
    """exp(x), scaled to sum to 1 along `axis`."""
    return call(Softmax(axis=axis), x, backend=backend)
