"""Weights in the order in which a matrix product reads them: [matrix, panel, depth, column]."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ....codegen.views import View
from ....framework import DType
from ....framework.lengths import ceil_div, surely_equal
from ....framework.memory import allocate
from ..emitter import Arguments, CpuEmitter
from ..kernels.multiplying import Arithmetic
from ..kernels.panels import Pack, PackTransposed

_WORK_PER_VECTOR = 16
_LARGEST_SAFE_PAIR = 128  # 255 times it fits int16
_PIECE = 1 << 14  # elements


def narrowest_dtype(weights: View) -> DType:
    """A half type for constant float32 weights that it holds exactly, and otherwise their own."""
    values = weights.values
    if values is None or weights.dtype is not DType.float32:
        return weights.dtype

    @np.errstate(over="ignore")
    def find() -> DType:
        # In pieces, since most weights give themselves away in the first.
        flags = ["external_loop", "buffered"]
        for dtype, holds in (
            (DType.bfloat16, lambda x: not (x.view(np.uint32) & 0xFFFF).any()),
            (DType.float16, lambda x: np.array_equal(x.astype(np.float16), x)),
        ):
            if all(map(holds, np.nditer(values, flags, buffersize=_PIECE))):  # type: ignore[arg-type]
                return dtype
        return DType.float32

    dtype: DType = weights.derive("narrowest dtype", find)
    return dtype


def packed(
    emitter: CpuEmitter, weights: View, run: int, arithmetic: Arithmetic, vectors: int
) -> View:
    """`weights` is [matrix, *depth, column], and its depth is read in runs of `run` elements.

    A constant is packed once, for all plans. Anything else is packed by a step of this one.
    """
    lanes = emitter.target.lanes
    if (values := weights.values) is not None:
        run = int(run) if arithmetic.elements > 1 else 0  # only words of several have to know
        make = partial(_pack_constant, values, run, arithmetic, vectors, lanes)
        key = "panels", run, arithmetic, vectors * lanes
        constant: View = weights.derive(key, make)
        return constant
    matrices, *lines, columns = weights.shape
    depth, panels = math.prod(lines), ceil_div(columns, vectors * lanes)
    result = View.new((matrices, panels, depth, vectors * lanes), arithmetic.stored)
    arguments: Arguments = {"packed": result, "depth": depth, "panels": panels, "columns": columns}
    kind = Pack
    if weights.ndim == 3 and surely_equal(weights.strides[1], 1) and not weights.is_adjacent():
        kind, weights = PackTransposed, weights.move_axis(1, 2)
    kernel = kind(emitter.access("source", weights, arguments), arithmetic.stored, vectors)
    emitter.launch(kernel, arguments, matrices * panels, result.size // lanes * _WORK_PER_VECTOR)
    return result


def _pack_constant(
    weights: np.ndarray, run: int, arithmetic: Arithmetic, vectors: int, lanes: int
) -> View:
    words, width = arithmetic.words(weights, run), vectors * lanes
    matrices, *depth, columns = words.shape
    panels = ceil_div(columns, width)
    result = allocate((matrices, panels, *depth, width), arithmetic.as_stored(words[:0]).dtype)
    for panel in range(panels):
        part = words[..., panel * width : (panel + 1) * width]
        if part.shape[-1] < width:
            part = np.pad(part, [*[(0, 0)] * (part.ndim - 1), (0, width - part.shape[-1])])
        result[:, panel] = arithmetic.as_stored(part)
    return View.of(result.reshape(matrices, panels, math.prod(depth), -1))


def share_of_extras(weights: View, lanes: int) -> float:
    """About how many extra vectors `split` will make of these weights, for each vector of them."""

    def count() -> float:
        values = weights.constant
        sums = np.add(values[..., :-1:2, :], values[..., 1::2, :], dtype=np.int16)
        return float(np.mean(np.abs(sums) > _LARGEST_SAFE_PAIR)) if sums.size else 0.0

    share_of_pairs: float = weights.derive("saturating pairs", count)
    return 1 - (1 - share_of_pairs) ** (2 * lanes)


def split(panels: View, run_words: int, lanes: int) -> Arguments:
    """Makes packed bytes safe for SplitGemm, in place, and gives the arguments for its extras."""

    def make() -> Arguments:
        words = panels.constant
        _, _, depth, width = words.shape
        pairs = words.view(np.int8).reshape(-1, depth, width // lanes, 2 * lanes, 2)
        is_unsafe = (
            np.abs(np.add(pairs[..., 0], pairs[..., 1], dtype=np.int16)) > _LARGEST_SAFE_PAIR
        )
        is_extra = np.count_nonzero(is_unsafe, axis=-1).swapaxes(1, 2) > 0
        panel, vector, line = np.nonzero(is_extra)
        extras = np.zeros((len(line), 2 * lanes, 2), np.int8)
        extras[..., 1] = pairs[panel, line, vector, :, 1] * is_unsafe[panel, line, vector]
        pairs[..., 1][is_unsafe] = 0
        places = np.stack([line // run_words, line % run_words * 4], axis=1)
        return {
            "extra.bounds": View.of(np.cumsum([0, *is_extra.sum(axis=-1).flat], dtype=np.int64)),
            "extra.places": View.of(places.astype(np.int32)),
            "extra.weights": View.of(extras.reshape(-1).view(np.int32)),
            "panel.words": depth * width,
        }

    extras: Arguments = panels.derive("extras", make)
    return extras
