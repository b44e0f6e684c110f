"""Convolutions and matrix products, real and integer, and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product as combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from ...codegen.codes import are_constant, centred, less_zero_point, plus
from ...codegen.moves import elementwise, reshaped, zero
from ...codegen.rows import scaled_and_masked, takes_attention
from ...codegen.schedule import Lowering
from ...codegen.tail import Tail
from ...codegen.tracing import Link, Stage
from ...codegen.views import View
from ...codegen.windows import channels_last, phases_of
from ...framework import DType, TensorType
from ...ops.convolution import Conv, Convolution, ConvTranspose
from ...ops.elementwise import Cast, Subtract
from ...ops.integer import IntegerConv, IntegerConvTranspose, IntegerMatMul
from ...ops.linear import Attention, MatMul
from ...ops.normalization import Softmax
from ...ops.support.vocabulary import layout_order
from ...ops.support.window import Slide
from .gemm import Patches, laid_out, multiply, sum_dtype
from .rows import along_rows
from .windows import slide_over

if TYPE_CHECKING:
    from .schedule import CupySchedule

#: Multiplications from which cuBLAS should repay the split of a CUDA graph and an epilogue's pass.
_CUBLAS_WORK = 1 << 30

_WIDEN = Cast(dtype=DType.int16)
_LESS_ZERO_POINT = Stage(
    (
        Link(_WIDEN, (0,), DType.int16),
        Link(_WIDEN, (1,), DType.int16),
        Link(Subtract(), (2, 3), DType.int16),
    ),
    arity=1,
)


def _centred_on_device(schedule: CupySchedule, codes: View, zp: View | None) -> View:
    if zp is None:
        return codes
    tail = Tail(View.new(codes.shape, DType.int16)).after_stage(_LESS_ZERO_POINT, [zp])
    elementwise(schedule, codes, tail)
    return tail.result


def _factors(
    schedule: CupySchedule, x: View, zp: View | None, weights: View, weights_zp: View | None
) -> tuple[View, View | None, View]:
    """The input, what is left of its zero point, and weights that have none.

    Against constant weights, kernels multiply raw input codes and make up the difference once.
    """
    if weights_zp is not None and are_constant([weights, weights_zp]):
        weights = centred(weights, weights_zp.array, weights_zp)
    else:
        weights = _centred_on_device(schedule, weights, weights_zp)
    if zp is not None and (weights.values is None or zp.array.size > 1):
        return _centred_on_device(schedule, x, zp), None, weights
    return x, zp and zp.reshape(()), weights


def _rounded(tail: Tail, dtype: DType) -> Tail:
    """The sum is float32, but what follows sees it as the op's own result."""
    return tail.after(Cast(dtype=dtype), dtype) if dtype is DType.float16 else tail


def _grouped(view: View, axis: int, groups: int) -> View:
    """With the groups that lie along `axis` as the first axis."""
    shape, rank = view.shape, len(view.shape)
    split = view.reshape((*shape[:axis], groups, -1, *shape[axis + 1 :]))
    return split.transpose((axis, *range(axis), *range(axis + 1, rank + 1)))


def _emit_convolution(
    schedule: CupySchedule, op: Convolution, inputs: Sequence[Any], tail: Tail
) -> None:
    x, weight, bias, *zps = inputs
    zp, weight_zp = zps or (None, None)
    is_transposed = isinstance(op, ConvTranspose | IntegerConvTranspose)
    slides = op.slides(x.shape, op.kernel(weight.shape))
    rank = len(slides)
    x, tail = channels_last(op, x, tail)
    tail = plus(tail, bias) if bias else _rounded(tail, x.dtype)
    weight = weight.transpose(layout_order(op.weights_format, "XIO", rank + 2))
    weight = _grouped(weight, rank if is_transposed else rank + 1, op.groups)
    if weight_zp and weight_zp.shape:
        weight_zp = weight_zp.reshape((op.groups, *[1] * (rank + 1), -1))
    x, zp, weight = _factors(schedule, x, zp, weight, weight_zp)
    if not is_transposed:
        _convolve(schedule, Patches(x, slides, zp), weight, tail)
        return
    for phases in combinations(*map(phases_of, slides)):
        outputs = (slice(None), *(phase.outputs for phase in phases))
        part = tail.map(lambda view: view[outputs])  # noqa: B023
        taps = weight[(slice(None), *(phase.taps for phase in phases))]
        if taps.array.size:
            _convolve(schedule, Patches(x, [phase.slide for phase in phases], zp), taps, part)
        else:
            elementwise(schedule, zero(sum_dtype(x)), part)


