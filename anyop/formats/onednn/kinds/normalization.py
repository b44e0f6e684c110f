"""Batch, layer, group and RMS normalisation."""

from __future__ import annotations

import math
from typing import Any

from ....framework.errors import GraphError, ShapeError
from ....framework.types import require_shape
from ....ops.normalization import BatchNorm, LayerNorm, RMSNorm
from ....ops.support.terms import Term
from ....ops.support.vocabulary import channel_axis
from ....ops.training import normalization as training
from ..schema import REQUIRED, Site, kind

_BATCH = {"epsilon": REQUIRED, "data_format": "NXC"}
_LAYER = {"begin_norm_axis": -1, "epsilon": 1e-5}


@kind("BatchNormInference", "T T|f32 T|f32 T|f32 T|f32 -> T", **_BATCH)
def batch_norm(x: Term, *vectors: Term, **attributes: Any) -> Term:
    return x.apply(BatchNorm.of(**attributes), *vectors)


@kind(
    "BatchNormForwardTraining",
    "T T|f32 T|f32 T|f32? T|f32? -> T f32|T f32|T f32|T f32|T",
    **_BATCH,
    momentum=0.5,
)
def batch_norm_training(*operands: Term, **attributes: Any) -> Any:
    return training.batch_norm_training(*operands, **attributes)


@kind("BatchNormTrainingBackward", "T T T|f32 T|f32 T|f32? -> T f32|T? f32|T?", **_BATCH)
def batch_norm_backward(*operands: Term, **attributes: Any) -> Any:
    return training.batch_norm_backward(*operands, **attributes)


def _require(name: str, flag: bool, things: str, count: int, wanted: int) -> None:
    """Check a flag against the `count` of tensors given: `wanted` if it is set, none if not."""
    if count != wanted * flag:
        raise GraphError(f"with {name}={flag} it {'needs' if flag else 'cannot have'} {things}")


def _fitted(parameter: Term, x: Term, begin_norm_axis: int) -> Term:
    """A gamma or beta, which oneDNN keeps flat, in the shape of the normalised axes."""
    shape = x.type.reshaped(x.shape[x.axis(begin_norm_axis) :])
    if shape.rank == 1 or parameter.rank > 1:
        require_shape("gamma and beta", parameter.type, shape.shape)
        return parameter
    require_shape("gamma and beta", parameter.type, (math.prod(shape.sizes),))
    return parameter.reshape(shape.sizes)


@kind("LayerNorm", "T F? F? -> F f32|T? f32|T?", **_LAYER)
def layer_norm(
    x: Term,
    *affine: Term,
    keep_stats: bool = True,
    use_affine: bool = True,
    site: Site,
    **attributes: Any,
) -> Any:
    _require("use_affine", use_affine, "gamma and beta", len(affine), 2)
    _require("keep_stats", keep_stats, "mean and variance outputs", len(site.op.outputs) - 1, 2)
    fitted = [_fitted(each, x, attributes["begin_norm_axis"]) for each in affine]
    if keep_stats:
        return training.layer_norm_training(x.wide, *fitted, **attributes)
    return (x if site.dst.dtype is x.dtype else x.wide).apply(LayerNorm(**attributes), *fitted)


@kind("LayerNormBackward", "T T T|f32 T|f32 F? F? -> T f32|T? f32|T?", **_LAYER)
def layer_norm_backward(
    x: Term,
    dy: Term,
    mean: Term,
    variance: Term,
    gamma: Term | None = None,
    beta: Term | None = None,
    *,
    use_affine: bool = True,
    site: Site,
    **attributes: Any,
) -> Any:
    _require("use_affine", use_affine, "gamma", bool(gamma), 1)
    _require("use_affine", use_affine, "outputs for gamma and beta", len(site.op.outputs) - 1, 2)
    fitted = gamma and _fitted(gamma, x, attributes["begin_norm_axis"])
    dx, *others = training.layer_norm_backward(x, dy, mean, variance, fitted, **attributes)
    return (dx, *(each.reshape(gamma.sizes) for each in others)) if gamma else dx


@kind("GroupNorm", "T F? F? -> T f32|T? f32|T?")
def group_norm(
    x: Term,
    *affine: Term,
    groups: int,
    keep_stats: bool = True,
    use_affine: bool = True,
    epsilon: float = 1e-5,
    data_format: Any = "NXC",
    site: Site,
) -> tuple[Term, Term, Term]:
    _require("use_affine", use_affine, "gamma and beta", len(affine), 2)
    _require("keep_stats", keep_stats, "mean and variance outputs", len(site.op.outputs) - 1, 2)
    BatchNorm(data_format=data_format).infer(x.type, *(each.type for each in affine))
    axis = channel_axis(data_format, x.rank)
    before, (channels, *after) = x.sizes[:axis], x.sizes[axis:]
    if channels % groups:
        raise ShapeError(f"{channels} channels do not make {groups} groups")
    grouped = x.wide.reshape((*before, groups, channels // groups, *after))
    axes = tuple(each for each in range(1, grouped.rank) if each != axis)
    mean, variance = training.moments(grouped, axes)
    y = training.standardized(grouped, mean, variance, axes, epsilon)[0].reshape(x.sizes)
    if affine:
        gamma, beta = (each.wide.along(axis, x.rank) for each in affine)
        y = y * gamma + beta
    return y, mean, variance


@kind("RMSNorm", "T F? -> F")
def rms_norm(
    x: Term, gamma: Term | None = None, *, begin_norm_axis: int = -1, epsilon: float = 1e-5
) -> Term:
    op = RMSNorm(begin_norm_axis=begin_norm_axis, epsilon=epsilon)
    return x.wide.apply(op, gamma and _fitted(gamma, x, begin_norm_axis))
