"""The public functions for training convolutions, pools, resampling, norms and dropout.

Their formulas are in the modules beside this one. `**attributes: Never` passes any further keyword
on to the op's class, as earlier releases did, while a type checker reports it as a mistake.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Never

from ...framework import Array
from ...framework.opaque import opaque
from ...framework.types import ArrayT
from ..resampling.conventions import Library
from ..resampling.op import AspectPolicy
from ..resampling.taps import Coordinates, Mode, NearestMode
from ..support.vocabulary import AutoPad, DataFormat, Ints, RoundingType, WeightsFormat
from . import convolution, normalization, separable
from . import dropout as dropping


@opaque
def conv_backward_data(
    dy: ArrayT,
    weight: Array,
    *,
    src_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    groups: int = 1,
    data_format: DataFormat = "NCX",
    weights_format: WeightsFormat = "OIX",
    backend: str | None = None,
    **attributes: Never,
) -> ArrayT:
    """The gradient of `conv` for its input.

    The other keyword arguments are those of that call of `conv`.

    Args:
        dy, weight: The gradient of the forward call's result, and that call's weight.
        src_shape: The shape of the forward call's input.

    >>> ops.conv_backward_data(np.float32([[[1, 1]]]), np.float32([[[1, 2]]]), src_shape=(1, 1, 3))
    array([[[1., 3., 2.]]], dtype=float32)
    """
    return convolution.conv_backward_data(
        dy,
        weight,
        src_shape=src_shape,
        strides=strides,
        dilations=dilations,
        pads=pads,
        pads_begin=pads_begin,
        pads_end=pads_end,
        auto_pad=auto_pad,
        groups=groups,
        data_format=data_format,
        weights_format=weights_format,
        backend=backend,
        **attributes,
    )


@opaque
def conv_backward_weights(
    x: ArrayT,
    dy: Array,
    *,
    weights_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    groups: int = 1,
    data_format: DataFormat = "NCX",
    weights_format: WeightsFormat = "OIX",
    backend: str | None = None,
    **attributes: Never,
) -> ArrayT:
    """The gradient of `conv` for its weight.

    The other keyword arguments are those of that call of `conv`.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        weights_shape: The shape of its weight.

    >>> x, dy = np.float32([[[1, 2, 4]]]), np.float32([[[1, 1]]])
    >>> ops.conv_backward_weights(x, dy, weights_shape=(1, 1, 2))
    array([[[3., 6.]]], dtype=float32)
    """
    return convolution.conv_backward_weights(
        x,
        dy,
        weights_shape=weights_shape,
        strides=strides,
        dilations=dilations,
        pads=pads,
        pads_begin=pads_begin,
        pads_end=pads_end,
        auto_pad=auto_pad,
        groups=groups,
        data_format=data_format,
        weights_format=weights_format,
        backend=backend,
        **attributes,
    )


@opaque
def conv_transpose_backward_data(
    dy: ArrayT,
    weight: Array,
    *,
    src_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    output_padding: Ints = (),
    sizes: Ints = (),
    groups: int = 1,
    data_format: DataFormat = "NCX",
    weights_format: WeightsFormat = "IOX",
    backend: str | None = None,
    **attributes: Never,
) -> ArrayT:
    """The gradient of `conv_transpose` for its input.

    The other keyword arguments are those of that call of `conv_transpose`.

    Args:
        dy, weight: The gradient of the forward call's result, and that call's weight.
        src_shape: The shape of the forward call's input.

    >>> dy, weight = np.float32([[[1, 2, 4]]]), np.float32([[[1, 1]]])
    >>> ops.conv_transpose_backward_data(dy, weight, src_shape=(1, 1, 2))
    array([[[3., 6.]]], dtype=float32)
    """
    return convolution.conv_transpose_backward_data(
        dy,
        weight,
        src_shape=src_shape,
        strides=strides,
        dilations=dilations,
        pads=pads,
        pads_begin=pads_begin,
        pads_end=pads_end,
        auto_pad=auto_pad,
        output_padding=output_padding,
        sizes=sizes,
        groups=groups,
        data_format=data_format,
        weights_format=weights_format,
        backend=backend,
        **attributes,
    )


@opaque
def conv_transpose_backward_weights(
    x: ArrayT,
    dy: Array,
    *,
    weights_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    output_padding: Ints = (),
    sizes: Ints = (),
    groups: int = 1,
    data_format: DataFormat = "NCX",
    weights_format: WeightsFormat = "IOX",
    backend: str | None = None,
    **attributes: Never,
) -> ArrayT:
    """The gradient of `conv_transpose` for its weight.

    The other keyword arguments are those of that call of `conv_transpose`.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        weights_shape: The shape of its weight.

    >>> x, dy = np.float32([[[1, 1]]]), np.float32([[[1, 2, 4]]])
    >>> ops.conv_transpose_backward_weights(x, dy, weights_shape=(1, 1, 2))
    array([[[3., 6.]]], dtype=float32)
    """
    return convolution.conv_transpose_backward_weights(
        x,
        dy,
        weights_shape=weights_shape,
        strides=strides,
        dilations=dilations,
        pads=pads,
        pads_begin=pads_begin,
        pads_end=pads_end,
        auto_pad=auto_pad,
        output_padding=output_padding,
        sizes=sizes,
        groups=groups,
        data_format=data_format,
        weights_format=weights_format,
        backend=backend,
        **attributes,
    )


@opaque
def avg_pool_backward(
    dy: ArrayT,
    *,
    src_shape: Ints,
    kernel: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    rounding_type: RoundingType = "floor",
    exclude_pad: bool = True,
    data_format: DataFormat = "NCX",
    backend: str | None = None,
    **attributes: Never,
) -> ArrayT:
    """The gradient of `avg_pool`.

    The other keyword arguments are those of that call of `avg_pool`.

    Args:
        dy: The gradient of the forward call's result.
        src_shape: The shape of the forward call's input.

    >>> ops.avg_pool_backward(np.float32([[[1, 1]]]), src_shape=(1, 1, 3), kernel=2)
    array([[[0.5, 1. , 0.5]]], dtype=float32)
    """
    return separable.avg_pool_backward(
        dy,
        src_shape=src_shape,
        kernel=kernel,
        strides=strides,
        dilations=dilations,
        pads=pads,
        pads_begin=pads_begin,
        pads_end=pads_end,
        auto_pad=auto_pad,
        rounding_type=rounding_type,
        exclude_pad=exclude_pad,
        data_format=data_format,
        backend=backend,
        **attributes,
    )


@opaque
def max_pool_backward(
    x: ArrayT,
    dy: Array,
    *,
    kernel: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    pads_begin: Ints = (),
    pads_end: Ints = (),
    auto_pad: AutoPad = "none",
    rounding_type: RoundingType = "floor",
    data_format: DataFormat = "NCX",
    backend: str | None = None,
    **attributes: Never,
) -> ArrayT:
    """The gradient of `max_pool`. Among equal maxima, the first in row-major order gets all of it.

    The other keyword arguments are those of that call of `max_pool`.

    Args:
        x, dy: The forward call's input, and the gradient of its result.

    >>> ops.max_pool_backward(np.float32([[[7, 7, 1]]]), np.float32([[[1]]]), kernel=3)
    array([[[1., 0., 0.]]], dtype=float32)
    """
    return separable.max_pool_backward(
        x,
        dy,
        kernel=kernel,
        strides=strides,
        dilations=dilations,
        pads=pads,
        pads_begin=pads_begin,
        pads_end=pads_end,
        auto_pad=auto_pad,
        rounding_type=rounding_type,
        data_format=data_format,
        backend=backend,
        **attributes,
    )


@opaque
def resample_backward(
    dy: ArrayT,
    *,
    src_shape: Ints,
    sizes: Ints = (),
    factors: float | Sequence[float] = (),
    mode: Mode = "nearest",
    like: Library | None = None,
    axes: Ints | None = None,
    data_format: DataFormat = "NCX",
    antialias: bool | None = None,
    coordinate_transformation_mode: Coordinates | None = None,
    nearest_mode: NearestMode | None = None,
    cubic_coeff_a: float | None = None,
    exclude_outside: bool | None = None,
    keep_aspect_ratio_policy: AspectPolicy | None = None,
    recompute_scale: bool | None = None,
    roi: Sequence[float] | None = None,
    extrapolation_value: float | None = None,
    lobes: int | None = None,
    kaiser_beta: float | None = None,
    backend: str | None = None,
    **attributes: Never,
) -> ArrayT:
    """The gradient of `resample`.

    The other keyword arguments are those of that call of `resample`.

    Args:
        dy: The gradient of the forward call's result.
        src_shape: The shape of the forward call's input.

    >>> ops.resample_backward(np.float32([1, 2, 3, 4]), src_shape=(2,), factors=2, axes=0)
    array([3., 7.], dtype=float32)
    """
    return separable.resample_backward(
        dy,
        src_shape=src_shape,
        sizes=sizes,
        factors=factors,
        mode=mode,
        like=like,
        axes=axes,
        data_format=data_format,
        antialias=antialias,
        coordinate_transformation_mode=coordinate_transformation_mode,
        nearest_mode=nearest_mode,
        cubic_coeff_a=cubic_coeff_a,
        exclude_outside=exclude_outside,
        keep_aspect_ratio_policy=keep_aspect_ratio_policy,
        recompute_scale=recompute_scale,
        roi=roi,
        extrapolation_value=extrapolation_value,
        lobes=lobes,
        kaiser_beta=kaiser_beta,
        backend=backend,
        **attributes,
    )


@opaque
def batch_norm_training(
    x: ArrayT,
    running_mean: Array,
    running_variance: Array,
    gamma: Array | None = None,
    beta: Array | None = None,
    *,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    data_format: DataFormat = "NCX",
    backend: str | None = None,
) -> tuple[ArrayT, ArrayT, ArrayT, ArrayT, ArrayT]:
    """Batch normalisation in training mode, which uses the statistics of the batch itself.

    Returns (y, new running mean, new running variance, batch mean, batch variance).

    Args:
        x, gamma, beta, epsilon, data_format: As for `batch_norm`.
        running_mean, running_variance: The statistics so far, as vectors with one number for each
            channel. All variances are biased.
        momentum: A running value becomes momentum * old + (1 - momentum) * batch, as in ONNX.
            torch's momentum is 1 minus this.

    >>> old = np.float32([0])
    >>> y, mean, *_ = ops.batch_norm_training(np.float32([[1], [3]]), old, old, momentum=0.75)
    >>> mean
    array([0.5], dtype=float32)
    """
    return normalization.batch_norm_training(
        x,
        running_mean,
        running_variance,
        gamma,
        beta,
        momentum=momentum,
        epsilon=epsilon,
        data_format=data_format,
        backend=backend,
    )


@opaque
def batch_norm_backward(
    x: ArrayT,
    dy: Array,
    mean: Array,
    variance: Array,
    gamma: Array | None = None,
    *,
    epsilon: float = 1e-05,
    data_format: DataFormat = "NCX",
    backend: str | None = None,
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The gradients of `batch_norm_training` for x, gamma and beta.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        mean, variance: The batch's statistics, which are the last two results of the forward call.
        gamma, epsilon, data_format: The same values as in the forward call.

    >>> x, dy, statistics = np.float32([[1], [3]]), np.float32([[0], [1]]), np.float32([[2], [1]])
    >>> ops.batch_norm_backward(x, dy, *statistics, epsilon=0)[1:]
    (array([1.], dtype=float32), array([1.], dtype=float32))
    """
    return normalization.batch_norm_backward(
        x, dy, mean, variance, gamma, epsilon=epsilon, data_format=data_format, backend=backend
    )