def _convolve(schedule: CupySchedule, patches: Patches, weight: View, tail: Tail) -> None:
    """An NXC input by weights that are [group, *tap, input, output]."""
    x, slides, zp = patches
    groups, channels = weight.shape[0], len(slides) + 1
    if groups > 1 and weight.shape[-2:] == (1, 1):
        weight = weight[..., 0, 0].transpose((*range(1, channels), 0))
        if zp:
            tail = less_zero_point(schedule, tail, weight[None], (groups,), zp)
        weight = laid_out(schedule, weight, (-1, groups))
        slide_over(schedule, "WEIGHTED", x, slides, zp or zero(x.dtype), sum_dtype(x), tail, weight)
    else:
        by_group = tail.map(lambda view: _grouped(view, channels, groups))
        multiply(schedule, patches._replace(x=_grouped(x, channels, groups)), weight, by_group)


def _matmul(schedule: CupySchedule, a: View, b: View, tail: Tail, a_zp: View | None = None) -> None:
    """A matrix product is a convolution with one tap, along the rows."""
    if len(b.shape) == 1:
        b, tail = b[:, None], tail.map(lambda view: view[..., None])
    if len(a.shape) == 1:
        a, tail = a[None], tail.map(lambda view: view[..., None, :])
    batch, (depth, columns) = tail.result.shape[:-2], b.shape[-2:]
    if math.prod(b.shape[:-2]) > 1:
        b = b.broadcast_to((*batch, depth, columns))
    b = reshaped(schedule, b, (-1, depth, columns))
    a = reshaped(schedule, a.broadcast_to((*batch, *a.shape[-2:])), (b.shape[0], 1, -1, depth))
    rows = Slide(a.shape[2], kernel=1, stride=1, dilation=1, before=0, after=0, places=a.shape[2])
    multiply(schedule, Patches(a, [rows], a_zp), b, tail)


def _emit_matmul(schedule: CupySchedule, op: object, inputs: Sequence[Any], tail: Tail) -> None:
    a, b, *zps = inputs
    a_zp, b_zp = zps or (None, None)
    a, a_zp, b = _factors(schedule, a, a_zp, b, b_zp)
    _matmul(schedule, a, b, _rounded(tail, a.dtype), a_zp)


def _emit_attention(
    schedule: CupySchedule, op: Attention, inputs: Sequence[Any], tail: Tail
) -> None:
    query, key, value, mask = inputs
    dtype = query.dtype
    shape: Any = op.scores(*(view and TensorType(dtype, view.shape) for view in (query, key, mask)))
    scores, weights = Tail(View.new(shape, dtype)), Tail(View.new(shape, dtype))
    scaled = scaled_and_masked(op, mask, scores)
    _matmul(schedule, query, key.map(np.matrix_transpose), scaled)
    along_rows(schedule, scores.result, weights.after(Softmax(axis=0), dtype))
    _matmul(schedule, weights.result, value, tail)


def _takes(op: object, inputs: Sequence[View]) -> bool:
    is_integer = isinstance(op, IntegerConv | IntegerConvTranspose | IntegerMatMul)
    return is_integer or inputs[0].dtype in (DType.float16, DType.float32)


def _takes_matmul(op: MatMul, inputs: Sequence[View]) -> bool:
    """A large product is left to its portable body, which is cuBLAS."""
    work = op.flops(*(TensorType.of(view.array) for view in inputs)) // 2
    return _takes(op, inputs) and work < _CUBLAS_WORK


LOWERINGS: dict[type, Lowering] = {
    **dict.fromkeys(
        (Conv, ConvTranspose, IntegerConv, IntegerConvTranspose),
        Lowering(_emit_convolution, _takes),
    ),
    MatMul: Lowering(_emit_matmul, _takes_matmul),
    IntegerMatMul: Lowering(_emit_matmul, _takes),
    Attention: Lowering(_emit_attention, takes_attention),
}
