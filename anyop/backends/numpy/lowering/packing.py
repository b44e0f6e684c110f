"""Weights in the order in which a matrix product reads them: [matrix, panel, depth, column]."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ....codegen.moves import copy, zero
from ....codegen.views import View, allocate
from ..kernels.products import Product
from ..schedule import CpuSchedule


def pack(schedule: CpuSchedule, weights: View, run: int, product: Product, width: int) -> View:
    """`weights` is [matrix, *depth, column], and its depth is read in runs of `run` elements.

    A constant is packed once, for all input sizes. Anything else is packed by steps of the plan.
    """
    if weights.values is not None:
        make = partial(_pack_constant, weights.values, run, product, width)
        packed: View = weights.derive(("panels", run, product.elements, width), make)
        return packed
    packed = View.new(_packed_shape(weights.shape, width), weights.dtype)
    _fill_panels(partial(copy, schedule), weights, packed, zero(weights.dtype))
    return packed


def _pack_constant(weights: np.ndarray, run: int, product: Product, width: int) -> View:
    if product.elements > 1:
        weights = _as_words(weights, run, product.elements)
    packed = allocate(_packed_shape(weights.shape, width), weights.dtype)
    _fill_panels(lambda source, target: np.copyto(target, source), weights, packed, 0)
    return View.of(packed)


def _as_words(weights: np.ndarray, run: int, elements: int) -> np.ndarray:
    """Neighbours along the depth, side by side in int32 words. Zeros end a run on a whole word."""
    matrices, columns = weights.shape[0], weights.shape[-1]
    runs = np.moveaxis(weights, -1, 1).reshape(matrices, columns, -1, run)
    whole = np.zeros((*runs.shape[:-1], run + -run % elements), f"i{4 // elements}")
    whole[..., :run] = runs
    return np.moveaxis(whole.view(np.int32), 1, -1)


def _packed_shape(shape: tuple[int, ...], width: int) -> tuple[int, ...]:
    matrices, *depth, columns = shape
    return (matrices, -(-columns // width), *depth, width)


def _fill_panels(
    move: Callable[[Any, Any], object], weights: Any, packed: Any, nothing: Any
) -> None:
    """Works alike on arrays and on views."""
    *outer, columns = weights.shape
    width, rank = packed.shape[-1], len(outer)
    whole, rest = divmod(columns, width)
    if whole:
        panels = weights[..., : whole * width].reshape((*outer, whole, width))
        move(panels.transpose((0, rank, *range(1, rank), rank + 1)), packed[:, :whole])
    if rest:
        move(weights[..., whole * width :], packed[:, whole, ..., :rest])
        move(nothing, packed[:, whole, ..., rest:])