@opaque
def layer_norm_training(
    x: ArrayT,
    gamma: Array | None = None,
    beta: Array | None = None,
    *,
    begin_norm_axis: int = -1,
    epsilon: float = 1e-05,
    backend: str | None = None,
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """`layer_norm`, together with the statistics that `layer_norm_backward` needs.

    Returns (y, mean, variance). The last two have the axes of `x` before `begin_norm_axis`.

    Args:
        x, gamma, beta, begin_norm_axis, epsilon: As for `layer_norm`.

    >>> ops.layer_norm_training(np.float32([[1, 3]]))[1:]
    (array([2.], dtype=float32), array([1.], dtype=float32))
    """
    return normalization.layer_norm_training(
        x, gamma, beta, begin_norm_axis=begin_norm_axis, epsilon=epsilon, backend=backend
    )


@opaque
def layer_norm_backward(
    x: ArrayT,
    dy: Array,
    mean: Array,
    variance: Array,
    gamma: Array | None = None,
    *,
    begin_norm_axis: int = -1,
    epsilon: float = 1e-05,
    backend: str | None = None,
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The gradients of `layer_norm` for x, gamma and beta. The last two have gamma's shape.

    Args:
        x, dy: The forward call's input, and the gradient of its result.
        mean, variance: As `layer_norm_training` returned them.
        gamma, begin_norm_axis, epsilon: The same values as in the forward call.

    >>> x, dy, statistics = np.float32([[1, 3]]), np.float32([[0, 1]]), np.float32([[2], [1]])
    >>> ops.layer_norm_backward(x, dy, *statistics, epsilon=0)[1]
    array([0., 1.], dtype=float32)
    """
    return normalization.layer_norm_backward(
        x,
        dy,
        mean,
        variance,
        gamma,
        begin_norm_axis=begin_norm_axis,
        epsilon=epsilon,
        backend=backend,
    )


@opaque
def dropout(
    x: ArrayT, *, p: float, seed: int, offset: int = 0, backend: str | None = None
) -> ArrayT:
    """Zero random elements of `x`, and scale the others by 1 / (1 - p).

    For the backward pass, make the same call on the gradient.

    Args:
        x: An array of floats.
        p: The probability that an element is zeroed.
        seed, offset: Integers from 0 to 2**31 - 1, which decide the elements that are zeroed. The
            same values choose the same elements on every backend.

    >>> ops.dropout(np.float32([1, 1, 1, 1]), p=0.5, seed=0)
    array([0., 2., 2., 2.], dtype=float32)
    """
    return dropping.dropout(x, p=p, seed=seed, offset=offset, backend=backend)
