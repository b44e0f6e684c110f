"""Reductions, and softmax and the norms, whose bodies are traced along a row."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace

from ...framework import Kind
from ...framework.lengths import surely_equal
from ...ops.elementwise import Divide
from ...ops.normalization import LayerNorm, LogSoftmax, RMSNorm, Softmax
from ...ops.reduction import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from ..emitter import DeclinedError
from ..moves import copy, elementwise, new_in_order, reshaped, reshaped_epilogue, scalar
from ..tasks import ReduceTask, Reduction, RowTask
from ..tracing import Link, OpChain
from ..views import NeedsCopyError, View
from .products import rounded
from .site import Lowerings, Site

_REDUCTIONS: Mapping[type, Reduction] = {
    ReduceSum: "sum",
    ReduceMean: "sum",
    ReduceMax: "max",
    ReduceMin: "min",
}


def softmax_along_rows(op: Softmax | LogSoftmax, site: Site) -> None:
    def axis_last(view: View) -> View:
        return view.move_axis(op.axis, -1)

    (x,) = site.operands
    epilogue = site.epilogue.viewed(axis_last).preceded_by(replace(op, axis=0), x.dtype)
    site.emitter.add(RowTask(axis_last(x), epilogue))


def norm_along_rows(op: LayerNorm | RMSNorm, site: Site) -> None:
    emitter, (x, *affine) = site.emitter, site.operands
    shape = (*x.shape[: op.begin_norm_axis], math.prod(x.shape[op.begin_norm_axis :]))
    vectors = [reshaped(emitter, v.broadcast_to(x.shape), shape) for v in affine if v]
    numbers = itertools.count(1)
    arguments = (0, *(each and next(numbers) for each in affine))
    chain = OpChain((Link(replace(op, begin_norm_axis=0), arguments, x.dtype),), len(vectors))
    with reshaped_epilogue(emitter, site.epilogue, shape, x.dtype) as merged:
        emitter.add(RowTask(reshaped(emitter, x, shape), merged.preceded_by_chain(chain, vectors)))


def as_reduction(op: Reduce, site: Site) -> None:
    emitter, (x,), axes = site.emitter, site.operands, op.axes or ()
    if x.dtype.kind not in Kind.REAL:
        raise DeclinedError(f"a reduction of {x.dtype} has no kernel")
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    sizes, count = [x.shape[axis] for axis in kept], op.count(x.shape)
    epilogue = site.epilogue.viewed(lambda view: view.reshape(sizes))
    if surely_equal(count, 1):
        elementwise(emitter, x.reshape(sizes), epilogue)
        return
    if isinstance(op, ReduceMean):
        divisor = scalar(emitter, count, x.dtype.carrier)
        epilogue = epilogue.preceded_by(Divide(), x.dtype, divisor)
    else:
        epilogue = rounded(epilogue, x.dtype)
    x = x.transpose([*kept, *x.memory_order(axes)])
    try:
        rows = x.reshape((*sizes, count))
    except NeedsCopyError:
        # An axis whose elements are adjacent stays so, which keeps the copy and the sums quick.
        last = [i for i in range(len(kept)) if surely_equal(x.strides[i], 1)][:1]
        order = [i for i in range(x.ndim) if i not in last] + last
        rows = copy(emitter, x, new_in_order(x.shape, x.dtype, order)).reshape((*sizes, count))
    emitter.add(ReduceTask(_REDUCTIONS[type(op)], rows, epilogue))


LOWERINGS: Lowerings = {
    Softmax: [softmax_along_rows],
    LogSoftmax: [softmax_along_rows],
    LayerNorm: [norm_along_rows],
    RMSNorm: [norm_along_rows],
    **dict.fromkeys(_REDUCTIONS, (as_reduction,)),
}
