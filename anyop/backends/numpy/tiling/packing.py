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
